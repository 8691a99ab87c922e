// CommonJS, so that NODE_PATH can point at packages that are installed outside the checkout.
const js = require("@eslint/js");

const MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

module.exports = [
  js.configs.recommended,
  {
    rules: {
      "no-undef": "off", // tsc knows the browser's globals.
      "no-restricted-properties": ["error", ...MARKUP.map((property) => ({ property, message: "Build it with h()." }))],
      eqeqeq: "error",
      "no-eval": "error",
      "no-var": "error",
      "prefer-const": "error",
    },
  },
];
