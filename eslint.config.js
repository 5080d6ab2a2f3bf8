import js from "@eslint/js";
import globals from "globals";

const MARKUP = "Names and reasons are users' text, and must never be parsed as HTML.";

export default [
  js.configs.recommended,
  { files: ["tests/**/*.js"], languageOptions: { globals: globals.node } },
  {
    files: ["lib/**/*.js"],
    languageOptions: { globals: { ...globals.browser, cornerstone: "readonly", cornerstoneTools: "readonly", Plotly: "readonly" } },
    rules: {
      eqeqeq: "error",
      "no-console": "error",
      "no-eval": "error",
      "no-new-func": "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-syntax": [
        "error",
        {
          selector: "Identifier[name=/^(innerHTML|outerHTML|insertAdjacentHTML|dangerouslySetInnerHTML)$/]",
          message: MARKUP,
        },
      ],
    },
  },
];
