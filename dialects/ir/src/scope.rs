//! The symbol table of a function's values and blocks during parsing. It supports forward references.

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use crate::{Block, Def, Diagnostic, Function, Name, Result, Span, Type, TypeKind, Value};

/// The values and blocks parsed so far in one function, each with the span of its first occurrence.
#[derive(Default)]
pub struct Scope<'a> {
    values: HashMap<Name<'a>, (Value, Span)>,
    blocks: HashMap<Name<'a>, (Block, Span)>,
    /// Maps each resolved forward reference to its definition.
    resolved: HashMap<Value, Value>,
    pending_count: usize,
}

impl<'a> Scope<'a> {
    /// Removes all names.
    pub fn clear(&mut self) {
        // Clearing a hash table is linear in its capacity, so a large table is reallocated instead.
        const MAX_RETAINED_CAPACITY: usize = 1024;
        if self.values.capacity().max(self.blocks.capacity()) > MAX_RETAINED_CAPACITY {
            *self = Scope::default();
        }
        self.values.clear();
        self.blocks.clear();
        self.resolved.clear();
        self.pending_count = 0;
    }

    /// The placeholder type of a forward reference that has no type annotation.
    pub fn unknown_type() -> Type {
        Type::new(&TypeKind::Declared(crate::Declaration::new("?", Vec::new(), None), Default::default()))
    }

    /// Returns the value `name`, or a forward reference to it. Fails if it does not have the type `ty`.
    #[inline(always)]
    pub fn value(&mut self, function: &mut Function, name: Name<'a>, ty: Option<Type>, span: Span) -> Result<Value> {
        match (self.values.get(&name), ty) {
            (Some(&(value, _)), Some(ty)) if ty != function.ty(value) => {
                Err(build_type_mismatch_error(&name, function.ty(value), ty, span))
            }
            (Some(&(value, _)), _) => Ok(value),
            (None, _) => Ok(self.add_forward_reference(function, name, ty, span)),
        }
    }

    #[inline(never)]
    fn add_forward_reference(
        &mut self,
        function: &mut Function,
        name: Name<'a>,
        ty: Option<Type>,
        span: Span,
    ) -> Value {
        let value = function.add_pending(ty.unwrap_or_else(Scope::unknown_type));
        self.pending_count += 1;
        self.values.insert(name, (value, span));
        value
    }

    /// Binds `name` to `value`, and resolves any forward reference to it.
    #[inline]
    pub fn define(&mut self, function: &mut Function, name: Name<'a>, value: Value, span: Span) -> Result<()> {
        if let Name::Text(text) = &name {
            function.set_value_name(value, text);
        }
        match self.values.entry(name) {
            Entry::Vacant(entry) => _ = entry.insert((value, span)),
            Entry::Occupied(mut entry) => {
                let (placeholder, use_span) = entry.insert((value, span));
                if function.def(placeholder) != Def::Pending {
                    return Err(Diagnostic::at(span, format!("`%{}` is defined twice", entry.key())));
                }
                if ![function.ty(value), Scope::unknown_type()].contains(&function.ty(placeholder)) {
                    return Err(build_type_mismatch_error(
                        entry.key(),
                        function.ty(value),
                        function.ty(placeholder),
                        use_span,
                    ));
                }
                function.replace_uses(placeholder, value);
                self.resolved.insert(placeholder, value);
                self.pending_count -= 1;
            }
        }
        Ok(())
    }

    /// Returns the definition of the forward reference `value`, or `value` itself.
    pub fn resolve(&self, value: Value) -> Value {
        self.resolved.get(&value).copied().unwrap_or(value)
    }

    /// Returns the block `name`. It is detached until it is defined.
    pub fn block(&mut self, function: &mut Function, name: Name<'a>, span: Span) -> Block {
        self.blocks.entry(name).or_insert_with(|| (function.create_block(), span)).0
    }

    /// Defines the block `name`. `existing` is the block, if it has already been created.
    pub fn define_block(
        &mut self,
        function: &mut Function,
        name: Name<'a>,
        existing: Option<Block>,
        span: Span,
    ) -> Result<Block> {
        let block = match (self.blocks.get(&name), existing) {
            (Some(&(block, _)), None) if function.region_of(block).is_none() => block,
            (Some(_), _) => return Err(Diagnostic::at(span, format!("the block `{name}` is defined twice"))),
            (None, _) => existing.unwrap_or_else(|| function.create_block()),
        };
        if let Name::Text(text) = &name {
            function.set_block_name(block, text);
        }
        self.blocks.insert(name, (block, span));
        Ok(block)
    }

    /// Checks that every name in use has a definition.
    pub fn finish(&self, function: &Function) -> Result<()> {
        if self.pending_count > 0 {
            check_all_defined(&self.values, "value", "%", |value| function.def(value) != Def::Pending)?;
        }
        check_all_defined(&self.blocks, "block", "", |block| function.region_of(block).is_some())
    }
}

fn check_all_defined<T: Copy>(
    names: &HashMap<Name, (T, Span)>,
    entity_kind: &str,
    sigil: &str,
    is_defined: impl Fn(T) -> bool,
) -> Result<()> {
    let missing = names.iter().filter(|(_, (id, _))| !is_defined(*id)).min_by_key(|(_, (_, span))| span.start);
    let Some((name, &(_, span))) = missing else { return Ok(()) };
    let defined = names.iter().filter(|(name, (id, _))| is_defined(*id) && matches!(name, Name::Text(_)));
    Err(Diagnostic::unknown(
        span,
        entity_kind,
        &format!("{sigil}{name}"),
        defined.map(|(name, _)| format!("{sigil}{name}")),
    ))
}

fn build_type_mismatch_error(name: &Name, actual: Type, used_as: Type, span: Span) -> Diagnostic {
    Diagnostic::at(span, format!("`%{name}` is `{actual}`, but is used as `{used_as}`"))
}
