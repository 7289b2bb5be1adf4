//! Comparison predicates.

use lanefold_builtin::ElementwiseOp;

const SWAPPED: [[&str; 2]; 6] =
    [["slt", "sgt"], ["sle", "sge"], ["ult", "ugt"], ["ule", "uge"], ["olt", "ogt"], ["ole", "oge"]];
const INTEGER_INVERSES: [[&str; 2]; 5] = [["eq", "ne"], ["slt", "sge"], ["sle", "sgt"], ["ult", "uge"], ["ule", "ugt"]];
const FLOAT_INVERSES: [[&str; 2]; 8] = [
    ["oeq", "une"],
    ["one", "ueq"],
    ["olt", "uge"],
    ["ole", "ugt"],
    ["ogt", "ule"],
    ["oge", "ult"],
    ["ord", "uno"],
    ["true", "false"],
];

/// The predicate that gives the same result with the operands swapped.
pub fn get_swapped_predicate(predicate: &'static str) -> &'static str {
    find_counterpart(&SWAPPED, predicate)
}

/// The predicate that gives the opposite result in a comparison of `kind`.
pub fn get_inverse_predicate(predicate: &'static str, kind: ElementwiseOp) -> &'static str {
    find_counterpart(if kind == ElementwiseOp::Icmp { &INTEGER_INVERSES } else { &FLOAT_INVERSES }, predicate)
}

fn find_counterpart(pairs: &[[&'static str; 2]], predicate: &'static str) -> &'static str {
    pairs
        .iter()
        .find(|pair| pair.contains(&predicate))
        .map_or(predicate, |pair| pair[usize::from(pair[0] == predicate)])
}
