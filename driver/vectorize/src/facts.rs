//! Binds the analyses as typed facts, which rules call by name.

use lanefold_analysis::{self as analysis, Access, AnalysisContext, CallKind, Check};
use lanefold_builtin::{ElementwiseOp, ops};
use lanefold_engine::create_analysis_context;
use lanefold_ir::{Const, ElementCount, Flags, Op, Opcode, Symbol, Type, Value};
use lanefold_lang::{Fact, Library, MatchContext, Reach, RuleValue, native_functions, rule_types};
use lanefold_llvm::ElementwiseIntrinsic;
use lanefold_plan::plan_ops;

rule_types! {
    enum ScalarExpr {
        Value { value: Value },
        Vscale { ty: Type },
        Freeze { operand: Box<ScalarExpr> },
        Cast { kind: Symbol, operand: Box<ScalarExpr>, ty: Type },
        Binary { opcode: Opcode, left: Box<ScalarExpr>, right: Box<ScalarExpr> },
        PointerOffset { base: Value, offset: Box<ScalarExpr> },
    }
    struct AddRec { start: ScalarExpr, step: ScalarExpr }
    struct Induction { value: Value, start: ScalarExpr, step: ScalarExpr, is_signed: bool }
    struct InductionInfo {
        backedge_taken_count: ScalarExpr,
        is_exact: bool,
        countable_conditions: Vec<(Value, bool)>,
        checks: Vec<(ScalarExpr, ScalarExpr)>,
        inductions: Vec<Induction>,
        dead_updates: Vec<Op>,
    }
    struct ExitSpeculation { loads: Vec<Op>, needs_first_fault: bool, streams: Vec<InterleaveGroup>, iteration_limits: Vec<ScalarExpr> }
    struct ForkedPointer { select: Value, dependent_ops: Vec<Op> }
    struct CodeMotion { store: Op, moved_ops: Vec<Op> }
    struct InterleaveMember { op: Op, offset: i64 }
    struct InterleaveGroup { factor: i64, members: Vec<InterleaveMember> }
    struct ReductionDescriptor { kind: Symbol, flags: Flags, chain: Vec<Op>, is_narrowed: bool }
    struct SelectMember { update: Op, new_value: Value }
    struct SelectRecurrence { condition: Value, expected: bool, predicate: Option<Symbol>, members: Vec<SelectMember> }
    struct VectorIntrinsic { callee: Symbol, result_type: Type, scalar_operands: Vec<usize> }
    enum ParameterKind { Vector, Uniform, Linear { step: i64 } }
    struct VectorVariant { name: Symbol, isa: Symbol, lanes: ElementCount, is_masked: bool, parameters: Vec<ParameterKind> }
}

/// Adds the facts, and the records and enums that they return.
pub fn register_facts(library: &mut Library) {
    macro_rules! add_types {
        ($($ty:ty),*) => { $(library.add_type::<$ty>();)* };
    }
    add_types!(
        ScalarExpr,
        AddRec,
        Induction,
        InductionInfo,
        ForkedPointer,
        CodeMotion,
        InterleaveMember,
        InterleaveGroup
    );
    add_types!(
        ExitSpeculation,
        ReductionDescriptor,
        SelectMember,
        SelectRecurrence,
        VectorIntrinsic,
        ParameterKind,
        VectorVariant
    );
    let facts =
        collect_value_facts().chain(collect_loop_facts()).chain(collect_widening_facts()).chain(collect_call_facts());
    facts.for_each(|fact| library.add_fact(fact));
}

fn collect_value_facts() -> impl Iterator<Item = Fact> {
    native_functions!(Reach::Function, |context| {
        /// the bits of an integer that are known to be set, and those known to be clear
        fn known_bits(x: Value) -> (u64, u64) {
            get_analysis(context).compute_known_ones_and_zeros(x)
        }
        /// the first of those
        fn known_ones(x: Value) -> u64 {
            get_analysis(context).compute_known_ones_and_zeros(x).0
        }
        /// the second of those
        fn known_zeros(x: Value) -> u64 {
            get_analysis(context).compute_known_ones_and_zeros(x).1
        }
        /// the least and the greatest unsigned value of an integer
        fn range(x: Value) -> (u64, u64) {
            get_unsigned_range(context, x)?
        }
        /// the second of those
        fn unsigned_max(x: Value) -> u64 {
            get_unsigned_range(context, x)?.1
        }
        /// whether one of two loads or stores may write what the other accesses, in any iterations
        fn may_alias(a: Op, b: Op) -> bool {
            get_analysis(context).may_alias(
                require_access(context, a)?,
                require_access(context, b)?,
                get_scope(context)?,
            )
        }
        /// whether that many bytes are dereferenceable at a pointer, in every iteration of the enclosing plan
        fn is_readable(p: Value, bytes: u64) -> bool {
            get_analysis(context).is_dereferenceable(p, bytes, get_root(context)?)
        }
        /// the alignment with which a conditional load of a plan can be speculated; else 0
        fn can_speculate(load: Op) -> u64 {
            get_analysis(context).get_speculation_alignment(load).unwrap_or(0)
        }
        /// the bytes between two elements of an array of that type; 0 if that is not a constant
        fn allocation_size(t: Type) -> u64 {
            get_analysis(context).get_allocation_size(t).unwrap_or(0)
        }
        /// whether a sanitizer instruments the function's accesses
        fn is_sanitized() -> bool {
            get_analysis(context).is_sanitized()
        }
        /// whether a value is defined outside the plan that contains the matched op
        fn is_invariant(x: RuleValue) -> bool {
            let plan = get_analysis(context).find_enclosing_plan(get_root(context)?);
            plan.zip(x.value().ok()).is_some_and(|(plan, value)| !context.function().is_defined_inside(plan, value))
        }
        /// whether one of the other conditions is known to be true whenever the first is
        fn implies(condition: Value, others: Vec<Value>) -> bool {
            get_analysis(context).implies_any(condition, &others)
        }
    })
    .into_iter()
}

fn collect_loop_facts() -> impl Iterator<Item = Fact> {
    native_functions!(Reach::Function, |context| {
        /// the start and the step of a value that is linear in the enclosing plan
        fn evolution(x: Value) -> Option<AddRec> {
            find_add_rec(context, x)?.map(|add_rec| convert_add_rec(context, &add_rec))
        }
        /// the constant step of such a value, in bytes for a pointer
        fn stride(x: Value) -> Option<i64> {
            find_add_rec(context, x)?.and_then(|add_rec| add_rec.step.as_constant())
        }
        /// the backedge-taken count of a `plan.loop`
        fn trip_count(plan: Op) -> Option<ScalarExpr> {
            let analysis = get_analysis(context);
            let count = analysis.analyze_inductions(require_plan(context, plan)?, false).backedge_taken_count;
            count.map(|count| convert_expr(&analysis.expand(&count)))
        }
        /// the backedge-taken count and the inductions of a `plan.loop`, and the run-time checks that they assume
        fn inductions(plan: Op, may_check: bool) -> InductionInfo {
            analyze_inductions(context, require_plan(context, plan)?, may_check)
        }
        /// the select that keeps an address of a `plan.loop` from being linear, and the ops from it to the address
        fn fork(p: Value) -> Option<ForkedPointer> {
            let fork = get_analysis(context).find_forked_pointer(p, get_root(context)?);
            fork.map(|fork| ForkedPointer { select: fork.select, dependent_ops: fork.dependent_ops })
        }
        /// each condition for another iteration, with the value that it must have
        fn going_on(plan: Op) -> Vec<(Value, bool)> {
            get_analysis(context).get_continue_conditions(require_plan(context, plan)?)
        }
        /// what it takes to evaluate those conditions ahead of the body of a counted `plan.loop`, if that is possible
        fn exit_speculation(plan: Op) -> Option<ExitSpeculation> {
            let analysis = get_analysis(context);
            analysis.analyze_exit_speculation(require_plan(context, plan)?).ok().map(|speculation| ExitSpeculation {
                loads: speculation.loads,
                needs_first_fault: speculation.needs_first_fault,
                streams: speculation.streams.into_iter().map(convert_group).collect(),
                iteration_limits: speculation
                    .iteration_limits
                    .iter()
                    .map(|limit| convert_expr(&analysis.expand(limit)))
                    .collect(),
            })
        }
        /// the minimum distance, in iterations, between two accesses that must keep their order
        fn dependence_distance(plan: Op) -> Option<u64> {
            get_analysis(context).get_max_safe_lanes(require_plan(context, plan)?)
        }
        /// the pairs of expressions that must be in unsigned order for `n` iterations to run in parallel
        fn alias_checks(plan: Op, n: ElementCount) -> Vec<(ScalarExpr, ScalarExpr)> {
            convert_checks(context, &get_analysis(context).create_alias_checks(require_plan(context, plan)?, n))
        }
        /// whether a load or store has metadata that may declare it independent
        fn is_parallel(access: RuleValue) -> bool {
            access.to_op(context.function()).is_ok_and(|op| get_analysis(context).has_parallel_metadata(op))
        }
        /// the preceding access of the same element in a `plan.loop`, if nothing between depends on either
        fn previous_access(access: Op) -> Option<Op> {
            get_analysis(context).find_previous_access(access)
        }
        /// a store that should not precede a later access of its array, and the ops to move before it
        fn better_order(plan: Op) -> Option<CodeMotion> {
            let motion = get_analysis(context).find_access_reordering(require_plan(context, plan)?);
            motion.map(|motion| CodeMotion { store: motion.store, moved_ops: motion.moved_ops })
        }
        /// the backward slice of a value within `owner`
        fn slice_of(x: Value, owner: Op) -> Vec<Op> {
            get_analysis(context).get_backward_slice(x, require_one_region(context, owner)?)
        }
    })
    .into_iter()
}

fn collect_widening_facts() -> impl Iterator<Item = Fact> {
    native_functions!(Reach::Function, |context| {
        /// whether a value is the same in every lane of a `plan.lanes`
        fn is_uniform(x: Value) -> bool {
            get_analysis(context).is_uniform(x, get_root(context)?)
        }
        /// whether a vector of every lane's value is available before the lanes run
        fn is_ready(x: Value) -> bool {
            get_analysis(context).has_vector_value(x, get_root(context)?)
        }
        /// whether a `plan.lanes` runs the matched op once in each lane
        fn in_lanes() -> bool {
            get_analysis(context).get_replicate_region(get_root(context)?).is_some()
        }
        /// whether the matched op can run for all lanes at once, before the rest of its `plan.lanes`
        fn can_widen() -> bool {
            get_analysis(context).can_widen(get_root(context)?)
        }
        /// whether an access shares a nonlinear address with another, and so must be scalarized
        fn is_serial(access: Op) -> bool {
            get_analysis(context).must_scalarize(access)
        }
        /// whether an access of a `plan.lanes` is independent of every preceding one there
        fn can_go_first(access: RuleValue) -> bool {
            let analysis = get_analysis(context);
            let access = access.to_op(context.function()).ok().and_then(|op| analysis.get_access(op));
            let replicate = analysis.find_enclosing_replicate(get_root(context)?);
            access.zip(replicate).is_some_and(|(access, replicate)| analysis.can_hoist_access(&access, replicate, &[]))
        }
        /// the interleave group of a strided access; its factor and its offsets count elements
        fn interleave_group(access: Op) -> Option<InterleaveGroup> {
            get_analysis(context).find_interleave_group(access).map(convert_group)
        }
        /// the reduction that a `plan.next` updates
        fn reduction(next: Op) -> Option<ReductionDescriptor> {
            let reduction =
                get_analysis(context).match_reduction(require_opcode(context, next, plan_ops().set_backedge_value)?);
            reduction.map(|it| ReductionDescriptor {
                kind: Symbol::new(it.kind.name()),
                flags: it.flags,
                chain: it.chain,
                is_narrowed: it.is_narrowed,
            })
        }
        /// the carries that change together when a condition has its expected value; a minimum or a maximum has a predicate
        fn selection(next: Op) -> Option<SelectRecurrence> {
            let update = require_opcode(context, next, plan_ops().set_backedge_value)?;
            get_analysis(context).match_select_recurrence(update).map(|recurrence| SelectRecurrence {
                condition: recurrence.condition.0,
                expected: recurrence.condition.1,
                predicate: recurrence.predicate.map(Symbol::new),
                members: recurrence
                    .members
                    .into_iter()
                    .map(|(update, new_value)| SelectMember { update, new_value })
                    .collect(),
            })
        }
        /// whether a `plan.lanes` has only carries that keep their values unless a comparison replaces them
        fn seldom_changes(lanes: Op) -> bool {
            get_analysis(context).has_only_rare_updates(require_opcode(context, lanes, plan_ops().replicate)?)
        }
        /// whether only those ops use a value in its `plan.lanes`, and no `plan.all` does
        fn is_private(x: Value, users: Vec<Op>) -> bool {
            get_analysis(context).is_used_only_by(x, &users, get_root(context)?)
        }
        /// whether a value of the matched inner loop is the same in every lane
        fn stays_uniform(x: Value) -> bool {
            get_analysis(context).is_uniform_in_inner_loop(x, get_root(context)?)
        }
        /// the live-ins of a region that are defined elsewhere in its `plan.lanes`
        fn inputs(owner: Op) -> Vec<Value> {
            get_analysis(context).get_live_ins(owner)
        }
        /// the live-outs of an open region, not counting uses by `plan.all`
        fn used_after(owner: Op) -> Vec<Value> {
            get_analysis(context).get_live_outs(owner)
        }
        /// whether a value is one of those
        fn is_used_after(x: Value, owner: Op) -> bool {
            get_analysis(context).is_live_out(x, owner)
        }
        /// the `plan.all` ops that use values of a region
        fn collected(owner: Op) -> Vec<Op> {
            get_analysis(context).get_build_vector_ops(owner)
        }
        /// the ops of a `plan.lanes` or `plan.repeat` that compute something
        fn work_of(owner: Op) -> Vec<Op> {
            get_analysis(context).get_compute_ops(require_one_region(context, owner)?)
        }
        /// the ops between two of one block, and their live-outs
        fn ops_between(first: Op, last: Op) -> (Vec<Op>, Vec<Value>) {
            get_analysis(context)
                .get_ops_between(first, last)
                .ok_or("the second op does not follow the first in its block")?
        }
    })
    .into_iter()
}

fn collect_call_facts() -> impl Iterator<Item = Fact> {
    native_functions!(Reach::Function, |context| {
        /// the name of the function that is called; empty if it has none
        fn callee(call: Op) -> Symbol {
            Symbol::new(get_analysis(context).get_call_site(call).map_or("", |call| call.callee))
        }
        /// the same if it is an intrinsic or may be assumed to be the C library's function; else empty
        fn library_callee(call: Op) -> Symbol {
            Symbol::new(get_analysis(context).get_library_callee(call).unwrap_or(""))
        }
        /// "hint", "speculatable", "pure" or "unknown"
        fn call_kind(call: Op) -> Symbol {
            Symbol::new(get_analysis(context).get_call_kind(call).into())
        }
        /// the fast-math flags of a call
        fn call_flags(call: Op) -> Flags {
            get_analysis(context).get_call_site(call).map_or_else(Flags::default, |call| call.flags)
        }
        /// the form of an intrinsic that has `n` lanes
        fn vector_intrinsic(call: Op, n: ElementCount) -> Option<VectorIntrinsic> {
            find_vector_intrinsic(context, call, n)
        }
        /// the vector functions that a call lists; the instruction set of each is a letter, or "_LLVM_"
        fn vector_variants(call: Op) -> Vec<VectorVariant> {
            let convert_parameter = |kind: &analysis::ParameterKind| match *kind {
                analysis::ParameterKind::Vector => ParameterKind::Vector,
                analysis::ParameterKind::Uniform | analysis::ParameterKind::Linear(0) => ParameterKind::Uniform,
                analysis::ParameterKind::Linear(step) => ParameterKind::Linear { step },
            };
            let variants = get_analysis(context).get_vector_variants(call).into_iter().map(|variant| VectorVariant {
                name: Symbol::new(variant.name),
                isa: Symbol::new(variant.isa),
                lanes: variant.lanes,
                is_masked: variant.is_masked,
                parameters: variant.parameters.iter().map(convert_parameter).collect(),
            });
            variants.collect()
        }
    })
    .into_iter()
}

fn get_analysis<'a>(context: &MatchContext<'a>) -> AnalysisContext<'a> {
    create_analysis_context(context.environment(), context.function())
}

fn get_root(context: &MatchContext) -> Result<Op, &'static str> {
    context.root().ok_or("no op is matched here")
}

/// The plan that contains the root, or else the root itself.
fn get_scope(context: &MatchContext) -> Result<Op, &'static str> {
    get_root(context).map(|root| get_analysis(context).find_enclosing_plan(root).unwrap_or(root))
}

fn get_unsigned_range(context: &MatchContext, value: Value) -> Result<(u64, u64), &'static str> {
    get_analysis(context)
        .get_unsigned_range(value, get_scope(context)?)
        .ok_or("`range` is for integers of at most 64 bits")
}

fn require_opcode(context: &MatchContext, op: Op, expected: Opcode) -> Result<Op, String> {
    let actual = context.function().opcode(op);
    if actual == expected { Ok(op) } else { Err(format!("expected a `{expected}`, but this is a `{actual}`")) }
}

fn require_plan(context: &MatchContext, op: Op) -> Result<Op, String> {
    require_opcode(context, op, plan_ops().plan_loop)
}

fn require_one_region(context: &MatchContext, op: Op) -> Result<Op, String> {
    if context.function().regions(op).len() == 1 {
        Ok(op)
    } else {
        RuleValue::Operation(op).report_mismatch("an op with one region")
    }
}

fn require_access(context: &MatchContext, op: Op) -> Result<Access, String> {
    get_analysis(context)
        .get_access(op)
        .map_or_else(|| RuleValue::Operation(op).report_mismatch("a scalar load or store"), Ok)
}

fn find_add_rec(context: &MatchContext, value: Value) -> Result<Option<analysis::AddRec>, String> {
    let analysis = get_analysis(context);
    Ok(analysis.find_enclosing_plan(get_root(context)?).and_then(|plan| analysis.get_add_rec(value, plan)))
}

fn convert_add_rec(context: &MatchContext, add_rec: &analysis::AddRec) -> AddRec {
    let analysis = get_analysis(context);
    AddRec { start: convert_expr(&analysis.expand_start(add_rec)), step: convert_expr(&analysis.expand(&add_rec.step)) }
}

fn convert_group(group: analysis::InterleaveGroup) -> InterleaveGroup {
    let members = group.members.into_iter().map(|(op, offset)| InterleaveMember { op, offset });
    InterleaveGroup { factor: group.factor, members: members.collect() }
}

fn convert_checks(context: &MatchContext, checks: &[Check]) -> Vec<(ScalarExpr, ScalarExpr)> {
    get_analysis(context)
        .expand_checks(checks)
        .iter()
        .map(|[left, right]| (convert_expr(left), convert_expr(right)))
        .collect()
}

fn get_scalar_opcode(kind: ElementwiseOp) -> Opcode {
    match kind {
        ElementwiseOp::Add => ops().add,
        ElementwiseOp::Sub => ops().sub,
        ElementwiseOp::Mul => ops().mul,
        _ => lanefold_builtin::registry()
            .get(&["scalar.", kind.name()].concat())
            .expect("every elementwise op has a scalar form"),
    }
}

fn convert_expr(expr: &analysis::ScalarExpr) -> ScalarExpr {
    let convert = |operand: &analysis::ScalarExpr| Box::new(convert_expr(operand));
    match *expr {
        analysis::ScalarExpr::Value(value) => ScalarExpr::Value { value },
        analysis::ScalarExpr::Vscale(ty) => ScalarExpr::Vscale { ty },
        analysis::ScalarExpr::Freeze(ref operand) => ScalarExpr::Freeze { operand: convert(operand) },
        analysis::ScalarExpr::Cast(kind, ref operand, ty) => {
            ScalarExpr::Cast { kind: Symbol::new(kind.name()), operand: convert(operand), ty }
        }
        analysis::ScalarExpr::Binary(kind, ref operands) => ScalarExpr::Binary {
            opcode: get_scalar_opcode(kind),
            left: convert(&operands[0]),
            right: convert(&operands[1]),
        },
        analysis::ScalarExpr::PointerOffset(base, ref offset) => {
            ScalarExpr::PointerOffset { base, offset: convert(offset) }
        }
    }
}

fn analyze_inductions(context: &MatchContext, plan: Op, may_check: bool) -> InductionInfo {
    let analysis = get_analysis(context);
    let info = analysis.analyze_inductions(plan, may_check);
    let count = info.backedge_taken_count.map(|count| convert_expr(&analysis.expand(&count)));
    let inductions = info.inductions.iter().map(|induction| {
        let AddRec { start, step } = convert_add_rec(context, &induction.add_rec);
        Induction { value: induction.value, start, step, is_signed: induction.is_signed }
    });
    InductionInfo {
        backedge_taken_count: count.unwrap_or_else(|| ScalarExpr::Value { value: Const::poison(Type::int(64)).into() }),
        is_exact: info.is_exact,
        countable_conditions: info.countable_conditions,
        checks: convert_checks(context, &info.checks),
        inductions: inductions.collect(),
        dead_updates: info.dead_induction_updates,
    }
}

fn find_vector_intrinsic(context: &MatchContext, op: Op, lanes: ElementCount) -> Option<VectorIntrinsic> {
    let (analysis, function) = (get_analysis(context), context.function());
    let call = analysis.get_call_site(op).filter(|_| analysis.get_call_kind(op) == CallKind::Speculatable)?;
    let intrinsic = ElementwiseIntrinsic::of(call.callee)?;
    let (name, result_type) =
        intrinsic.get_vector_form(&function.types(function.operands(op)), function.ty(function.result(op)), lanes)?;
    Some(VectorIntrinsic {
        callee: Symbol::new(&name),
        result_type,
        scalar_operands: intrinsic.scalar.into_iter().collect(),
    })
}
