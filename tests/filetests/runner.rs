//! Runs the commands of a test case, checks their expectations, and blesses their snapshots.

use std::fs;

use crate::parser::{Assertion, Command, STREAMS, Step, parse_case};
use crate::support::{TestDirectory, find_missing_substring, list_op_names};

/// Runs the case `text` and returns its text, with updated snapshots if `is_blessing`. An error message starts with a
/// line number.
pub fn run_case(text: &str, is_blessing: bool) -> Result<String, String> {
    let steps = parse_case(text)?;
    let directory =
        if text.contains("examples/") { TestDirectory::new().with_examples() } else { TestDirectory::new() };
    let mut lines: Vec<String> = text.split_inclusive('\n').map(String::from).collect();
    let mut has_expectation = false;
    for step in &steps {
        match step {
            Step::WriteFile { path, contents } => {
                let path = directory.path(path);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, contents).unwrap();
            }
            Step::Run(command) => {
                let snapshot = run_command(command, &directory, is_blessing)
                    .map_err(|error| format!("{}: $ {}\n{error}", command.line_index + 1, command.script))?;
                has_expectation |= command.status.is_some()
                    || !snapshot.is_empty()
                    || command.streams.iter().any(|expectation| !expectation.assertions.is_empty());
                if is_blessing {
                    replace_snapshot(&mut lines[command.line_index..][..=command.expectation_line_count], &snapshot);
                }
            }
        }
    }
    if has_expectation { Ok(lines.concat()) } else { Err("1: the test case has no expectation".into()) }
}

/// Runs `command`, checks its expectations, and returns the snapshot lines of its actual output.
fn run_command(command: &Command, directory: &TestDirectory, is_blessing: bool) -> Result<Vec<String>, String> {
    let output = directory.run_shell(&format!(
        "set -e -o pipefail; export PATH=\"$PATH:{}/tests/tools\" LC_ALL=C NO_COLOR=1 XDG_CACHE_HOME=\"$PWD/.cache\"\n{}",
        env!("CARGO_MANIFEST_DIR"),
        command.script
    ));
    let expected_status = command.status.unwrap_or(0);
    if output.status != Some(expected_status) {
        let actual_status = output.status.map_or("a signal".into(), |status| status.to_string());
        return Err(format!(
            "expected exit status {expected_status}, got {actual_status}\nstdout:\n{}stderr:\n{}",
            output.stdout, output.stderr
        ));
    }
    let mut snapshot = Vec::new();
    for (stream_index, actual) in [output.stdout, output.stderr].iter().enumerate() {
        let ((name, prefix), expectation) = (STREAMS[stream_index], &command.streams[stream_index]);
        if let Some(violation) = expectation.assertions.iter().find_map(|assertion| find_violation(assertion, actual)) {
            return Err(format!("{name} {violation}:\n{actual}"));
        }
        if expectation.uses_snapshot() {
            let actual_lines = render_snapshot(prefix, actual);
            if !is_blessing && actual_lines != expectation.snapshot {
                let diff = render_diff(&expectation.snapshot, &actual_lines);
                return Err(format!("{name} differs from its snapshot (LANEFOLD_BLESS=1 updates it):\n{diff}"));
            }
            snapshot.extend(actual_lines);
        }
    }
    Ok(snapshot)
}

/// Describes how `output` violates `assertion`, if it does.
fn find_violation(assertion: &Assertion, output: &str) -> Option<String> {
    match assertion {
        Assertion::Contains(substrings) => find_missing_substring(output, substrings.iter().map(String::as_str))
            .map(|substring| format!("does not contain {substring:?} in the expected order")),
        Assertion::Excludes(substrings) => substrings
            .iter()
            .find(|substring| output.contains(substring.as_str()))
            .map(|substring| format!("contains the excluded substring {substring:?}")),
        Assertion::Count(expected, substring) => {
            let actual = output.matches(substring.as_str()).count();
            (actual != *expected).then(|| format!("has {actual} occurrences of {substring:?}, expected {expected}"))
        }
        Assertion::Ops(expected) => {
            let actual = list_op_names(output);
            (actual != *expected).then(|| format!("has the ops {actual:?}, expected {expected:?}"))
        }
        Assertion::Equals(expected) => (output != expected).then(|| format!("is not equal to {expected:?}")),
    }
}

fn render_snapshot(prefix: char, output: &str) -> Vec<String> {
    let render_line = |line: &str| match line.strip_suffix('\n') {
        Some("") => prefix.to_string(),
        Some(line) => format!("{prefix} {line}"),
        None => format!("{prefix} {line} (no newline)"),
    };
    output.split_inclusive('\n').map(render_line).collect()
}

/// Renders the lines between the common prefix and the common suffix of `expected` and `actual`.
fn render_diff(mut expected: &[&str], mut actual: &[String]) -> String {
    while expected.first().zip(actual.first()).is_some_and(|(left, right)| left == right) {
        (expected, actual) = (&expected[1..], &actual[1..]);
    }
    while expected.last().zip(actual.last()).is_some_and(|(left, right)| left == right) {
        (expected, actual) = (&expected[..expected.len() - 1], &actual[..actual.len() - 1]);
    }
    let removed = expected.iter().map(|line| format!("-{line}\n"));
    removed.chain(actual.iter().map(|line| format!("+{line}\n"))).collect()
}

/// Replaces the snapshot in `command_lines`, the lines of a command and its expectations. The new snapshot is appended
/// to the last element, so the line indices of later commands stay valid.
fn replace_snapshot(command_lines: &mut [String], snapshot: &[String]) {
    for line in command_lines.iter_mut() {
        if line.starts_with(STREAMS.map(|(_, prefix)| prefix)) {
            line.clear();
        } else if !line.ends_with('\n') {
            line.push('\n');
        }
    }
    command_lines.last_mut().unwrap().extend(snapshot.iter().flat_map(|line| [line.as_str(), "\n"]));
}
