//! A function as a symbol of its module: its kind, its visibility, and the symbols that it refers to.

use super::{Attachments, Function};
use crate::{Attr, Const, ConstKind, Cursor, Symbol, Syntax};

/// What a [`Function`] defines.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum SymbolKind {
    /// A function with a body.
    Definition,
    /// A function that another module defines. Its body is a placeholder.
    External,
    /// A global variable. Its body returns the initial value.
    Global,
}

impl Attachments {
    /// The key that marks a [`SymbolKind::External`].
    pub const EXTERNAL: &str = "external";
    /// The key that marks a [`SymbolKind::Global`].
    pub const GLOBAL: &str = "global";
    /// The key of a function's linkage, in LLVM's words.
    pub const LINKAGE: &str = "prefix";
    /// The linkage of a symbol that only its module can refer to.
    pub const PRIVATE_LINKAGE: &str = "internal";
}

/// Calls `visitor` with each name that follows an `@` in the foreign `text`.
pub fn scan_symbol_references(text: &str, visitor: &mut dyn FnMut(Symbol)) {
    for (offset, _) in text.match_indices('@') {
        if let Ok(name) = Cursor::over(&text[offset..], Syntax::Llvm).parse_sigil_name(b'@') {
            // The template of an opaque instruction doubles each `$`.
            let name = name.to_string();
            [&name, &name.replace("$$", "$")].into_iter().for_each(|name| visitor(Symbol::new(name)));
        }
    }
}

fn scan_attribute(attr: &Attr, visitor: &mut dyn FnMut(Symbol)) {
    match attr {
        Attr::Symbol(name) => visitor(*name),
        Attr::String(text) => scan_symbol_references(text.as_str(), visitor),
        // The callee of a pure call is a word.
        Attr::Word(name) => visitor(*name),
        _ => attr.children().iter().for_each(|child| scan_attribute(child, visitor)),
    }
}

fn scan_constant(constant: Const, visitor: &mut dyn FnMut(Symbol)) {
    match constant.kind() {
        ConstKind::Foreign(text) => scan_symbol_references(text, visitor),
        ConstKind::Splat(lane) => scan_constant(*lane, visitor),
        ConstKind::Elements(lanes) => lanes.iter().for_each(|&lane| scan_constant(lane, visitor)),
        _ => {}
    }
}

impl Function {
    /// Returns what this defines.
    pub fn get_symbol_kind(&self) -> SymbolKind {
        let find_kind = |(key, _): &(Symbol, _)| match key.as_str() {
            Attachments::EXTERNAL => Some(SymbolKind::External),
            Attachments::GLOBAL => Some(SymbolKind::Global),
            _ => None,
        };
        self.attachments(self.origin.attachments).iter().find_map(find_kind).unwrap_or(SymbolKind::Definition)
    }

    /// Returns the name that the foreign op `op` has in its format.
    pub fn get_foreign_name(&self, op: crate::Op) -> Option<&str> {
        self.get_attachment(self.origin(op).attachments, "op").filter(|_| self.opcode(op).is(crate::Traits::FOREIGN))
    }

    /// Whether only its own module can refer to it.
    pub fn is_private(&self) -> bool {
        let linkage = self.get_attachment(self.origin.attachments, Attachments::LINKAGE).unwrap_or("");
        linkage.split(' ').any(|word| word == Attachments::PRIVATE_LINKAGE || word == "private")
    }

    /// Gives it private linkage, and keeps its calling convention and return attributes.
    pub fn make_private(&mut self) {
        const EXPORTING_WORDS: [&str; 14] = [
            "external",
            "available_externally",
            "linkonce",
            "linkonce_odr",
            "weak",
            "weak_odr",
            "dso_local",
            "dso_preemptable",
            "default",
            "hidden",
            "protected",
            "dllexport",
            "dllimport",
            "",
        ];
        let old = self.get_attachment(self.origin.attachments, Attachments::LINKAGE).unwrap_or("");
        let kept = old.split(' ').filter(|word| !EXPORTING_WORDS.contains(word));
        let linkage = Vec::from_iter([Attachments::PRIVATE_LINKAGE].into_iter().chain(kept)).join(" ");
        self.set_function_attachment(Attachments::LINKAGE, &linkage);
    }

    /// Removes the source locations of the function and of its ops and parameters, and erases its debug records.
    pub fn drop_locations(&mut self) {
        let is_kept = |key: Symbol| key.as_str() != Attachments::LOCATION;
        self.origin.attachments = self.filter_attachments(self.origin.attachments, is_kept);
        for op in Vec::from_iter(self.live_ops()) {
            let attachments = self.filter_attachments(self.origin(op).attachments, is_kept);
            if self.ops[op].is_weak { self.erase(op) } else { self.set_attachments(op, attachments) }
        }
        for (param, attachments) in std::mem::take(&mut self.param_attachments) {
            let attachments = self.filter_attachments(attachments, is_kept);
            self.set_param_attachments(param, attachments);
        }
    }

    /// Sets the attachment `key` of the function itself.
    pub fn set_function_attachment(&mut self, key: &str, text: &str) {
        self.origin.attachments = self.with_attachment(self.origin.attachments, Symbol::new(key), text);
    }

    /// Returns the initial value of a global.
    pub fn get_initializer(&self) -> Option<Const> {
        let terminator = self.terminator(self.entry()).filter(|_| self.get_symbol_kind() == SymbolKind::Global)?;
        self.operands(terminator).next()?.as_const()
    }

    /// Calls `visitor` with each symbol that the function may refer to, also in foreign text.
    pub fn visit_symbol_references(&self, visitor: &mut dyn FnMut(Symbol)) {
        for attachments in self.live_ops().map(|op| self.origin(op).attachments).chain([self.origin.attachments]) {
            self.attachments(attachments)
                .iter()
                .for_each(|&(_, text)| scan_symbol_references(self.text(text), visitor));
        }
        for op in self.live_ops() {
            self.descriptor(op).attrs.values().iter().for_each(|attr| scan_attribute(attr, visitor));
            self.inputs(op).filter_map(super::Value::as_const).for_each(|constant| scan_constant(constant, visitor));
            // A declared op may be spelled as a call.
            self.opcode(op).def().llvm.iter().for_each(|spelling| scan_symbol_references(spelling, visitor));
        }
    }
}
