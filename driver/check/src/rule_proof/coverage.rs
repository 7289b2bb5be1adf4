//! What a proof has covered, and its description.

use std::collections::BTreeSet;
use std::fmt;

use lanefold_ir::text::commas;
use lanefold_ir::{Type, TypeClasses};

/// The maximum number of types other than integers that a description names.
const MAX_LISTED_TYPES: usize = 8;

/// A number of instances, with the types and lane counts that occur in them.
#[derive(Clone, Debug, Default)]
pub struct InstanceSet {
    /// The number of instances.
    pub count: u64,
    widths: BTreeSet<u32>,
    /// By length, so that numbers in them ascend.
    other_types: BTreeSet<(usize, String)>,
    lane_counts: BTreeSet<u32>,
    has_scalable_vectors: bool,
    has_any_width: bool,
    has_any_lane_count: bool,
}

/// The types of one instance.
pub(super) struct Shape {
    pub types: Vec<Type>,
    pub probe_type: Option<Type>,
    pub has_independent_lanes: bool,
}

impl Shape {
    /// Returns the number of bits of its largest vector, which predicts how hard it is for the solver.
    pub fn estimate_size(&self) -> u32 {
        let max_lanes = self.types.iter().filter_map(|ty| ty.lanes()).map(|lanes| lanes.min).max();
        max_lanes.unwrap_or(1) * self.types.iter().filter_map(|ty| ty.lane_bits()).max().unwrap_or(1)
    }
}

impl InstanceSet {
    pub(super) fn insert(&mut self, shape: &Shape) {
        self.count += 1;
        for ty in &shape.types {
            match ty.lanes() {
                Some(_) if shape.has_independent_lanes => self.has_any_lane_count = true,
                Some(lanes) if lanes.scalable => self.has_scalable_vectors = true,
                Some(lanes) => _ = self.lane_counts.insert(lanes.min),
                None => {}
            }
            match ty.element() {
                element if Some(element) == shape.probe_type => self.has_any_width = true,
                element if element.is(TypeClasses::INT) => self.widths.extend(element.lane_bits()),
                element if element.is(TypeClasses::LANE) || element.is_declared() => {
                    _ = self.other_types.insert((
                        if element.is_declared() { element.to_string().len() } else { 0 },
                        element.to_string(),
                    ))
                }
                _ => {}
            }
        }
    }

    pub(super) fn merge(&mut self, other: InstanceSet) {
        self.count += other.count;
        self.widths.extend(other.widths);
        self.other_types.extend(other.other_types);
        self.lane_counts.extend(other.lane_counts);
        self.has_scalable_vectors |= other.has_scalable_vectors;
        self.has_any_width |= other.has_any_width;
        self.has_any_lane_count |= other.has_any_lane_count;
    }
}

/// Formats each run of consecutive `numbers` as a range, with `prefix` before each number.
fn format_ranges(numbers: &BTreeSet<u32>, prefix: &str) -> Vec<String> {
    let format_run = |run: &[u32]| match run {
        [first, .., last] => format!("{prefix}{first}-{prefix}{last}"),
        _ => format!("{prefix}{}", run[0]),
    };
    Vec::from_iter(numbers.iter().copied()).chunk_by(|low, high| low + 1 == *high).map(format_run).collect()
}

impl fmt::Display for InstanceSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let widths =
            if self.has_any_width { vec!["any integer type".into()] } else { format_ranges(&self.widths, "i") };
        let omitted =
            self.other_types.len().checked_sub(MAX_LISTED_TYPES + 1).map(|count| format!("and {} more", count + 1));
        let types = commas(
            widths.iter().chain(self.other_types.iter().map(|entry| &entry.1).take(MAX_LISTED_TYPES)).chain(&omitted),
        );
        let scalable = self.has_scalable_vectors.then(|| "scalable".into());
        let lanes = match commas(format_ranges(&self.lane_counts, "").into_iter().chain(scalable)) {
            counts if counts.is_empty() => if self.has_any_lane_count { "any lane count" } else { "" }.into(),
            counts => format!("lanes: {counts}"),
        };
        let parts: Vec<_> = [types, lanes].into_iter().filter(|part| !part.is_empty()).collect();
        f.write_str(&if parts.is_empty() { "its declared types".into() } else { parts.join("; ") })
    }
}

/// The instances of a rule by their result.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    /// Those that are proved for all inputs, constants and settings.
    pub proved: InstanceSet,
    /// Those that are proved on some paths through the rule, where the work limit left out the others.
    pub partial: InstanceSet,
    /// Those that the solver did not decide, and that passed random tests.
    pub tested: InstanceSet,
    /// The number of combinations of types, flags and attributes that the work limit left out.
    pub untried_count: u64,
    /// What else is not covered.
    pub limitations: BTreeSet<String>,
}

impl Coverage {
    /// Whether every instance so far is proved.
    pub(super) fn has_only_proofs(&self) -> bool {
        self.partial.count + self.tested.count == 0 && self.limitations.is_empty()
    }

    pub(super) fn is_complete(&self) -> bool {
        self.has_only_proofs() && self.untried_count == 0
    }

    pub(super) fn merge(&mut self, other: Coverage) {
        self.proved.merge(other.proved);
        self.partial.merge(other.partial);
        self.tested.merge(other.tested);
        self.untried_count = self.untried_count.saturating_add(other.untried_count);
        self.limitations.extend(other.limitations);
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_complete() {
            return self.proved.fmt(f);
        }
        let sets =
            [(&self.proved, "proved"), (&self.partial, "proved for some constants"), (&self.tested, "only tested")];
        let sets = sets
            .into_iter()
            .filter(|(set, _)| set.count > 0)
            .map(|(set, result)| format!("{} {result}, among {set}", set.count));
        let untried = (self.untried_count > 0).then(|| format!("{} combinations not tried", self.untried_count));
        let limitations = self.limitations.iter().map(|limitation| format!("not covered: {limitation}"));
        f.write_str(&sets.chain(untried).chain(limitations).collect::<Vec<_>>().join(" | "))
    }
}
