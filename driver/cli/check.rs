//! The `check` command.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use clap::Args;
use lanefold::check::{RuleProver, find_unlegalizable_ops};
use lanefold::lang::TargetId;
use lanefold::{Library, Loader, RuleCheck, RuleFile, Verdict};
use rayon::prelude::*;
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use crate::cli::Outcome;
use crate::cli::messages::Message;
use crate::cli::options::find_target;
use crate::cli::prove::ProverOptions;
use crate::cli::test::{Selection, format_failure, print_summary};

#[derive(Args)]
pub struct Check {
    /// Rule and target files, or directories of them
    #[arg(required_unless_present = "target", value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    /// Also look for ops that this target cannot legalize
    #[arg(long, value_name = "NAME|FILE")]
    target: Vec<PathBuf>,
    #[command(flatten)]
    prover: ProverOptions,
}

impl Check {
    /// Returns the targets that `files` define, and each `--target` combined with each file's rules.
    fn collect_targets(&self, files: &[RuleFile]) -> Outcome<Vec<(Arc<Library>, TargetId)>> {
        let defined = files
            .iter()
            .filter(|_| self.selection.filter.is_empty())
            .flat_map(|file| file.targets().map(|target| (file.library.clone(), target)));
        let (mut targets, mut libraries): (Vec<_>, Vec<_>) =
            (defined.collect(), files.iter().map(|file| file.library.clone()).collect());
        libraries.extend((self.paths.is_empty()).then(|| Arc::new(lanefold::library())));
        libraries.dedup_by(|a, b| Arc::ptr_eq(a, b));
        for name in &self.target {
            let defining_libraries: Vec<_> =
                libraries.iter().filter(|library| library.find_target(&name.to_string_lossy()).is_ok()).collect();
            for library in if defining_libraries.is_empty() { libraries.iter().collect() } else { defining_libraries } {
                let mut loader = Loader::new(Library::clone(library));
                let target = find_target(name, &mut loader)?;
                if !targets.iter().any(|(existing, id)| Arc::ptr_eq(existing, library) && *id == target) {
                    targets.push((Arc::new(loader.library), target));
                }
            }
        }
        Ok(targets)
    }

    pub fn run(&self) -> Outcome {
        self.prover.check_cache_path()?;
        let (files, mut problems) = self.selection.load(&self.paths)?;
        let (rules, targets, completed_count) =
            (self.selection.rules(&files), self.collect_targets(&files)?, AtomicUsize::new(0));
        let report_progress = |line: String, fields: Value| {
            let count = completed_count.fetch_add(1, Ordering::Relaxed) + 1;
            let _ = Message::new(format!("[{count}/{}] {line}", rules.len() + targets.len()), fields).print();
        };
        let mut verdicts = Vec::new();
        if !rules.is_empty() {
            let solver = self.prover.create_solver()?;
            let prover = RuleProver::new(&solver, self.prover.get_proof_options());
            let checked = rules.par_iter().with_max_len(1).map(|&(file, id)| {
                let (RuleCheck { verdict, detail, problems }, name) =
                    (file.check_rule(id, &prover), file.library.rule(id).name);
                let fields =
                    json!({ "type": "proof", "rule": name.as_str(), "verdict": verdict.to_string(), "detail": detail });
                report_progress(format!("{verdict:7} {name}  ({detail})"), fields);
                (verdict, Vec::from_iter(problems.iter().map(|problem| format_failure(file, problem))))
            });
            for (verdict, errors) in checked.collect::<Vec<_>>() {
                verdicts.push(verdict);
                problems.extend(errors);
            }
        }
        problems.par_extend(targets.par_iter().flat_map_iter(|(library, target)| {
            let (errors, name) = (
                find_unlegalizable_ops(library, *target).unwrap_or_else(|error| vec![error]),
                library.target(*target).name,
            );
            let fields = json!({ "type": "target", "target": name.as_str(), "holes": errors.len() });
            report_progress(format!("target  {name}  ({} ops with no lowering)", errors.len()), fields);
            errors.into_iter().map(|error| Message::of(&error, ""))
        }));
        let mut fields = json!({ "type": "summary", "targets": targets.len(), "problems": problems.len() });
        let counts = Verdict::iter().map(|verdict| {
            let count = verdicts.iter().filter(|&&other| other == verdict).count();
            fields[verdict.to_string()] = count.into();
            format!("{count} {verdict}")
        });
        let counts = lanefold::ir::text::commas(counts);
        let text =
            format!("{} rule(s): {counts}; {} target(s); {} problem(s)", rules.len(), targets.len(), problems.len());
        print_summary(problems, Message::new(text, fields))
    }
}
