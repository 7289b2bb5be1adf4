//! Command-line tests that cover every target or generate their input.

use crate::support::{TARGETS, TestDirectory, assert_contains_in_order, run_lanefold, samples};

const DIVIDE: &str = include_str!("../../examples/divide.ll");

#[test]
fn legalization_is_deterministic_across_thread_counts() {
    let copy =
        |index| samples::VECTORS.replace("@fixed", &format!("@f{index}")).replace("@scalable", &format!("@s{index}"));
    let directory = TestDirectory::new().with_file("in.ll", (0..200).map(copy).collect::<String>());
    for target in ["sve", "scalar --vscale 2"] {
        let [one, two, seven] =
            [1, 2, 7].map(|n| directory.run(&format!("legalize --target {target} --stats -j {n} in.ll")));
        assert!(one.stdout == two.stdout && one.stdout == seven.stdout, "{target}");
        assert_eq!((&one.stderr, &one.stderr), (&two.stderr, &seven.stderr));
        assert_contains_in_order(&one.assert_success(), &["@f0(", "@s0(", "@f199(", "@s199("]);
    }
}

#[test]
fn list_includes_builtin_and_user_definitions() {
    let directory = TestDirectory::new()
        .with_file("my.rules", "// My machine.\ntarget mine {}\nrule my_rule: scalar.or(a, a) => a");
    for (topic, expected) in [
        ("targets", &TARGETS[..]),
        ("targets", &["mine"]),
        ("dialects", &["scalar", "vector", "masked", "vp", "cf"]),
        ("ops", &["vp.sdiv", "masked.histogram.add", "cf.for"]),
        ("rules", &["safe_divisor", "my_rule"]),
        ("passes", &["legalize", "expand_vp", "scalarize_masked", "dce", "my"]),
        ("facts", &["one_use(x)"]),
        ("settings", &["divergent"]),
    ] {
        let listed = directory.run(&format!("list {topic} --rules my.rules")).assert_success();
        let names: Vec<_> = listed.lines().filter_map(|line| line.split(' ').next()).collect();
        assert!(expected.iter().all(|name| names.contains(name)), "{listed}");
    }
    assert_contains_in_order(
        &directory.run("list --rules my.rules").assert_success(),
        &["targets:", "My machine.", "dialects:", "ops:", "rules:", "passes:"],
    );
}

#[test]
fn verification_and_validation_do_not_change_output() {
    for target in TARGETS {
        let run = TestDirectory::new()
            .run_with_stdin(&format!("legalize --target {target} --verify-each --validate -"), DIVIDE);
        assert_eq!(run.stderr, "");
        assert_eq!(run.assert_success(), run_lanefold(&format!("legalize --target {target}"), DIVIDE));
    }
}
