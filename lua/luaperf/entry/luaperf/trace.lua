--- What `require "luaperf.trace"` finds after `luaperf path`. The real one is found once luaperf itself is loaded.
require "luaperf"
-- Lua 5.1 has marked this name as being loaded.
package.loaded["luaperf.trace"] = nil
return (require "luaperf.trace")
