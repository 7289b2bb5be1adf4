//! The table of elementwise ops. The scalar, vector and predicated ops and the reductions are derived from it.

use lanefold_ir::{Const, Flags, Type, TypeClasses, TypeKind};
use num_bigint::BigInt;
use strum::{EnumString, IntoStaticStr};

/// The signature shape of an elementwise op.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SignatureShape {
    /// This many operands and a result, all of the same type.
    SameType(usize, TypeClasses),
    /// A cast from the first type class to the second.
    Cast(TypeClasses, TypeClasses, Width),
    /// A comparison of two operands by a predicate, with an `i1` result.
    Compare(TypeClasses, &'static [&'static str]),
    /// A floating-point class test, with an `i1` result.
    Classify,
    /// A select between two operands on an `i1` condition.
    Select,
}

/// The result width of a cast, relative to its operand.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Width {
    Narrower,
    Wider,
    Any,
}

/// The specification of one elementwise op.
#[derive(Clone, Copy)]
pub(crate) struct ElementwiseSpec {
    pub lane: ElementwiseOp,
    pub form: SignatureShape,
    /// An instruction's keyword, or `@` and the name of an intrinsic.
    pub llvm: &'static str,
    /// The suffix after `llvm.vp.`, if it differs from `llvm`; empty if there is no VP intrinsic.
    pub llvm_vp: Option<&'static str>,
    pub flags: Flags,
    pub may_trap: bool,
    pub is_commutative: bool,
    /// The neutral element, if the op is a reduction operator.
    pub neutral: Option<Neutral>,
    /// The suffix after `reduce.` in the LLVM intrinsic's name.
    pub reduction: Option<&'static str>,
}

type Neutral = fn(Type, Flags) -> Const;

impl ElementwiseSpec {
    const fn flags(self, flags: Flags) -> ElementwiseSpec {
        ElementwiseSpec { flags, ..self }
    }

    const fn fast(self) -> ElementwiseSpec {
        self.flags(Flags::FAST)
    }

    const fn trapping(self) -> ElementwiseSpec {
        ElementwiseSpec { may_trap: true, ..self }
    }

    const fn commutative(self) -> ElementwiseSpec {
        ElementwiseSpec { is_commutative: true, ..self }
    }

    const fn vp(self, name: &'static str) -> ElementwiseSpec {
        ElementwiseSpec { llvm_vp: Some(name), ..self }
    }

    const fn with_neutral(self, neutral: Neutral) -> ElementwiseSpec {
        ElementwiseSpec { neutral: Some(neutral), ..self.commutative() }
    }

    const fn with_reduction(self, name: &'static str, neutral: Neutral) -> ElementwiseSpec {
        ElementwiseSpec { reduction: Some(name), ..self.with_neutral(neutral) }
    }
}

macro_rules! table {
    ($($lane:ident $llvm:literal $form:expr $(, $method:ident($($argument:expr),*))*;)*) => {
        /// An operation that applies independently to each lane.
        #[derive(Clone, Copy, PartialEq, Eq, Debug, EnumString, IntoStaticStr)]
        #[strum(serialize_all = "snake_case")]
        pub enum ElementwiseOp {
            $(#[doc = concat!("LLVM's `", $llvm, "`.")] $lane,)*
        }

        pub(crate) const TABLE: &[ElementwiseSpec] = &[$(
            ElementwiseSpec {
                lane: ElementwiseOp::$lane, form: $form, llvm: $llvm, llvm_vp: None,
                flags: Flags::empty(), may_trap: false, is_commutative: false, neutral: None, reduction: None,
            }$(.$method($($argument),*))*,
        )*];
    };
}

const INT: TypeClasses = TypeClasses::INT;
const FLOAT: TypeClasses = TypeClasses::FLOAT;
const WRAP: Flags = Flags::NUW.union(Flags::NSW);
const INT_PREDICATES: &[&str] = &["eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"];
/// In LLVM's order: the bits of the index mean equal, greater, less and unordered.
pub(crate) const FLOAT_PREDICATES: &[&str] = &[
    "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "uno", "ueq", "ugt", "uge", "ult", "ule", "une", "true",
];

use SignatureShape::{Cast, Classify, Compare, SameType};

table! {
    Add "add" SameType(2, INT), flags(WRAP), with_reduction("add", build_zero);
    Sub "sub" SameType(2, INT), flags(WRAP);
    Mul "mul" SameType(2, INT), flags(WRAP), with_reduction("mul", |ty, _| Const::int(ty, 1));
    Sdiv "sdiv" SameType(2, INT), flags(Flags::EXACT), trapping();
    Udiv "udiv" SameType(2, INT), flags(Flags::EXACT), trapping();
    Srem "srem" SameType(2, INT), trapping();
    Urem "urem" SameType(2, INT), trapping();
    And "and" SameType(2, INT), with_reduction("and", build_all_ones);
    Or "or" SameType(2, INT), flags(Flags::DISJOINT), with_reduction("or", build_zero);
    Xor "xor" SameType(2, INT), with_reduction("xor", build_zero);
    Shl "shl" SameType(2, INT), flags(WRAP);
    Lshr "lshr" SameType(2, INT), flags(Flags::EXACT);
    Ashr "ashr" SameType(2, INT), flags(Flags::EXACT);
    Smin "@smin" SameType(2, INT), with_reduction("smin", |ty, _| Const::int(ty, get_sign_mask(ty) - 1));
    Smax "@smax" SameType(2, INT), with_reduction("smax", |ty, _| Const::int(ty, get_sign_mask(ty)));
    Umin "@umin" SameType(2, INT), with_reduction("umin", build_all_ones);
    Umax "@umax" SameType(2, INT), with_reduction("umax", build_zero);
    SaddSat "@sadd.sat" SameType(2, INT), commutative();
    UaddSat "@uadd.sat" SameType(2, INT), with_neutral(build_zero);
    SsubSat "@ssub.sat" SameType(2, INT);
    UsubSat "@usub.sat" SameType(2, INT);
    Abs "@abs" SameType(1, INT), flags(Flags::MIN_POISON);
    Ctlz "@ctlz" SameType(1, INT), flags(Flags::ZERO_POISON);
    Cttz "@cttz" SameType(1, INT), flags(Flags::ZERO_POISON);
    Ctpop "@ctpop" SameType(1, INT);
    Bswap "@bswap" SameType(1, INT);
    Bitreverse "@bitreverse" SameType(1, INT);
    Fshl "@fshl" SameType(3, INT);
    Fshr "@fshr" SameType(3, INT);

    Fadd "fadd" SameType(2, FLOAT), fast(), with_reduction("fadd", |ty, _| build_float(ty, -0.0));
    Fsub "fsub" SameType(2, FLOAT), fast();
    Fmul "fmul" SameType(2, FLOAT), fast(), with_reduction("fmul", |ty, _| build_float(ty, 1.0));
    Fdiv "fdiv" SameType(2, FLOAT), fast();
    Frem "frem" SameType(2, FLOAT), fast();
    Fneg "fneg" SameType(1, FLOAT), fast();
    Fabs "@fabs" SameType(1, FLOAT), fast();
    Sqrt "@sqrt" SameType(1, FLOAT), fast();
    Ceil "@ceil" SameType(1, FLOAT), fast();
    Floor "@floor" SameType(1, FLOAT), fast();
    Rint "@rint" SameType(1, FLOAT), fast();
    Nearbyint "@nearbyint" SameType(1, FLOAT), fast();
    Round "@round" SameType(1, FLOAT), fast();
    Roundeven "@roundeven" SameType(1, FLOAT), fast();
    Roundtozero "@trunc" SameType(1, FLOAT), fast(), vp("roundtozero");
    Copysign "@copysign" SameType(2, FLOAT), fast();
    Minnum "@minnum" SameType(2, FLOAT), fast(), with_reduction("fmin", |ty, flags| build_minnum_identity(ty, flags, false));
    Maxnum "@maxnum" SameType(2, FLOAT), fast(), with_reduction("fmax", |ty, flags| build_minnum_identity(ty, flags, true));
    Minimum "@minimum" SameType(2, FLOAT), fast(), with_reduction("fminimum", |ty, flags| build_extremum(ty, flags, false));
    Maximum "@maximum" SameType(2, FLOAT), fast(), with_reduction("fmaximum", |ty, flags| build_extremum(ty, flags, true));
    Minimumnum "@minimumnum" SameType(2, FLOAT), fast(), vp(""), with_neutral(|ty, flags| build_minnum_identity(ty, flags, false));
    Maximumnum "@maximumnum" SameType(2, FLOAT), fast(), vp(""), with_neutral(|ty, flags| build_minnum_identity(ty, flags, true));
    Fma "@fma" SameType(3, FLOAT), fast(), commutative();
    Fmuladd "@fmuladd" SameType(3, FLOAT), fast(), commutative();

    Trunc "trunc" Cast(INT, INT, Width::Narrower), flags(WRAP);
    Zext "zext" Cast(INT, INT, Width::Wider), flags(Flags::NNEG);
    Sext "sext" Cast(INT, INT, Width::Wider);
    Fptrunc "fptrunc" Cast(FLOAT, FLOAT, Width::Narrower), fast();
    Fpext "fpext" Cast(FLOAT, FLOAT, Width::Wider), fast();
    Fptosi "fptosi" Cast(FLOAT, INT, Width::Any);
    Fptoui "fptoui" Cast(FLOAT, INT, Width::Any);
    Sitofp "sitofp" Cast(INT, FLOAT, Width::Any);
    Uitofp "uitofp" Cast(INT, FLOAT, Width::Any), flags(Flags::NNEG);
    Lrint "@lrint" Cast(FLOAT, INT, Width::Any);
    Llrint "@llrint" Cast(FLOAT, INT, Width::Any);
    Ptrtoint "ptrtoint" Cast(TypeClasses::PTR, INT, Width::Any);
    Inttoptr "inttoptr" Cast(INT, TypeClasses::PTR, Width::Any);
    Ptrtoaddr "ptrtoaddr" Cast(TypeClasses::PTR, INT, Width::Any), vp("");
    Addrspacecast "addrspacecast" Cast(TypeClasses::PTR, TypeClasses::PTR, Width::Any), vp("");

    Icmp "icmp" Compare(INT.union(TypeClasses::PTR), INT_PREDICATES), flags(Flags::SAMESIGN);
    Fcmp "fcmp" Compare(FLOAT, FLOAT_PREDICATES), fast();
    IsFpclass "@is.fpclass" Classify;
    Select "select" SignatureShape::Select, fast(), vp("");
    Freeze "freeze" SameType(1, TypeClasses::LANE), vp("");
}

impl ElementwiseOp {
    /// Returns the op name without its dialect prefix.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

fn build_zero(ty: Type, _: Flags) -> Const {
    Const::zero(ty)
}

fn build_all_ones(ty: Type, _: Flags) -> Const {
    Const::int(ty, -1)
}

fn get_sign_mask(ty: Type) -> BigInt {
    BigInt::from(1) << (ty.lane_bits().unwrap_or(1) - 1)
}

fn build_float(ty: Type, value: f64) -> Const {
    Const::float(ty, value).unwrap_or_else(|| Const::poison(ty))
}

/// Returns infinity, or under `ninf` the largest finite value, with the sign given by `negative`.
fn build_extremum(ty: Type, flags: Flags, negative: bool) -> Const {
    match ty.element().kind() {
        TypeKind::Float(kind) if flags.contains(Flags::NINF) => Const::from_bits(ty, kind.largest(negative)),
        _ => build_float(ty, if negative { f64::NEG_INFINITY } else { f64::INFINITY }),
    }
}

/// Returns the neutral element of `minnum` and `maxnum`: a quiet NaN, unless `flags` contains `nnan`.
fn build_minnum_identity(ty: Type, flags: Flags, negative: bool) -> Const {
    const QUIET_NAN: f64 = f64::from_bits(0x7ff8 << 48);
    if flags.contains(Flags::NNAN) { build_extremum(ty, flags, negative) } else { build_float(ty, QUIET_NAN) }
}
