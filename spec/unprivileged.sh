#!/bin/sh
# Runs `make test` as the user nobody, in a copy of the checkout that it can read.
set -eu
unset MAKEFLAGS MAKELEVEL
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R Makefile README.md csrc docs examples lua rockspec spec "$work"
chown -R nobody "$work"
cd "$work"
HOME=$work PATH=/usr/local/bin:/usr/bin:/bin \
  setpriv --reuid=nobody --regid=nogroup --clear-groups make -s test
