//! The interface through which analyses read a module's attributes, metadata, globals and call sites.

use crate::{Cursor, Flags, Function, Op, Syntax, Type, Value};

/// What a reader knows about the text outside a module's functions.
pub trait ModuleContext: Send + Sync {
    /// The target triple; empty if the module has none.
    fn get_triple(&self) -> &str;

    /// A cheap key that is equal only for functions with equal features.
    fn get_feature_key<'f>(&self, function: &'f Function) -> &'f str;

    /// The comma-separated `+name` and `-name` toggles of `function`: its attributes, its CPU, then its target features.
    fn collect_features(&self, function: &Function) -> String;

    /// The attributes of `function`.
    fn get_function_attributes<'a>(&'a self, function: &'a Function) -> AttributeList<'a>;

    /// The attributes of the parameter `param` of `function`.
    fn get_param_attributes<'a>(&'a self, function: &'a Function, param: Value) -> AttributeList<'a>;

    /// The value of the first attribute in `texts` whose name is `key`, or starts with it if `is_prefix`.
    fn find_attribute<'a>(&'a self, texts: [&'a str; 3], key: &str, is_prefix: bool) -> Option<&'a str>;

    /// Sets the existing string attribute `key` of `function` to `value`.
    fn set_function_attribute(&self, function: &mut Function, key: &str, value: &str);

    /// The call site of `op`, if it is an opaque direct call.
    fn get_call_site<'a>(&'a self, function: &'a Function, op: Op) -> Option<CallSite<'a>>;

    /// Whether `callee` is an intrinsic that has a vector form, accesses no memory and never traps.
    fn is_elementwise_intrinsic(&self, callee: &str) -> bool;

    /// Whether the module has a body for the function `name` that the linker may use.
    fn defines_function(&self, name: &str) -> bool;

    /// The global variable called `name`, without its `@`.
    fn get_global(&self, name: &str) -> Option<&Global>;

    /// Whether the module takes block addresses, so that a block without predecessors may still be referenced.
    fn has_block_addresses(&self) -> bool;

    /// The definition of the numbered metadata node `reference`; `None` for any other text.
    fn resolve_metadata<'a>(&'a self, function: &'a Function, reference: &str) -> Option<&'a str>;

    /// The source variable that `op` describes, if it is a debug record.
    fn get_debug_variable<'a>(&'a self, function: &'a Function, op: Op) -> Option<MetadataNode<'a>>;
}

impl std::fmt::Debug for dyn ModuleContext {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(self.get_triple())
    }
}

/// A global variable.
#[derive(Clone, Copy)]
pub struct Global {
    /// The type of its value.
    pub ty: Type,
    /// Its alignment, if it states one.
    pub align: Option<u64>,
    /// Whether it is never written.
    pub is_constant: bool,
    /// Whether it may be absent, so that its address is null.
    pub may_be_null: bool,
}

/// The attributes of a function, a parameter or a call.
#[derive(Clone, Copy)]
pub struct AttributeList<'a> {
    module: &'a dyn ModuleContext,
    texts: [&'a str; 3],
}

impl<'a> AttributeList<'a> {
    /// The attributes in `texts`, which `module` parses. An earlier text takes precedence.
    pub fn new(module: &'a dyn ModuleContext, texts: [&'a str; 3]) -> Self {
        AttributeList { module, texts }
    }

    /// The value of the attribute `key`; empty if it has none.
    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.module.find_attribute(self.texts, key, false)
    }

    /// Whether there is an attribute `key`.
    pub fn contains(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Whether the name of some attribute starts with `prefix`.
    pub fn contains_prefix(&self, prefix: &str) -> bool {
        self.module.find_attribute(self.texts, prefix, true).is_some()
    }
}

/// An opaque direct call.
#[derive(Clone, Copy)]
pub struct CallSite<'a> {
    /// The name of the function.
    pub callee: &'a str,
    /// The attributes of the call and of its result, then those of the callee.
    pub attributes: AttributeList<'a>,
    /// Its fast-math flags.
    pub flags: Flags,
    /// Whether it has operand bundles, so that not all its operands are arguments.
    pub has_bundles: bool,
}

/// A metadata node, string or constant, or a field of one.
#[derive(Clone, Copy)]
pub struct MetadataNode<'a> {
    module: &'a dyn ModuleContext,
    function: &'a Function,
    /// The reference or the inline text. Numbered nodes are equal if this is.
    pub text: &'a str,
}

impl<'a> MetadataNode<'a> {
    /// The node that `text` denotes in `function`.
    pub fn new(module: &'a dyn ModuleContext, function: &'a Function, text: &'a str) -> Self {
        MetadataNode { module, function, text }
    }

    fn get_definition(self) -> &'a str {
        self.module.resolve_metadata(self.function, self.text).unwrap_or(self.text)
    }

    /// Its comma-separated operands.
    pub fn operands(self) -> impl Iterator<Item = MetadataNode<'a>> {
        let definition = self.get_definition();
        let bracket = definition.bytes().position(|byte| matches!(byte, b'{' | b'('));
        let bracket = bracket.filter(|_| !definition.starts_with("!\""));
        let mut cursor = Cursor::over(bracket.map_or("", |offset| &definition[offset + 1..]), Syntax::Llvm);
        std::iter::from_fn(move || {
            let start = cursor.position();
            while !matches!(cursor.peek(), b',' | b'}' | b')') {
                (!cursor.is_done() && cursor.skip_token().is_ok()).then_some(())?;
            }
            let text = (cursor.position() > start).then(|| cursor.text_from(start))?;
            cursor.eat(b',');
            Some(MetadataNode { text, ..self })
        })
    }

    /// The field `name` of a debug information node.
    pub fn get_field(self, name: &str) -> Option<MetadataNode<'a>> {
        let get_value = |operand: MetadataNode<'a>| operand.text.strip_prefix(name)?.trim_start().strip_prefix(':');
        self.operands().find_map(get_value).map(|text| MetadataNode { text: text.trim_start(), ..self })
    }

    /// Whether it is a debug information node of `kind`, such as `DILocation`.
    pub fn has_kind(self, kind: &str) -> bool {
        self.get_definition().split_once('!').is_some_and(|(_, rest)| rest.starts_with(kind))
    }

    /// Its contents with their escapes, if it is a string.
    pub fn as_string(self) -> Option<&'a str> {
        self.text.trim_start_matches('!').strip_prefix('"')?.strip_suffix('"')
    }

    /// Its value, if it is an integer or a boolean.
    pub fn as_integer(self) -> Option<i64> {
        match self.text.rsplit(char::is_whitespace).next()? {
            "true" => Some(1),
            "false" => Some(0),
            digits => digits.parse().ok(),
        }
    }
}
