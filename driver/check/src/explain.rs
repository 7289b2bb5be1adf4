//! Explains why a rule matches an op or not, and how conversion chose among its lowerings.

use lanefold_engine::Converter;
use lanefold_ir::{Diagnostic, Function, Op, Result};
use lanefold_lang::{Environment, Legality, Library, Mismatch, RuleId};

/// Applies the rule `id` to a copy of `op`, and returns the new ops as text, or the reason for the match failure.
pub fn explain_rule(
    library: &Library,
    environment: &Environment,
    function: &mut Function,
    op: Op,
    id: RuleId,
) -> Result<Result<Vec<String>, Diagnostic>> {
    let rule = library.rule(id);
    let member = rule.members_for(function.opcode(op)).next().unwrap_or(rule.members[0]);
    let mut best_mismatch: Option<Mismatch> = None;
    for form in library.forms(id, member) {
        match library.try_match(environment, function, op, form)? {
            Ok(matched) => {
                let mut copy = function.clone();
                library.build(environment, &mut copy, matched)?;
                return Ok(Ok(copy.live_ops_since(function.op_bound()).map(|new| copy.describe(new)).collect()));
            }
            // Reports the mismatch of the form that matched furthest.
            Err(mismatch)
                if best_mismatch.as_ref().is_none_or(|best| {
                    (mismatch.is_guard(), mismatch.location.span.start) > (best.is_guard(), best.location.span.start)
                }) =>
            {
                best_mismatch = Some(mismatch)
            }
            Err(_) => {}
        }
    }
    Ok(Err(best_mismatch.map_or_else(
        || Diagnostic::new("the rule has no form"),
        |mismatch| library.explain(environment, function, op, id, &mismatch),
    )))
}

/// Describes whether `op` is legal for the converter's target, and if not, each lowering with its cost, the selected
/// one first.
pub fn explain_lowering(
    library: &Library,
    converter: &mut Converter,
    function: &mut Function,
    op: Op,
) -> Result<String> {
    let target = converter.environment().target.map_or("", |target| library.target(target).name.as_str());
    let reason = match converter.check_legality(function, op)? {
        Legality::Legal(cost) => return Ok(format!("legal on {target}, at cost {cost}\n")),
        Legality::Illegal(reason) => reason.map_or(String::new(), |reason| format!(": {reason}")),
    };
    let chosen = converter.find_path(function, op)?.ok().map(|plan| plan.first_rule.rule);
    let mut alternatives = converter.collect_alternatives(function, op)?;
    let get_cost = |alternative: &lanefold_engine::Alternative| {
        alternative.outcome.as_ref().map_or(f64::INFINITY, |plan| plan.cost)
    };
    alternatives.sort_by(|a, b| {
        (Some(a.rule) != chosen).cmp(&(Some(b.rule) != chosen)).then(get_cost(a).total_cmp(&get_cost(b)))
    });
    let mut text = format!(
        "not legal on {target}{reason}\n{}",
        if alternatives.is_empty() { "  no rule lowers it\n" } else { "" }
    );
    for alternative in &alternatives {
        let rule = library.rule(alternative.rule);
        let name = format!(
            "{}{} ({})",
            rule.name,
            if rule.is_preferred { ", preferred" } else { "" },
            library.locate(rule.location)
        );
        text += &match &alternative.outcome {
            Ok(plan) => {
                let later_rules = plan
                    .stats
                    .rules
                    .iter()
                    .filter(|(id, stats)| stats.fired > u64::from(**id == alternative.rule))
                    .map(|(&id, _)| library.rule(id).name);
                let later_rules = Some(lanefold_ir::text::commas(later_rules))
                    .filter(|names| !names.is_empty())
                    .map_or(String::new(), |names| format!(", then {names}"));
                format!(
                    "  {:7} cost {:<7} {name}{later_rules}\n",
                    if Some(alternative.rule) == chosen { "chosen" } else { "" },
                    (plan.cost * 100.0).round() / 100.0
                )
            }
            Err(failure) => format!("          no way       {name}: {}\n", failure.describe(library)),
        };
    }
    Ok(text)
}
