//! Interleave groups: accesses with one stride that together cover most of the strided memory.

use lanefold_ir::Op;

use crate::alias::AccessInfo;
use crate::scalar_evolution::ScalarEvolution;
use crate::{Analysis, AnalysisContext};

/// The maximum stride of a group, in elements.
pub(crate) const MAX_FACTOR: u64 = 8;

/// Loads, or stores, with one type and one condition.
#[derive(Clone)]
pub struct InterleaveGroup {
    /// The signed stride, in elements.
    pub factor: i64,
    /// Each access with its offset in elements from the lowest address, in ascending order.
    pub members: Vec<(Op, i64)>,
}

struct InterleaveGroupAnalysis;

impl Analysis for InterleaveGroupAnalysis {
    type Key = Op;
    type Output = Option<InterleaveGroup>;

    fn compute(context: &AnalysisContext, op: Op) -> Option<InterleaveGroup> {
        let (replicate, is_write) = (context.get_replicate_region(op)?, context.get_access(op)?.is_write);
        // Every member of a group has the stride of its leader.
        context.get_interleave_factor(op, replicate)?;
        let accesses = context.get_accesses(replicate);
        let earlier_stores =
            accesses.iter().take_while(|access| access.op != op).filter(|access| is_write && access.is_write);
        let leaders =
            earlier_stores.filter(|store| context.can_hoist_access(store, replicate, &[])).map(|store| store.op);
        let mut groups = leaders.chain([op]).filter_map(|leader| context.build_group(leader));
        groups.find(|group| group.members.iter().any(|member| member.0 == op))
    }
}

impl AnalysisContext<'_> {
    /// The group that contains `op`. Its leader may be an earlier store that waits for the value of this one.
    pub fn find_interleave_group(&self, op: Op) -> Option<InterleaveGroup> {
        Option::clone(&self.get_analysis::<InterleaveGroupAnalysis>(op))
    }

    /// The stride of the access `op` in elements, if a group can have it.
    fn get_interleave_factor(&self, op: Op, replicate: Op) -> Option<i64> {
        let access = self.get_access(op)?;
        let (size, step) = (access.size as i64, self.get_add_rec(access.address, replicate)?.step.as_constant()?);
        let has_no_padding =
            self.layout.bits(self.function.ty(access.data)) == Some(8 * access.size) && step % size == 0;
        (has_no_padding && (2..=MAX_FACTOR).contains(&(step / size).unsigned_abs())).then_some(step / size)
    }

    /// The group of `op` and of the later accesses that can be hoisted to it. A group may have gaps.
    fn build_group(&self, op: Op) -> Option<InterleaveGroup> {
        let (function, replicate, access) = (self.function, self.get_replicate_region(op)?, self.get_access(op)?);
        let (factor, size) = (self.get_interleave_factor(op, replicate)?, access.size as i64);
        let get_condition =
            |op: Op| function.parent(op).filter(|&parent| parent != replicate).map(|guard| function.operand(guard, 0));
        let get_base = |info: &AccessInfo| info.address.as_ref().map(|address| address.base);
        let describe = |access| AccessInfo::new(access, &mut ScalarEvolution::new(*self, replicate));
        let (leader, mut members) = (describe(access), vec![(op, 0)]);
        for &other in self.get_accesses(replicate).iter().skip_while(|other| other.op != op).skip(1) {
            if members.len() as i64 == factor.abs() {
                break;
            }
            let is_same_kind = other.is_write == access.is_write && function.ty(other.data) == function.ty(access.data);
            if !is_same_kind
                || self.get_replicate_region(other.op) != Some(replicate)
                || get_condition(other.op) != get_condition(op)
            {
                continue;
            }
            let info = describe(other);
            let Some((_, offset)) = leader.get_step_and_offset(&info) else { continue };
            let is_in_stride =
                |&(_, member_index): &(Op, i64)| (1..factor.abs()).contains(&(offset / size - member_index).abs());
            if get_base(&info) != get_base(&leader) || offset % size != 0 || !members.iter().all(is_in_stride) {
                continue;
            }
            let member_ops: Vec<_> = members.iter().map(|member| member.0).collect();
            if self.can_hoist_access(&other, replicate, &member_ops)
                && !self.depends_on_stores(other.op, &member_ops, replicate)
            {
                members.push((other.op, offset / size));
            }
        }
        members.sort_by_key(|member| member.1);
        let min_index = members[0].1;
        Some(InterleaveGroup {
            factor,
            members: members.into_iter().map(|(op, index)| (op, index - min_index)).collect(),
        })
    }

    /// Whether `op` stores a value that is computed from a load which may depend on one of `stores`.
    fn depends_on_stores(&self, op: Op, stores: &[Op], replicate: Op) -> bool {
        let Some(store) = self.get_access(op).filter(|access| access.is_write) else { return false };
        let loads = self.collect_accesses(self.get_backward_slice(store.data, replicate));
        let other_accesses: Vec<_> =
            self.get_accesses(replicate).iter().map(|access| access.op).filter(|op| !stores.contains(op)).collect();
        loads.iter().any(|load| !self.can_hoist_access(load, replicate, &other_accesses))
    }
}
