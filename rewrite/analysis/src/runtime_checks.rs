//! The run-time checks that prove accesses independent.

use lanefold_builtin::ElementwiseOp;
use lanefold_ir::{ElementCount, Op};

use crate::alias::{MAX_DISTANCE, get_small_constant};
use crate::linear_expr::Atom;
use crate::{Access, AddRec, Check, LinearExpr};

/// Pointers with one step that cover the bytes from `start + low` up to `start + high`.
struct PointerGroup {
    start: LinearExpr,
    step: LinearExpr,
    low: i64,
    high: i64,
    inner_range: InnerRange,
}

/// The offsets that an inner loop adds to an address: the multiples of `step` up to its backedge-taken count.
#[derive(PartialEq)]
pub(crate) struct InnerRange {
    pub step: LinearExpr,
    pub backedge_taken_count: LinearExpr,
}

impl InnerRange {
    pub fn create_empty(bit_width: u32) -> InnerRange {
        let zero = LinearExpr::from_constant(bit_width, 0);
        InnerRange { step: zero.clone(), backedge_taken_count: zero }
    }
}

impl PointerGroup {
    fn new(address: &AddRec, size: u64, inner_range: InnerRange) -> PointerGroup {
        PointerGroup {
            start: address.get_start_address(),
            step: address.step.clone(),
            low: 0,
            high: size as i64,
            inner_range,
        }
    }
}

/// The condition that two rows of an inner loop do not overlap within one vector iteration.
#[derive(PartialEq)]
pub(crate) struct RowCheck {
    pub inner_step: LinearExpr,
    pub outer_stride: i64,
    /// The bytes that the inner step must exceed besides those of the outer iterations.
    pub padding: i64,
}

/// The alias scopes that the checks justify for one access. Each scope is the index of a pointer group.
pub struct AliasScopes {
    /// The access.
    pub op: Op,
    /// The groups that contain it.
    pub scopes: Vec<usize>,
    /// The groups that it does not overlap.
    pub noalias_scopes: Vec<usize>,
}

/// The run-time checks of one loop, for any vectorization factor.
#[derive(Default)]
pub struct RuntimeChecks {
    /// Differences of addresses with equal steps. `low..high` is the range that the earlier access must not reach.
    differences: Vec<PointerGroup>,
    groups: Vec<PointerGroup>,
    /// The pairs of groups that must not overlap in any iterations.
    checked_pairs: Vec<[usize; 2]>,
    /// Each access of a checked pair, with the index of its group.
    members: Vec<(Op, usize)>,
    row_checks: Vec<RowCheck>,
}

/// Merges `group` into one of `groups` at a constant distance of at most `max_distance`, or appends it. Returns its index.
fn merge_group(groups: &mut Vec<PointerGroup>, group: PointerGroup, max_distance: i64) -> usize {
    for (index, existing) in groups.iter_mut().enumerate().filter(|(_, existing)| existing.step == group.step) {
        if existing.inner_range == group.inner_range
            && let Some(distance) = group.start.get_distance_from(&existing.start)
            && distance.unsigned_abs() <= max_distance as u64
        {
            (existing.low, existing.high) =
                (existing.low.min(group.low + distance), existing.high.max(group.high + distance));
            return index;
        }
    }
    groups.push(group);
    groups.len() - 1
}

fn push_unique<T: PartialEq>(items: &mut Vec<T>, item: T) {
    if !items.contains(&item) {
        items.push(item);
    }
}

impl RuntimeChecks {
    pub(crate) fn add_row_check(&mut self, check: RowCheck) {
        push_unique(&mut self.row_checks, check);
    }

    /// Adds the check that the two accesses, in program order and with these addresses, may be reordered.
    pub(crate) fn add_pair(&mut self, accesses: [Access; 2], addresses: [&AddRec; 2]) {
        let ([earlier, later], [earlier_size, later_size]) = (addresses, accesses.map(|access| access.size as i64));
        let has_same_step = earlier.step == later.step;
        let create_range = || InnerRange::create_empty(earlier.start.bit_width);
        let create_difference = |start, step| PointerGroup {
            start,
            step,
            low: 1 - later_size,
            high: earlier_size,
            inner_range: create_range(),
        };
        // In an unrolled body, loads form a group only if they may move above the stores, which disjoint ranges allow.
        let is_unrolled = |step: i64| {
            accesses[0].is_write && !accesses[1].is_write && step.abs() > earlier_size && earlier.base != later.base
        };
        if let Some(step) =
            get_small_constant(&earlier.step).filter(|&step| step != 0 && has_same_step && !is_unrolled(step))
        {
            let distance = &later.get_start_address() - &earlier.get_start_address();
            merge_group(&mut self.differences, create_difference(-&distance, earlier.step.clone()), 4 * step.abs());
        } else if has_same_step && later.get_distance_from(earlier) == Some(0) && earlier_size == later_size {
            // One element with a symbolic step: iterations are disjoint if the step is at least its size.
            merge_group(&mut self.differences, create_difference(-&earlier.step, earlier.step.create_constant(0)), 0);
            merge_group(&mut self.groups, PointerGroup::new(earlier, accesses[0].size, create_range()), 0);
        } else {
            self.add_disjoint_ranges(accesses, addresses, [create_range(), create_range()]);
        }
    }

    /// Adds the check that the two accesses do not overlap in any iterations.
    pub(crate) fn add_disjoint_ranges(
        &mut self,
        accesses: [Access; 2],
        addresses: [&AddRec; 2],
        inner_ranges: [InnerRange; 2],
    ) {
        let is_one_object = addresses[0].step == addresses[1].step && addresses[0].base == addresses[1].base;
        let (max_distance, mut indices) = (if is_one_object { 0 } else { MAX_DISTANCE >> 20 }, [0; 2]);
        for (side, inner_range) in inner_ranges.into_iter().enumerate() {
            let group = PointerGroup::new(addresses[side], accesses[side].size, inner_range);
            indices[side] = merge_group(&mut self.groups, group, max_distance);
            push_unique(&mut self.members, (accesses[side].op, indices[side]));
        }
        indices.sort();
        push_unique(&mut self.checked_pairs, indices);
    }

    /// The number of address comparisons.
    pub fn count_comparisons(&self) -> usize {
        self.differences.len() + self.checked_pairs.len() + self.row_checks.len()
    }

    /// The scopes of each access that the checks separate from others for the whole loop.
    pub fn collect_alias_scopes(&self) -> Vec<AliasScopes> {
        let mut all_scopes: Vec<AliasScopes> = Vec::new();
        for &(op, _) in &self.members {
            if all_scopes.iter().all(|existing| existing.op != op) {
                let scopes: Vec<_> =
                    self.members.iter().filter(|member| member.0 == op).map(|member| member.1).collect();
                let pairs = self.checked_pairs.iter().flat_map(|&[first, second]| [(first, second), (second, first)]);
                let noalias_scopes =
                    pairs.filter(|(group, _)| scopes.contains(group)).map(|(_, other)| other).collect();
                all_scopes.push(AliasScopes { op, scopes, noalias_scopes });
            }
        }
        all_scopes
    }

    /// The checks for `lanes` iterations per vector iteration.
    pub(crate) fn create_checks(&self, lanes: ElementCount, backedge_taken_count: &LinearExpr) -> Vec<Check> {
        let get_lane_count = |bit_width| {
            let unit = if lanes.scalable {
                LinearExpr::from_atom(bit_width, Atom::Vscale)
            } else {
                LinearExpr::from_constant(bit_width, 1)
            };
            &unit * i64::from(lanes.min)
        };
        let get_magnitude = |expr: &LinearExpr| expr.apply_binary(ElementwiseOp::Smax, &-expr);
        let mut checks = Vec::new();
        for RowCheck { inner_step, outer_stride, padding } in &self.row_checks {
            let row_size = &(&(&get_lane_count(inner_step.bit_width) + -1) * *outer_stride) + *padding;
            checks.push(Check(row_size, get_magnitude(inner_step)));
        }
        for PointerGroup { start, step, low, high, .. } in &self.differences {
            // The later access is at `-start`, and must not overlap the next `lanes - 1` iterations of the earlier one.
            let span = &(&get_lane_count(start.bit_width) + -2) * step.constant.abs();
            let first_offset =
                &if step.constant < 0 { -&span } else { start.create_constant(0) } + (step.constant + *low);
            checks.push(Check(&span + (*high - *low), &-start - &first_offset));
        }
        let mut extents = Vec::new();
        for PointerGroup { start, step, low, high, inner_range } in &self.groups {
            let (mut first_byte, mut size, bit_width) =
                (start + *low, start.create_constant(*high - *low), start.bit_width);
            for (step, count) in [(step, backedge_taken_count), (&inner_range.step, &inner_range.backedge_taken_count)]
            {
                if step.as_constant() == Some(0) {
                    continue;
                }
                // Bounds on the stride and the count keep their product from wrapping.
                let (stride, negative_step) =
                    (get_magnitude(step), step.apply_binary(ElementwiseOp::Smin, &step.create_constant(0)));
                let max_stride = stride.as_constant().map_or(1 << (bit_width / 2 - 1), i64::unsigned_abs);
                checks.push(Check(stride.clone(), step.create_constant(max_stride as i64)));
                checks
                    .push(Check(count.clone(), count.create_constant(((1u64 << (bit_width - 2)) / max_stride) as i64)));
                let count = count.resize(bit_width, false);
                (first_byte, size) = (&first_byte + &(&negative_step * &count), &size + &(&stride * &count));
            }
            extents.push((first_byte, size));
        }
        // Modular differences also handle a range that wraps around the address space.
        for &[first, second] in &self.checked_pairs {
            for ((start, size), (other_start, _)) in
                [(&extents[first], &extents[second]), (&extents[second], &extents[first])]
            {
                checks.push(Check(size.clone(), other_start - start));
            }
        }
        checks
    }
}
