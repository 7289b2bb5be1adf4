//! Preserving `blockaddress` constants. The writer renumbers unnamed blocks, so an address-taken block gets a name, in
//! its function and in every constant.

use std::borrow::Cow;

use hashbrown::HashSet;
use lanefold_ir::{Cursor, Name, Span, Syntax};

/// The unnamed blocks of a module whose address is taken.
#[derive(Default)]
pub struct AddressTakenBlocks {
    blocks: HashSet<(String, u32)>,
    prefix: String,
}

/// A fast conservative test for a `blockaddress` constant in `text`. It also matches inside strings.
pub fn may_contain_block_address(text: &str) -> bool {
    const KEYWORD: &str = "blockaddress";
    let is_followed_by_paren =
        |offset: usize| Cursor::new(text, Span::new(offset + KEYWORD.len(), text.len()), Syntax::Llvm).peek() == b'(';
    memchr::memmem::find_iter(text.as_bytes(), KEYWORD).any(is_followed_by_paren)
}

/// Returns each `blockaddress` of an unnamed block in `text`: the function name, the block number and its span.
fn find_references(text: &str) -> Vec<(String, u32, Span)> {
    let (mut cursor, mut references) = (Cursor::over(text, Syntax::Llvm), Vec::new());
    let parse_reference = |cursor: &mut Cursor| {
        let function = cursor.parse_sigil_name(b'@').ok()?.to_string();
        let start = cursor.eat(b',').then(|| cursor.position() + 1)?;
        let Name::Number(number) = cursor.parse_sigil_name(b'%').ok()? else { return None };
        Some((function, number, cursor.span_from(start)))
    };
    loop {
        if cursor.eat_word("blockaddress") && cursor.eat(b'(') {
            references.extend(parse_reference(&mut cursor));
        } else if matches!(cursor.peek(), b'(' | b'[' | b'{') {
            cursor.advance(1);
        } else if cursor.skip_token().is_err() {
            return references;
        }
    }
}

impl AddressTakenBlocks {
    pub fn find(text: &str) -> AddressTakenBlocks {
        let underscore_counts = text
            .match_indices("address.")
            .map(|(offset, _)| text[..offset].bytes().rev().take_while(|&b| b == b'_').count() + 1);
        let prefix = "_".repeat(underscore_counts.max().unwrap_or(0)) + "address.";
        AddressTakenBlocks {
            blocks: find_references(text).into_iter().map(|(function, number, _)| (function, number)).collect(),
            prefix,
        }
    }

    /// The name for the block `number` of `function`, if its address is taken.
    pub fn name(&self, function: &str, number: u32) -> Option<String> {
        let is_taken = !self.blocks.is_empty() && self.blocks.contains(&(function.to_owned(), number));
        is_taken.then(|| format!("{}{number}", self.prefix))
    }

    /// Returns `text` with each `blockaddress` of an unnamed block renamed.
    pub fn rename<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if self.blocks.is_empty() {
            return text.into();
        }
        let (mut renamed, mut copied_end) = (String::new(), 0);
        for (_, number, span) in find_references(text) {
            renamed.extend([&text[copied_end..span.start as usize], &self.prefix, &number.to_string()]);
            copied_end = span.end as usize;
        }
        (renamed + &text[copied_end..]).into()
    }
}
