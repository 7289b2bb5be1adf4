//! The registry of ops and types.

use hashbrown::HashMap;

use crate::{Declaration, Diagnostic, OpDef, Opcode, Result, Role, Span, Symbol, Type, TypeKind};

/// The dialects in use: their ops, their types, and named groups of op names.
#[derive(Clone, Default, Debug)]
pub struct Registry {
    ops: Vec<Opcode>,
    by_name: HashMap<&'static str, Opcode>,
    dialects: Vec<&'static str>,
    roles: HashMap<Role, Opcode>,
    groups: Vec<(Symbol, Vec<Symbol>)>,
    parallel_dialects: &'static [&'static str],
    types: Vec<Declaration>,
    attributes: Vec<Declaration>,
    function_ops: Vec<[Symbol; 2]>,
    /// By the name of a dialect of MLIR: what to do about an op of it that is not declared.
    dialect_hints: Vec<[Symbol; 2]>,
}

impl Registry {
    /// Adds an op. It shadows an earlier op of the same name.
    pub fn add(&mut self, def: OpDef) -> Opcode {
        let opcode = Opcode::define(def);
        self.include(opcode);
        opcode
    }

    /// Adds an op that a rule file declares. If an equal definition is already interned, its opcode is reused, so
    /// reloading a file allocates no new definition.
    pub fn add_interned(&mut self, def: OpDef) -> Opcode {
        let opcode = Opcode::intern(def);
        self.include(opcode);
        opcode
    }

    /// Adds an op that another registry defined.
    pub fn include(&mut self, opcode: Opcode) {
        let dialect = opcode.name().split('.').next().filter(|dialect| !self.has_dialect(dialect));
        self.dialects.extend(dialect);
        self.ops.push(opcode);
        self.by_name.insert(opcode.name(), opcode);
    }

    /// The op named `name`.
    #[inline]
    pub fn get(&self, name: &str) -> Option<Opcode> {
        self.by_name.get(name).copied()
    }

    /// Returns the op `name`, or an error at `span` with a spelling suggestion.
    pub fn find(&self, name: &str, span: Span) -> Result<Opcode> {
        self.get(name).ok_or_else(|| Diagnostic::unknown(span, "op", name, self.by_name.keys()))
    }

    /// Every op, in the order of definition.
    pub fn ops(&self) -> &[Opcode] {
        &self.ops
    }

    /// The names of the dialects, in the order of definition.
    pub fn dialects(&self) -> Vec<&'static str> {
        self.dialects.clone()
    }

    /// Whether an op of the dialect `name` exists.
    pub fn has_dialect(&self, name: &str) -> bool {
        self.dialects.iter().rev().any(|&dialect| dialect == name)
    }

    /// Registers `opcode` as the op that the rule language builds for `role`.
    pub fn set_role(&mut self, role: Role, opcode: Opcode) {
        self.roles.insert(role, opcode);
    }

    /// Returns the op that the rule language builds for `role`.
    pub fn role(&self, role: Role) -> Option<Opcode> {
        self.roles.get(&role).copied()
    }

    /// Registers the group `name` of op name suffixes, which a rule family can iterate over.
    pub fn add_group(&mut self, name: &str, members: impl IntoIterator<Item = &'static str>) {
        self.groups.push((Symbol::new(name), members.into_iter().map(Symbol::new).collect()));
    }

    /// Every group, with its members.
    pub fn groups(&self) -> &[(Symbol, Vec<Symbol>)] {
        &self.groups
    }

    /// Sets the parallel dialects, which define the same ops on scalars, vectors and predicated vectors, in that order.
    pub fn set_parallel_dialects(&mut self, dialects: &'static [&'static str]) {
        self.parallel_dialects = dialects;
    }

    /// Returns the parallel dialects.
    pub fn parallel_dialects(&self) -> &'static [&'static str] {
        self.parallel_dialects
    }

    /// Returns the op `suffix` of the parallel dialect `dialect`. If that dialect has no such op with the scalar op's
    /// data operand count, falls back to an earlier dialect.
    pub fn find_parallel_op(&self, dialect: &str, suffix: &str) -> Option<Opcode> {
        let find = |dialect: &&str| self.get(&[dialect, ".", suffix].concat());
        let data_operands = |opcode: Opcode| opcode.def().signature.operands.len() - opcode.def().predicate_operands;
        let expected_count = data_operands(find(self.parallel_dialects.first()?)?);
        let candidates = self.parallel_dialects.iter().rev().skip_while(|&&other| other != dialect);
        candidates.filter_map(find).find(|&opcode| data_operands(opcode) == expected_count)
    }

    /// Declares a type with no parameters.
    pub fn add_type(&mut self, name: &str) -> Type {
        let declaration = Declaration::new(name, Vec::new(), None);
        self.declare_type(declaration);
        Type::new(&TypeKind::Declared(declaration, Default::default()))
    }

    /// Declares a type.
    pub fn declare_type(&mut self, declaration: Declaration) {
        self.types.push(declaration);
    }

    /// Declares an attribute.
    pub fn declare_attribute(&mut self, declaration: Declaration) {
        self.attributes.push(declaration);
    }

    /// The declaration of the type `name`, which may be a built-in one of MLIR.
    pub fn find_type_declaration(&self, name: &str) -> Option<Declaration> {
        let declared = self.types.iter().copied().find(|declaration| declaration.name().as_str() == name);
        declared.or_else(|| Declaration::find_built_in_type(name))
    }

    /// The declaration of the structured attribute `name`.
    pub fn find_attribute_declaration(&self, name: &str) -> Option<Declaration> {
        let declared = self.attributes.iter().copied().find(|declaration| declaration.name().as_str() == name);
        declared.or_else(|| Declaration::find_built_in_attribute(name))
    }

    /// Declares that MLIR's op `name` defines a function, from which the op `return_name` returns.
    pub fn declare_function_op(&mut self, name: &str, return_name: &str) {
        self.function_ops.push([name, return_name].map(Symbol::new));
    }

    /// The name of each declared op that defines a function, and that of its return op.
    pub fn function_ops(&self) -> &[[Symbol; 2]] {
        &self.function_ops
    }

    /// Records what to do about an op of MLIR's `dialect` that is not declared.
    pub fn add_dialect_hint(&mut self, dialect: &str, hint: &str) {
        self.dialect_hints.push([dialect, hint].map(Symbol::new));
    }

    /// Returns the hint for the dialect of MLIR's op `name`.
    pub fn find_dialect_hint(&self, name: &str) -> Option<&'static str> {
        let dialect = name.split('.').next()?;
        self.dialect_hints.iter().rfind(|entry| entry[0].as_str() == dialect).map(|entry| entry[1].as_str())
    }

    /// The built-in scalar type or the declared type named `name`, if it needs no parameters.
    pub fn named_type(&self, name: &str) -> Option<Type> {
        let find_declared = || match name {
            "index" => Some(Type::new(&TypeKind::Index)),
            _ => self.find_type_declaration(name)?.instantiate(&[]).ok(),
        };
        Type::from_word(name).or_else(find_declared)
    }

    /// Returns an "unknown type" error for `name`, with a suggestion.
    pub fn unknown_type(&self, name: &str, span: Span) -> Diagnostic {
        let error = Diagnostic::at(span, format!("unknown type `{name}`"));
        match name {
            _ if let Some(Err(reason)) = self.find_type_declaration(name).map(|found| found.check_arity(0)) => {
                Diagnostic::at(span, reason)
            }
            "half" => error.with_help("did you mean `f16`?"),
            "float" => error.with_help("did you mean `f32`?"),
            "double" => error.with_help("did you mean `f64`?"),
            _ => {
                let common = ["i1", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64", "ptr", "vector"];
                error.suggest(name, self.types.iter().map(|declaration| declaration.name().as_str()).chain(common))
            }
        }
    }
}
