//! Control flow in rule bodies, checked by interpreting the rewritten code.

use crate::support::machine::call;
use crate::support::{assert_contains_in_order, assert_not_contains, build_function, run_with_rules};

const PARAMS: &str = "%x: i32, %y: i32, %p: ptr";

fn rewrite(rules: &str, body: &str) -> String {
    run_with_rules("opt", rules, &build_function(PARAMS, "i32", body)).assert_success()
}

#[test]
fn recursive_definitions_and_constant_loops_are_unrolled() {
    let rules = "def power(x, n) = if n == 1 { x } else { x * power(x, n - 1) }
                 rule r: scalar.xor(a, b) => for i in 1..4 carry sum = b { sum + power(a, i) }";
    let rewritten = rewrite(rules, "%r = scalar.xor(%x, %y)");
    assert_not_contains(&rewritten, &["cf.for", "cf.if"]);
    assert_eq!(call(&rewritten, &[&[2], &[100], &[0]]).result, [Some(114)]);
}

#[test]
fn runtime_conditions_and_bounds_build_control_flow() {
    for (rule_body, structured) in [
        ("for _i in 0..b carry sum = constant(T, 0) { sum + a }", "cf.for"),
        ("if b == 0 likely 10 { 0 } else { a + a + a }", "cf.if{likely: 10}"),
        ("(loop carry sum = constant(T, 0), left = b { (left != 1, sum + a, left - 1) })[0]", "cf.loop"),
    ] {
        let rules = format!("rule r: scalar.mul<T>(a, b) where T == i32 => {rule_body}");
        let rewritten = rewrite(&rules, "%r = scalar.mul(%x, %y)");
        assert_contains_in_order(&rewritten, &[structured]);
        let flat = crate::support::run_lanefold("opt --passes flatten", &rewritten);
        assert_eq!(call(&flat, &[&[7], &[3], &[0]]).result, [Some(21)], "{flat}");
    }
}
