//! Variables, uninterpreted functions, and traversals of terms.

use hashbrown::{HashMap, HashSet};
use lanefold_ir::semantics::{Operator, Term};

use super::work;

/// The role of a variable, which is encoded in its id.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum VariableKind {
    Data,
    /// A lane index, an evl or an attribute. Decision diagrams test it before any data.
    Control,
    /// Whether an input is poison or `undef`.
    Definedness,
    /// A nondeterministic value of the source, which is existentially quantified.
    SourceChoice,
    TargetChoice,
}

impl VariableKind {
    const INDEX_BITS: u32 = 28;

    /// Returns the variable of this kind with `index`.
    pub fn create_variable(self, index: usize, width: u32) -> Term {
        Term::node(width, Operator::Variable((self as u32) << Self::INDEX_BITS | index as u32), Vec::new())
    }

    /// Whether the variable `id` is of this kind.
    pub fn contains_id(self, id: u32) -> bool {
        id >> Self::INDEX_BITS == self as u32
    }

    /// Whether `term` is a variable of this kind.
    pub fn contains(self, term: &Term) -> bool {
        term.as_node().is_some_and(|node| matches!(node.operator, Operator::Variable(id) if self.contains_id(id)))
    }
}

/// An uninterpreted function of an address. A region is a part of memory that aliases no other.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum MemoryFunction {
    /// Whether the address is in bounds of a `gep`'s base object.
    InBounds,
    /// The initial byte in this region.
    Byte(u16),
    /// Whether that byte is poison.
    Poison(u16),
}

impl MemoryFunction {
    /// Returns the id of the function in an [`Operator::Function`].
    pub fn get_id(self) -> u32 {
        match self {
            MemoryFunction::InBounds => 0,
            MemoryFunction::Byte(region) => 1 + 2 * u32::from(region),
            MemoryFunction::Poison(region) => 2 + 2 * u32::from(region),
        }
    }

    pub fn apply(self, address: &Term) -> Term {
        let width = if let MemoryFunction::Byte(_) = self { 8 } else { 1 };
        Term::node(width, Operator::Function(self.get_id()), vec![address.clone()])
    }

    /// Whether `term` is an application of any memory function.
    pub fn is_application(term: &Term) -> bool {
        term.as_node().is_some_and(|node| matches!(node.operator, Operator::Function(_)))
    }
}

/// Calls `visitor` once for each distinct symbolic subterm of `roots`, parents first.
pub fn visit_subterms<'t>(roots: impl IntoIterator<Item = &'t Term>, mut visitor: impl FnMut(&'t Term)) {
    let (mut worklist, mut visited): (Vec<_>, _) = (roots.into_iter().collect(), HashSet::new());
    while let Some(term) = worklist.pop() {
        if let Some(node) = term.as_node().filter(|node| visited.insert(node.fingerprint)) {
            visitor(term);
            worklist.extend(node.arguments.iter().rev());
        }
    }
    work::charge(visited.len() as u64);
}

/// Returns the variables and the applications of memory functions in `roots`.
pub fn collect_leaves<'t>(roots: impl IntoIterator<Item = &'t Term>) -> Vec<Term> {
    let mut leaves = Vec::new();
    visit_subterms(roots, |term| {
        let is_leaf = |operator| matches!(operator, Operator::Variable(_) | Operator::Function(_));
        leaves.extend(term.as_node().filter(|node| is_leaf(node.operator)).map(|_| term.clone()));
    });
    leaves
}

/// Returns the two disjuncts of `term`, if it is a disjunction or a negated conjunction.
fn match_disjunction(term: &Term) -> Option<[Term; 2]> {
    match (
        term.get_arguments_of(Operator::Or),
        term.as_complement().and_then(|term| term.get_arguments_of(Operator::And)),
    ) {
        (Some(arguments), _) => Some([0, 1].map(|index| arguments[index].clone())),
        (_, arguments) => arguments.map(|arguments| [0, 1].map(|index| !&arguments[index])),
    }
}

/// Returns the distinct disjuncts of the Boolean `term`. A guard is distributed over the disjunction that it guards.
pub fn split_disjunction(term: &Term) -> Vec<Term> {
    let (mut worklist, mut visited, mut disjuncts) = (vec![(None, term.clone())], HashSet::new(), Vec::new());
    while let Some((guard, term)) = worklist.pop() {
        if term.to_bool() == Some(false) || !visited.insert((guard.clone(), term.clone())) {
            continue;
        }
        let conjuncts = term.get_arguments_of(Operator::And).filter(|_| guard.is_none()).unwrap_or_default();
        match (
            match_disjunction(&term),
            conjuncts.iter().position(|conjunct| conjunct.get_arguments_of(Operator::Or).is_some()),
        ) {
            (Some(parts), _) => worklist.extend(parts.map(|part| (guard.clone(), part))),
            (_, Some(index)) => worklist.push((Some(conjuncts[1 - index].clone()), conjuncts[index].clone())),
            _ => disjuncts.push(guard.map_or(term.clone(), |guard| guard & term)),
        }
    }
    work::charge(4 * visited.len() as u64);
    disjuncts
}

/// Returns the distinct conjuncts of the Boolean `term`.
pub fn split_conjunction(term: &Term) -> Vec<Term> {
    split_disjunction(&!term).into_iter().map(|disjunct| !disjunct).collect()
}

/// A memoized bottom-up rewrite of terms.
#[derive(Default)]
pub struct Substitution(HashMap<Term, Term>);

impl Substitution {
    /// Replaces `old` by `new` from now on.
    pub fn insert(&mut self, old: &Term, new: Term) {
        self.0.insert(old.clone(), new);
    }

    pub fn apply(&mut self, term: &Term) -> Term {
        self.apply_with(term, &|rebuilt| rebuilt)
    }

    /// Also passes each rebuilt node through `transform`.
    pub fn apply_with(&mut self, term: &Term, transform: &impl Fn(Term) -> Term) -> Term {
        let Some(node) = term.as_node() else { return term.clone() };
        if let Some(result) = self.0.get(term) {
            return result.clone();
        }
        work::charge(4);
        let arguments = node.arguments.iter().map(|argument| self.apply_with(argument, transform)).collect();
        let result = transform(term.with_arguments(arguments));
        self.insert(term, result.clone());
        result
    }
}

impl<'t> FromIterator<(&'t Term, Term)> for Substitution {
    fn from_iter<I: IntoIterator<Item = (&'t Term, Term)>>(pairs: I) -> Self {
        Substitution(pairs.into_iter().map(|(old, new)| (old.clone(), new)).collect())
    }
}
