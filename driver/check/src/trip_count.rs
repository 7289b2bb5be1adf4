//! The parameters that determine the trip counts of a function's loops, and the bound up to which they are enumerated.

use hashbrown::HashMap;
use lanefold_ir::semantics::{Operator, ScalarValues, Term};
use lanefold_ir::{Block, Dominance, Function, LoopInfo, Predecessors, TypeClasses};

use crate::logic::{MemoryFunction, collect_leaves};

/// The minimum and the maximum of the default bound.
const MIN_BOUND: u32 = 5;
const MAX_BOUND: u32 = 100;
/// The value from which a loop that has not run yet is taken to depend on something else.
const LAST_ENTRY: u32 = 36;

/// Parameters, by their indices, that set a trip count.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum TripParameter {
    Integer(usize),
    /// Two pointers, of which `begin` advances by `stride` bytes until it reaches `end`.
    Range {
        begin: usize,
        end: usize,
        stride: i64,
    },
}

impl TripParameter {
    /// Sets the arguments so that this parameter is `value`.
    pub fn assign(self, arguments: &mut [ScalarValues], value: i64) {
        match self {
            TripParameter::Integer(index) => arguments[index][0] = arguments[index][0].bits.constant_like(value).into(),
            TripParameter::Range { begin, end, stride } => {
                arguments[end] = arguments[begin].clone();
                let pointer = &mut arguments[end][0].bits;
                *pointer = &*pointer + pointer.constant_like(stride * value);
            }
        }
    }

    pub fn describe(self, function: &Function) -> String {
        let format_name = |index: usize| match function.value_name(function.params(function.entry())[index]) {
            "" => format!("%{index}"),
            name => format!("%{name}"),
        };
        match self {
            TripParameter::Integer(index) => format_name(index),
            TripParameter::Range { begin, end, stride } => {
                format!("({} - {}) / {stride}", format_name(end), format_name(begin))
            }
        }
    }
}

fn collect_comparisons<'t>(condition: &'t Term, comparisons: &mut Vec<&'t Term>) {
    match condition.as_node() {
        Some(node) if node.arguments.iter().all(|argument| argument.width() == 1) => {
            node.arguments.iter().for_each(|argument| collect_comparisons(argument, comparisons));
        }
        Some(_) if !comparisons.contains(&condition) => comparisons.push(condition),
        _ => {}
    }
}

/// Returns the parameters of `function` on which `exit_conditions` depend other than through memory.
pub fn find_trip_parameters(
    function: &Function,
    arguments: &[ScalarValues],
    exit_conditions: &[Term],
) -> Vec<TripParameter> {
    let (params, mut comparisons, mut parameters) = (function.params(function.entry()), Vec::new(), Vec::new());
    let find_param = |term: &Term, classes| {
        (0..params.len()).find(|&index| function.ty(params[index]).is(classes) && arguments[index][0].bits == *term)
    };
    exit_conditions.iter().for_each(|condition| collect_comparisons(condition, &mut comparisons));
    for comparison in comparisons {
        let leaves = collect_leaves([comparison]);
        let integers = leaves.iter().filter_map(|leaf| find_param(leaf, TypeClasses::INT)).map(TripParameter::Integer);
        let match_range = |[moving, limit]: [&Term; 2]| {
            let (base, stride) = moving.split_base_and_offset();
            let stride = i64::try_from(stride.to_signed()?).ok().filter(|&stride| stride != 0)?;
            let (begin, end) = (find_param(base, TypeClasses::PTR)?, find_param(limit, TypeClasses::PTR)?);
            // Later iterations compare the same pointers at a multiple of the stride.
            let is_new = !parameters
                .iter()
                .any(|known| matches!(known, TripParameter::Range { end: other, .. } if *other == end));
            is_new.then_some(TripParameter::Range { begin, end, stride })
        };
        let operands =
            [Operator::Eq, Operator::Ult].into_iter().find_map(|operator| comparison.get_arguments_of(operator));
        let range = operands.and_then(|operands| {
            match_range([&operands[0], &operands[1]]).or_else(|| match_range([&operands[1], &operands[0]]))
        });
        for parameter in integers.chain(range).filter(|_| !leaves.iter().any(MemoryFunction::is_application)) {
            parameters.extend((!parameters.contains(&parameter)).then_some(parameter));
        }
    }
    parameters
}

/// Finds a bound at which every loop has run, and the one that starts last has run twice and left its longest remainder.
pub struct BoundFinder {
    loop_count: usize,
    /// For each loop that has run, the first value at which it ran once, and twice.
    first_runs: HashMap<Block, (u32, Option<u32>)>,
}

impl BoundFinder {
    pub fn new(function: &Function) -> BoundFinder {
        let loops = LoopInfo::new(function, &Dominance::new(function), &Predecessors::new(function));
        BoundFinder { loop_count: loops.all.len(), first_runs: HashMap::new() }
    }

    pub fn record(&mut self, value: u32, trip_counts: &HashMap<Block, u32>) {
        for (&header, &trip_count) in trip_counts.iter().filter(|entry| *entry.1 > 0) {
            let runs = self.first_runs.entry(header).or_insert((value, None));
            runs.1 = runs.1.or((trip_count > 1).then_some(value));
        }
    }

    /// Whether the values up to `value`, which have all been recorded, suffice.
    pub fn is_reached(&self, value: u32) -> bool {
        let last_entry = self.first_runs.values().map(|runs| runs.0).max().unwrap_or(0);
        let second_run = self.first_runs.values().filter(|runs| runs.0 == last_entry).filter_map(|runs| runs.1).max();
        let bound = second_run.map_or(if value > 2 * last_entry + MIN_BOUND { 0 } else { MAX_BOUND }, |second| {
            (2 * second).checked_sub(last_entry + 1).unwrap_or(MAX_BOUND)
        });
        value >= bound.clamp(MIN_BOUND, MAX_BOUND) && (self.first_runs.len() == self.loop_count || value >= LAST_ENTRY)
    }

    /// Returns the number of loops that never ran.
    pub fn count_unreached_loops(&self) -> usize {
        self.loop_count - self.first_runs.len()
    }
}
