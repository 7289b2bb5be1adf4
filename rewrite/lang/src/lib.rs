//! The rule language: name resolution, type checking, the matcher, the runtime, and targets.
//!
//! A [`Library`] loads rule and target files. It knows ops only through a [`Registry`](lanefold_ir::Registry).

mod attribute;
mod code;
mod convert;
mod declared_instance;
mod demand;
mod environment;
mod equality;
mod features;
mod index;
mod instance;
mod library;
mod matcher;
mod native;
mod pipeline;
mod resolve;
mod roots;
mod rule;
mod runtime;
mod space;
mod standard;
mod symbol_index;
mod symbolic;
mod symbols;
mod target;
mod typecheck;
mod types;
mod typing;
mod value;
mod value_pattern;

pub use convert::{DeclaredType, FromRuleValue, IntoRuleValue, RegionBlock, TypeOf, Variadic};
pub use declared_instance::REGION_LOG;
pub use environment::{Environment, MatchContext};
pub use equality::{Direction, OpcodePattern, Part};
pub use features::Features;
pub use index::{Candidate, RuleIndex};
pub use instance::{Instance, Sampler};
pub use lanefold_ir::Symbol;
pub use lanefold_syntax::ast::{Expectation, Operator};
pub use library::{FileId, Importer, Library, Location, Setting};
pub use matcher::{GuardCache, Match, Mismatch};
pub use native::{Fact, Parameter, Reach};
pub use pipeline::{Pipeline, RegisteredPass, Stage};
pub use rule::{PassTest, Rule, RuleId, RuleKind, RuleTest};
pub use runtime::{Arguments, EvalError};
pub use space::{AttributeRange, Coordinate, Dimension, GenericInstance, InstanceSpace};
pub use symbol_index::SymbolIndex;
pub use symbolic::{Aspects, SymbolicExecutor, SymbolicId};
pub use symbols::SymbolTable;
pub use target::{Conversion, Legality, Target, TargetId};
pub use types::{ConstructorDef, IrType, Kind, RuleType};
pub use value::RuleValue;
