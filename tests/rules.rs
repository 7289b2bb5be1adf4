//! One test for each built-in rule and each rule of the examples.

lanefold::rule_tests!(
    "rewrite/rules",
    "examples/dsp",
    "examples/complex",
    "examples/egraph",
    "examples/mlir",
    "examples/toy",
    "examples/modular",
    "examples/wasm"
);
