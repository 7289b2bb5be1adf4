//! Statistics of rule applications.

use std::collections::BTreeMap;

use lanefold_ir::Diagnostic;
use lanefold_lang::{Library, RuleId};

/// The statistics of one rule.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub struct RuleStats {
    /// How many ops it replaced.
    pub fired: u64,
    /// How many ops it built in their place.
    pub built: u64,
    /// How many times it matched an illegal op, but conversion chose another path.
    pub passed_over: u64,
    /// How many times it exceeded its match limit in an e-graph and was banned.
    pub times_banned: u64,
}

/// The statistics of a run.
#[derive(Clone, PartialEq, Debug, Default)]
pub struct Stats {
    /// The rules that did anything.
    pub rules: BTreeMap<RuleId, RuleStats>,
    /// How many e-graphs stopped growing for each reason.
    pub egraphs: BTreeMap<crate::StopReason, u64>,
    /// The remarks that passes emitted.
    pub remarks: Vec<crate::Remark>,
}

impl Stats {
    pub(crate) fn fired(&mut self, rule: RuleId, built: usize) {
        let entry = self.rules.entry(rule).or_default();
        entry.fired += 1;
        entry.built += built as u64;
    }

    /// Adds `other`, multiplied by `times`.
    pub fn add(&mut self, other: &Stats, times: u64) {
        self.remarks.extend_from_slice(&other.remarks);
        for (&rule, added) in other.rules.iter().filter(|_| times > 0) {
            let entry = self.rules.entry(rule).or_default();
            entry.fired += added.fired * times;
            entry.built += added.built * times;
            entry.passed_over += added.passed_over * times;
            entry.times_banned += added.times_banned * times;
        }
        for (&stop, count) in other.egraphs.iter().filter(|_| times > 0) {
            *self.egraphs.entry(stop).or_default() += count * times;
        }
    }

    /// Only the e-graph statistics: bans and stop reasons.
    pub(crate) fn get_egraph_stats(&self) -> Stats {
        let times_banned = self
            .rules
            .iter()
            .map(|(&rule, stats)| (rule, RuleStats { times_banned: stats.times_banned, ..RuleStats::default() }));
        Stats { rules: times_banned.collect(), egraphs: self.egraphs.clone(), remarks: Vec::new() }
    }

    /// A table of the rules that fired.
    pub fn format_table(&self, library: &Library) -> String {
        let rows = self.rules.iter().filter(|(_, stats)| stats.fired > 0).map(|(&id, stats)| {
            let rule = library.rule(id);
            format!("{:>9} {:>9}  {} ({})\n", stats.fired, stats.built, rule.name, library.locate(rule.location))
        });
        let stops = self.egraphs.iter().map(|(stop, count)| format!("{count} e-graph(s) {stop}\n"));
        let bans = self.rules.iter().filter(|(_, stats)| stats.times_banned > 0);
        let bans =
            bans.map(|(&id, stats)| format!("`{}` backed off {} time(s)\n", library.rule(id).name, stats.times_banned));
        std::iter::once(format!("{:>9} {:>9}  rule\n", "fired", "ops built"))
            .chain(rows)
            .chain(stops)
            .chain(bans)
            .collect()
    }

    /// A warning for each of the user's lowerings that matched, but was never taken.
    pub fn collect_warnings(&self, library: &Library) -> Vec<Diagnostic> {
        let ignored = self
            .rules
            .iter()
            .filter(|(_, stats)| stats.fired == 0 && stats.passed_over > 0)
            .map(|(&id, _)| library.rule(id));
        let warn = |rule: &lanefold_lang::Rule| {
            library
                .error(
                    rule.location,
                    format!("rule `{}` matched, but was never the cheapest path to legal ops", rule.name),
                )
                .with_help("write `prefer rule` to take it whatever it costs; `lanefold explain` compares the paths")
                .into_warning()
        };
        ignored.filter(|rule| !library.is_built_in(rule.location.file)).map(warn).collect()
    }
}
