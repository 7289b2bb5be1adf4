//! Concrete and symbolic bit vectors.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::ops;
use std::sync::Arc;

use num_bigint::{BigInt, BigUint};
use num_traits::{One, ToPrimitive};
use smallvec::SmallVec;

use super::operator::{Operator, Word, get_word_mask, sign_extend_integer, sign_extend_word};

/// A node of a symbolic expression.
#[derive(Debug)]
pub struct Node {
    /// The operator.
    pub operator: Operator,
    /// The operands.
    pub arguments: Vec<Term>,
    /// A 128-bit structural hash, which is used as the expression's identity.
    pub fingerprint: u128,
}

#[derive(Clone, Debug)]
enum Representation {
    /// A concrete value below 2^64, at any width.
    Small(u64),
    /// Any other concrete value.
    Large(Arc<BigUint>),
    Symbolic(Arc<Node>),
}

/// A bit vector of at least one bit. Booleans have width 1. Equality is structural.
#[derive(Clone, Debug)]
pub struct Term {
    width: u32,
    representation: Representation,
}

impl PartialEq for Term {
    fn eq(&self, other: &Term) -> bool {
        self.width == other.width
            && match (&self.representation, &other.representation) {
                (Representation::Small(a), Representation::Small(b)) => a == b,
                (Representation::Large(a), Representation::Large(b)) => a == b,
                (Representation::Symbolic(a), Representation::Symbolic(b)) => a.fingerprint == b.fingerprint,
                _ => false,
            }
    }
}

impl Eq for Term {}

impl Hash for Term {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &self.representation {
            Representation::Small(value) => {
                state.write_u32(self.width);
                state.write_u32(u32::from(*value != 0));
                if *value != 0 {
                    state.write_u64(*value);
                }
            }
            Representation::Large(value) => {
                state.write_u32(self.width);
                state.write_u32(value.iter_u64_digits().len() as u32);
                value.iter_u64_digits().for_each(|digit| state.write_u64(digit));
            }
            Representation::Symbolic(node) => state.write_u128(node.fingerprint),
        }
    }
}

/// Collects the bytes from which a fingerprint is computed.
#[derive(Default)]
struct FingerprintInput(SmallVec<u8, 96>);

impl Hasher for FingerprintInput {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
    }

    fn finish(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&self.0)
    }
}

thread_local!(static NODE_COUNT: Cell<u64> = const { Cell::new(0) });

impl Term {
    /// The low `width` bits of `value`.
    #[inline]
    pub fn new(width: u32, value: impl Into<BigUint>) -> Term {
        let value: BigUint = value.into();
        match value.to_u64() {
            Some(small) => Term::from_word(width, small.into()),
            None => Term::from_large(width, value),
        }
    }

    /// The low `width` bits of `word`.
    #[inline]
    pub fn from_word(width: u32, word: Word) -> Term {
        let word = word & get_word_mask(width);
        match u64::try_from(word) {
            Ok(small) => Term { width, representation: Representation::Small(small) },
            Err(_) => Term::from_large(width, word.into()),
        }
    }

    fn from_large(width: u32, value: BigUint) -> Term {
        let value = if value.bits() <= width.into() { value } else { value & ((BigUint::one() << width) - 1u8) };
        let representation = value.to_u64().map_or_else(|| Representation::Large(value.into()), Representation::Small);
        Term { width, representation }
    }

    /// The low `width` bits of `value` in two's complement.
    pub fn signed(width: u32, value: impl Into<BigInt>) -> Term {
        let value: BigInt = value.into();
        match value.to_i128() {
            Some(word) if width <= Word::BITS => Term::from_word(width, word.cast_unsigned()),
            _ => Term::new(width, (value & ((BigInt::one() << width) - 1u8)).into_parts().1),
        }
    }

    /// Returns a 1-bit constant.
    #[inline]
    pub fn bool(value: bool) -> Term {
        Term { width: 1, representation: Representation::Small(value.into()) }
    }

    /// Returns the constant `value` with the width of `self`.
    pub fn constant_like(&self, value: impl Into<BigInt>) -> Term {
        Term::signed(self.width, value)
    }

    /// Builds a symbolic node, without constant folding.
    pub fn node(width: u32, operator: Operator, arguments: Vec<Term>) -> Term {
        NODE_COUNT.update(|count| count + 1);
        let mut input = FingerprintInput::default();
        (width, operator).hash(&mut input);
        arguments.iter().for_each(|argument| (argument.as_node().is_some(), argument).hash(&mut input));
        let node = Node { fingerprint: xxhash_rust::xxh3::xxh3_128(&input.0), operator, arguments };
        Term { width, representation: Representation::Symbolic(Arc::new(node)) }
    }

    /// Returns the number of nodes that this thread has built, which is a deterministic measure of work.
    pub fn get_node_count() -> u64 {
        NODE_COUNT.get()
    }

    /// Applies the root operator of the term to other `arguments`, with constant folding.
    pub fn with_arguments(&self, arguments: Vec<Term>) -> Term {
        let Some(node) = self.as_node().filter(|node| node.arguments != arguments) else { return self.clone() };
        match (node.operator, &arguments[..]) {
            (Operator::Float(op, kind), _) => Term::float(op, kind, self.width, &Vec::from_iter(&arguments)),
            (Operator::Extract(low), [source]) => source.extract(low, self.width),
            (Operator::SignExtend, [source]) => source.resize(self.width, true),
            (Operator::Concat, [high_part, low_part]) => high_part.concat(low_part),
            (Operator::Ite, [condition, first, second]) => condition.select(first, second),
            (Operator::Function(_), _) => Term::node(self.width, node.operator, arguments),
            (operator, _) => arguments[0].binary(operator, &arguments[1]),
        }
    }

    /// Returns the arguments, if the root operator is `operator`.
    pub fn get_arguments_of(&self, operator: Operator) -> Option<&[Term]> {
        self.as_node().filter(|node| node.operator == operator).map(|node| &node.arguments[..])
    }

    /// Returns `x` if the term is the complement of `x`.
    pub fn as_complement(&self) -> Option<&Term> {
        self.get_arguments_of(Operator::Xor).filter(|arguments| arguments[1].is_ones()).map(|arguments| &arguments[0])
    }

    /// The number of bits.
    #[inline]
    pub fn width(&self) -> u32 {
        self.width
    }

    /// Returns the value, if the term is concrete.
    #[inline]
    pub fn as_concrete(&self) -> Option<BigUint> {
        match &self.representation {
            Representation::Small(value) => Some((*value).into()),
            Representation::Large(value) => Some(BigUint::clone(value)),
            Representation::Symbolic(_) => None,
        }
    }

    /// Whether the value is known.
    #[inline]
    pub fn is_concrete(&self) -> bool {
        self.as_node().is_none()
    }

    /// Returns the root node, if the term is symbolic.
    #[inline]
    pub fn as_node(&self) -> Option<&Node> {
        if let Representation::Symbolic(node) = &self.representation { Some(node) } else { None }
    }

    /// Returns the value, if it is concrete and fits in a `u64`.
    #[inline]
    pub fn to_u64(&self) -> Option<u64> {
        if let Representation::Small(value) = self.representation { Some(value) } else { None }
    }

    /// Returns the value, if it is concrete and the term is no wider than a [`Word`].
    #[inline]
    pub fn to_word(&self) -> Option<Word> {
        match &self.representation {
            Representation::Small(value) if self.width <= Word::BITS => Some((*value).into()),
            Representation::Large(value) if self.width <= Word::BITS => value.to_u128(),
            _ => None,
        }
    }

    /// Returns the value as a two's complement integer, if it is concrete.
    pub fn to_signed(&self) -> Option<BigInt> {
        match self.to_word() {
            Some(word) => Some(sign_extend_word(word, self.width).into()),
            None => Some(sign_extend_integer(self.as_concrete()?, self.width)),
        }
    }

    /// Returns whether the value is nonzero, if it is concrete.
    #[inline]
    pub fn to_bool(&self) -> Option<bool> {
        self.is_concrete().then(|| self.to_u64() != Some(0))
    }

    /// Whether the term is concrete, with every bit set.
    pub fn is_ones(&self) -> bool {
        match &self.representation {
            Representation::Small(value) => value.count_ones() == self.width,
            Representation::Large(value) => value.count_ones() == self.width.into(),
            Representation::Symbolic(_) => false,
        }
    }

    /// Applies an operator to two terms of one width.
    #[inline]
    pub fn binary(&self, operator: Operator, other: &Term) -> Term {
        debug_assert_eq!(self.width, other.width);
        // Fast path: most poison and undefined-behaviour conditions are the constant false.
        match (operator, other.to_bool()) {
            (Operator::Or, Some(false)) => self.clone(),
            (Operator::And, Some(false)) => other.clone(),
            _ => self.fold(operator, other).unwrap_or_else(|| self.simplify_or_build(operator, other)),
        }
    }

    fn simplify_or_build(&self, operator: Operator, other: &Term) -> Term {
        use Operator::*;
        let sort_key = |term: &Term| term.as_node().map(|node| node.fingerprint);
        let (a, b) = if matches!(operator, Add | Mul | And | Or | Xor | Eq) && sort_key(self) < sort_key(other) {
            (other, self)
        } else {
            (self, other)
        };
        if let Some(simplified) = a.simplify_address_arithmetic(operator, b) {
            return simplified;
        }
        let power_of_two = b.as_concrete().filter(|value| value.count_ones() == 1).map(|value| value.bits() - 1);
        match (operator, b.to_bool()) {
            (Add | Sub | Or | Xor | Shl | Lshr | Ashr, Some(false)) => a.clone(),
            (Mul | And, Some(false)) => b.clone(),
            (Mul | Udiv, _) if b.to_u64() == Some(1) => a.clone(),
            (Udiv, _) if let Some(exponent) = power_of_two => a.binary(Lshr, &a.constant_like(exponent)),
            (Urem, _) if power_of_two.is_some() => a & (b - b.constant_like(1)),
            (Sub, Some(_)) => a + (b.constant_like(0) - b),
            (Sub, None)
                if let ((base, offset), (other_base, other_offset)) =
                    (a.split_base_and_offset(), b.split_base_and_offset())
                    && base == other_base =>
            {
                offset - other_offset
            }
            (Ult, Some(false)) => Term::bool(false),
            (And, _) if b.is_ones() || a == b => a.clone(),
            (Or, _) if b.is_ones() || a == b => b.clone(),
            (Xor | Sub, _) if a == b => a.constant_like(0),
            (Eq | Ult | Slt, _) if a == b => Term::bool(operator == Eq),
            (Eq, Some(is_set)) if a.width == 1 => {
                if is_set {
                    a.clone()
                } else {
                    !a
                }
            }
            // Reassociates constants into the form `base + offset`, so that addresses can be compared without a solver.
            (Add | Xor, Some(_)) => {
                match a.as_node().filter(|node| node.operator == operator && node.arguments[1].is_concrete()) {
                    Some(inner) => inner.arguments[0].binary(operator, &inner.arguments[1].binary(operator, b)),
                    None => Term::node(a.width, operator, vec![a.clone(), b.clone()]),
                }
            }
            (And | Or, None) if a.as_complement() == Some(b) || b.as_complement() == Some(a) => {
                a.constant_like(if operator == Or { -1 } else { 0 })
            }
            _ => Term::node(if operator.is_comparison() { 1 } else { a.width }, operator, vec![a.clone(), b.clone()]),
        }
    }

    /// Returns the condition and both arms, if the term is a select.
    pub fn as_select(&self) -> Option<[&Term; 3]> {
        let node = self.as_node().filter(|node| node.operator == Operator::Ite)?;
        Some([&node.arguments[0], &node.arguments[1], &node.arguments[2]])
    }

    /// Decomposes the term into a symbolic base and a constant offset.
    pub fn split_base_and_offset(&self) -> (&Term, Term) {
        match self.as_node().filter(|node| node.operator == Operator::Add && node.arguments[1].is_concrete()) {
            Some(sum) => (&sum.arguments[0], sum.arguments[1].clone()),
            None => (self, self.constant_like(0)),
        }
    }

    /// Distributes address arithmetic over shallow selects of `base + offset`, which can be compared without a solver.
    fn simplify_address_arithmetic(&self, operator: Operator, other: &Term) -> Option<Term> {
        const MAX_SELECT_DEPTH: u32 = 4;
        fn is_shallow_select_tree(term: &Term, depth: u32, is_leaf: fn(&Term) -> bool) -> bool {
            term.as_select().map_or_else(
                || is_leaf(term),
                |[_, a, b]| {
                    depth > 0
                        && is_shallow_select_tree(a, depth - 1, is_leaf)
                        && is_shallow_select_tree(b, depth - 1, is_leaf)
                },
            )
        }
        if operator == Operator::Eq && self.width == 64 {
            let ((base, offset), (other_base, other_offset)) =
                (self.split_base_and_offset(), other.split_base_and_offset());
            return (base == other_base).then(|| offset.equals(&other_offset));
        }
        [(self, other), (other, self)]
            .into_iter()
            .filter(|_| matches!(operator, Operator::Add | Operator::Mul) && self.width == 64)
            .find_map(|(select_tree, other_operand)| {
                let [condition, first, second] = select_tree.as_select()?;
                let is_small = is_shallow_select_tree(
                    select_tree,
                    MAX_SELECT_DEPTH,
                    if other_operand.is_concrete() { |_| true } else { |leaf| leaf.is_concrete() },
                );
                is_small.then(|| {
                    condition.select(&first.binary(operator, other_operand), &second.binary(operator, other_operand))
                })
            })
    }

    fn fold(&self, operator: Operator, other: &Term) -> Option<Term> {
        let width = if operator.is_comparison() { 1 } else { self.width };
        match (self.to_word(), other.to_word()) {
            (Some(a), Some(b)) => Some(Term::from_word(width, operator.apply_to_words(self.width, a, b)?)),
            _ if self.is_concrete() && other.is_concrete() => Some(Term::signed(
                width,
                operator.apply_to_integers(self.width, self.as_concrete()?, other.as_concrete()?)?,
            )),
            _ => None,
        }
    }

    /// Returns the term `self == other`.
    pub fn equals(&self, other: &Term) -> Term {
        self.binary(Operator::Eq, other)
    }

    /// Whether no bit is set.
    pub fn is_zero(&self) -> Term {
        self.equals(&Term::new(self.width, 0u8))
    }

    /// Returns the term `self < other`, as a signed comparison if `is_signed`.
    pub fn less(&self, other: &Term, is_signed: bool) -> Term {
        self.binary(if is_signed { Operator::Slt } else { Operator::Ult }, other)
    }

    /// Returns `first` if this condition is true, and otherwise `second`.
    pub fn select(&self, first: &Term, second: &Term) -> Term {
        match (self.to_bool(), first.to_bool(), second.to_bool()) {
            (Some(condition_value), ..) => if condition_value { first } else { second }.clone(),
            _ if first == second => first.clone(),
            _ if let Some(condition) = self.as_complement() => condition.select(second, first),
            _ if let Some([condition, arm, _]) = first.as_select()
                && condition == self =>
            {
                self.select(arm, second)
            }
            _ if let Some([condition, _, arm]) = second.as_select()
                && condition == self =>
            {
                self.select(first, arm)
            }
            (_, Some(_), _) | (_, _, Some(_)) if first.width == 1 => &(self & first) | &(&!self & second),
            _ => Term::node(first.width, Operator::Ite, vec![self.clone(), first.clone(), second.clone()]),
        }
    }

    /// Extracts `width` bits, starting at bit `low`.
    pub fn extract(&self, low: u32, width: u32) -> Term {
        match &self.representation {
            _ if width == self.width => self.clone(),
            Representation::Small(value) => Term::from_word(width, value.unbounded_shr(low).into()),
            Representation::Large(value) => Term::new(width, &**value >> low),
            Representation::Symbolic(node) => match (node.operator, &node.arguments[..]) {
                (Operator::Concat, [_, low_part]) if low + width <= low_part.width => low_part.extract(low, width),
                (Operator::Concat, [high_part, low_part]) if low >= low_part.width => {
                    high_part.extract(low - low_part.width, width)
                }
                (Operator::SignExtend, [source]) if low + width <= source.width => source.extract(low, width),
                (Operator::Extract(start), [source]) => source.extract(start + low, width),
                _ => Term::node(width, Operator::Extract(low), vec![self.clone()]),
            },
        }
    }

    /// Returns the source and the bit offset, if the term is an extraction.
    fn as_slice(&self) -> Option<(&Term, u32)> {
        let node = self.as_node()?;
        if let Operator::Extract(low) = node.operator { Some((&node.arguments[0], low)) } else { None }
    }

    /// Returns the sign bit.
    pub fn sign(&self) -> Term {
        self.extract(self.width - 1, 1)
    }

    /// Concatenates `self` as the high bits with `low_part`.
    pub fn concat(&self, low_part: &Term) -> Term {
        if let Some((high_part, value)) =
            self.to_word().zip(low_part.to_word()).filter(|_| self.width + low_part.width <= Word::BITS)
        {
            return Term::from_word(self.width + low_part.width, high_part << low_part.width | value);
        }
        match self.as_concrete().zip(low_part.as_concrete()) {
            Some((high_part, value)) => Term::new(self.width + low_part.width, high_part << low_part.width | value),
            None if let Some(((source, high_start), (other_source, low_start))) =
                self.as_slice().zip(low_part.as_slice())
                && source == other_source
                && high_start == low_start + low_part.width =>
            {
                source.extract(low_start, self.width + low_part.width)
            }
            None => Term::node(self.width + low_part.width, Operator::Concat, vec![self.clone(), low_part.clone()]),
        }
    }

    /// Truncates or extends the term to `width` bits. It sign-extends if `is_signed`.
    pub fn resize(&self, width: u32, is_signed: bool) -> Term {
        match self.to_word() {
            _ if width <= self.width => self.extract(0, width),
            _ if !is_signed && self.is_concrete() => Term { width, ..self.clone() },
            _ if !is_signed => Term::new(width - self.width, 0u8).concat(self),
            Some(word) if width <= Word::BITS => {
                Term::from_word(width, sign_extend_word(word, self.width).cast_unsigned())
            }
            _ => self.to_signed().map_or_else(
                || Term::node(width, Operator::SignExtend, vec![self.clone()]),
                |value| Term::signed(width, value),
            ),
        }
    }

    /// Returns the disjunction of `terms`.
    pub fn any(terms: impl IntoIterator<Item: std::borrow::Borrow<Term>>) -> Term {
        use std::borrow::Borrow;
        terms.into_iter().fold(Term::bool(false), |any, term| &any | term.borrow())
    }

    /// Returns the conjunction of `terms`.
    pub fn all(terms: impl IntoIterator<Item: std::borrow::Borrow<Term>>) -> Term {
        use std::borrow::Borrow;
        terms.into_iter().fold(Term::bool(true), |all, term| &all & term.borrow())
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $operator:ident,)*) => {$(
        impl<T: std::borrow::Borrow<Term>> ops::$trait<T> for &Term {
            type Output = Term;

            fn $method(self, other: T) -> Term {
                self.binary(Operator::$operator, other.borrow())
            }
        }

        impl<T: std::borrow::Borrow<Term>> ops::$trait<T> for Term {
            type Output = Term;

            fn $method(self, other: T) -> Term {
                self.binary(Operator::$operator, other.borrow())
            }
        }
    )*};
}

operators! {
    Add add Add,
    Sub sub Sub,
    Mul mul Mul,
    BitAnd bitand And,
    BitOr bitor Or,
    BitXor bitxor Xor,
}

impl ops::Not for &Term {
    type Output = Term;

    fn not(self) -> Term {
        self ^ if self.width == 1 { Term::bool(true) } else { self.constant_like(-1) }
    }
}

impl ops::Not for Term {
    type Output = Term;

    fn not(self) -> Term {
        !&self
    }
}
