import { createRequire } from "node:module";
import { resolve } from "node:path";

const require = createRequire(resolve(process.env.WEB_TOOLS ?? "build/web", "index.js"));
const { browser, node } = require("globals");

export default [
  require("@eslint/js").configs.recommended,
  { files: ["**/*.js"], languageOptions: { globals: browser } },
  { files: ["**/*.mjs"], languageOptions: { globals: { ...browser, ...node } } },
];
