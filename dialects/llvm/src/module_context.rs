//! The [`ModuleContext`] of an LLVM module: subtarget features, attributes, call sites, globals and metadata.

use lanefold_ir::{
    AttributeList, CallSite, Cursor, Function, Global, MetadataNode, ModuleContext, Op, Symbol, Syntax, Value,
};

use crate::dialect::{ATTRIBUTES, NEW_NODE, TEXT, opaque_ops};
use crate::{Attributes, Context, ElementwiseIntrinsic};

/// The attribute that bounds the vector types that the x86 back end keeps in one register.
pub const MIN_LEGAL_VECTOR_WIDTH: &str = "min-legal-vector-width";
const TARGET_FEATURES: &str = "target-features";
const TARGET_CPU: &str = "target-cpu";
const TUNE_CPU: &str = "tune-cpu";

impl ModuleContext for Context {
    fn get_triple(&self) -> &str {
        &self.triple
    }

    fn get_feature_key<'f>(&self, function: &'f Function) -> &'f str {
        let text = function.get_attachment(function.origin.attachments, ATTRIBUTES).unwrap_or("");
        // Metadata attachments come last, and differ between functions.
        let last_string = text.rfind('"').unwrap_or(0);
        text[last_string..].find('!').map_or(text, |offset| &text[..last_string + offset])
    }

    fn collect_features(&self, function: &Function) -> String {
        let (attributes, mut toggles) = (self.function_attributes(function), String::new());
        for (key, value) in attributes.collect_entries().into_iter().filter(|&(_, value)| value != "false") {
            toggles.extend(["+", key, ","]);
            if !value.is_empty() && !value.contains(',') {
                toggles.extend(["+", key, "=", value, ","]);
            }
        }
        for component in self.triple.split('-').skip(1) {
            let name = component.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.');
            toggles.extend(["+triple=", name, ","]);
        }
        if self.node_texts.contains("!\"rustc version ") {
            toggles.push_str("+producer=rustc,");
        }
        // LLVM tunes for the target CPU unless a function names another.
        let tuning = attributes.get(TUNE_CPU).or(attributes.get(TARGET_CPU));
        toggles.extend(tuning.into_iter().flat_map(|cpu| ["+tune=", cpu, ","]));
        toggles.extend(attributes.get(TARGET_CPU).into_iter().flat_map(|cpu| ["+", cpu, ","]));
        toggles + attributes.get(TARGET_FEATURES).unwrap_or("")
    }

    fn get_function_attributes<'a>(&'a self, function: &'a Function) -> AttributeList<'a> {
        AttributeList::new(self, self.function_attributes(function).texts)
    }

    fn get_param_attributes<'a>(&'a self, function: &'a Function, param: Value) -> AttributeList<'a> {
        let text = function.get_attachment(function.param_attachments(param), ATTRIBUTES);
        AttributeList::new(self, [text.unwrap_or(""), "", ""])
    }

    fn find_attribute<'a>(&'a self, texts: [&'a str; 3], key: &str, is_prefix: bool) -> Option<&'a str> {
        let attributes = Attributes { context: self, texts };
        if is_prefix {
            attributes.get(attributes.first(key, |name| name.starts_with(key))?)
        } else {
            attributes.get(key)
        }
    }

    fn get_call_site<'a>(&'a self, function: &'a Function, op: Op) -> Option<CallSite<'a>> {
        self.parse_call_site(function, op)
    }

    fn is_elementwise_intrinsic(&self, callee: &str) -> bool {
        ElementwiseIntrinsic::of(callee).is_some()
    }

    fn defines_function(&self, name: &str) -> bool {
        self.declared.get(name).is_some_and(|declared| declared.is_defined)
            && !self.get_declared_attributes(name).has("available_externally")
    }

    fn get_global(&self, name: &str) -> Option<&Global> {
        self.globals.get(name)
    }

    fn has_block_addresses(&self) -> bool {
        self.takes_block_addresses
    }

    fn resolve_metadata<'a>(&'a self, function: &'a Function, reference: &str) -> Option<&'a str> {
        match reference.strip_prefix(NEW_NODE) {
            Some(index) => Some(function.text(*function.new_metadata_nodes.get(index.parse::<usize>().ok()?)?)),
            None => Some(&self.node_texts[self.nodes.get(&reference.strip_prefix('!')?.parse::<u32>().ok()?)?.range()]),
        }
    }

    fn get_debug_variable<'a>(&'a self, function: &'a Function, op: Op) -> Option<MetadataNode<'a>> {
        (function.opcode(op) == opaque_ops().debug).then_some(())?;
        let record = MetadataNode::new(self, function, function.get_attachment(function.origin(op).attachments, TEXT)?);
        let reference = record.operands().nth(1)?.text.trim_start_matches("metadata").trim_start();
        Some(MetadataNode::new(self, function, reference))
    }

    /// An attribute group overrides an inline attribute, and other functions share it, so the groups are expanded inline.
    fn set_function_attribute(&self, function: &mut Function, key: &str, value: &str) {
        let text = function.get_attachment(function.origin.attachments, ATTRIBUTES).unwrap_or("");
        let (mut cursor, mut expanded, mut copied) = (Cursor::over(text, Syntax::Llvm), String::new(), 0);
        while !cursor.is_done() {
            let start = cursor.position();
            if cursor.eat(b'#') {
                let group = cursor.number::<u32>("").ok().and_then(|number| self.attribute_groups.get(&number));
                expanded.extend([&text[copied..start], &spell_inline(group.map_or("", |group| group.trim()))]);
                copied = cursor.span_from(start).end as usize;
            } else if cursor.skip_token().is_err() {
                break;
            }
        }
        expanded += &text[copied..];
        let prefix = format!("\"{key}\"=\"");
        let mut pieces = expanded.split(&prefix);
        let mut updated = pieces.next().unwrap_or("").to_owned();
        for piece in pieces {
            updated.extend([&*prefix, value, "\"", piece.split_once('"').map_or("", |(_, rest)| rest)]);
        }
        function.origin.attachments =
            function.with_attachment(function.origin.attachments, Symbol::new(ATTRIBUTES), &updated);
    }
}

/// The attributes of a group as they are written on a function, where the two alignments have another syntax.
fn spell_inline(group: &str) -> String {
    let respell = |word: &str| match word.split_once('=') {
        Some(("alignstack", bytes)) => format!("alignstack({bytes})"),
        Some(("align", bytes)) => format!("align {bytes}"),
        _ => word.to_owned(),
    };
    group.split([' ', '\n']).map(respell).collect::<Vec<_>>().join(" ")
}
