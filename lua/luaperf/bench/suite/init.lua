--- The suite is what there is to measure. This module gathers the steps that list it: finding the spec
--- files, loading their cases, selecting some of them, and taking one shard of those.
local files = require "luaperf.bench.suite.files"
local loading = require "luaperf.bench.suite.loading"
local selection = require "luaperf.bench.suite.selection"
local shards = require "luaperf.bench.suite.shards"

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
