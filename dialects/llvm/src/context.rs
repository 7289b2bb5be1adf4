//! What the text outside a module's functions says about them.

use hashbrown::{HashMap, HashSet};
use lanefold_ir::{Diagnostic, Global, Item, Layout, Module, Result, Span};

use crate::block_address::AddressTakenBlocks;
use crate::data_layout::{self, NamedSpaces};
use crate::dialect::ALIGN_OPERAND;

/// A function that a module declares or defines.
#[derive(Default)]
pub(crate) struct Declared {
    /// Whether it is a masked intrinsic with an alignment operand.
    pub has_align_operand: bool,
    pub is_defined: bool,
    /// What stands before its name and after its parameters.
    pub attributes: Box<str>,
}

/// An index of a module's triple, data layout, named types, globals, declarations, attribute groups and metadata.
#[derive(Default)]
pub struct Context {
    /// How values lie in memory.
    pub layout: Layout,
    /// The target triple; empty if the module names none.
    pub triple: String,
    /// Whether the module holds a `blockaddress`, so that a block which nothing branches to may still be named.
    pub takes_block_addresses: bool,
    pub(crate) has_layout: bool,
    pub(crate) spaces: NamedSpaces,
    pub(crate) declared: HashMap<String, Declared>,
    pub(crate) globals: HashMap<String, Global>,
    pub(crate) nodes: HashMap<u32, Span>,
    /// The text that those spans are of.
    pub(crate) node_texts: String,
    pub(crate) has_align_operands: bool,
    pub(crate) attribute_groups: HashMap<u32, String>,
    /// The metadata nodes that give a function a positive entry count.
    pub(crate) entry_counts: HashSet<u32>,
    pub(crate) taken: AddressTakenBlocks,
}

impl Context {
    /// What is known of the module `text` before any of it is indexed.
    pub(crate) fn over(text: &str) -> Context {
        Context { takes_block_addresses: crate::block_address::may_contain_block_address(text), ..Context::default() }
    }

    /// Indexes the foreign text of a module that was read from `text`, in another format.
    pub fn of<F>(text: &str, module: &Module<F>, name_of: impl Fn(&F) -> Result<(String, Span)>) -> Result<Context> {
        let mut context = Context::over(text);
        for item in &module.items {
            match item {
                Item::Function(function) => {
                    let (name, span) = name_of(function)?;
                    if context
                        .declared
                        .insert(name.clone(), Declared { is_defined: true, ..Declared::default() })
                        .is_some()
                        && name != "\"\""
                    {
                        return Err(Diagnostic::at(span, format!("`@{name}` is defined twice")));
                    }
                }
                Item::Foreign(text) => {
                    let inner = crate::module_index::scan(text, &mut context);
                    let inner = inner.map_err(|error| {
                        Diagnostic::new(format!("in a line that starts with `>`: {}", error.message()))
                    })?;
                    if inner.functions().next().is_some() {
                        return Err(Diagnostic::new("a line that starts with `>` cannot define a function"));
                    }
                }
            }
        }
        context.has_align_operands |= module.attachments.iter().any(|(key, _)| key.as_str() == ALIGN_OPERAND);
        context.finish();
        Ok(context)
    }

    pub(crate) fn finish(&mut self) {
        if !self.has_layout {
            let known = data_layout::get_default_layout(&self.triple);
            self.layout.is_assumed = known.is_none();
            let text = known.unwrap_or_else(|| data_layout::guess_layout(&self.triple));
            data_layout::apply(&text, &mut self.layout, &mut self.spaces);
        }
    }

    /// Whether the masked intrinsic `name` takes its alignment as an operand.
    pub(crate) fn has_align_operand(&self, name: &str) -> bool {
        self.declared.get(name).map_or(self.has_align_operands, |declared| declared.has_align_operand)
    }

    /// The least number above that of every metadata node.
    pub fn unused_node(&self) -> u64 {
        self.nodes.keys().max().map_or(0, |&last| u64::from(last) + 1)
    }
}
