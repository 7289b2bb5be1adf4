//! Input that exceeds a limit is rejected with a location, in bounded memory. The timeout only stops a hung test.
#![cfg(target_os = "linux")]

use crate::support::{TestDirectory, build_function};

#[track_caller]
fn assert_rejected(directory: TestDirectory, arguments: &str, substrings: &[&str]) {
    let error = directory
        .run_shell(&format!("ulimit -v 1000000; timeout 120 lanefold {arguments}"))
        .assert_failure(1, substrings);
    crate::support::assert_contains_in_order(&error, &["--> "]);
}

fn create_program_directory(text: &str) -> TestDirectory {
    TestDirectory::new().with_file("in.lf", text)
}

fn create_rule_directory(rule: &str) -> TestDirectory {
    create_program_directory(&build_function("%a: i32", "i32", "%r = scalar.add(%a, %a)")).with_file("my.rules", rule)
}

#[test]
fn nesting_depth_is_limited() {
    let nest = |open: &str, inner: &str, close: &str| open.repeat(100_000) + inner + &close.repeat(100_000);
    for (name, text) in [
        ("in.ll", format!("define void @f({} %x) {{ ret void }}", nest("[1 x ", "i8", "]"))),
        ("in.lf", build_function("%c: i1", "", &nest("cf.if(%c) {", "", " cf.yield } { cf.yield }"))),
        ("in.mlir", format!("\"func.func\"() ({{ {} }}) : () -> ()", nest("\"a.b\"() ({", "", "}) : () -> ()"))),
    ] {
        assert_rejected(TestDirectory::new().with_file(name, text), &format!("opt {name}"), &["deep"]);
    }
    let rule = format!("rule r: scalar.add(a, _) => {}", nest("(", "a", ")"));
    assert_rejected(create_rule_directory(&rule), "opt --rules my.rules in.lf", &["deep"]);
}

#[test]
fn integer_width_is_limited() {
    assert_rejected(create_program_directory(&build_function("%a: i99999999", "", "")), "opt in.lf", &["i99999999"]);
    let rule = "rule r: scalar.add(a, _) where (1 << 4000000000) > 0 => a";
    assert_rejected(create_rule_directory(rule), "opt --rules my.rules in.lf", &["my.rules"]);
}

#[test]
fn lane_count_and_unrolling_are_limited() {
    let params = "%p: ptr, %m: vector<1000000000 x i1>, %v: vector<1000000000 x i8>";
    assert_rejected(
        create_program_directory(&build_function(params, "", "masked.store{align: 1}(%v, %p, %m)")),
        "legalize --target sse2 in.lf",
        &["lanes"],
    );
    let rule = "rule r: scalar.add(a, _) => for i in 0..4000000000 carry x = a { x * a }";
    assert_rejected(create_rule_directory(rule), "opt --rules my.rules in.lf", &["error"]);
}

#[test]
fn rewrite_growth_is_limited() {
    let rule = "rule grow: scalar.add(a, b) => scalar.add(scalar.add(a, b), scalar.add(b, a))";
    assert_rejected(create_rule_directory(rule), "opt --rules my.rules in.lf", &["does not terminate", "`grow`"]);
}

#[test]
fn import_depth_is_limited() {
    let chain = |directory: TestDirectory, index: usize| {
        directory.with_file(&format!("{index}.rules"), format!("import \"{}.rules\"", index + 1))
    };
    assert_rejected((0..200).fold(create_rule_directory(""), chain), "opt --rules 0.rules in.lf", &["import"]);
}

#[test]
fn interpreter_steps_memory_and_call_depth_are_limited() {
    assert_rejected(
        create_program_directory("func @f() { cf.br ^loop \n ^loop: cf.br ^loop }"),
        "run in.lf f",
        &["100000000"],
    );
    let huge = "%r = scalar.alloca{element: i64, align: 8}(i64 1000000000000) : ptr";
    assert_rejected(create_program_directory(&build_function("", "ptr", huge)), "run in.lf f", &["memory"]);
    let recursive = "define void @f() { call void @f() \n ret void }";
    assert_rejected(TestDirectory::new().with_file("in.ll", recursive), "run in.ll f", &["deep"]);
}
