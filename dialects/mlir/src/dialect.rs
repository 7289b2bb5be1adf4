//! The `mlir` dialect of opaque ops, and the attachment keys that the reader produces.

use std::sync::LazyLock;

use lanefold_ir::signature::Element;
use lanefold_ir::{
    Attachments, Diagnostic, Effect, Function, Op, OpDef, OpMetadata, Opcode, Registry, Span, Symbol, Traits,
    TypeClasses, TypeKind,
};

/// The attachment of a module whose foreign text is MLIR.
pub const FORMAT: (&str, &str) = ("format", "mlir");
/// The name of an `mlir.op`, or of the op that owns a function's region.
pub const NAME: &str = "op";
/// The op's properties, `<{..}>`.
pub const PROPERTIES: &str = "properties";
/// The op's attribute dictionary, `{..}`. On a declared op it is empty, and records that the properties were in that
/// dictionary.
pub const ATTRIBUTES: &str = "attributes";
/// On a declared op: the entries of its attribute dictionary that its declaration lacks.
pub const DISCARDABLE: &str = "discardable";
/// Present on an `mlir.op` whose regions capture outer values and define no constant, so new constants are materialized
/// outside it.
pub const CAPTURES_VALUES: &str = "open";
/// Present on a function that is a top-level op list rather than an op's region.
pub const TOP_LEVEL_OPS: &str = "bare";
/// On a function with declared types: its signature when it was parsed.
pub const SIGNATURE: &str = "signature";
/// Present on a function that was in custom form, so that its ops are written in it.
pub const CUSTOM_FORM: &str = "custom";
/// Present on a declared op whose regions define constants and capture no value, so new constants stay inside.
pub const OWNS_CONSTANTS: &str = "closed";

/// The property that has the number of arguments for each successor of a list, other than the first.
pub const CASE_SEGMENT_SIZES: &str = "case_operand_segments";

pub const CALL: &str = "func.call";
pub const FUNCTION: &str = "func.func";
pub const RETURN: &str = "func.return";

pub struct OpaqueOps {
    /// Any op.
    pub op: Opcode,
    /// A block terminator that holds the successors of the preceding op. It is not printed.
    pub end: Opcode,
}

static DIALECT: LazyLock<(Registry, OpaqueOps)> = LazyLock::new(|| {
    let (mut registry, any) = (Registry::default(), Element::Any(TypeClasses::all()).scalar());
    let define_foreign_op = |name| OpDef {
        has_graph_regions: Some(has_graph_regions),
        is_foreign_call: Some(is_call),
        ..OpDef::new(name, &[], &[]).with_effect(Effect::Writes).with_traits(Traits::OPAQUE | Traits::FOREIGN)
    };
    let op = registry.add(define_foreign_op("mlir.op").with_more_operands("operands", any).with_more_results(any));
    let end = registry.add(OpDef { successors: None, ..define_foreign_op("mlir.end") }.with_traits(Traits::TERMINATOR));
    (registry, OpaqueOps { op, end })
});

/// The dialects of MLIR whose ops have SSACFG regions, and the exceptions among their ops.
const SSACFG_DIALECTS: &[&str] = &[
    "acc",
    "affine",
    "async",
    "emitc",
    "func",
    "gpu",
    "linalg",
    "llvm",
    "memref",
    "omp",
    "scf",
    "shape",
    "sparse_tensor",
    "spirv",
    "tensor",
    "tosa",
    "vector",
];
const GRAPH_REGION_OPS: &[&str] = &["gpu.module", "emitc.file", "spirv.module"];

/// As in MLIR, an op of an unknown dialect may have graph regions.
fn has_graph_regions(function: &Function, attachments: Attachments) -> bool {
    let name = function.get_attachment(attachments, NAME).unwrap_or("");
    GRAPH_REGION_OPS.contains(&name)
        || !name.split_once('.').is_some_and(|(dialect, _)| SSACFG_DIALECTS.contains(&dialect))
}

fn is_call(function: &Function, op: Op) -> bool {
    let name = function.get_attachment(function.origin(op).attachments, NAME).unwrap_or("");
    name.starts_with("func.") || name.ends_with("call") || name.ends_with(".return") && function.parent(op).is_none()
}

/// Returns the name of the op that returns from a function, if the op `name` defines one.
pub fn find_return_name(registry: &Registry, name: &str) -> Option<&'static str> {
    let declared = registry.function_ops().iter().find(|names| names[0].as_str() == name);
    declared.map(|names| names[1].as_str()).or((name == FUNCTION).then_some(RETURN))
}

/// Checks that `function` has no op or type that only MLIR's text can express.
pub fn check_translatable(function: &Function) -> Result<(), Diagnostic> {
    let report = |offset, name: &str| {
        let error = Diagnostic::at(Span::line_from(offset), format!("MLIR's `{name}` cannot be written as LLVM IR"));
        Err(error.with_help("declare it in a rule file, and lower it to built-in ops and types"))
    };
    let get_name = |origin: OpMetadata| function.get_attachment(origin.attachments, NAME);
    let foreign_ops =
        function.live_ops().filter(|&op| function.opcode(op).is(Traits::FOREIGN)).map(|op| function.origin(op));
    if let Some(origin) = foreign_ops.min_by_key(|&origin| (get_name(origin).is_none(), origin.offset)) {
        return report(origin.offset, get_name(origin).or(get_name(function.origin)).unwrap_or("builtin.module"));
    }
    let params = function.blocks(function.body()).flat_map(|block| function.params(block).iter().copied());
    let values = params.chain(function.live_ops().flat_map(|op| function.inputs(op).chain(function.results(op))));
    let mut types = values.map(|value| function.ty(value)).chain(function.results.iter().copied());
    let foreign_type =
        types.find_map(|ty| if let TypeKind::Foreign(text) = ty.kind() { Some(text.as_str()) } else { None });
    foreign_type.map_or(Ok(()), |text| report(function.origin.offset, text))
}

pub fn opaque_ops() -> &'static OpaqueOps {
    &DIALECT.1
}

/// Adds the `mlir` dialect to `registry`.
pub fn register(registry: &mut Registry) {
    DIALECT.0.ops().iter().for_each(|&opcode| registry.include(opcode));
}

/// Whether a module with these `attachments` was parsed from MLIR.
pub fn is_mlir(attachments: &[(Symbol, String)]) -> bool {
    attachments.iter().any(|(key, text)| (key.as_str(), text.as_str()) == FORMAT)
}

/// Formats the parameter and result types of `function`.
pub fn signature(function: &Function) -> String {
    format!("{:?} -> {:?}", function.types(function.params(function.entry()).iter().copied()), function.results)
}
