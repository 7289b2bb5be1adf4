//! Target features: what a function's CPU, feature list and attributes enable or disable.

use hashbrown::HashMap;

use crate::{Library, TargetId};

/// A `features .. imply ..` clause: each of `sources` enables each of `implied`.
#[derive(Clone, Debug)]
pub(crate) struct Implication {
    pub sources: Vec<String>,
    pub implied: Vec<String>,
}

/// The features of one function. A feature is enabled, explicitly disabled, or unspecified.
#[derive(Clone, Default, Debug)]
pub struct Features(HashMap<String, bool>);

impl Features {
    /// Whether every condition holds: `+name` if the feature is enabled, `-name` if it is explicitly disabled.
    pub(crate) fn satisfies(&self, conditions: &[String]) -> bool {
        conditions
            .iter()
            .all(|condition| parse_toggle(condition).is_some_and(|(name, state)| self.0.get(name) == Some(&state)))
    }
}

/// The name in `+name` or `-name`, and whether it is enabled.
pub(crate) fn parse_toggle(toggle: &str) -> Option<(&str, bool)> {
    toggle.strip_prefix(['+', '-']).map(|name| (name, toggle.starts_with('+')))
}

impl Library {
    /// Applies the comma-separated `toggles` in order. As in LLVM, enabling a feature enables those that it implies, and
    /// disabling one disables those that imply it.
    pub fn resolve_features(&self, toggles: &str) -> Features {
        let mut features = Features::default();
        for (name, is_enabled) in toggles.split(',').filter_map(parse_toggle) {
            let mut worklist = vec![name];
            while let Some(name) = worklist.pop() {
                if features.0.insert(name.to_owned(), is_enabled) == Some(is_enabled) {
                    continue;
                }
                for Implication { sources, implied } in &self.implications {
                    let (causes, effects) = if is_enabled { (sources, implied) } else { (implied, sources) };
                    if causes.iter().any(|cause| cause == name) {
                        worklist.extend(effects.iter().map(String::as_str));
                    }
                }
            }
        }
        features
    }

    /// The last loaded target that has a `detect` clause for `triple` and `features`.
    pub fn detect_target(&self, triple: &str, features: &Features) -> Option<TargetId> {
        let matches =
            |(prefix, conditions): &(String, Vec<String>)| triple.starts_with(prefix) && features.satisfies(conditions);
        self.targets().rfind(|&id| self.target(id).detects.iter().any(matches))
    }

    /// For each `set` clause of the library, whether it applies. Functions that agree on this get the same settings.
    pub fn evaluate_setting_conditions(&self, features: &Features) -> Vec<bool> {
        let clauses = self.targets.iter().flat_map(|target| &target.settings).chain(&self.override_settings);
        clauses.map(|clause| features.satisfies(&clause.conditions)).collect()
    }
}
