//! The metadata policy: which attachments stay valid when an op is speculated, merged, widened or masked.

use crate::{Attachments, Function, Op, Symbol};

bitflags::bitflags! {
    /// Changes to an op that can invalidate its metadata.
    #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
    pub struct Transforms: u8 {
        /// The op executes where the original did not.
        const SPECULATE = 1;
        /// The op also replaces another op, which has equal metadata of this kind.
        const MERGE = 2;
        /// The op has a different lane count: it is widened, split or scalarized.
        const WIDEN = 4;
        /// The op has a mask, so its result includes disabled lanes.
        const MASK = 8;
        /// The op has a different element type.
        const RETYPE = 16;
    }
}

/// What a kind of metadata describes.
#[derive(Clone, Copy, PartialEq, Eq, Debug, strum::EnumString, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum MetadataSubject {
    /// Every byte that the op accesses.
    Access,
    /// The op's result.
    Result,
    /// The op as a whole.
    Op,
}

/// One row of the policy table.
#[derive(Clone, Copy, Debug)]
pub struct MetadataPolicy {
    /// The attachment key, with its `!`.
    pub key: &'static str,
    /// What it describes.
    pub subject: MetadataSubject,
    /// The transforms that preserve it.
    pub survives: Transforms,
}

const fn build_policy(key: &'static str, subject: MetadataSubject, survives: Transforms) -> MetadataPolicy {
    MetadataPolicy { key, subject, survives }
}

const ALWAYS: Transforms = Transforms::all();
/// For metadata whose violation is undefined behaviour, and which holds only under the op's control dependences.
const UNLESS_SPECULATED: Transforms = ALWAYS.difference(Transforms::SPECULATE);
/// For metadata that constrains each result lane, which a disabled or speculated lane need not satisfy.
const PER_LANE: Transforms = Transforms::MERGE.union(Transforms::WIDEN);

/// The policy of each known kind. A kind that is not listed survives no transform.
pub const METADATA_POLICIES: &[MetadataPolicy] = {
    use MetadataSubject::{Access, Op, Result};
    &[
        build_policy(Attachments::LOCATION, Op, ALWAYS),
        build_policy("!tbaa", Access, UNLESS_SPECULATED),
        build_policy("!alias.scope", Access, UNLESS_SPECULATED),
        build_policy("!noalias", Access, UNLESS_SPECULATED),
        build_policy("!noalias.addrspace", Access, UNLESS_SPECULATED),
        build_policy("!llvm.access.group", Access, UNLESS_SPECULATED),
        build_policy("!llvm.mem.parallel_loop_access", Access, UNLESS_SPECULATED),
        build_policy("!mmra", Access, UNLESS_SPECULATED),
        build_policy("!nontemporal", Access, ALWAYS),
        build_policy("!annotation", Access, ALWAYS),
        build_policy("!nosanitize", Access, ALWAYS),
        build_policy("!pcsections", Access, ALWAYS),
        build_policy("!range", Result, PER_LANE),
        build_policy("!nofpclass", Result, PER_LANE),
        build_policy("!invariant.load", Result, PER_LANE),
        build_policy("!fpmath", Result, ALWAYS.difference(Transforms::RETYPE)),
        build_policy("!noundef", Result, Transforms::MERGE),
        build_policy("!nonnull", Result, Transforms::MERGE),
        build_policy("!align", Result, Transforms::MERGE),
        build_policy("!dereferenceable", Result, Transforms::MERGE),
        build_policy("!dereferenceable_or_null", Result, Transforms::MERGE),
        build_policy("!invariant.group", Op, Transforms::MERGE),
        build_policy("!captures", Op, Transforms::MERGE),
        build_policy("!nofree", Op, Transforms::MERGE),
        build_policy("!DIAssignID", Op, Transforms::MERGE.union(Transforms::MASK)),
        build_policy("!prof", Op, Transforms::MERGE.union(Transforms::SPECULATE)),
        build_policy("!unpredictable", Op, Transforms::MERGE.union(Transforms::SPECULATE)),
    ]
};

impl Transforms {
    /// Whether metadata with `key` stays valid under all of these transforms.
    pub fn preserves(self, key: Symbol) -> bool {
        self.is_empty()
            || METADATA_POLICIES.iter().any(|policy| policy.key == key.as_str() && policy.survives.contains(self))
    }
}

/// Whether the attachment `key` is metadata, as opposed to text that a reader keeps for its writer.
pub fn is_metadata_key(key: Symbol) -> bool {
    key.as_str().starts_with('!')
}

impl Function {
    /// Drops the metadata of `op` that `transforms` invalidates.
    ///
    /// A speculated op also loses its call attributes. An opaque op keeps them, since they are part of its text.
    pub fn apply_metadata_policy(&mut self, op: Op, transforms: Transforms) {
        let keeps_attributes = !transforms.contains(Transforms::SPECULATE) || self.opcode(op).is(crate::Traits::OPAQUE);
        let is_kept = |key| if is_metadata_key(key) { transforms.preserves(key) } else { keeps_attributes };
        let attachments = self.filter_attachments(self.origin(op).attachments, is_kept);
        self.set_attachments(op, attachments);
    }

    /// Restricts the attachments of `op`, which now also replaces `other`, to its location and those that are equal on
    /// both and survive merging.
    pub fn intersect_metadata(&mut self, op: Op, other: Op) {
        let (attachments, other_attachments) = (self.origin(op).attachments, self.origin(other).attachments);
        let mut dropped_keys = Vec::new();
        for &(key, text) in self.attachments(attachments) {
            let is_equal = self.get_attachment(other_attachments, key.as_str()) == Some(self.text(text));
            let is_mergeable = !is_metadata_key(key) || Transforms::MERGE.preserves(key);
            if key.as_str() != Attachments::LOCATION && !(is_equal && is_mergeable) {
                dropped_keys.push(key);
            }
        }
        let attachments = self.filter_attachments(attachments, |key| !dropped_keys.contains(&key));
        self.set_attachments(op, attachments);
    }
}
