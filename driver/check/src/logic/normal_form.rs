//! Normal forms modulo associativity, commutativity and distributivity. Terms with equal normal forms are equal.

use std::rc::Rc;

use hashbrown::{HashMap, HashSet};
use lanefold_ir::semantics::{Operator, Term};

use super::arithmetic::{get_float_key, simplify_float};
use super::work;

/// The maximum number of monomials or operands in a normal form. A larger term is an atom.
const MAX_SIZE: usize = 160;
/// The maximum number of monomials that distributing one product may yield.
const MAX_PRODUCT_SIZE: usize = 16;

fn get_sort_key(term: &Term) -> u128 {
    term.as_node().map_or(0, |node| node.fingerprint)
}

/// A product of atoms in sorted order, with a nonzero coefficient.
#[derive(Clone, PartialEq)]
struct Monomial {
    factors: Vec<Term>,
    coefficient: Term,
}

/// A sum of monomials with distinct factors, in sorted order.
#[derive(Clone, PartialEq, Default)]
struct Polynomial(Vec<Monomial>);

impl Polynomial {
    fn from_atom(term: &Term) -> Polynomial {
        Polynomial::from_iter([match term.as_concrete() {
            Some(_) => Monomial { factors: Vec::new(), coefficient: term.clone() },
            None => Monomial { factors: vec![term.clone()], coefficient: term.constant_like(1) },
        }])
    }

    fn multiply(&self, other: &Polynomial) -> Polynomial {
        let multiply = |first: &Monomial, second: &Monomial| {
            let mut factors = [&first.factors[..], &second.factors[..]].concat();
            factors.sort_by_key(get_sort_key);
            Monomial { factors, coefficient: &first.coefficient * &second.coefficient }
        };
        self.0.iter().flat_map(|first| other.0.iter().map(move |second| multiply(first, second))).collect()
    }

    fn add(&self, other: &Polynomial) -> Polynomial {
        self.0.iter().chain(&other.0).cloned().collect()
    }

    fn subtract(&self, other: &Polynomial) -> Polynomial {
        let negate = |monomial: &Monomial| Monomial {
            coefficient: monomial.coefficient.constant_like(0) - &monomial.coefficient,
            factors: monomial.factors.clone(),
        };
        self.0.iter().cloned().chain(other.0.iter().map(negate)).collect()
    }

    /// Returns a term that identifies the polynomial. It is the polynomial's value only if that is a constant or an atom.
    fn to_key(&self, width: u32) -> Term {
        let to_key = |monomial: &Monomial| match &monomial.factors[..] {
            [] => monomial.coefficient.clone(),
            [atom] if monomial.coefficient.to_u64() == Some(1) => atom.clone(),
            factors => Term::node(width, KEY_OPERATOR, [factors, std::slice::from_ref(&monomial.coefficient)].concat()),
        };
        match &self.0[..] {
            [] => Term::new(width, 0u8),
            [monomial] if monomial.factors.len() <= 1 && !is_key(&to_key(monomial)) => to_key(monomial),
            monomials => Term::node(width, SUM_KEY_OPERATOR, monomials.iter().map(to_key).collect()),
        }
    }
}

impl FromIterator<Monomial> for Polynomial {
    fn from_iter<I: IntoIterator<Item = Monomial>>(monomials: I) -> Self {
        let mut monomials: Vec<_> = monomials.into_iter().collect();
        work::charge(2 * monomials.len() as u64);
        monomials.sort_by(|first, second| {
            first.factors.iter().map(get_sort_key).cmp(second.factors.iter().map(get_sort_key))
        });
        monomials.dedup_by(|later, earlier| {
            let is_like = later.factors == earlier.factors;
            if is_like {
                earlier.coefficient = &earlier.coefficient + &later.coefficient;
            }
            is_like
        });
        monomials.retain(|monomial| monomial.coefficient.to_bool() != Some(false));
        Polynomial(monomials)
    }
}

/// The operators of the nodes that are only keys of tables, and never reach a formula.
const KEY_OPERATOR: Operator = Operator::Function(u32::MAX);
const SUM_KEY_OPERATOR: Operator = Operator::Function(u32::MAX - 1);

fn is_key(term: &Term) -> bool {
    term.as_node().is_some_and(|node| node.operator == KEY_OPERATOR || node.operator == SUM_KEY_OPERATOR)
}

/// An associative and commutative operation other than a sum or a product.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Combiner {
    Bitwise(Operator),
    /// The minimum by this comparison.
    Minimum(Operator),
    Maximum(Operator),
}

impl Combiner {
    fn decompose(term: &Term) -> Option<(Combiner, [&Term; 2])> {
        let node = term.as_node()?;
        if let Operator::And | Operator::Or | Operator::Xor = node.operator {
            return Some((Combiner::Bitwise(node.operator), [&node.arguments[0], &node.arguments[1]]));
        }
        let [condition, first, second] = term.as_select()?;
        let comparison = condition.as_node().filter(|node| matches!(node.operator, Operator::Ult | Operator::Slt))?;
        match [&comparison.arguments[0], &comparison.arguments[1]] {
            operands if operands == [first, second] => Some((Combiner::Minimum(comparison.operator), operands)),
            operands if operands == [second, first] => Some((Combiner::Maximum(comparison.operator), operands)),
            _ => None,
        }
    }

    fn apply(self, first: &Term, second: &Term) -> Term {
        match self {
            Combiner::Bitwise(operator) => first.binary(operator, second),
            Combiner::Minimum(comparison) => first.binary(comparison, second).select(first, second),
            Combiner::Maximum(comparison) => first.binary(comparison, second).select(second, first),
        }
    }

    fn get_neutral_element(self, width: u32) -> Term {
        let signed_min = Term::new(width, 1u8).binary(Operator::Shl, &Term::new(width, width - 1));
        match self {
            Combiner::Bitwise(Operator::And) | Combiner::Minimum(Operator::Ult) => Term::signed(width, -1),
            Combiner::Minimum(_) => !signed_min,
            Combiner::Maximum(Operator::Slt) => signed_min,
            _ => Term::new(width, 0u8),
        }
    }
}

/// Maps each term to the first one that had the same normal form.
#[derive(Default)]
pub struct NormalForms {
    polynomials: HashMap<Term, Rc<Polynomial>>,
    /// The sorted operands of a chain of one combiner, with at most one constant, which is first.
    operands: HashMap<Term, Rc<[Term]>>,
    representatives: HashMap<(Option<Combiner>, Term), Term>,
}

impl NormalForms {
    /// Returns a term that equals `term`, whose arguments are representatives already.
    pub fn get_representative(&mut self, term: Term) -> Term {
        let term = self.remove_implied_select(simplify_float(term));
        let Some(node) = term.as_node() else { return term };
        if node.operator == Operator::Eq {
            if let [Some([condition, first, otherwise]), Some([other_condition, second, other])] =
                [0, 1].map(|index| node.arguments[index].as_select())
                && (condition, otherwise) == (other_condition, other)
            {
                return !condition | self.get_representative(first.equals(second));
            }
            let difference = self.get_polynomial(&node.arguments[0]).subtract(&self.get_polynomial(&node.arguments[1]));
            return if difference.0.iter().all(|monomial| monomial.factors.is_empty()) {
                Term::bool(difference.0.is_empty())
            } else {
                term
            };
        }
        let (combiner, key) = match Combiner::decompose(&term) {
            // Double complements fold when they are built, and Boolean ones would only fill the table.
            _ if term.width() == 1 && term.as_complement().is_some() => return term,
            Some((combiner, _)) => match &self.get_operands(&term, combiner)[..] {
                [] => return combiner.get_neutral_element(term.width()),
                [operand] => return operand.clone(),
                operands => (Some(combiner), Term::node(term.width(), KEY_OPERATOR, operands.to_vec())),
            },
            None if term.width() == 1 => return self.factor_disjunction(&term).unwrap_or(term),
            None if let Some(parts) = get_float_key(&term) => (None, Term::node(term.width(), KEY_OPERATOR, parts)),
            None => match self.get_polynomial(&term).to_key(term.width()) {
                key if is_key(&key) => (None, key),
                value => return value,
            },
        };
        self.representatives.entry((combiner, key)).or_insert(term).clone()
    }

    /// Removes the outer select of `if a | b { if a { x } else { y } } else { y }`, which skips a block for an empty mask.
    fn remove_implied_select(&mut self, term: Term) -> Term {
        let Some([outer_condition, inner, otherwise]) = term.as_select() else { return term };
        let is_implied = inner.as_select().is_some_and(|[condition, _, other]| {
            other == otherwise
                && self.get_operands(outer_condition, Combiner::Bitwise(Operator::Or)).contains(condition)
        });
        if is_implied { inner.clone() } else { term }
    }

    /// Rewrites `if c { a | b } else { b }`, the poison of a conditional update, to `c & a | b`.
    fn factor_disjunction(&mut self, term: &Term) -> Option<Term> {
        let [condition, first, second] = term.as_select()?;
        let [first_operands, second_operands] =
            [first, second].map(|arm| self.get_operands(arm, Combiner::Bitwise(Operator::Or)));
        let (all, common) = (HashSet::<_>::from_iter(&*first_operands), HashSet::<_>::from_iter(&*second_operands));
        let others = first_operands.iter().filter(|operand| !common.contains(operand));
        common.is_subset(&all).then(|| self.get_representative(condition & Term::any(others) | second))
    }

    fn get_operands(&mut self, term: &Term, combiner: Combiner) -> Rc<[Term]> {
        let Some((_, arguments)) = Combiner::decompose(term).filter(|parts| parts.0 == combiner) else {
            return [term.clone()].into();
        };
        if let Some(operands) = self.operands.get(term) {
            return operands.clone();
        }
        let mut operands = arguments.map(|argument| self.get_operands(argument, combiner)).concat();
        work::charge(operands.len() as u64);
        let neutral = combiner.get_neutral_element(term.width());
        let constants = operands.extract_if(.., |operand| operand.as_concrete().is_some());
        let constant = constants.fold(neutral.clone(), |combined, constant| combiner.apply(&combined, &constant));
        operands.sort_by_key(get_sort_key);
        // Equal operands of an exclusive or cancel, and the other combiners are idempotent.
        let is_kept = |equal: &&[Term]| combiner != Combiner::Bitwise(Operator::Xor) || equal.len() % 2 == 1;
        let distinct = operands.chunk_by(|first, second| first == second).filter(is_kept).map(|equal| equal[0].clone());
        let mut operands: Rc<[Term]> =
            Some(constant).filter(|constant| *constant != neutral).into_iter().chain(distinct).collect();
        if operands.len() > MAX_SIZE {
            operands = [term.clone()].into();
        }
        self.operands.insert(term.clone(), operands.clone());
        operands
    }

    fn get_polynomial(&mut self, term: &Term) -> Rc<Polynomial> {
        if let Some(polynomial) = self.polynomials.get(term) {
            return polynomial.clone();
        }
        let Some(polynomial) = self.expand(term).filter(|polynomial| polynomial.0.len() <= MAX_SIZE).map(Rc::new)
        else {
            return Polynomial::from_atom(term).into();
        };
        self.polynomials.insert(term.clone(), polynomial.clone());
        polynomial
    }

    /// Returns `None` if `term` is an atom.
    fn expand(&mut self, term: &Term) -> Option<Polynomial> {
        let node = term.as_node()?;
        match (node.operator, &node.arguments[..]) {
            (Operator::Add, [a, b]) => Some(self.get_polynomial(a).add(&self.get_polynomial(b))),
            (Operator::Sub, [a, b]) => Some(self.get_polynomial(a).subtract(&self.get_polynomial(b))),
            (Operator::Xor, [a, ones]) if ones.is_ones() => {
                Some(Polynomial::from_atom(ones).subtract(&self.get_polynomial(a)))
            }
            (Operator::Mul, [a, b]) => {
                let (a, b) = (self.get_polynomial(a), self.get_polynomial(b));
                (a.0.len() * b.0.len() <= MAX_PRODUCT_SIZE.max(a.0.len())).then(|| a.multiply(&b))
            }
            (Operator::Shl, [a, amount]) if a.to_u64() != Some(1) => {
                let power = Polynomial::from_atom(&a.constant_like(1).binary(Operator::Shl, amount));
                Some(self.get_polynomial(a).multiply(&power))
            }
            (Operator::Extract(0), [source]) if term.width() > 1 => {
                let (polynomial, mut truncated) = (self.get_polynomial(source), Polynomial::default());
                (*polynomial != Polynomial::from_atom(source)).then_some(())?;
                for monomial in &polynomial.0 {
                    let mut product = Polynomial::from_atom(&monomial.coefficient.extract(0, term.width()));
                    for factor in &monomial.factors {
                        product = product.multiply(&self.get_polynomial(&factor.extract(0, term.width())));
                        (product.0.len() <= MAX_PRODUCT_SIZE).then_some(())?;
                    }
                    truncated = truncated.add(&product);
                }
                Some(truncated)
            }
            // A conditional update of a sum adds a conditional difference.
            (Operator::Ite, [condition, first, second]) if Combiner::decompose(term).is_none() => {
                let (first, second) = (self.get_polynomial(first), self.get_polynomial(second));
                let common: Polynomial =
                    first.0.iter().filter(|monomial| second.0.contains(monomial)).cloned().collect();
                let [first, second] = [first, second].map(|arm| arm.subtract(&common).to_key(term.width()));
                (!common.0.is_empty() && !is_key(&first) && !is_key(&second))
                    .then(|| common.add(&Polynomial::from_atom(&condition.select(&first, &second))))
            }
            _ => None,
        }
    }
}
