//! Legality checks: on the loop's CFG, on its instructions, and on its prepared plan.

use lanefold_analysis::{AnalysisContext, CallKind, Dependences};
use lanefold_builtin::{get_elementwise_op, ops};
use lanefold_ir::{ConstKind, Effect, Flags, Op, Traits, TypeClasses, Value};
use lanefold_llvm::{ElementwiseIntrinsic, opaque_ops};
use lanefold_plan::plan_ops;

use crate::advice::SourceLanguage;
use crate::linearize::compute_successor_indices;
use crate::report::{AnalysisRemark, get_display_name};
use crate::scalar_loop::ScalarLoop;
use crate::settings::Settings;

/// The maximum number of ops, accesses and loops in a loop that is vectorized.
const MAX_OPS: usize = 20_000;
const MAX_ACCESSES: usize = 1_000;
const MAX_LOOPS: usize = 16;

/// Why the loop's CFG cannot be copied into a plan.
pub fn check_loop_cfg(analysis: &AnalysisContext, scalar_loop: &ScalarLoop) -> Vec<AnalysisRemark> {
    let (function, mut reasons) = (analysis.function, Vec::new());
    let mut reject_if =
        |condition: bool, name, message: &str| reasons.extend(condition.then(|| AnalysisRemark::new(name, message)));
    let mut ids: Vec<_> =
        scalar_loop.blocks.iter().filter_map(|&block| scalar_loop.loops.enclosing_loops(block).next()).collect();
    ids.dedup();
    let accesses = scalar_loop.ops(function).filter_map(|op| analysis.get_access(op)).count();
    let is_large = scalar_loop.ops(function).count() > MAX_OPS || accesses > MAX_ACCESSES || ids.len() > MAX_LOOPS;
    reject_if(
        is_large,
        "LoopTooLarge",
        &format!("loop has more than {MAX_OPS} ops, {MAX_ACCESSES} accesses or {MAX_LOOPS} loops"),
    );
    let is_irreducible = |&id: &usize| {
        compute_successor_indices(function, scalar_loop, id)
            .iter()
            .enumerate()
            .any(|(index, successor)| successor.iter().any(|&successor| successor <= index))
    };
    reject_if(
        !is_large && ids.iter().any(is_irreducible),
        "CFGNotUnderstood",
        "loop contains irreducible control flow",
    );
    let is_foreign = |op: Op| function.opcode(op).is(Traits::TERMINATOR) && function.opcode(op).is(Traits::OPAQUE);
    reject_if(
        scalar_loop.ops(function).any(is_foreign),
        "CFGNotUnderstood",
        "loop contains an indirect branch or a call that may unwind",
    );
    let is_unsplittable = |edge: &lanefold_ir::Edge| {
        is_foreign(edge.terminator) && (function.opcode(edge.terminator) != opaque_ops().invoke || edge.index != 0)
    };
    reject_if(
        scalar_loop.entries.iter().any(is_unsplittable),
        "CFGNotUnderstood",
        "loop is entered by an indirect branch or an exception",
    );
    let has_regions = scalar_loop.ops(function).any(|op| function.regions(op).len() > 0);
    reject_if(has_regions, "CFGNotUnderstood", "loop contains an op with a region: run `flatten` first");
    reasons
}

/// Why the loop's function or its ops must stay scalar.
pub fn check_instructions(
    analysis: &AnalysisContext,
    scalar_loop: &ScalarLoop,
    settings: &Settings,
) -> Vec<AnalysisRemark> {
    let (function, mut reasons) = (analysis.function, Vec::new());
    for attribute in ["optnone", "noimplicitfloat", "strictfp"].into_iter().filter(|name| analysis.has_attribute(name))
    {
        let name = if attribute == "noimplicitfloat" { "NoImplicitFloat" } else { "FunctionAttribute" };
        reasons.push(AnalysisRemark::new(name, format!("the function is `{attribute}`")));
    }
    if !settings.allows_vectors {
        let message = "the function's target features or streaming mode do not allow implicit vector instructions";
        reasons.push(AnalysisRemark::new("FunctionAttribute", message));
    }
    if !settings.if_conversion && scalar_loop.blocks.len() > 1 {
        reasons.push(AnalysisRemark::new(
            "IfConversionDisabled",
            "loop contains branches, and `if_conversion` is disabled",
        ));
    }
    if scalar_loop
        .blocks
        .iter()
        .flat_map(|&block| function.params(block))
        .any(|&param| !function.ty(param).is(TypeClasses::LANE))
    {
        reasons.push(AnalysisRemark::new(
            "CFGNotUnderstood",
            "a loop-carried value is not an integer, a float or a pointer",
        ));
    }
    for op in scalar_loop.ops(function).filter(|&op| !function.opcode(op).is(Traits::TERMINATOR)) {
        let reason = check_instruction(analysis, op, settings)
            .filter(|new| !reasons.iter().any(|old| old.message == new.message));
        reasons.extend(reason.map(|reason| reason.with_location(analysis, op)));
    }
    reasons
}

fn check_instruction(analysis: &AnalysisContext, op: Op, settings: &Settings) -> Option<AnalysisRemark> {
    let (function, opcode) = (analysis.function, analysis.function.opcode(op));
    let is_record = |value: Value| {
        let call = function.defining_op(value).and_then(|call| analysis.get_call_site(call));
        !function.ty(value).is(TypeClasses::VECTOR)
            && call.is_some_and(|call| ElementwiseIntrinsic::of(call.callee).is_some())
    };
    let is_unsupported = |&value: &Value| !function.ty(value).is(TypeClasses::LANE) && !is_record(value);
    let is_call = opcode == opaque_ops().call;
    if is_call && analysis.get_call_kind(op) == CallKind::Hint {
        return None;
    }
    if let Some(unsupported) = function.operands(op).chain(function.results(op)).find(is_unsupported) {
        let name = if opcode == ops().store { "CantVectorizeStore" } else { "CantVectorizeInstructionReturnType" };
        return Some(AnalysisRemark::new(
            name,
            format!("`{}` is not a valid vector element type", function.ty(unsupported)),
        ));
    }
    if let Some(access) = analysis.get_access(op) {
        let is_nontemporal = settings.aligns_nontemporal && analysis.get_metadata(op, "!nontemporal").is_some();
        let name = if access.is_write { "CantVectorizeNontemporalStore" } else { "CantVectorizeNontemporalLoad" };
        let message =
            "this target needs a nontemporal access to be aligned like its vector: drop the hint, or align it";
        return (is_nontemporal && analysis.get_alignment(&access) < 2 * access.size)
            .then(|| AnalysisRemark::new(name, message));
    }
    let is_inexact = |flags: Flags| {
        !settings.has_ieee_vectors
            && !flags.contains(Flags::FAST)
            && function.operands(op).any(|value| function.ty(value).is(TypeClasses::FLOAT))
    };
    let moves_bits = get_elementwise_op(opcode).is_none_or(|lane| ["select", "freeze"].contains(&lane.name()));
    if is_inexact(analysis.get_call_site(op).map_or(function.descriptor(op).flags, |call| call.flags))
        && (is_call || !moves_bits)
    {
        return Some(AnalysisRemark::new(
            "UnsafeFP",
            "the target's vector arithmetic is not IEEE 754 compliant: use -ffast-math",
        ));
    }
    match analysis.get_call_site(op) {
        _ if is_call && analysis.get_call_kind(op) != CallKind::Unknown => None,
        Some(call) if call.callee.starts_with("llvm.") => {
            Some(AnalysisRemark::new("CantVectorizeIntrinsic", format!("`{}` has no vector form", call.callee)))
        }
        Some(call)
            if call.attributes.get("memory").is_some_and(|memory| memory.contains("errnomem") || memory == "write") =>
        {
            Some(AnalysisRemark::new(
                "CantVectorizeLibcall",
                format!("`{}` may set `errno`: use -fno-math-errno", call.callee),
            ))
        }
        Some(call) => Some(AnalysisRemark::new(
            "CantVectorizeLibcall",
            format!(
                "the call to `{}` may have effects: {}",
                call.callee,
                SourceLanguage::detect(function, settings).advise_on_call()
            ),
        )),
        None if is_call => {
            Some(AnalysisRemark::new("CantVectorizeLibcall", "loop contains an indirect call or inline assembly"))
        }
        None if opcode == opaque_ops().op => {
            let name = if function.results(op).len() > 0 { "NonSimpleLoad" } else { "NonSimpleStore" };
            Some(AnalysisRemark::new(name, "volatile and atomic accesses cannot be vectorized"))
        }
        None => (opcode.def().effect >= Effect::Reads || opcode == ops().alloca)
            .then(|| AnalysisRemark::new("CantVectorizeInstruction", format!("`{opcode}` has unknown memory effects"))),
    }
}

/// Whether vectorization is forced, and whether it may grow the code.
#[derive(Clone, Copy)]
pub struct VectorizationPolicy {
    pub is_forced: bool,
    /// Whether `optsize` or `minsize` forbids run-time checks and a scalar epilogue.
    pub opt_for_size: bool,
}

fn describe_overlap(analysis: &AnalysisContext, objects: Option<[Value; 2]>, settings: &Settings) -> Option<String> {
    let [first, second] =
        objects.filter(|[first, second]| first != second)?.map(|object| get_display_name(analysis, object));
    Some(format!(
        "{} and {} may overlap: {}",
        first?,
        second?,
        SourceLanguage::detect(analysis.function, settings).advise_on_overlap()
    ))
}

/// Why the exit conditions of `plan` cannot be evaluated ahead of its body.
fn check_early_exit(analysis: &AnalysisContext, plan: Op, settings: &Settings) -> Option<AnalysisRemark> {
    let op = match analysis.analyze_exit_speculation(plan) {
        Ok(speculation) if speculation.needs_first_fault && !settings.has_first_fault_loads => speculation.loads[0],
        result => result.err()?,
    };
    let message = match analysis.get_access(op) {
        Some(_) => format!(
            "early-exit condition depends on a load that may fault or be overwritten after the exit: {}",
            SourceLanguage::detect(analysis.function, settings).advise_on_bounds()
        ),
        None => "early-exit condition cannot be speculated".to_owned(),
    };
    Some(AnalysisRemark::new("PotentiallyFaultingEarlyExitLoop", message).with_location(analysis, op))
}

/// Why the counted `plan` cannot be vectorized. `dependences` is `None` if the loop is only interleaved.
pub fn check_plan(
    analysis: &AnalysisContext,
    plan: Op,
    dependences: Option<&Dependences>,
    settings: &Settings,
    policy: VectorizationPolicy,
) -> Vec<AnalysisRemark> {
    let (is_interleave_only, none) = (dependences.is_none(), Dependences::default());
    let dependences = dependences.unwrap_or(&none);
    let (function, mut reasons, limit) = (analysis.function, Vec::new(), usize::from(policy.is_forced));
    let runs_last_iteration = analysis.runs_last_iteration(plan);
    if function.operand(plan, 1).as_const().is_some_and(|count| *count.kind() == ConstKind::Poison) {
        let message = "cannot compute the trip count: use an induction variable with a loop-invariant bound";
        return vec![AnalysisRemark::new("CantComputeNumberOfIterations", message)];
    }
    if is_interleave_only && !runs_last_iteration && !analysis.get_continue_conditions(plan).is_empty() {
        reasons.push(AnalysisRemark::new(
            "CantComputeNumberOfIterations",
            "a loop with an early exit cannot be interleaved at width 1",
        ));
    }
    if !runs_last_iteration {
        reasons.extend(check_early_exit(analysis, plan, settings));
    }
    for &(accesses, objects) in &dependences.unknown_pairs {
        let unknown = || {
            "an address is not affine in the induction variable, so two iterations may access the same element"
                .to_owned()
        };
        let message = describe_overlap(analysis, objects, settings).unwrap_or_else(unknown);
        if !reasons.iter().any(|existing| existing.message == message) {
            reasons
                .push(AnalysisRemark::new("CantIdentifyArrayBounds", message).with_location(analysis, accesses[1].op));
        }
    }
    if let Some((1, [earlier, later])) = dependences.min_dependence_distance {
        let store = if later.is_write { later } else { earlier };
        reasons.push(
            match function.is_defined_inside(plan, store.address) {
                true => AnalysisRemark::new("UnsafeDep", "loop has a backward memory dependence at distance 1"),
                false => AnalysisRemark::new(
                    "CantVectorizeStoreToLoopInvariantAddress",
                    "loop stores to an invariant address that it also accesses elsewhere: keep that value in a local variable",
                ),
            }
            .with_location(analysis, store.op),
        );
    }
    let overlap = || {
        dependences
            .checked_objects
            .iter()
            .find_map(|&objects| describe_overlap(analysis, Some(objects), settings))
            .map_or(String::new(), |message| format!("; {message}"))
    };
    let (check_count, assumption_count) =
        (dependences.runtime_checks.count_comparisons(), analysis.collect_conjuncts(function.operand(plan, 0)).len());
    if check_count > settings.alias_check_limits[limit] as usize {
        let message = format!(
            "loop needs more run-time checks of addresses than the limit of {}{}",
            settings.alias_check_limits[limit],
            overlap()
        );
        reasons.push(AnalysisRemark::new("CantReorderMemOps", message));
    }
    if assumption_count > settings.assumption_limits[limit] as usize {
        let message = format!(
            "loop needs {assumption_count} run-time checks of strides and wrapping, and the limit is {}",
            settings.assumption_limits[limit]
        );
        reasons.push(AnalysisRemark::new("TooManySCEVRunTimeChecks", message));
    }
    if policy.opt_for_size && check_count + assumption_count > 0 {
        reasons.push(AnalysisRemark::new(
            "CantVersionLoopWithOptForSize",
            format!("loop needs run-time checks, and the function is `optsize`{}", overlap()),
        ));
    }
    if policy.opt_for_size && !runs_last_iteration {
        reasons.push(AnalysisRemark::new(
            "NoTailLoopWithOptForSize",
            "loop has several exits and so needs a scalar epilogue, and the function is `optsize`",
        ));
    }
    reasons
}

/// Why ops remain scalarized in the `plan.lanes` op `replicate` after widening.
pub fn explain_scalarization(analysis: &AnalysisContext, replicate: Op, settings: &Settings) -> Vec<AnalysisRemark> {
    let function = analysis.function;
    let phi = |next: Op| {
        let (phi, update) = (function.operand(next, 0), function.defining_op(function.operand(next, 1)));
        let name = update
            .and_then(|op| function.results(op).find_map(|value| get_display_name(analysis, value)))
            .map_or("a value".into(), |name| format!("`{name}`"));
        let is_ordered = update.is_some_and(|op| {
            function.ty(phi).is(TypeClasses::FLOAT) && !function.descriptor(op).flags.contains(Flags::REASSOC)
        });
        match is_ordered {
            true => AnalysisRemark::new(
                "CantReorderFPOps",
                format!(
                    "{name} must be computed in order: {}",
                    SourceLanguage::detect(function, settings).advise_on_reassociation()
                ),
            ),
            false => AnalysisRemark::new(
                "NonReductionValueUsedOutsideLoop",
                format!("{name} is loop-carried, but is not an induction, reduction or recurrence"),
            ),
        }
        .with_location(analysis, update.unwrap_or(next))
    };
    let mut reasons: Vec<_> = analysis.get_children(replicate, plan_ops().set_backedge_value).map(phi).collect();
    let scalarized_op = analysis
        .get_compute_ops(replicate)
        .into_iter()
        .find(|&op| function.effect(op) > Effect::Pure || get_elementwise_op(function.opcode(op)).is_none());
    if let Some(op) = scalarized_op.filter(|_| reasons.is_empty()) {
        reasons.push(
            AnalysisRemark::new(
                "CantVectorizeInstruction",
                format!("no rule of the set `widen` matches `{}`", function.opcode(op)),
            )
            .with_location(analysis, op),
        );
    }
    reasons
}
