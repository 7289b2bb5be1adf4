//! The declarations of types and attributes that have parameters, and the typing of declared ops.

use std::num::NonZeroU32;
use std::sync::LazyLock;

use crate::intern::interned;
use crate::{Attr, AttrDef, AttrKind, Attrs, OpDescriptor, Registry, Symbol, Type, TypeKind, Types, Typing};

#[derive(Clone, PartialEq, Eq, Hash)]
struct DeclarationData {
    name: Symbol,
    parameters: Vec<AttrDef>,
    syntax: Option<String>,
}

/// The interned declaration of a type or an attribute.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Declaration(NonZeroU32);
interned!(Declaration, DeclarationData, |data: &DeclarationData| Box::new(data.clone()));

type BuiltInTable = &'static [(&'static str, &'static [(&'static str, AttrKind)])];

const SHAPE: (&str, AttrKind) = ("shape", AttrKind::Ints);
const ELEMENT: (&str, AttrKind) = ("element", AttrKind::Type);
/// The text of a layout, a memory space or an encoding. It is empty by default.
const SUFFIX: (&str, AttrKind) = ("suffix", AttrKind::String);

const BUILT_IN_TYPES: BuiltInTable = &[
    ("tensor", &[SHAPE, ELEMENT, SUFFIX]),
    ("memref", &[SHAPE, ELEMENT, SUFFIX]),
    ("vector", &[SHAPE, ELEMENT]),
    ("unranked_tensor", &[ELEMENT]),
    ("unranked_memref", &[ELEMENT, SUFFIX]),
    ("signed_int", &[("width", AttrKind::Int)]),
    ("unsigned_int", &[("width", AttrKind::Int)]),
    ("complex", &[ELEMENT]),
    ("tuple", &[("elements", AttrKind::Types)]),
    ("function", &[("parameters", AttrKind::Types), ("results", AttrKind::Types)]),
];

const BUILT_IN_ATTRIBUTES: BuiltInTable = &[
    ("Dense", &[("type", AttrKind::Type), ("elements", AttrKind::Array)]),
    ("Dictionary", &[("entries", AttrKind::Array)]),
    ("AffineMap", &[("dimension_count", AttrKind::Int), ("symbol_count", AttrKind::Int), ("results", AttrKind::Array)]),
    (
        "IntegerSet",
        &[("dimension_count", AttrKind::Int), ("symbol_count", AttrKind::Int), ("constraints", AttrKind::Array)],
    ),
];

fn declare_built_ins(table: BuiltInTable) -> Vec<Declaration> {
    let define_parameter = |&(name, kind): &(&'static str, AttrKind)| AttrDef {
        name,
        kind,
        default: (name == SUFFIX.0).then(|| Attr::String(Symbol::new(""))),
    };
    table
        .iter()
        .map(|(name, fields)| Declaration::new(name, fields.iter().map(define_parameter).collect(), None))
        .collect()
}

impl Declaration {
    /// The size of a dimension that is known only at run time.
    pub const DYNAMIC_SIZE: i64 = -1;

    /// Interns a declaration. `syntax` is the format of its parameters in MLIR.
    pub fn new(name: &str, parameters: Vec<AttrDef>, syntax: Option<String>) -> Declaration {
        Declaration::intern(&DeclarationData { name: Symbol::new(name), parameters, syntax })
    }

    /// Returns MLIR's built-in type `name`, such as `tensor`.
    pub fn find_built_in_type(name: &str) -> Option<Declaration> {
        static TYPES: LazyLock<Vec<Declaration>> = LazyLock::new(|| declare_built_ins(BUILT_IN_TYPES));
        BUILT_IN_TYPES.iter().position(|entry| entry.0 == name).map(|index| TYPES[index])
    }

    /// Returns the built-in structured attribute `name`, such as `Dense`.
    pub fn find_built_in_attribute(name: &str) -> Option<Declaration> {
        static ATTRIBUTES: LazyLock<Vec<Declaration>> = LazyLock::new(|| declare_built_ins(BUILT_IN_ATTRIBUTES));
        BUILT_IN_ATTRIBUTES.iter().position(|entry| entry.0 == name).map(|index| ATTRIBUTES[index])
    }

    /// The name, with its dialect if it has one.
    pub fn name(self) -> Symbol {
        self.data().name
    }

    /// The parameters.
    pub fn parameters(self) -> &'static [AttrDef] {
        &self.data().parameters
    }

    /// The `syntax` clause.
    pub fn syntax(self) -> Option<&'static str> {
        self.data().syntax.as_deref()
    }

    /// Checks that `count` parameters may be given. The others have defaults.
    pub fn check_arity(self, count: usize) -> Result<(), String> {
        let parameters = self.parameters();
        if parameters.get(count..).is_some_and(|omitted| omitted.iter().all(|def| def.default.is_some())) {
            return Ok(());
        }
        let names = crate::text::commas(parameters.iter().map(|def| def.name));
        Err(format!("`{}` takes {} parameter(s) ({names}), but has {count}", self.name(), parameters.len()))
    }

    /// Checks the number and the kinds of `values`.
    pub fn check_parameters(self, values: &[Attr]) -> Result<(), String> {
        self.check_arity(values.len())?;
        let mismatch = self.parameters().iter().zip(values).find(|(def, value)| !def.kind.admits(value));
        mismatch.map_or(Ok(()), |(def, value)| {
            Err(format!("`{}` needs its `{}` to be {}, but it is `{value}`", self.name(), def.name, def.kind))
        })
    }

    /// Checks `values`, and appends the defaults of the omitted parameters.
    pub fn complete_parameters(self, values: &[Attr]) -> Result<Attrs, String> {
        self.check_parameters(values)?;
        let defaults = self.parameters()[values.len()..].iter().filter_map(|def| def.default.as_ref());
        Ok(Attrs::new(&Vec::from_iter(values.iter().chain(defaults).cloned())))
    }

    /// Returns `values` without the trailing ones that equal their defaults.
    pub fn strip_defaults(self, values: &[Attr]) -> &[Attr] {
        let last = self.parameters().iter().zip(values).rposition(|(def, value)| def.default.as_ref() != Some(value));
        &values[..last.map_or(0, |index| index + 1)]
    }

    /// Returns the type with the parameters `values`. A `vector` of one dimension is an ordinary vector type.
    pub fn instantiate(self, values: &[Attr]) -> Result<Type, String> {
        let ty = Type::new(&TypeKind::Declared(self, self.complete_parameters(values)?));
        let (name, Some((shape, element))) = (self.name().as_str(), ty.get_shape()) else { return Ok(ty) };
        let min_size = if name == "vector" { 1 } else { Declaration::DYNAMIC_SIZE };
        match shape {
            _ if shape.iter().any(|&size| size < min_size) => Err(format!("`{ty}` has a dimension of an invalid size")),
            &[size]
                if name == "vector"
                    && element.is(crate::TypeClasses::LANE)
                    && let Ok(count) = size.try_into() =>
            {
                Ok(Type::vector(crate::ElementCount::fixed(count), element))
            }
            _ => Ok(ty),
        }
    }
}

/// The types at the boundary of a region.
#[derive(Clone, Debug, Default)]
pub struct RegionTypes {
    /// The types of the parameters of its entry block.
    pub parameters: Types,
    /// The operand types of each terminator that leaves it.
    pub yields: Vec<Types>,
}

/// Types ops, including those whose declarations compute types.
pub trait OpTyper: Sync {
    /// The ops, types and attributes.
    fn get_registry(&self) -> &Registry;

    /// Checks an op against its whole declaration.
    fn check_op(&self, typing: Typing, _regions: &[RegionTypes]) -> Result<(), String> {
        typing.check()
    }

    /// Returns the result types of an op on `operands`.
    fn infer_results(&self, descriptor: OpDescriptor, operands: &[Type]) -> Result<Types, String> {
        descriptor.infer(operands)
    }

    /// Returns the parameter types of the region `index`. `results` is `None` if the result types are not known yet.
    fn infer_region_parameters(
        &self,
        descriptor: OpDescriptor,
        _operands: &[Type],
        _results: Option<&[Type]>,
        _index: usize,
    ) -> Result<Types, String> {
        Err(format!("`{}` does not declare the parameters of its region", descriptor.opcode))
    }
}

impl OpTyper for Registry {
    fn get_registry(&self) -> &Registry {
        self
    }
}
