//! Checking one rule: its proof, and its lints.

use lanefold_check::{
    Proof, RuleProver, TestFailure, check_rewrite_cycles, check_rule_reachable, check_rule_shadowing,
};
use lanefold_lang::RuleId;

use crate::RuleFile;

/// How much is known about the correctness of a rule or a transformed function.
#[derive(Clone, Copy, PartialEq, Eq, Debug, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    /// It is correct for every input.
    Proved,
    /// It is correct within stated bounds.
    Bounded,
    /// The rule fires in a test of a pass whose output is proved.
    Validated,
    /// The rule is exempt from proof, and its tests pass.
    Tested,
    /// The proof is inconclusive.
    Unknown,
    /// It has a counterexample.
    Refuted,
}

/// The result of [`RuleFile::check_rule`].
#[derive(Clone, Debug)]
pub struct RuleCheck {
    /// The result of the proof.
    pub verdict: Verdict,
    /// The coverage of the proof, or the reason for the verdict.
    pub detail: String,
    /// The counterexamples and lint errors.
    pub problems: Vec<TestFailure>,
}

impl RuleFile {
    /// Proves and lints the rule `id`.
    pub fn check_rule<'a>(&'a self, id: RuleId, prover: &RuleProver<'a>) -> RuleCheck {
        let (library, rule) = (&*self.library, self.library.rule(id));
        let proof = prover.prove(library, id);
        // A proof covers matches that are too rare for sampling.
        let has_match = matches!(proof, Proof::Proved(_) | Proof::Bounded(_));
        let mut problems: Vec<_> =
            if has_match { check_rule_shadowing(library, id) } else { check_rule_reachable(library, id) }
                .and_then(|()| check_rewrite_cycles(library, id))
                .err()
                .map(TestFailure::from)
                .into_iter()
                .collect();
        let (verdict, detail) = match proof {
            Proof::Proved(coverage) => (Verdict::Proved, coverage.to_string()),
            Proof::Bounded(coverage) => (Verdict::Bounded, coverage.to_string()),
            Proof::Validated(bounds) => (Verdict::Validated, bounds),
            Proof::Tested(reason) => (Verdict::Tested, reason),
            Proof::Unknown(reason) => {
                let error =
                    library.error(rule.location, format!("rule `{}` could not be decided: {reason}", rule.name));
                let limit_hint = match &reason {
                    _ if reason.starts_with("the solver gave no answer") => {
                        "give the solver more time with `--timeout`, or "
                    }
                    _ if reason.contains("work limit") => "raise the work limit with `--effort`, or ",
                    _ => "",
                };
                let error = error
                    .with_help(format!("{limit_hint}end the rule with `tested \"the reason\"` to rely on its tests"));
                problems.extend(problems.is_empty().then(|| error.into()));
                (Verdict::Unknown, reason)
            }
            Proof::Refuted(failures) => {
                problems.extend(failures);
                (Verdict::Refuted, library.locate(rule.location))
            }
        };
        problems.dedup_by(|later, earlier| self.report(later) == self.report(earlier));
        RuleCheck { verdict, detail, problems }
    }
}
