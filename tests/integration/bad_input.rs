//! Generated invalid input produces a diagnostic with a location, and never a panic.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::support::{TestDirectory, assert_contains_in_order, convert_format, run_lanefold, samples};
use fastrand::Rng;
use lanefold::{Format, Library, Pipeline, Source};

const VALID_MODULE: &str = include_str!("../../examples/divide.ll");

#[test]
fn crlf_and_bom_do_not_change_output() {
    let add_bom_and_crlf = |text: &str| format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    let rules = include_str!("../../examples/custom/divide.rules");
    for input in [VALID_MODULE, &run_lanefold("opt --to lf", VALID_MODULE)] {
        let legalize = |rules: &str, input: &str| {
            crate::support::run_with_rules("legalize --target sse2", rules, input).assert_success()
        };
        assert_eq!(legalize(&add_bom_and_crlf(rules), &add_bom_and_crlf(input)), legalize(rules, input));
    }
}

#[test]
fn deep_nesting_is_rejected_without_stack_overflow() {
    let nest = |open: &str, middle: &str, close: &str| open.repeat(50_000) + middle + &close.repeat(50_000);
    let directory = TestDirectory::new()
        .with_file("in.ll", format!("define void @f({} %x) {{\n  ret void\n}}", nest("[1 x ", "i8", "]")))
        .with_file("in.lf", format!("func @f(%x: {}) {{\n  cf.return\n}}", nest("array<1 x ", "i8", ">")))
        .with_file("my.rules", format!("def deep = {}", nest("(", "1", ")")));
    for (arguments, location) in
        [("opt in.ll", "in.ll:1:"), ("opt in.lf", "in.lf:1:"), ("list --rules my.rules", "my.rules:1:")]
    {
        directory.run(arguments).assert_failure(1, &["nest", location]);
    }
}

/// Returns `text` truncated, or with one token or line deleted, duplicated or replaced.
fn mutate(text: &str, rng: &mut Rng) -> String {
    const EDGE_CASE_TOKENS: &[&str] = &[
        "0",
        "-1",
        "4294967296",
        "i0",
        "i1",
        "ptr",
        "void",
        "poison",
        "{",
        "}",
        "(",
        "<",
        "[",
        "\"",
        "`",
        "%",
        "é",
        "..",
        ",",
    ];
    let by_line = rng.u8(..4) == 0;
    let mut tokens: Vec<_> = text
        .split_inclusive(|c: char| if by_line { c == '\n' } else { !c.is_alphanumeric() })
        .map(String::from)
        .collect();
    let (index, other_index) = (rng.usize(..tokens.len()), rng.usize(..tokens.len()));
    let get_word_length = |token: &str| token.trim_end_matches(|c: char| !c.is_alphanumeric()).len();
    let (length, new) =
        (get_word_length(&tokens[index]), tokens[other_index][..get_word_length(&tokens[other_index])].to_owned());
    match rng.u8(..8) {
        0 => tokens.truncate(index),
        1 => _ = tokens.remove(index),
        2 => tokens.insert(index, tokens[other_index].clone()),
        3 | 4 => tokens[index].replace_range(..length, EDGE_CASE_TOKENS[rng.usize(..EDGE_CASE_TOKENS.len())]),
        _ => tokens[index].replace_range(..length, &new),
    }
    tokens.concat()
}

/// Asserts that `attempt` accepts some mutants of `texts`, rejects the others with a diagnostic, and never panics.
fn assert_mutants_do_not_panic(
    texts: &[String],
    mutant_count: usize,
    attempt: impl Fn(&str) -> Result<(), lanefold::Error>,
) {
    let (mut rng, mut accepted) = (Rng::with_seed(3), 0);
    for text in texts.iter().cycle().take(mutant_count) {
        let mutant = mutate(text, &mut rng);
        match catch_unwind(AssertUnwindSafe(|| attempt(&mutant).map_err(|error| error.to_string()))) {
            Ok(Ok(())) => accepted += 1,
            Ok(Err(error)) => assert_contains_in_order(&error, &["error: ", "--> "]),
            Err(_) => panic!("a panic on:\n{mutant}"),
        }
    }
    assert!(accepted > 0 && accepted < mutant_count, "{accepted} of {mutant_count} accepted");
}

fn legalize(library: &Library, target: &str, text: &str, format: Format) -> Result<(), lanefold::Error> {
    let pipeline = Pipeline::new(library, ["legalize"])?.with_target(library.find_target(target)?);
    pipeline.stream(&Source::new("in", text), format, Format::Llvm, &mut Vec::new()).map(|_| ())
}

#[test]
fn mutated_programs_do_not_panic() {
    let library = lanefold::library();
    for format in [Format::Llvm, Format::Lanefold] {
        let texts = samples::ALL.map(|sample| convert_format(sample, Format::Llvm, format));
        for target in ["scalar", "sve"] {
            assert_mutants_do_not_panic(&texts, 2000, |text| legalize(&library, target, text, format));
        }
    }
}

#[test]
fn mutated_rule_files_do_not_panic() {
    let texts = [
        include_str!("../../examples/custom/divide.rules"),
        include_str!("../../examples/custom/narrow.target"),
        "def twice(x: T) = x << 1
         rule r for op in [add, sub] where !traps(vector.op):
           vector.op{flags}<V>(m @ vector.mul(a, 2), b: vector<N x i32>) where one_use(m) && N > 1 =>
             for i in 0..2 carry v = b { if is_zero(b) { v } else { vector.op{flags}(twice(a), v) } }",
    ];
    let built_in = lanefold::library();
    assert_mutants_do_not_panic(&texts.map(String::from), 900, |text| {
        let mut library = built_in.clone();
        library.load(Source::new("my.rules", text), &mut |_, _| Err("there is no such file".into()))?;
        let target = if library.find_target("narrow").is_ok() { "narrow" } else { "sse2" };
        legalize(&library, target, VALID_MODULE, Format::Llvm)
    });
}
