//! The attributes of functions, parameters and calls.

use lanefold_ir::{AttributeList, CallSite, Cursor, Flags, Function, Op, Symbol, Syntax};

use crate::Context;
use crate::dialect::{ATTRIBUTES, TEXT, opaque_ops};

/// Some attributes, as text that may name groups.
#[derive(Clone, Copy)]
pub struct Attributes<'a> {
    pub(crate) context: &'a Context,
    pub(crate) texts: [&'a str; 3],
}

impl<'a> Attributes<'a> {
    /// The first attribute `key`: its string, what its brackets hold, the number after `align`, or else nothing.
    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.texts
            .iter()
            .filter(|text| !text.is_empty())
            .find_map(|text| self.find(text, key, &mut |name, _| name == key, true))
            .map(|(_, value)| value)
    }

    /// Whether there is an attribute `key`.
    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// The name of the first attribute that holds `part` and for which `accepts` is true.
    pub fn first(&self, part: &str, accepts: impl Fn(&str) -> bool) -> Option<&'a str> {
        self.texts.iter().find_map(|text| self.find(text, part, &mut |name, _| accepts(name), true)).map(|(key, _)| key)
    }

    /// The name and the value of every attribute.
    pub fn collect_entries(&self) -> Vec<(&'a str, &'a str)> {
        let mut entries = Vec::new();
        for text in self.texts {
            let mut record = |name, value| {
                entries.push((name, value));
                false
            };
            self.find(text, "", &mut record, true);
        }
        entries
    }

    /// The calling convention, unless it is the default.
    pub fn get_calling_convention(&self) -> Option<&'a str> {
        let prefix = self.texts[0];
        let numbered = prefix.find(" cc ").and_then(|start| {
            let digit_count = prefix[start + 4..].bytes().take_while(u8::is_ascii_digit).count();
            (digit_count > 0).then(|| &prefix[start + 1..start + 4 + digit_count])
        });
        let is_convention = |word: &str| {
            word.ends_with("cc")
                || word.ends_with("_pcs")
                || word.strip_prefix("cc").is_some_and(|number| number.parse::<u32>().is_ok())
                || ["amdgpu_gfx", "ptx_device", "spir_func"].contains(&word)
        };
        numbered.or_else(|| self.first("", is_convention))
    }

    fn find(
        &self,
        text: &'a str,
        part: &str,
        accepts: &mut dyn FnMut(&'a str, &'a str) -> bool,
        follows_groups: bool,
    ) -> Option<(&'a str, &'a str)> {
        (text.contains(part) || follows_groups && text.contains('#')).then_some(())?;
        let mut cursor = Cursor::over(text, Syntax::Llvm);
        while !cursor.is_done() {
            if follows_groups && cursor.eat(b'#') {
                let group = self.context.attribute_groups.get(&cursor.number::<u32>("").ok()?);
                if let Some(found) = group.and_then(|group| self.find(group, part, accepts, false)) {
                    return Some(found);
                }
                continue;
            }
            let key = if cursor.peek() == b'"' { cursor.string().ok()? } else { cursor.word() };
            let start = cursor.position();
            let value = match cursor.peek() {
                _ if key.is_empty() => cursor.skip_token().ok().map(|()| "")?,
                b'=' if cursor.eat(b'=') => cursor.string().unwrap_or(""),
                b'(' => cursor.skip_group().ok().map(|()| cursor.text_from(start).trim_matches(['(', ')']))?,
                _ if key == "align" => cursor.word(),
                _ => "",
            };
            if accepts(key, value) {
                return Some((key, value));
            }
        }
        None
    }
}

/// Removes the attributes of an opaque call that make a poison or invalid argument or result undefined behaviour.
pub fn drop_ub_implying_attributes(function: &mut Function, op: Op) {
    const UB_IMPLYING: &[&str] = &["noundef", "dereferenceable", "dereferenceable_or_null"];
    let attachments = function.origin(op).attachments;
    if function.opcode(op) != opaque_ops().call {
        return;
    }
    let Some(text) = function.get_attachment(attachments, TEXT) else { return };
    let is_kept = |word: &&str| !UB_IMPLYING.contains(&word.split_once('(').map_or(*word, |(name, _)| name));
    let stripped = text.split(' ').filter(is_kept).collect::<Vec<_>>().join(" ");
    if stripped.len() < text.len() {
        let attachments = function.with_attachment(attachments, Symbol::new(TEXT), &stripped);
        function.set_attachments(op, attachments);
    }
}

impl Context {
    fn attributes<'a>(&'a self, text: Option<&'a str>) -> Attributes<'a> {
        Attributes { context: self, texts: [text.unwrap_or(""), "", ""] }
    }

    /// The attributes of `function`.
    pub fn function_attributes<'a>(&'a self, function: &'a Function) -> Attributes<'a> {
        self.attributes(function.get_attachment(function.origin.attachments, ATTRIBUTES))
    }

    /// The attributes of the function called `name`, and of its result.
    pub fn get_declared_attributes(&self, name: &str) -> Attributes<'_> {
        self.attributes(self.declared.get(name).map(|declared| &*declared.attributes))
    }

    /// The call site of `op`, if it is an opaque direct call.
    pub(crate) fn parse_call_site<'a>(&'a self, function: &'a Function, op: Op) -> Option<CallSite<'a>> {
        (function.opcode(op) == opaque_ops().call).then_some(())?;
        let text = function.get_attachment(function.origin(op).attachments, TEXT)?;
        let mut cursor = Cursor::over(text, Syntax::Llvm);
        while cursor.peek() != b'@' {
            cursor.skip_token().ok()?;
        }
        let before = cursor.text_from(0);
        cursor.advance(1);
        let callee = Some(cursor.word()).filter(|name| !name.is_empty() && !name.contains('$'))?;
        (cursor.peek() == b'(').then(|| cursor.skip_group().ok())??;
        let after = cursor.rest();
        let attributes = AttributeList::new(self, [before, after, self.get_declared_attributes(callee).texts[0]]);
        let flags = before.split_ascii_whitespace().filter_map(Flags::from_word).collect::<Flags>() & Flags::FAST;
        Some(CallSite { callee, attributes, flags, has_bundles: after.ends_with(']') })
    }
}
