//! The values of the foreign constants and the symbolic attributes of a function.

use super::{ScalarValues, Term};
use crate::{Attr, Const};

/// The value of a foreign constant: the address of a global, or a constant that a proof leaves symbolic.
#[derive(Clone, Debug)]
pub struct SymbolicConstant {
    /// The constant.
    pub constant: Const,
    /// Its scalars.
    pub scalars: ScalarValues,
    /// For each scalar, the condition under which it is `undef` instead. It is empty if none can be.
    pub undef: Vec<Term>,
}

/// What an execution needs to evaluate foreign constants and symbolic attributes.
#[derive(Clone, Debug, Default)]
pub struct Symbols {
    /// The foreign constants.
    pub constants: Vec<SymbolicConstant>,
    /// The two's complement integers that [`Attr::SymbolicInt`] and [`Attr::SymbolicInts`] index.
    pub integers: Vec<Term>,
}

impl Symbols {
    /// Returns a table with no entry.
    pub fn empty() -> &'static Symbols {
        static EMPTY: Symbols = Symbols { constants: Vec::new(), integers: Vec::new() };
        &EMPTY
    }

    /// Returns the integer attribute `attr` as a 64-bit term.
    pub fn get_integer(&self, attr: &Attr) -> Option<Term> {
        match *attr {
            Attr::SymbolicInt(index) => Some(self.integers.get(index as usize)?.resize(64, true)),
            _ => attr.int().map(|value| Term::signed(64, value)),
        }
    }

    /// Returns the element at `index` of the integer array `attr` as a 64-bit term.
    pub fn get_array_element(&self, attr: &Attr, index: usize) -> Option<Term> {
        match attr {
            Attr::SymbolicInts(indices) => self.get_integer(&Attr::SymbolicInt(*indices.get(index)?)),
            _ => self.get_integer(&Attr::Int(*attr.ints().get(index)?)),
        }
    }
}
