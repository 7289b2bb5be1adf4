//! Where a rule with several roots builds, and how its further roots are replaced.

use lanefold_ir::{Dominance, Effect, Function, Op, Values};

/// Returns the latest op that dominates all `roots`, if their operands are available there and they may all run there.
pub(crate) fn find_common_position(function: &Function, roots: &[Op]) -> Option<Op> {
    let mut enclosing_regions = [roots[0]]
        .into_iter()
        .chain(function.ancestors(roots[0]))
        .filter_map(|op| function.region_of(function.block_of(op)?));
    let (region, ops): (_, Vec<Op>) = enclosing_regions.find_map(|region| {
        Some((region, roots.iter().map(|&root| function.find_ancestor_in(region, root)).collect::<Option<_>>()?))
    })?;
    let find_common_dominator = || {
        let dominance = Dominance::of_region(function, region);
        let dominates_all = |&block: &_| {
            ops.iter().filter_map(|&op| function.block_of(op)).all(|inner| dominance.dominates(block, inner))
        };
        function.terminator(dominance.reachable().iter().copied().rfind(dominates_all)?)
    };
    let first = ops.iter().copied().find(|&first| ops.iter().all(|&other| function.dominates(first, other)));
    let position = first.or_else(find_common_dominator)?;
    let can_move = |&root: &Op| {
        (function.effect(root) == Effect::Pure || root == position && function.effect(root) == Effect::Traps)
            && function.regions(root).len() == 0
            && function.results(root).len() > 0
            && function.operands(root).all(|operand| function.is_available(operand, position))
    };
    roots.iter().all(can_move).then_some(position)
}

/// Replaces `further_roots` by the last of `values`, and leaves the values for the first root.
pub(crate) fn replace_further_roots(function: &mut Function, further_roots: &[Op], values: &mut Values) {
    for &root in further_roots.iter().rev() {
        let replacements: Values = values.drain(values.len() - function.results(root).len()..).collect();
        function.replace_op(root, &replacements);
    }
}
