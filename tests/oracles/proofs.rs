//! `lanefold check` with z3, and with mock solvers that fail.

use std::path::Path;
use std::process::Command;

use crate::support::{
    CommandOutput, TestDirectory, assert_contains_in_order, assert_not_contains, assert_problems_reported,
};

const SOUND_RULE: &str = "rule average: scalar.add(scalar.and(a: i8, b), scalar.or(a, b)) => a + b\n";
/// A rule that only the solver can prove.
const FLOAT_RULE: &str = "rule halve: scalar.fdiv(a: f16, 2.0) => scalar.fmul(a, 0.5)\n";
const RARELY_UNSOUND_RULE: &str = include_str!("../../examples/mistakes/rare_value.rules");

/// Each file in `examples/mistakes`, and what `check` must say about it.
const INVALID_RULES: [(&str, &[&str]); 16] = [
    ("evl_folded_with_and", &["`merge_by_and` is wrong", "becomes poison", "`select` stops a poison lane"]),
    ("flag_kept", &["`subtract_by_adding` is wrong", "becomes poison", "a flag such as `nsw`"]),
    ("incomplete_target", &["`camera` has no way to legalize `pixel.average`", "i64", "add a rule that lowers it"]),
    ("lane_alignment", &["`load_by_lane` is wrong", "is not aligned", "only as aligned as its offset allows"]),
    ("loop", &["does not terminate: cycle of `double_by_shift`, `shift_by_adding`", "guard one of them"]),
    ("never_matches", &["`add_masks` never matches", "the guard `bits(a) == 1` is false"]),
    ("one_width", &["`subtract_by_complement` is wrong", " 12345 ", "%a: i64"]),
    ("rare_value", &["`is_first_day` is wrong: the result was false, but becomes true", " 86400 <<"]),
    ("reduction_drops_evl", &["`sum_masked_lanes` is wrong: the result was"]),
    ("reverse_ignores_evl", &["`reverse_everything` is wrong: lane"]),
    ("shadowed", &["`cancel` is shadowed: `subtract_back` has priority", "put the more specific rule first"]),
    ("signed_division_by_shift", &["`halve_by_shift` is wrong: the result was"]),
    ("store_writes_disabled_lanes", &["`update_by_blend` is wrong", "which the old code does not write", "old value"]),
    ("swapped_operands", &["`select_not` is wrong", "the result was"]),
    ("unsafe_divisor", &["`divide_every_lane` is wrong", "divided by -1", "a disabled lane must divide by 1"]),
    ("wrong_neutral", &["`sum_with_zeros` is wrong: the result was -0.0, but becomes 0.0"]),
];

fn read_example(path: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(path)).unwrap()
}

fn check(rules: &str) -> CommandOutput {
    TestDirectory::new().with_file("my.rules", rules).run("check my.rules --no-cache")
}

#[test]
fn examples_are_proved() {
    assert_contains_in_order(
        &check(&read_example("dsp/dsp.rules")).assert_success(),
        &["2 rule(s): 2 proved", "1 target(s); 0 problem(s)"],
    );
    assert_contains_in_order(
        &check(&read_example("complex/complex.rules")).assert_success(),
        &["5 rule(s): 5 proved", "1 target(s); 0 problem(s)"],
    );
}

#[test]
fn float_sign_rules_are_proved_without_bit_blasting() {
    let rules = "
        rule product: scalar.fmul(scalar.fneg(a), b) => scalar.fneg(scalar.fmul(a, b))
        rule quotient: scalar.fdiv(scalar.fneg(a), scalar.fneg(b)) => scalar.fdiv(a, b)
        rule difference: scalar.fsub(a, scalar.fneg(b)) => scalar.fadd(b, a)";
    let output = TestDirectory::new().with_file("my.rules", rules).run("check my.rules --no-cache").assert_success();
    assert_contains_in_order(&output, &["3 rule(s): 3 proved"]);
    assert_eq!(output.matches("(bf16, f16, f32, f64)").count(), 3, "{output}");
    // A sum of opposites is +0 either way round.
    let unsound_rule = "rule sum: scalar.fadd(scalar.fneg(a), scalar.fneg(b)) => scalar.fneg(scalar.fadd(a, b))";
    assert_contains_in_order(&assert_problems_reported(check(unsound_rule)), &["`sum` is wrong"]);
}

#[test]
fn later_lowering_is_shadowed_unless_bidirectional() {
    let two_way = read_example("egraph/average.rules");
    assert_contains_in_order(&check(&two_way).assert_success(), &["2 rule(s): 2 proved", "0 problem(s)"]);
    assert_contains_in_order(
        &assert_problems_reported(check(&two_way.replace("<=>", "=>"))),
        &["`by_halves` is shadowed"],
    );
}

#[test]
fn each_invalid_rule_gets_expected_diagnostic() {
    let files = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/mistakes")).unwrap();
    assert_eq!(files.count(), INVALID_RULES.len());
    for (name, substrings) in INVALID_RULES {
        assert_contains_in_order(
            &assert_problems_reported(check(&read_example(&format!("mistakes/{name}.rules")))),
            substrings,
        );
    }
}

#[test]
fn each_invalid_rule_passes_after_fix() {
    for (name, old, new) in [
        ("evl_folded_with_and", "below_evl(N, evl) & mask", "vector.select(below_evl(N, evl), mask, false)"),
        ("flag_kept", "scalar.add{flags}(a, scalar.sub{flags}(0, b))", "scalar.add(a, scalar.sub(0, b))"),
        ("incomplete_target", " where bits(T) <= 32", ""),
        ("lane_alignment", "load{align}<T>", "load{align: align_at(align, i * bits(T) / 8)}<T>"),
        ("never_matches", "bits(a)", "bits(T)"),
        ("one_width", "12345, 0,", "12345, difference,"),
        ("rare_value", "{ule}", "{ult}"),
        (
            "reduction_drops_evl",
            "_evl) => start + vector.reduce.add(vector.select(mask",
            "evl) => start + vector.reduce.add(vector.select(enabled(mask, evl)",
        ),
        ("reverse_ignores_evl", "_evl) =>", "evl) where is_full(evl, lanes(v)) =>"),
        ("signed_division_by_shift", "scalar.sdiv(", "scalar.sdiv{exact}("),
        ("swapped_operands", "select(c, a, b)", "select(c, b, a)"),
        ("wrong_neutral", "v, 0.0)", "v, -0.0)"),
    ] {
        let run = check(&read_example(&format!("mistakes/{name}.rules")).replace(old, new));
        assert_eq!(run.status, Some(0), "{name}: {run:?}");
    }
}

#[test]
fn counterexamples_replay_in_a_shell() {
    for (name, substrings) in INVALID_RULES.iter().filter(|(_, substrings)| substrings[0].contains("is wrong")) {
        let directory = TestDirectory::new().with_file("my.rules", read_example(&format!("mistakes/{name}.rules")));
        let out = assert_problems_reported(directory.run("check my.rules --no-cache"));
        let command = &out[out.find("lanefold run ").unwrap()..out.find("\nEND\n").unwrap() + 5];
        let [before, after] = ["before", "after"].map(|side| {
            let script = command.replacen("lanefold", "\"$0\"", 1).replacen("- after", &format!("- {side}"), 1);
            let mut shell = Command::new("sh");
            shell
                .args(["-c", &script, crate::support::get_lanefold_path()])
                .current_dir(directory.path(""))
                .output()
                .unwrap()
        });
        assert!(before.status.success(), "{name}: {before:?}");
        let problem = out.lines().find(|line| line.contains(substrings[0])).unwrap();
        match problem.split_once(", but becomes ") {
            Some((old, new)) => {
                assert_contains_in_order(&String::from_utf8_lossy(&before.stdout), &[old.rsplit(' ').next().unwrap()]);
                assert_contains_in_order(&String::from_utf8_lossy(&after.stdout), &[new]);
                assert_ne!(before.stdout, after.stdout, "{name}");
            }
            // Storing the old value does not change the final memory.
            None if problem.contains("does not write") => assert!(after.status.success(), "{name}: {after:?}"),
            None => assert_contains_in_order(&String::from_utf8_lossy(&after.stderr), &["undefined behaviour"]),
        }
    }
}

#[test]
fn only_the_solver_finds_a_rare_value() {
    assert_contains_in_order(
        &TestDirectory::new()
            .with_file("my.rules", RARELY_UNSOUND_RULE)
            .run("test my.rules --effort 4")
            .assert_success(),
        &["1 passed"],
    );
    assert_contains_in_order(&assert_problems_reported(check(RARELY_UNSOUND_RULE)), &["refuted is_first_day"]);
}

#[test]
fn bidirectional_rule_is_proved_in_both_directions() {
    assert_contains_in_order(
        &check("rule negate: scalar.sub(0, a: i8) <=> (a ^ -1) + 1").assert_success(),
        &["1 proved"],
    );
    let forget = "rule forget: scalar.sub{nsw}(a: i8, b) => a + (0 - b)";
    assert_contains_in_order(&check(forget).assert_success(), &["1 proved"]);
    assert_contains_in_order(
        &assert_problems_reported(check(&forget.replace("=>", "<=>"))),
        &["from right to left", "becomes poison"],
    );
}

#[test]
fn a_rule_marked_as_tested_is_tested_but_not_proved() {
    let out = check(&format!("{SOUND_RULE}  tested \"too slow\"")).assert_success();
    assert_contains_in_order(&out, &["tested  average  (too slow)", "0 proved, 0 bounded, 0 validated, 1 tested"]);
    assert_contains_in_order(
        &assert_problems_reported(check("rule swap: scalar.sub(a: i8, b) => scalar.xor(a, b) tested \"surely\"")),
        &["`swap` is wrong"],
    );
}

#[test]
fn rule_on_op_without_semantics_is_not_proved() {
    let rules = "dialect d { op secret(x: i8) -> i8 pure }\nrule drop: d.secret(x) => x";
    assert_contains_in_order(
        &assert_problems_reported(check(rules)),
        &["`drop` could not be decided", "no `means` clause", "tested \"the reason\""],
    );
    assert_contains_in_order(&check(&format!("{rules} tested \"it has no meaning\"")).assert_success(), &["1 tested"]);
}

/// A directory with a solver that passes its first two, trivial queries to z3, and does `action` on the others.
fn create_mock_solver(action: &str) -> TestDirectory {
    let script = format!("query=$(cat)\ncase $query in *declare-*) {action};; *) echo \"$query\" | z3 -in;; esac\n");
    TestDirectory::new().with_file("my.rules", FLOAT_RULE).with_file("solver", script)
}

fn check_with_solver(directory: &TestDirectory, options: &str) -> CommandOutput {
    let arguments = ["check", "my.rules", "--solver", "sh solver"].into_iter().chain(options.split(' '));
    directory.execute(crate::support::get_lanefold_path(), arguments, "")
}

#[test]
fn solver_failure_is_inconclusive() {
    for (action, reason) in [
        ("exec sleep 30", "no answer in 1 s"),
        ("kill -9 $$", "ended with no answer"),
        ("echo unknown", "the solver reached its work limit"),
        ("echo '(error \"line 3\")'; echo unsat", "unexpected solver output `(error"),
        ("echo sat", "gave no model"),
    ] {
        let directory = create_mock_solver(action);
        let out = assert_problems_reported(check_with_solver(&directory, "--timeout 1 --cache cache"));
        assert_contains_in_order(&out, &["`halve` could not be decided", reason, "0 tested, 1 unknown"]);
        assert!(!directory.path("cache").exists(), "{action}");
    }
}

#[test]
fn solver_that_always_answers_unsat_is_rejected() {
    let directory = TestDirectory::new().with_file("my.rules", RARELY_UNSOUND_RULE).with_file("solver", "echo unsat");
    check_with_solver(&directory, "--no-cache").assert_failure(1, &["answers a trivial query wrongly"]);
}

#[test]
fn proofs_are_cached_by_content() {
    let directory = create_mock_solver("echo >> asked; echo \"$query\" | z3 -in").with_file("asked", "");
    let queries_solver = |directory: &TestDirectory, options: &str| {
        let before = directory.read("asked").len();
        assert_contains_in_order(&check_with_solver(directory, options).assert_success(), &["1 proved"]);
        directory.read("asked").len() > before
    };
    assert!(queries_solver(&directory, "--cache cache"));
    assert!(!queries_solver(&directory, "--cache cache"));
    assert!(queries_solver(&directory, "--no-cache"));

    let directory = directory
        .with_file("my.rules", format!("// A comment, and another name.\n{}", FLOAT_RULE.replace("halve", "scale")));
    assert!(!queries_solver(&directory, "--cache cache"));

    for entry in std::fs::read_dir(directory.path("cache")).unwrap() {
        std::fs::write(entry.unwrap().path(), "unsat").unwrap();
    }
    assert!(queries_solver(&directory, "--cache cache"), "a damaged entry is no proof");

    let directory = directory.with_file("my.rules", FLOAT_RULE.replace("2.0", "4.0").replace("0.5", "0.25"));
    assert!(queries_solver(&directory, "--cache cache"));
    let out = assert_problems_reported(check_with_solver(
        &directory.with_file("my.rules", RARELY_UNSOUND_RULE),
        "--cache cache",
    ));
    assert_contains_in_order(&out, &["refuted is_first_day"]);
    assert_not_contains(&out, &["proved  is_first_day"]);
}
