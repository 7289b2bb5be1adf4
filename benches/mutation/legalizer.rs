//! How many mutants of the rules that legalize `test` and `check` detect.

use std::collections::BTreeMap;

use lanefold::check::{Proof, check_rewrite_cycles, check_rule_reachable, find_unlegalizable_ops, prove, test_rule};
use lanefold::lang::RuleId;
use lanefold::{Library, SolverProgram};
use rayon::prelude::*;

use crate::mutants::{FILES, Item, Mutant};

/// Returns the rules that depend on `mutant`, directly or through definitions, in breadth-first order.
fn find_affected_rules(library: &Library, items: &[Item], mutant: &Mutant) -> Vec<RuleId> {
    let mut reached: Vec<&Item> =
        items.iter().filter(|item| item.file == mutant.file && item.range.contains(&mutant.range.start)).collect();
    for index in 0.. {
        let Some(&used) = reached.get(index) else { break };
        let is_user = |item: &&Item| {
            let text = &FILES[item.file].1[item.range.clone()];
            let is_operator = !used.name.starts_with(char::is_alphabetic);
            if is_operator {
                text.contains(used.name)
            } else {
                text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == used.name)
            }
        };
        let new: Vec<_> = items
            .iter()
            .filter(|item| {
                !used.is_rule && is_user(item) && !reached.iter().any(|visited| std::ptr::eq(*visited, *item))
            })
            .collect();
        reached.extend(new);
    }
    let find = |item: &&Item| library.rules().find(|&id| item.is_rule && library.rule(id).name.as_str() == item.name);
    reached.iter().filter_map(find).collect()
}

/// Returns the name of the first check that detects `mutant`, if any.
fn find_detecting_check(mutant: &Mutant, items: &[Item], solver: &SolverProgram) -> Option<&'static str> {
    const PROVED_RULES: usize = 2;
    let Ok(library) = mutant.load_library() else { return Some("loading") };
    let rules = find_affected_rules(&library, items, mutant);
    let fails = |instance_multiplier| {
        rules.iter().any(|&rule| !test_rule(&library, rule, instance_multiplier, 0).failures.is_empty())
    };
    if fails(1) {
        Some("test")
    } else if fails(4)
        || rules.iter().any(|&rule| {
            check_rule_reachable(&library, rule).and_then(|()| check_rewrite_cycles(&library, rule)).is_err()
        })
    {
        Some("check")
    } else if library
        .targets()
        .filter(|&target| ["scalar", "sve"].contains(&library.target(target).name.as_str()))
        .any(|target| !find_unlegalizable_ops(&library, target).is_ok_and(|errors| errors.is_empty()))
    {
        Some("check of a target")
    } else {
        let is_refuted = |&rule: &RuleId| matches!(prove(&library, rule, solver), Proof::Refuted(_));
        rules.iter().take(PROVED_RULES).any(is_refuted).then_some("proof")
    }
}

/// Tests `mutants`, and fails unless 95% are detected.
pub fn measure(mutants: &[Mutant], items: &[Item], solver: &SolverProgram) {
    let test_mutant = |mutant: &Mutant| {
        find_detecting_check(mutant, items, solver).unwrap_or_else(|| {
            mutant.print_as_survivor();
            "nothing"
        })
    };
    let mut counts = BTreeMap::new();
    for detecting_check in mutants.par_iter().with_max_len(1).map(test_mutant).collect::<Vec<_>>() {
        *counts.entry(detecting_check).or_insert(0) += 1;
    }
    let detected = mutants.len() - counts.get("nothing").unwrap_or(&0);
    println!("{detected} of {} mutants caught, by {counts:?}", mutants.len());
    assert!(detected * 100 >= mutants.len() * 95, "fewer than 95% are caught");
}
