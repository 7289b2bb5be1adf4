//! The elementwise intrinsics that have no corresponding op.

use lanefold_ir::{ElementCount, Type, TypeKind};

use crate::spelling::mangle;

/// An intrinsic with a vector form. It reads no memory and never traps.
#[derive(Clone, Copy)]
pub struct ElementwiseIntrinsic {
    name: &'static str,
    /// The index of the operand whose type is mangled into the name after the result type.
    overloaded: Option<usize>,
    /// The index of the operand that remains scalar in the vector form.
    pub scalar: Option<usize>,
}

const SAME_TYPE: &[&str] = &[
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "atan2",
    "sinh",
    "cosh",
    "tanh",
    "exp",
    "exp2",
    "exp10",
    "log",
    "log2",
    "log10",
    "pow",
    "canonicalize",
    "sshl.sat",
    "ushl.sat",
    "sincos",
    "sincospi",
    "modf",
    "sadd.with.overflow",
    "uadd.with.overflow",
    "ssub.with.overflow",
    "usub.with.overflow",
    "smul.with.overflow",
    "umul.with.overflow",
    "arithmetic.fence",
];
const CONVERSIONS: &[&str] = &["lround", "llround", "fptosi.sat", "fptoui.sat", "scmp", "ucmp"];
const FIXED_POINT: &[&str] = &["smul.fix", "umul.fix", "smul.fix.sat", "umul.fix.sat"];

impl ElementwiseIntrinsic {
    /// Looks up the intrinsic named `callee`.
    pub fn of(callee: &str) -> Option<ElementwiseIntrinsic> {
        let name = callee.strip_prefix("llvm.")?;
        let groups = [
            (SAME_TYPE, None, None),
            (CONVERSIONS, Some(0), None),
            (FIXED_POINT, None, Some(2)),
            (&["powi"], Some(1), Some(1)),
            (&["ldexp"], Some(1), None),
        ];
        let intrinsics = groups.into_iter().flat_map(|(names, overloaded, scalar)| {
            names.iter().map(move |&name| ElementwiseIntrinsic { name, overloaded, scalar })
        });
        let matches_name = |intrinsic: &ElementwiseIntrinsic| {
            name.strip_prefix(intrinsic.name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        intrinsics.filter(matches_name).max_by_key(|intrinsic| intrinsic.name.len())
    }

    /// Returns the name and result type of the vector form with `lanes` lanes, given the scalar `operands` and `result`
    /// types.
    pub fn get_vector_form(self, operands: &[Type], result: Type, lanes: ElementCount) -> Option<(String, Type)> {
        let widen_type = |ty: Type| Type::checked_vector(lanes, ty).ok();
        let result = match result.kind() {
            TypeKind::Struct { fields, .. } => {
                Type::record(&fields.iter().map(|&ty| widen_type(ty)).collect::<Option<Vec<_>>>()?)
            }
            _ => widen_type(result)?,
        };
        let mut name = format!("llvm.{}.", self.name);
        mangle(result.field(0).unwrap_or(result), &mut name);
        if let Some(index) = self.overloaded {
            let ty = *operands.get(index)?;
            name.push('.');
            mangle(if self.scalar == Some(index) { ty } else { widen_type(ty)? }, &mut name);
        }
        Some((name, result))
    }
}
