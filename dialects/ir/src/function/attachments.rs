//! The text that a function carries: names, and notes on its ops and parameters.

use smallvec::SmallVec;

use super::{Block, Function, Op, OpMetadata, Run, Value};
use crate::Symbol;

/// A piece of text kept in a function.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
pub struct Text(Run);

/// A list of keyed texts kept in a function: metadata, whose keys start with `!`, and what a reader keeps for its
/// writer. No rule reads them, but they may promise something of their op, as a range does.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
pub struct Attachments(Run);

impl Attachments {
    /// The key of each text of a function's appendix.
    pub const APPENDED: &str = "appended";
    /// The key of the source location, which every replacement inherits.
    pub const LOCATION: &str = "!dbg";
    /// The key, on a function, of the `!prof` metadata that each new branch gets.
    pub const NEW_BRANCH_PROFILE: &str = "branch.prof";

    /// Whether there is no note.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0.len == 0
    }
}

impl Function {
    /// Keeps a copy of `text`.
    #[inline]
    pub fn add_text(&mut self, text: &str) -> Text {
        self.text.push_str(text);
        Text(Run::new(self.text.len() - text.len(), text.len()))
    }

    /// The characters of `text`.
    #[inline]
    pub fn text(&self, text: Text) -> &str {
        &self.text[text.0.range()]
    }

    /// Keeps a list of notes.
    #[inline]
    pub fn add_attachments(&mut self, attachments: &[(Symbol, Text)]) -> Attachments {
        if attachments.is_empty() {
            return Attachments::default();
        }
        self.attachments.extend_from_slice(attachments);
        Attachments(Run::new(self.attachments.len() - attachments.len(), attachments.len()))
    }

    /// The entries of `notes`.
    #[inline]
    pub fn attachments(&self, attachments: Attachments) -> &[(Symbol, Text)] {
        &self.attachments[attachments.0.range()]
    }

    /// The text under `key` in `notes`.
    #[inline]
    pub fn get_attachment(&self, attachments: Attachments, key: &str) -> Option<&str> {
        self.attachments(attachments).iter().find(|(found, _)| found.as_str() == key).map(|&(_, text)| self.text(text))
    }

    /// Those of `notes` whose key `keep` accepts.
    #[inline]
    pub fn filter_attachments(&mut self, attachments: Attachments, keep: impl Fn(Symbol) -> bool) -> Attachments {
        if attachments.is_empty() { attachments } else { self.filter_nonempty_attachments(attachments, keep) }
    }

    #[inline(never)]
    fn filter_nonempty_attachments(&mut self, attachments: Attachments, keep: impl Fn(Symbol) -> bool) -> Attachments {
        let kept: SmallVec<_, 4> =
            self.attachments(attachments).iter().copied().filter(|&(key, _)| keep(key)).collect();
        if kept.len() == attachments.0.len as usize { attachments } else { self.add_attachments(&kept) }
    }

    /// The origin of `op` with no note but its location.
    pub fn bare_origin(&mut self, op: Op) -> OpMetadata {
        let origin = self.origin(op);
        OpMetadata {
            attachments: self.filter_attachments(origin.attachments, |key| key.as_str() == Attachments::LOCATION),
            ..origin
        }
    }

    /// `notes` with `text` under `key`, in place of what was there.
    pub fn with_attachment(&mut self, attachments: Attachments, key: Symbol, text: &str) -> Attachments {
        let mut all: Vec<_> = self.attachments(attachments).iter().copied().filter(|note| note.0 != key).collect();
        all.push((key, self.add_text(text)));
        self.add_attachments(&all)
    }

    /// Replaces the notes of `op`.
    pub fn set_attachments(&mut self, op: Op, attachments: Attachments) {
        self.edit_count += 1;
        self.ops[op].origin.attachments = attachments;
    }

    /// The notes on a block's parameter.
    #[inline]
    pub fn param_attachments(&self, param: Value) -> Attachments {
        self.param_attachments.get(&param).copied().unwrap_or_default()
    }

    /// Sets the notes on a block's parameter.
    pub fn set_param_attachments(&mut self, param: Value, attachments: Attachments) {
        if !attachments.is_empty() {
            self.edit_count += 1;
            self.param_attachments.insert(param, attachments);
        }
    }

    /// The name of `value` as it follows `%`; empty if it has none.
    #[inline]
    pub fn value_name(&self, value: Value) -> &str {
        self.values.get(value).filter(|data| data.name.0.len > 0).map_or("", |data| self.text(data.name))
    }

    /// Names `value`. The name must be unique in the function, and quoted unless it is a word.
    #[inline]
    pub fn set_value_name(&mut self, value: Value, name: &str) {
        self.values[value].name = self.add_text(name);
    }

    /// The name of `block`; empty if it has none.
    #[inline]
    pub fn block_name(&self, block: Block) -> &str {
        self.text(self.blocks[block].name)
    }

    /// Names `block`. The name must be unique in the function, and quoted unless it is a word.
    pub fn set_block_name(&mut self, block: Block, name: &str) {
        self.blocks[block].name = self.add_text(name);
    }
}
