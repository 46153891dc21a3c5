import js from "@eslint/js";

export default [
  js.configs.recommended,
  {
    languageOptions: { sourceType: "script" },
    // tsc knows the browser's globals, and reports the names that are not among them.
    rules: { "no-undef": "off", eqeqeq: "error", "no-var": "error", "prefer-const": "error" },
  },
  { files: ["src/fleet/hub/page/**/*.js"], languageOptions: { sourceType: "module" } },
];
