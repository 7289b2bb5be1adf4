//! The built-in rules and targets, as text.

macro_rules! files {
    ($($path:literal,)*) => {
        &[$(($path, include_str!(concat!("../", $path))),)*]
    };
}

/// The files that legalization needs: each one's path within this crate and its text, in the order in which they load.
pub const LEGALIZER: &[(&str, &str)] = files![
    "prelude.rules",
    "lanes.rules",
    "expand_vp.rules",
    "scalarize_masked.rules",
    "branch_free.rules",
    "expand_vector.rules",
    "scalarize_vector.rules",
    "resize_vector.rules",
    "retype.rules",
    "permute.rules",
    "targets/base.target",
    "targets/scalar.target",
    "targets/sse2.target",
    "targets/avx2.target",
    "targets/avx512.target",
    "targets/neon.target",
    "targets/sve.target",
    "targets/rvv.target",
    "targets/gpu.target",
    "passes.rules",
];

/// The files of the vectorizer, which load after those.
const VECTORIZER: &[(&str, &str)] = files![
    "vectorize/plan.rules",
    "vectorize/predicate.rules",
    "vectorize/narrow.rules",
    "vectorize/skeleton.rules",
    "vectorize/isomorphic.rules",
    "vectorize/first_fault.rules",
    "vectorize/search.rules",
    "vectorize/peel.rules",
    "vectorize/widen.rules",
    "vectorize/nests.rules",
    "vectorize/memory.rules",
    "vectorize/carries.rules",
    "vectorize/unrolled.rules",
    "vectorize/idioms.rules",
    "vectorize/calls.rules",
    "vectorize/finish.rules",
    "vectorize/skip.rules",
    "vectorize/tune.rules",
];

/// The files of the simplifier, and the rules that lift ops into their vp forms.
const SIMPLIFIER: &[(&str, &str)] = files![
    "simplify/arithmetic.rules",
    "simplify/bits.rules",
    "simplify/casts.rules",
    "simplify/compares.rules",
    "simplify/selects.rules",
    "simplify/floats.rules",
    "simplify/vectors.rules",
    "simplify/masks.rules",
    "simplify/explore.rules",
    "lift.rules",
];

/// The files that restructure calls, branches and loops.
const STRUCTURE: &[(&str, &str)] =
    files!["structure/calls.rules", "structure/branches.rules", "structure/loops.rules",];

/// The files of MLIR's core dialects, which load last and only on request.
pub const MLIR: &[(&str, &str)] = files![
    "mlir/builtin.rules",
    "mlir/ub.rules",
    "mlir/arith.rules",
    "mlir/index.rules",
    "mlir/math.rules",
    "mlir/cf.rules",
    "mlir/scf.rules",
    "mlir/memref.rules",
    "mlir/vector.rules",
    "mlir/vector_memory.rules",
    "mlir/vector_reduction.rules",
    "mlir/affine.rules",
    "mlir/llvm.rules",
    "mlir/func.rules",
    "mlir/canonicalize.rules",
    "mlir/passes.rules",
];

/// The stems of those files that the others need. Any other serves only the dialect that its name starts with.
const MLIR_BASE: &[&str] = &["builtin", "arith", "scf", "memref", "func", "passes"];

/// The files of [`MLIR`] that lowering a program needs. `has_dialect` says whether the program may have ops of a dialect.
pub fn select_mlir_files(
    has_dialect: impl Fn(&str) -> bool,
) -> impl Iterator<Item = &'static (&'static str, &'static str)> {
    MLIR.iter().filter(move |(path, _)| {
        path.split(['/', '_', '.']).nth(1).is_some_and(|dialect| MLIR_BASE.contains(&dialect) || has_dialect(dialect))
    })
}

/// The name of the simplifier's rule set.
pub const SIMPLIFY: &str = "simplify";

/// A part of the library that not every run needs.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Part {
    /// The vectorizer.
    Vectorizer,
    /// The simplifier, and the rules that lift.
    Simplifier,
    /// The rules on calls, branches and loops.
    Structure,
}

impl Part {
    /// Every part.
    pub const ALL: &[Part] = &[Part::Vectorizer, Part::Simplifier, Part::Structure];
}

/// The rule files for vector math libraries, which load only when they are asked for.
pub const VECTOR_LIBRARIES: &[(&str, &str)] = files!["veclib/libmvec.rules",];

/// The file of tests that comes last in a copy of the built-in files. It is not embedded.
pub const TESTS: [&str; 2] = ["vectorize/tests.rules", "vectorize/idiom_tests.rules"];

/// The same for the files of [`MLIR`].
pub const MLIR_TESTS: &str = "mlir/tests.rules";

/// The legalizer's files, then those of `parts`.
pub fn with(parts: &[Part]) -> impl Iterator<Item = &'static (&'static str, &'static str)> + Clone + use<> {
    let files = |part, files: &'static [_]| if parts.contains(&part) { files } else { &[] };
    LEGALIZER
        .iter()
        .chain(files(Part::Vectorizer, VECTORIZER))
        .chain(files(Part::Simplifier, SIMPLIFIER))
        .chain(files(Part::Structure, STRUCTURE))
}

/// Every file that a whole library starts with.
pub fn all() -> impl Iterator<Item = &'static (&'static str, &'static str)> + Clone {
    with(Part::ALL)
}
