//! Checks on a whole rule set: rewrite cycles, shadowed rules and unlegalizable ops.

use lanefold_engine::{Converter, Engine, Options};
use lanefold_ir::text::commas;
use lanefold_ir::{Diagnostic, Result};
use lanefold_lang::{
    Environment, Instance, Legality, Library, Rule, RuleId, RuleIndex, RuleKind, Sampler, Stage, TargetId,
};

use crate::differential::{RewrittenInstance, generate_rewrites};
use crate::explain_rule;

const INSTANCE_COUNT: usize = 24;
/// The number of sampled instances of each op that a target must legalize.
const SAMPLES_PER_OP: usize = 40;

fn generate_instances(library: &Library, rule: RuleId) -> Result<Vec<RewrittenInstance>> {
    let (members, mut sampler, mut rewritten) =
        (&library.rule(rule).members, Sampler::for_rule(library, rule, 0), Vec::new());
    for &member in members {
        rewritten.extend(generate_rewrites(
            library,
            &mut sampler,
            rule,
            member,
            INSTANCE_COUNT.div_ceil(members.len()),
        )?);
    }
    Ok(rewritten)
}

/// The stages that apply `rule` greedily.
fn find_greedy_stages(library: &Library, rule: &Rule) -> Vec<Stage> {
    let is_user = !library.is_built_in(rule.location.file);
    let default_stage = match rule.kind {
        RuleKind::General if is_user => Some(Stage::Greedy(Vec::new())),
        RuleKind::Named => Some(Stage::Greedy(vec![rule.set])),
        RuleKind::Target(target) if !rule.is_lowering => {
            Some(Stage::Convert { target: Some(target), sets: Vec::new(), is_partial: true })
        }
        _ => None,
    };
    let list_stages = || library.pipelines().iter().flat_map(|pipeline| &pipeline.stages);
    let is_for_conversion = rule.is_lowering
        && list_stages().any(|stage| matches!(stage, Stage::Convert { sets, .. } if sets.contains(&rule.set)));
    let named = list_stages()
        .filter(|stage| matches!(stage, Stage::Greedy(sets) | Stage::Egraph(sets) if sets.contains(&rule.set)))
        .cloned();
    default_stage.filter(|_| !is_for_conversion).into_iter().chain(named).collect()
}

/// Reports a rewrite cycle that an instance of the rule `id` starts: in a greedy stage, or by rewriting an op to
/// itself.
pub fn check_rewrite_cycles(library: &Library, id: RuleId) -> Result<()> {
    let (rule, options) = (library.rule(id), Options::default());
    if rule.is_for_egraph {
        return Ok(());
    }
    let stages = find_greedy_stages(library, rule);
    for RewrittenInstance { instance, after } in generate_instances(library, id)? {
        if stages.is_empty() && format!("{:#}", instance.function) == format!("{after:#}") {
            let message =
                format!("rule `{}` rewrites `{}` to itself", rule.name, instance.function.describe(instance.root));
            return Err(library
                .error(rule.location, message)
                .with_help("guard it so that it does not match what it builds"));
        }
        let mut engine = Engine::new(library, instance.environment.layout.clone(), &options);
        for stage in &stages {
            let result = engine.run(
                &mut instance.function.clone(),
                std::slice::from_ref(stage),
                instance.environment.target,
                None,
            );
            if let Some(cause) = result.err().and_then(|errors| errors.into_iter().next()) {
                let error = library.error(
                    rule.location,
                    cause.message().replace("this op", &format!("`{}`", instance.function.describe(instance.root))),
                );
                return Err(cause
                    .help()
                    .into_iter()
                    .fold(cause.notes().iter().fold(error, Diagnostic::with_note), Diagnostic::with_help));
            }
        }
    }
    Ok(())
}

/// Reports the rule `id` if it never matches, or if other rules shadow it.
pub fn check_rule_reachable(library: &Library, id: RuleId) -> Result<()> {
    if generate_instances(library, id)?.is_empty() && !library.rule(id).has_firing_test() {
        return Err(build_never_matches_error(library, id)?);
    }
    check_rule_shadowing(library, id)
}

/// Reports the rule `id` if other rules shadow it.
pub fn check_rule_shadowing(library: &Library, id: RuleId) -> Result<()> {
    let rule = library.rule(id);
    let mut instances: Vec<_> =
        generate_instances(library, id)?.into_iter().map(|rewritten_instance| rewritten_instance.instance).collect();
    // The e-graph considers every bidirectional lowering, regardless of rule order.
    if instances.is_empty() || rule.is_for_egraph || rule.is_two_way && rule.is_lowering {
        return Ok(());
    }
    let is_competing = |other: &Rule| match rule.kind {
        RuleKind::Named => other.set == rule.set,
        kind => {
            other.kind == kind && library.is_built_in(other.location.file) == library.is_built_in(rule.location.file)
        }
    };
    let competing_rules = RuleIndex::new(library, lanefold_engine::select_rules(library, is_competing));
    let mut shadowing_rules = Vec::new();
    for Instance { function, root, environment } in &mut instances {
        let mut first = None;
        for candidate in competing_rules.candidates(function, *root) {
            if first.is_none() && library.try_match(environment, function, *root, candidate)?.is_ok() {
                first = Some(candidate.rule);
            }
        }
        // An instance has no other users, but in a real program a rule that queries uses may fail to match.
        match first.filter(|&first| first != id && library.rule(first).reach < lanefold_lang::Reach::Context) {
            Some(shadowing_rule) => {
                shadowing_rules.extend((!shadowing_rules.contains(&shadowing_rule)).then_some(shadowing_rule))
            }
            None => return Ok(()),
        }
    }
    if rule.is_lowering && rule.kind != RuleKind::Named && is_selectable(library, id, &mut instances, &shadowing_rules)?
    {
        return Ok(());
    }
    let names =
        commas(shadowing_rules.iter().map(|&shadowing_rule| format!("`{}`", library.rule(shadowing_rule).name)));
    let error = library.error(
        rule.location,
        format!("rule `{}` is shadowed: {names} has priority and matches every op that it matches", rule.name),
    );
    let error = shadowing_rules.iter().fold(error, |error, &shadowing_rule| {
        error.with_note(format!(
            "`{}` is at {}",
            library.rule(shadowing_rule).name,
            library.locate(library.rule(shadowing_rule).location)
        ))
    });
    Err(error.with_help("put the more specific rule first, or delete this one"))
}

/// Whether cost-based conversion can select the lowering `id`. A built-in lowering may also apply to user-defined
/// targets.
fn is_selectable(
    library: &Library,
    id: RuleId,
    instances: &mut [Instance],
    shadowing_rules: &[RuleId],
) -> Result<bool> {
    if library.is_built_in(library.rule(id).location.file) {
        return Ok(library.rule(id).is_preferred
            || !shadowing_rules.iter().all(|&shadowing_rule| library.rule(shadowing_rule).is_preferred));
    }
    for target in library.targets() {
        let mut converter = Converter::new(library, Environment::new(library, Default::default(), Some(target)), &[]);
        for Instance { function, root, .. } in &mut *instances {
            if matches!(converter.check_legality(function, *root)?, Legality::Illegal(_))
                && converter.find_path(function, *root)?.is_ok_and(|plan| plan.first_rule.rule == id)
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn build_never_matches_error(library: &Library, id: RuleId) -> Result<Diagnostic> {
    let (rule, mut sampler) = (library.rule(id), Sampler::for_rule(library, id, 0));
    let error = library.error(rule.location, format!("rule `{}` never matches", rule.name));
    let help = "if it matches only rare ops, show one in a `test`";
    let Some(mut instance) = (0..1000).find_map(|_| sampler.instance(id, rule.members[0])) else {
        return Ok(error
            .with_note("no well-typed op fits its pattern, or it has regions, for which none is generated")
            .with_help(help));
    };
    let reason = explain_rule(library, &instance.environment, &mut instance.function, instance.root, id)?.err();
    let note = reason
        .as_ref()
        .map(|reason| format!("for `{}`, {}", instance.function.describe(instance.root), reason.message()));
    let values = reason.iter().flat_map(|reason| reason.notes()).cloned();
    Ok(note.into_iter().chain(values).fold(error, Diagnostic::with_note).with_help(help))
}

/// Reports each op that has an instance with no legalization path for `target`, unless the target gives a reason.
pub fn find_unlegalizable_ops(library: &Library, target: TargetId) -> Result<Vec<Diagnostic>> {
    let stages = library.pipelines().iter().flat_map(|pipeline| &pipeline.stages);
    let sets: Vec<_> = stages
        .flat_map(|stage| {
            if let Stage::Convert { target: to, sets, .. } = stage {
                &sets[..if to.is_none_or(|to| to == target) { sets.len() } else { 0 }]
            } else {
                &[]
            }
        })
        .copied()
        .collect();
    let mut converter = Converter::new(library, Environment::new(library, Default::default(), Some(target)), &sets);
    let (target, mut sampler, mut errors) = (library.target(target), Sampler::new(library, 0), Vec::new());
    sampler.lanes.extend([7, 16, 32].map(lanefold_ir::ElementCount::fixed));
    let internal_ops: Vec<_> = library
        .packing_ops(converter.environment().target)
        .flat_map(<[_; 2]>::from)
        .chain(lanefold_builtin::PACKING.map(|name| library.registry.get(name)).into_iter().flatten())
        .chain([lanefold_builtin::ops().speculative_load])
        .collect();
    // Only rules create packs, unpacks and speculative loads, and the search below already covers those instances.
    let is_checked = |opcode: &&lanefold_ir::Opcode| {
        !opcode.def().is_placed() && opcode.def().regions == 0 && !internal_ops.contains(opcode)
    };
    for &opcode in library.registry.ops().iter().filter(is_checked) {
        for Instance { mut function, root, .. } in
            (0..10 * SAMPLES_PER_OP).filter_map(|_| sampler.op(opcode)).take(SAMPLES_PER_OP)
        {
            if converter.check_legality(&mut function, root)? != Legality::Illegal(None) {
                continue;
            }
            let path = match converter.find_path(&function, root) {
                Ok(path) => path,
                // The other ops are still checked after a faulty lowering.
                Err(error) => {
                    errors.push(error);
                    break;
                }
            };
            if let Err(failure) = path
                && failure.reason().is_none()
            {
                let error = library
                    .error(target.location, format!("the target `{}` has no way to legalize `{opcode}`", target.name));
                let error = error.with_note(format!(
                    "for example `{}`: {}",
                    function.describe(root),
                    failure.describe(library)
                ));
                errors.push(error.with_help("accept the op with `legal`, add a rule that lowers it, or refuse it with `illegal .. because \"..\"`"));
                break;
            }
        }
    }
    Ok(errors)
}
