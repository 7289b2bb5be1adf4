//! The stages of a plan.

use strum::{EnumCount, EnumIter, EnumString, IntoStaticStr};

/// A stage, in execution order. Its string is the name of its rule set, which observers and `stop_after` also use.
#[derive(Clone, Copy, PartialEq, Eq, Debug, EnumCount, EnumIter, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum PlanStage {
    Linearize,
    Predicate,
    #[strum(serialize = "fork")]
    SplitForkedPointers,
    #[strum(serialize = "count")]
    ComputeTripCount,
    Speculate,
    Narrow,
    #[strum(serialize = "choose")]
    RecordFactor,
    #[strum(serialize = "guard")]
    AddRuntimeChecks,
    Skeleton,
    Widen,
    #[strum(serialize = "watch")]
    SpeculateRareUpdates,
    #[strum(serialize = "regions")]
    MergeReplicateRegions,
    #[strum(serialize = "finish")]
    ReplicateByVf,
    Dissolve,
    #[strum(serialize = "skip")]
    BranchOnMask,
    Interleave,
    #[strum(serialize = "tune")]
    Peephole,
}

impl PlanStage {
    /// The stages that do not depend on the vectorization factor.
    pub const PREPARATION: [PlanStage; 6] = [
        Self::Linearize,
        Self::Predicate,
        Self::SplitForkedPointers,
        Self::ComputeTripCount,
        Self::Speculate,
        Self::Narrow,
    ];

    /// Whether rules implement the stage. The planner performs the others, and only reports them.
    pub fn has_rule_set(self) -> bool {
        !matches!(self, Self::Linearize | Self::RecordFactor)
    }

    /// Whether folding, hoisting, CSE and dead-code elimination always follow the stage.
    pub fn needs_simplification(self) -> bool {
        matches!(self, Self::Predicate | Self::ComputeTripCount | Self::ReplicateByVf)
    }
}
