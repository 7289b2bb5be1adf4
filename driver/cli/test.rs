//! The `test` command.

use std::path::PathBuf;

use clap::Args;
use lanefold::RuleFile;
use lanefold::check::{TestFailure, TestReport, test_rule};
use lanefold::ir::Span;
use lanefold::lang::RuleId;
use rayon::prelude::*;
use serde_json::json;

use crate::cli::messages::Message;
use crate::cli::{Failure, Outcome, files};

/// The files and rules that `test` and `check` work on.
#[derive(Args)]
pub struct Selection {
    /// Take only the rules whose names contain this
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    pub filter: String,
}

impl Selection {
    /// Loads the rule files under `paths`. Returns the loaded files and the load errors.
    pub fn load(&self, paths: &[PathBuf]) -> Outcome<(Vec<RuleFile>, Vec<Message>)> {
        let (files, load_errors): (Vec<_>, Vec<_>) =
            RuleFile::find(lanefold::library(), paths)?.into_iter().partition(Result::is_ok);
        let files: Vec<_> = files.into_iter().flatten().collect();
        if load_errors.is_empty() && !self.filter.is_empty() && self.rules(&files).is_empty() {
            let names = files.iter().flat_map(|file| file.rules("").map(|id| file.library.rule(id).name.as_str()));
            return Err(Failure::Usage(
                lanefold::Diagnostic::new(format!("no rule's name contains `{}`", self.filter))
                    .suggest(&self.filter, names),
            ));
        }
        Ok((files, load_errors.into_iter().filter_map(Result::err).map(|error| Message::of(&error, "")).collect()))
    }

    pub fn rules<'a>(&self, files: &'a [RuleFile]) -> Vec<(&'a RuleFile, RuleId)> {
        files.iter().flat_map(|file| file.rules(&self.filter).map(|rule| (file, rule)).collect::<Vec<_>>()).collect()
    }
}

pub fn format_failure(file: &RuleFile, failure: &TestFailure) -> Message {
    Message::of(&failure.error, file.evidence(failure).trim_end())
}

/// Prints the problems and then `summary`, and fails if there is any problem.
pub fn print_summary(problems: Vec<Message>, summary: Message) -> Outcome {
    let has_failed = !problems.is_empty();
    let printed = problems.into_iter().chain([summary]).try_for_each(|message| message.spaced().print());
    if has_failed { Err(Failure::Status(1)) } else { Ok(printed?) }
}

#[derive(Args)]
pub struct Test {
    /// Rule and target files, or directories of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    /// Update each expected program that differs from the rule's output
    #[arg(long)]
    bless: bool,
    #[command(flatten)]
    effort: Effort,
}

#[derive(Args)]
pub struct Effort {
    /// Multiply the number of generated tests, and the work limits of proofs, by N
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    pub effort: u16,
    /// The random seed for generated tests
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
}

impl Test {
    pub fn run(&self) -> Outcome {
        let (files, mut problems) = self.selection.load(&self.paths)?;
        let (rules, load_error_count) = (self.selection.rules(&files), problems.len());
        let test = |&(file, rule): &(&RuleFile, RuleId)| {
            test_rule(&file.library, rule, self.effort.effort.into(), self.effort.seed)
        };
        let mut reports: Vec<TestReport> =
            if rules.len() > 1 { rules.par_iter().map(test).collect() } else { rules.iter().map(test).collect() };
        let (mut lines, mut edits, mut unfired_rules) = (Vec::new(), Vec::new(), Vec::new());
        for (&(file, id), report) in rules.iter().zip(&mut reports) {
            let (name, previous_edit_count) = (file.library.rule(id).name, edits.len());
            edits.extend(
                report
                    .failures
                    .extract_if(.., |failure| self.bless && failure.expected_update.is_some())
                    .filter_map(|failure| Some((file, failure.expected_update?))),
            );
            let verdict = if !report.failures.is_empty() {
                "FAILED"
            } else if edits.len() > previous_edit_count {
                "blessed"
            } else {
                "ok"
            };
            let skip_reason =
                report.skip_reason.as_ref().map_or(String::new(), |reason| format!("; none could be run: {reason}"));
            let (written, generated) = (report.written, report.instances.0);
            lines.push(Message::new(
                format!("{verdict:8}{name}  ({written} written, {generated} generated{skip_reason})"),
                json!({
                    "type": "test", "rule": name.as_str(), "verdict": verdict.to_lowercase(),
                    "written": written, "generated": generated, "fired": report.has_fired,
                }),
            ));
            problems.extend(report.failures.iter().map(|failure| format_failure(file, failure)));
            unfired_rules.extend(
                (!report.has_fired).then(|| {
                    format!("never fired: {name} ({})\n", file.library.locate(file.library.rule(id).location))
                }),
            );
        }
        edits.chunk_by(|a, b| std::ptr::eq(a.0, b.0)).try_for_each(apply_expected_updates)?;
        let _ = lines.into_iter().try_for_each(Message::print);
        let passed = reports.iter().filter(|report| report.failures.is_empty()).count();
        let failed = reports.len() - passed + load_error_count;
        let summary = json!({ "type": "summary", "passed": passed, "failed": failed });
        print_summary(
            problems,
            Message::new(format!("{}{passed} passed, {failed} failed", unfired_rules.concat()), summary),
        )
    }
}

/// Applies `edits` to one file, and preserves its line endings and byte-order mark.
fn apply_expected_updates(edits: &[(&RuleFile, (Span, String))]) -> Outcome {
    let file = edits[0].0;
    let (mut text, original_text) =
        (file.library.source(file.file).text().to_owned(), std::fs::read_to_string(&file.path)?);
    edits.iter().rev().for_each(|(_, (span, replacement))| text.replace_range(span.range(), replacement));
    let text = if original_text.contains("\r\n") { text.replace('\n', "\r\n") } else { text };
    let byte_order_mark = if original_text.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    files::write(&file.path, |out| Ok(write!(out, "{byte_order_mark}{text}")?))
}
