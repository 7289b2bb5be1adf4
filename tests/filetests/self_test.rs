//! Tests of the harness itself: invalid cases and violated expectations must fail.

use libtest_mimic::{Failed, Trial};

use crate::runner::run_case;
use crate::support::assert_contains_in_order;

pub fn create_trials() -> [Trial; 2] {
    [
        Trial::test("harness/blessing_does_not_hide_failures", check_failures),
        Trial::test("harness/blessing_rewrites_only_snapshots", check_blessing),
    ]
}

fn check_failures() -> Result<(), Failed> {
    for (body, expected_error) in [
        ("--- in.ll\ntext", "no command"),
        ("$ true", "no expectation"),
        ("$ true\n\nstatus 0", "4: expected `# COMMENT`"),
        ("$ true\nstdout contains", "invalid assertion"),
        ("$ echo a\nstdout inexact", "requires an assertion"),
        ("$ false | cat\nstatus 0", "expected exit status 0, got 1"),
        ("$ echo a b\nstdout contains \"b\" \"a\"", "does not contain \"a\""),
        ("$ echo a >&2\nstderr excludes \"b\" \"a\"", "excluded substring \"a\""),
        ("$ echo a a\nstdout count 1 \"a\"", "has 2 occurrences"),
        ("$ echo 'cf.br ^a'\nstdout ops", "has the ops [\"cf.br\"]"),
        ("$ echo a\nstdout equals \"a\"", "is not equal"),
    ] {
        for is_blessing in [false, true] {
            let error = run_case(&format!("# Test.\n{body}\n"), is_blessing).expect_err(body);
            assert_contains_in_order(&error, &[expected_error]);
        }
    }
    Ok(())
}

fn check_blessing() -> Result<(), Failed> {
    let stale = "# Test.\n--- a\n> x\n\n$ cat a\n> old\nstdout contains \"x\"\n\n$ printf y >&2; exit 3\nstatus 3";
    let expected = "# Test.\n--- a\n> x\n\n$ cat a\nstdout contains \"x\"\n> > x\n\n$ printf y >&2; exit 3\nstatus 3\n\
                    ! y (no newline)\n";
    assert_contains_in_order(&run_case(stale, false).unwrap_err(), &["5: $ cat a", "-> old\n+> > x\n"]);
    assert_eq!(run_case(stale, true)?, expected);
    assert_eq!(run_case(expected, false)?, expected);
    Ok(())
}
