//! Affine add recurrences, and the no-wrap predicates that they may assume.

use lanefold_builtin::ElementwiseOp;
use lanefold_ir::Value;

use crate::linear_expr::{Atom, get_full_range};
use crate::{Check, LinearExpr};

/// The assumption that `start + step * i` fits `bit_width` bits in every iteration `i`.
#[derive(Clone, PartialEq, Debug)]
pub(crate) struct NoWrapPredicate {
    pub start: LinearExpr,
    pub step: i64,
    pub bit_width: u32,
    pub is_signed: bool,
}

impl NoWrapPredicate {
    /// The run-time checks that imply it.
    pub fn create_checks(&self, backedge_taken_count: &LinearExpr) -> [Check; 2] {
        let ((min, max), start) = (get_full_range(self.bit_width, self.is_signed), &self.start);
        let (distance_to_min, distance_to_max) = (start + -(min as i64), &-start + max as i64);
        let distance = if self.step > 0 { &distance_to_max } else { &distance_to_min }.resize(64, false);
        let max_step_count =
            distance.apply_binary(ElementwiseOp::Udiv, &distance.create_constant(self.step.wrapping_abs()));
        [
            Check(distance_to_min, start.create_constant((max - min) as i64)),
            Check(backedge_taken_count.clone(), max_step_count),
        ]
    }
}

/// A value that is `base + start + step * i`, or poison, in iteration `i`. Only a pointer has a base.
#[derive(Clone, Debug)]
pub struct AddRec {
    pub(crate) base: Option<Value>,
    pub(crate) start: LinearExpr,
    /// The increment per iteration; in bytes for a pointer.
    pub step: LinearExpr,
    pub(crate) predicates: Vec<NoWrapPredicate>,
}

impl From<LinearExpr> for AddRec {
    #[inline]
    fn from(start: LinearExpr) -> AddRec {
        AddRec { base: None, step: start.create_constant(0), start, predicates: Vec::new() }
    }
}

impl AddRec {
    pub(crate) fn is_invariant(&self) -> bool {
        self.step.as_constant() == Some(0)
    }

    /// Whether the two are equal apart from their predicates.
    pub(crate) fn is_equivalent(&self, other: &AddRec) -> bool {
        self.base == other.base && self.start == other.start && self.step == other.step
    }

    /// Its value in the first iteration, as an integer.
    pub(crate) fn get_start_address(&self) -> LinearExpr {
        match self.base {
            Some(base) => &LinearExpr::from_atom(self.start.bit_width, Atom::Value(base)) + &self.start,
            None => self.start.clone(),
        }
    }

    /// The start address of `self` minus that of `other`, if that is a constant.
    pub(crate) fn get_distance_from(&self, other: &AddRec) -> Option<i64> {
        if self.base == other.base {
            return self.start.get_distance_from(&other.start);
        }
        // Different bases cancel only against terms, such as `p + (q - p)`.
        (self.start.as_constant().is_none() || other.start.as_constant().is_none()).then_some(())?;
        self.get_start_address().get_distance_from(&other.get_start_address())
    }

    /// The same recurrence with its base folded into its start.
    pub(crate) fn into_integer(self) -> AddRec {
        AddRec { base: None, start: self.get_start_address(), ..self }
    }

    #[inline]
    pub(crate) fn map(self, transform: impl Fn(&LinearExpr) -> LinearExpr) -> AddRec {
        AddRec { start: transform(&self.start), step: transform(&self.step), ..self }
    }

    #[inline]
    pub(crate) fn with_predicates(mut self, predicates: &[NoWrapPredicate]) -> AddRec {
        for predicate in predicates {
            if !self.predicates.contains(predicate) {
                self.predicates.push(predicate.clone());
            }
        }
        self
    }

    pub(crate) fn add_recurrence(self, other: AddRec) -> AddRec {
        AddRec { start: &self.start + &other.start, step: &self.step + &other.step, ..self }
            .with_predicates(&other.predicates)
    }

    /// The product, which is affine only if one factor is invariant.
    pub(crate) fn multiply_recurrence(self, other: AddRec) -> Option<AddRec> {
        let (varying, factor) = if other.is_invariant() { (self, other) } else { (other, self) };
        factor.is_invariant().then(|| varying.map(|expr| expr * &factor.start).with_predicates(&factor.predicates))
    }
}
