//! lanefold in a pipe of `mlir-opt`.

mod generator;
mod lowering;

use crate::support::{TestDirectory, run_lanefold, run_with_rules};

const SAMPLE: &str = include_str!("../../support/sample.mlir");
const ARITH: &str = include_str!("../../../examples/mlir/arith.rules");

fn mlir_opt(flags: &str, text: &str) -> String {
    TestDirectory::new()
        .run_program("mlir-opt-22", &format!("--allow-unregistered-dialect {flags}"), text)
        .assert_success()
}

#[test]
fn module_round_trips_with_locations() {
    let located = mlir_opt("--mlir-print-op-generic --mlir-print-debuginfo", SAMPLE);
    assert_eq!(mlir_opt("--mlir-print-op-generic --mlir-print-debuginfo", &run_lanefold("opt", &located)), located);
    mlir_opt("", &run_with_rules("opt", ARITH, &located).assert_success());
}

#[test]
fn arith_rules_match_canonicalizer() {
    let text = "func.func @f(%a: i32, %b: i32, %v: vector<4xi8>) -> (i32, i1, vector<4xi8>) {
      %two = arith.constant 2 : i32
      %three = arith.constant 3 : i32
      %ones = arith.constant dense<-1> : vector<4xi8>
      %0 = arith.addi %two, %a : i32
      %1 = arith.addi %0, %three : i32
      %2 = arith.divsi %1, %b exact : i32
      %3 = arith.addi %2, %b overflow<nsw> : i32
      %4 = arith.subi %3, %b : i32
      %5 = arith.extsi %4 : i32 to i64
      %6 = arith.trunci %5 : i64 to i32
      %7 = arith.cmpi sle, %6, %6 : i32
      %8 = arith.select %7, %6, %a : i32
      %9 = arith.cmpi ult, %8, %b : i32
      %10 = arith.andi %v, %ones : vector<4xi8>
      return %8, %9, %10 : i32, i1, vector<4xi8>
    }";
    let rewritten = run_with_rules("opt", ARITH, &mlir_opt("--mlir-print-op-generic", text)).assert_success();
    assert_eq!(mlir_opt("", &rewritten), mlir_opt("--canonicalize", text));
}

#[test]
fn compiled_toy_demo_prints_expected_output() {
    let run = TestDirectory::new().with_examples().run_shell(
        "lanefold opt --rules examples/toy/toy.rules --passes compile examples/toy/demo.mlir -o demo.ll &&
         clang-22 -Wno-override-module demo.ll -o demo && ./demo",
    );
    assert_eq!(run.assert_success(), include_str!("../../../examples/toy/demo.out"));
}
