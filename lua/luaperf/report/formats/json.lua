--- A run as a run file, with every raw sample.
return { render = require("luaperf.results.save").run }
