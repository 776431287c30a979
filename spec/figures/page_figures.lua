-- Measures how long a browser takes to open the page of a large profile.
local harness = require "spec.figures.harness"
local page = require "luaperf.web.profile"
local samples = require "spec.support.sample_profiles"
local subprocess = require "luaperf.util.subprocess"

local function opening_figure()
  if not harness.has_browser_tools() then
    return nil, "it needs chromium, and `make test-browser` to have run"
  end
  local html = page.render(samples.large(50000), "large")
  return harness.with_file(html, function(path)
    local output = assert(subprocess.capture({ "node", "spec/figures/profile_page.mjs", path }))
    local opening_s, inverting_s = output:match("(%S+) (%S+)")
    local words = "%.2f s for %.1f MB; %.2f s to invert it"
    return tonumber(opening_s) < 2, words:format(opening_s, #html / 1e6, inverting_s)
  end)
end

return {
  { name = "pages: opening a profile of 50,000 stacks", target = "under 2 s", measure = opening_figure },
}
