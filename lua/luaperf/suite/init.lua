--- The suite is what there is to measure. This module gathers the steps that list it: finding the spec
--- files, loading their cases, selecting some of them, and taking one shard of those.
---
--- A spec is a file that returns benchmarks. A case is a benchmark with one combination of its parameters. A
--- shard is the part of the cases that one of several machines measures.
local files = require "luaperf.suite.files"
local loading = require "luaperf.suite.loading"
local selection = require "luaperf.suite.selection"
local shards = require "luaperf.suite.shards"

return {
  files = files.find,
  files_for = files.for_tree,
  own_files = files.in_tree,
  load = loading.load,
  matching = selection.matching,
  select = selection.select,
  parse_shard = shards.parse,
  shard = shards.take,
}
