//! The symbol tables of values and blocks during parsing. They support forward references.

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use lanefold_ir::{Block, Cursor, Diagnostic, Function, Result, Span, Type, TypeKind, Value};

/// `%name` or `%name#index`.
#[derive(Clone, Copy)]
pub struct Name<'a> {
    pub key: (&'a str, u32),
    pub span: Span,
}

/// Consumes `sigil` and a word.
#[inline]
pub fn parse_name<'a>(cursor: &mut Cursor<'a>, sigil: u8) -> Result<Name<'a>> {
    let start = cursor.position();
    cursor.expect(sigil)?;
    let word = cursor.word();
    if word.is_empty() {
        return Err(cursor.expected("a name"));
    }
    let index = if cursor.eat(b'#') { cursor.number("the number of a result")? } else { 0 };
    Ok(Name { key: (word, index), span: cursor.span_from(start) })
}

/// The blocks of one region, each with the span of its first occurrence and whether it is defined.
#[derive(Default)]
pub struct Labels<'a>(HashMap<&'a str, (Block, Span, bool)>);

impl<'a> Labels<'a> {
    pub fn get(&mut self, function: &mut Function, name: Name<'a>) -> Block {
        self.0.entry(name.key.0).or_insert_with(|| (function.create_block(), name.span, false)).0
    }

    /// Defines the block `name`. `existing` is the block, if it has already been created.
    pub fn define(&mut self, function: &mut Function, name: Name<'a>, existing: Option<Block>) -> Result<Block> {
        let create_entry = || (existing.unwrap_or_else(|| function.create_block()), name.span, false);
        let (block, _, is_defined) = self.0.entry(name.key.0).or_insert_with(create_entry);
        if std::mem::replace(is_defined, true) {
            return Err(Diagnostic::at(name.span, format!("the block `^{}` is defined twice", name.key.0)));
        }
        Ok(*block)
    }

    pub fn finish(self) -> Result<()> {
        let missing = self.0.into_iter().filter(|(_, label)| !label.2).min_by_key(|(_, label)| label.1.start);
        missing.map_or(Ok(()), |(name, (_, span, _))| Err(Diagnostic::at(span, format!("unknown block `^{name}`"))))
    }
}

#[derive(Default)]
pub struct Scope<'a> {
    /// Each value in scope, with the depth of its region.
    values: HashMap<(&'a str, u32), (Value, u32)>,
    /// The unresolved forward references.
    pending: HashMap<(&'a str, u32), (Value, Span)>,
    /// The names that the open inner regions define.
    nested_names: Vec<(&'a str, u32)>,
    pub depth: u32,
    /// The minimum region depth of any value used so far.
    pub min_use_depth: u32,
}

/// A foreign type may be an alias of any type, so only two non-foreign types can mismatch.
fn check_type(name: Name, actual: Type, used_as: Type) -> Result<()> {
    if actual == used_as || [actual, used_as].iter().any(|ty| matches!(ty.kind(), TypeKind::Foreign(_))) {
        return Ok(());
    }
    Err(Diagnostic::at(name.span, format!("`%{}` is `{actual}`, but is used as `{used_as}`", name.key.0)))
}

impl<'a> Scope<'a> {
    pub fn clear(&mut self) {
        // Clearing a hash table is linear in its capacity, so a large table is reallocated instead.
        if self.values.capacity() > 8 * self.values.len().max(128) {
            self.values = HashMap::new();
        }
        self.values.clear();
        (self.pending, self.nested_names, self.depth) = Default::default();
    }

    /// Enters a region, and returns the mark to pass to [`Scope::leave`].
    pub fn enter(&mut self) -> usize {
        self.depth += 1;
        self.nested_names.len()
    }

    pub fn leave(&mut self, scope_mark: usize) {
        self.depth -= 1;
        self.nested_names.drain(scope_mark..).for_each(|key| _ = self.values.remove(&key));
    }

    #[inline]
    pub fn get(&mut self, function: &mut Function, name: Name<'a>, ty: Type) -> Result<Value> {
        let value = match self.values.get(&name.key) {
            Some(&(value, depth)) => {
                self.min_use_depth = self.min_use_depth.min(depth);
                value
            }
            None => self.pending.entry(name.key).or_insert_with(|| (function.add_pending(ty), name.span)).0,
        };
        check_type(name, function.ty(value), ty).map(|()| value)
    }

    /// Returns the value `name`, for a use that does not state its type.
    pub fn get_defined(&mut self, function: &mut Function, name: Name<'a>) -> Result<Value> {
        let Some(&(value, _)) = self.values.get(&name.key) else {
            let known = self.values.keys().map(|key| format!("%{}", key.0));
            return Err(Diagnostic::unknown(name.span, "value", &format!("%{}", name.key.0), known));
        };
        self.get(function, name, function.ty(value))
    }

    #[inline]
    pub fn define(&mut self, function: &mut Function, name: Name<'a>, value: Value) -> Result<()> {
        let Entry::Vacant(entry) = self.values.entry(name.key) else {
            return Err(Diagnostic::at(name.span, format!("`%{}` is defined twice", name.key.0)));
        };
        entry.insert((value, self.depth));
        self.nested_names.extend((self.depth > 0).then_some(name.key));
        if let Some((placeholder, span)) = (!self.pending.is_empty()).then(|| self.pending.remove(&name.key)).flatten()
        {
            check_type(Name { span, ..name }, function.ty(value), function.ty(placeholder))?;
            function.replace_uses(placeholder, value);
        }
        Ok(())
    }

    pub fn finish(&self) -> Result<()> {
        let Some((key, &(_, span))) = self.pending.iter().min_by_key(|(_, (_, span))| span.start) else {
            return Ok(());
        };
        Err(Diagnostic::unknown(
            span,
            "value",
            &format!("%{}", key.0),
            self.values.keys().map(|key| format!("%{}", key.0)),
        ))
    }
}
