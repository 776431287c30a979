#!/bin/sh
# Runs the tests as the user nobody, in a copy of the checkout that it can read.
# With a release as its argument, it runs them on that Lua from conda-forge.
set -eu
unset MAKEFLAGS MAKELEVEL
release=${1-}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R Makefile README.md csrc docs examples lua rockspec spec "$work"
cd "$work"

set -- test
if [ -n "$release" ]; then
  sh spec/other_lua.sh "$release" "build/lua-$release" prepare
  # micromamba may have linked these files to its cache, whose owner must not change.
  cp -R build copy
  rm -rf build
  mv copy build
  set -- test-lua RELEASE="$release"
fi
chown -R nobody "$work"
HOME=$work PATH=/usr/local/bin:/usr/bin:/bin \
  setpriv --reuid=nobody --regid=nogroup --clear-groups make -s -j"$(nproc)" "$@"
