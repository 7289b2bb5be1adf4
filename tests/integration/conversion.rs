//! Type conversion and user lowerings, checked by interpreting the legalized code.

use crate::support::machine::{call, lanes};
use crate::support::{
    CommandOutput, TestDirectory, assert_contains_in_order, assert_not_contains, assert_occurrence_count,
    build_function, run_lanefold, run_with_rules,
};

const V: &str = "vector<4 x i32>";

/// Legalizes for a target that extends `base` with `clauses`.
fn legalize(clauses: &str, rules: &str, input: &str) -> CommandOutput {
    let directory =
        TestDirectory::new().with_file("my.target", format!("target mine extends base {{\n{clauses}\n}}\n{rules}"));
    directory.run_with_stdin("legalize --target my.target -", input)
}

#[test]
fn user_lowering_overrides_builtin_lowering() {
    let input =
        build_function(&format!("%a: {V}, %b: {V}, %m: vector<4 x i1>, %n: i32"), V, "%r = vp.sdiv(%a, %b, %m, %n)");
    assert_occurrence_count(&run_lanefold("legalize --target sse2", &input), "vector.sdiv", 1);
    let legal = run_with_rules("legalize --target sse2", include_str!("../../examples/custom/divide.rules"), &input)
        .assert_success();
    assert_occurrence_count(&legal, "scalar.sdiv", 4);
    assert_eq!(call(&legal, &[&[8, 9, 10, 11], &[2, 3, 0, 0], &[1, 1, 0, 1], &[3]]).result[..2], lanes(&[4, 3]));
}

/// Doubles a vector `%n` times, in a loop that carries it as a block argument.
fn build_doubling_loop(lanes: u32) -> String {
    let v = format!("vector<{lanes} x i32>");
    format!(
        "func @f(%start: {v}, %n: i32) -> {v} {{
           cf.br ^again(%start, %n)
         ^again(%v: {v}, %left: i32):
           %twice = vector.add(%v, %v)
           %fewer = scalar.sub(%left, i32 1)
           %more = scalar.icmp{{predicate: ne}}(%fewer, i32 0)
           cf.cond_br(%more) ^again(%twice, %fewer), ^done
         ^done:
           cf.return(%twice)
         }}"
    )
}

/// Checks the result of `legal`, the legalized [`build_doubling_loop`], and returns the text of its loop.
fn check_and_extract_loop(legal: &str, start: &[u64]) -> String {
    // Writing LLVM IR turns the packs at the signature into ops that the machine has.
    let plain = run_lanefold("opt --to lf", &run_lanefold("opt --to ll", legal));
    assert_eq!(call(&plain, &[start, &[3]]).result, start.iter().map(|lane| Some(lane * 8)).collect::<Vec<_>>());
    legal.split_once("\n^again").unwrap().1.split_once("\n^done").unwrap().0.into()
}

#[test]
fn scalarization_converts_block_arguments_and_keeps_signature() {
    let legal = run_lanefold("legalize --target scalar", &build_doubling_loop(4));
    assert_contains_in_order(&legal, &["func @f(%start: vector<4 x i32>, %n: i32) -> vector<4 x i32>"]);
    let body = check_and_extract_loop(&legal, &[1, 2, 3, 4]);
    assert_occurrence_count(&body, "scalar.add", 4);
    assert_occurrence_count(body.lines().next().unwrap(), ": i32", 5);
    assert_not_contains(&body, &["vector.add", "unpack"]);
}

#[test]
fn target_splits_vectors_recursively() {
    let narrow = include_str!("../../examples/custom/narrow.target");
    let body = check_and_extract_loop(
        &run_with_rules("legalize --target narrow", narrow, &build_doubling_loop(8)).assert_success(),
        &[1, 2, 3, 4, 5, 6, 7, 8],
    );
    assert_occurrence_count(&body, "vector.add", 4);
    assert_occurrence_count(body.lines().next().unwrap(), ": vector<2 x i32>", 4);
    assert_not_contains(&body, &["unpack"]);
}

#[test]
fn target_widens_vectors() {
    let clauses = "illegal vector.* where N == 3; legal scalar.add cost 10; legal masked.store where N == 4
                   convert vector<3 x T> => [vector<4 x T>] by vector.pack, vector.unpack";
    let body = check_and_extract_loop(&legalize(clauses, "", &build_doubling_loop(3)).assert_success(), &[1, 2, 3]);
    assert_occurrence_count(&body, "vector.add", 1);
    assert_occurrence_count(body.lines().next().unwrap(), ": vector<4 x i32>", 1);
    assert_not_contains(&body, &["unpack"]);
    let store =
        build_function("%p: ptr, %v: vector<3 x i8>, %m: vector<3 x i1>", "", "masked.store{align: 1}(%v, %p, %m)");
    let widened = legalize(clauses, "", &store).assert_success();
    assert_occurrence_count(&widened, "masked.store", 1);
    let plain = run_lanefold("legalize --target sse2", &widened);
    assert_eq!(call(&plain, &[&[8], &[1, 2, 3], &[1, 1, 1]]).memory[8..12], [1, 2, 3, 11]);
}

#[test]
fn fixed_width_target_requires_vscale_for_scalable_vectors() {
    let body = "%v = vp.load{align: 1}(%p, vector<vscale x 2 x i1> splat(true), %n) : vector<vscale x 2 x i8>
                %r = vp.reduce.add(i8 0, %v, vector<vscale x 2 x i1> splat(true), %n)";
    let input = build_function("%p: ptr, %n: i32", "i8", body);
    TestDirectory::new()
        .run_with_stdin("legalize --target sse2 -", &input)
        .assert_failure(1, &["<stdin>:2:3", "--vscale N"]);
    for target in ["sse2", "scalar"] {
        let legal = run_lanefold(&format!("legalize --target {target} --vscale 4"), &input);
        assert_not_contains(&legal, &["vscale"]);
        assert_eq!(call(&legal, &[&[1], &[7]]).result, [Some(28)]);
    }
}
