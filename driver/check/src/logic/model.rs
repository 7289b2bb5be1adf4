//! Assignments of concrete values to variables and to memory.

use fastrand::Rng;
use hashbrown::HashMap;
use lanefold_ir::semantics::{Operator, Term};

use super::terms::{MemoryFunction, Substitution, VariableKind};

/// A value for every variable and memory read. One that is not listed is zero, or pseudorandom if there is a seed.
#[derive(Clone, Debug, Default)]
pub struct Model {
    values: HashMap<Term, Term>,
    /// The listed reads, whose addresses are concrete.
    reads: Vec<Term>,
    seed: Option<u64>,
}

impl Model {
    pub fn from_seed(seed: u64) -> Model {
        Model { seed: Some(seed), ..Model::default() }
    }

    /// Sets a variable, or a read at an address that this model already determines. An earlier value stays.
    pub fn insert(&mut self, leaf: &Term, value: Term) {
        let Some(node) = leaf.as_node() else { return };
        let leaf = leaf.with_arguments(node.arguments.iter().map(|address| self.evaluate(address)).collect());
        if !self.values.contains_key(&leaf) {
            self.reads.extend(MemoryFunction::is_application(&leaf).then(|| leaf.clone()));
            self.values.insert(leaf, value);
        }
    }

    /// Adds the values of `other` that this model does not list.
    pub fn merge(mut self, other: &Model) -> Model {
        self.reads.extend(other.reads.iter().filter(|read| !self.values.contains_key(*read)).cloned());
        other
            .values
            .iter()
            .for_each(|(leaf, value)| _ = self.values.entry(leaf.clone()).or_insert_with(|| value.clone()));
        self
    }

    /// Returns the value of a variable, or of a read at a concrete address.
    pub fn get_value(&self, leaf: &Term) -> Term {
        match (self.values.get(leaf), self.seed.zip(leaf.as_node())) {
            (Some(value), _) => value.clone(),
            (None, Some((_, node))) if MemoryFunction::is_application(leaf) && leaf.width() == 1 => {
                Term::bool(node.operator == Operator::Function(MemoryFunction::InBounds.get_id()))
            }
            (None, Some((seed, node))) if !VariableKind::Definedness.contains(leaf) => crate::inputs::generate_integer(
                &mut Rng::with_seed(seed ^ node.fingerprint as u64),
                leaf.width(),
                false,
            ),
            _ => leaf.constant_like(0),
        }
    }

    pub fn evaluate(&self, term: &Term) -> Term {
        self.create_evaluator(false)(term)
    }

    /// Returns a memoized function that evaluates terms. The source's choices stay symbolic if `keeps_choices`.
    pub fn create_evaluator(&self, keeps_choices: bool) -> impl FnMut(&Term) -> Term {
        let mut substitution = Substitution::default();
        let evaluate_leaf = move |term: Term| match term.as_node().map(|node| (node.operator, node.arguments.first())) {
            Some((Operator::Variable(_), _)) if keeps_choices && VariableKind::SourceChoice.contains(&term) => term,
            Some((operator @ Operator::Function(_), Some(address))) if address.as_concrete().is_none() => {
                // With a seed, the reads that are not listed have no finite description.
                let default = if self.seed.is_some() { term.clone() } else { term.constant_like(0) };
                let reads = self
                    .reads
                    .iter()
                    .filter_map(|read| Some((&read.get_arguments_of(operator)?[0], &self.values[read])));
                reads.fold(default, |otherwise, (listed, value)| address.equals(listed).select(value, &otherwise))
            }
            Some((Operator::Variable(_) | Operator::Function(_), _)) => self.get_value(&term),
            _ => term,
        };
        move |term| substitution.apply_with(term, &evaluate_leaf)
    }
}
