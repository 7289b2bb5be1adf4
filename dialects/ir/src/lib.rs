//! The core IR: generic ops over typed SSA values, in blocks and regions.
//!
//! This crate depends on no dialect. Types, constants, attribute lists, symbols and op definitions are interned for the
//! life of the process, so their ids are valid in every function and on every thread.

mod attribute;
mod class;
mod constant;
mod crash;
mod cursor;
mod declaration;
mod diagnostic;
mod dominance;
mod flags;
mod float;
mod function;
mod intern;
mod layout;
mod loops;
mod memo;
mod metadata;
mod module;
mod module_context;
mod opdef;
mod registry;
mod scope;
pub mod semantics;
pub mod signature;
pub mod text;
mod types;
mod verify;

pub use attribute::{Attr, AttrDef, AttrKind, Attrs};
pub use class::{KnownBits, OperandKind};
pub use constant::{Const, ConstKind};
pub use crash::Crash;
pub use cursor::{Cursor, Name, Syntax};
pub use declaration::{Declaration, OpTyper, RegionTypes};
pub use diagnostic::{Diagnostic, Position, Result, Source, Span, closest};
pub use dominance::{Dominance, Edge, Predecessors};
pub use flags::Flags;
pub use float::FloatKind;
pub use function::{
    Attachments, Block, Def, Function, InsertionPoint, Op, OpDescriptor, OpMetadata, Region, Revision, SymbolKind,
    Template, Text, Value, Values, scan_symbol_references,
};
pub use intern::Symbol;
pub use layout::{Layout, Representations};
pub use loops::{Loop, LoopInfo};
pub use memo::TypingCache;
pub use metadata::{METADATA_POLICIES, MetadataPolicy, MetadataSubject, Transforms, is_metadata_key};
pub use module::{Item, Module};
pub use module_context::{AttributeList, CallSite, Global, MetadataNode, ModuleContext};
pub use opdef::{Arity, CfgBuilder, Effect, OpDef, Opcode, OperandGroup, RegionDef, Role, Traits, Typing};
pub use registry::Registry;
pub use scope::Scope;
pub use types::{ElementCount, Type, TypeClasses, TypeKind, Types};
pub use verify::verify;

/// The maximum nesting depth of types, regions and expressions in any input.
pub const MAX_NESTING: usize = 100;
