//! A whole file's worth of IR.

use crate::{Function, Symbol};

/// One top-level part of a module.
#[derive(Clone, Debug)]
pub enum Item<F = Function> {
    /// Text of another format, such as LLVM's globals and metadata, kept as it was read.
    Foreign(String),
    /// A function.
    Function(F),
}

/// Functions and foreign text, in order.
///
/// A reader first makes a `Module<Span>`, which only says where each function's text is, so that functions can be read
/// one at a time and in parallel.
#[derive(Clone, Debug)]
pub struct Module<F = Function> {
    /// What a reader keeps for its writer.
    pub attachments: Vec<(Symbol, String)>,
    /// The parts, in order.
    pub items: Vec<Item<F>>,
}

impl<F> Default for Module<F> {
    fn default() -> Self {
        Module { attachments: Vec::new(), items: Vec::new() }
    }
}

impl<F> Module<F> {
    /// The functions, in order.
    pub fn functions(&self) -> impl Iterator<Item = &F> {
        self.items.iter().filter_map(|item| if let Item::Function(function) = item { Some(function) } else { None })
    }

    /// The functions, in order, for changing.
    pub fn functions_mut(&mut self) -> impl Iterator<Item = &mut F> {
        self.items.iter_mut().filter_map(|item| if let Item::Function(function) = item { Some(function) } else { None })
    }

    /// Appends foreign text, less the blank lines around it.
    pub fn push_foreign(&mut self, text: &str) {
        match (text.trim(), self.items.last_mut()) {
            ("", _) => {}
            (text, Some(Item::Foreign(earlier))) => earlier.extend(["\n", text]),
            (text, _) => self.items.push(Item::Foreign(text.into())),
        }
    }

    /// The same module with each function converted.
    pub fn try_map<G, E>(self, mut convert: impl FnMut(F) -> Result<G, E>) -> Result<Module<G>, E> {
        let items = self.items.into_iter().map(|item| match item {
            Item::Foreign(text) => Ok(Item::Foreign(text)),
            Item::Function(function) => convert(function).map(Item::Function),
        });
        Ok(Module { attachments: self.attachments, items: items.collect::<Result<_, E>>()? })
    }
}
