//! The hints in a loop's `!llvm.loop` metadata, and the metadata of a vectorized loop.

use lanefold_ir::{Function, MetadataNode, Op, Symbol};
use lanefold_llvm::add_node;

pub const LOOP_METADATA: &str = "!llvm.loop";
/// The maximum width and interleave count that a hint may request.
const MAX_WIDTH: i64 = 64;
const MAX_INTERLEAVE: i64 = 16;

#[derive(Default)]
pub struct Hints {
    pub enable: Option<bool>,
    pub width: Option<u32>,
    pub scalable: Option<bool>,
    pub predicate: Option<bool>,
    pub interleave: Option<u32>,
    pub is_vectorized: bool,
    pub disables_nonforced: bool,
    /// A message for each ignored hint.
    pub invalid_hint_messages: Vec<String>,
    /// The operands that stay valid once the loop is vectorized.
    preserved_operands: Vec<String>,
}

impl Hints {
    pub fn new(id: Option<MetadataNode>) -> Hints {
        let mut hints = Hints::default();
        for operand in id.into_iter().flat_map(|id| id.operands().skip(1)) {
            let name = operand
                .operands()
                .next()
                .and_then(MetadataNode::as_string)
                .and_then(|name| name.strip_prefix("llvm.loop."))
                .unwrap_or("");
            let (values, invalid_hint_messages): (Vec<_>, _) =
                (operand.operands().skip(1).collect(), &mut hints.invalid_hint_messages);
            let mut parse_value = |is_valid: &dyn Fn(i64) -> bool, expected: &str| {
                let value = values
                    .first()
                    .filter(|_| values.len() == 1)
                    .and_then(|value| value.as_integer())
                    .filter(|&value| is_valid(value));
                invalid_hint_messages.extend(
                    value.is_none().then(|| format!("the hint `llvm.loop.{name}` is ignored: it takes {expected}")),
                );
                value.map(|value| value as u32)
            };
            let is_count = |max_count| move |count: i64| (1..=max_count).contains(&count) && count.count_ones() == 1;
            let is_boolean = |value| matches!(value, 0 | 1);
            match name {
                "vectorize.width" => hints.width = parse_value(&is_count(MAX_WIDTH), "a power of two up to 64"),
                "interleave.count" => {
                    hints.interleave = parse_value(&is_count(MAX_INTERLEAVE), "a power of two up to 16")
                }
                "vectorize.enable" | "vectorize.scalable.enable" | "vectorize.predicate.enable" | "isvectorized" => {
                    let is_enabled = parse_value(&is_boolean, "0 or 1").map(|value| value == 1);
                    match name {
                        "vectorize.enable" => hints.enable = is_enabled,
                        "vectorize.scalable.enable" => hints.scalable = is_enabled,
                        "vectorize.predicate.enable" => hints.predicate = is_enabled,
                        _ => hints.is_vectorized = is_enabled == Some(true),
                    }
                }
                "disable_nonforced" => hints.disables_nonforced = true,
                _ => {}
            }
            let is_consumed =
                name.starts_with("vectorize.") || name.starts_with("interleave.") || name == "isvectorized";
            hints
                .preserved_operands
                .extend((!is_consumed && name != "estimated_trip_count").then(|| operand.text.to_owned()));
        }
        hints
    }

    /// Whether the width is 1, which is how clang spells `vectorize(disable)`.
    pub fn forbids_widening(&self) -> bool {
        self.width == Some(1) && self.scalable != Some(true)
    }

    pub fn is_forced(&self) -> bool {
        self.enable == Some(true)
    }

    /// Whether a hint says how to vectorize the loop.
    pub fn is_explicit(&self) -> bool {
        self.enable.is_some() || self.width.is_some() || self.interleave.is_some()
    }

    /// Marks the loop with the back-edge branches `latches` as vectorized.
    pub fn mark_vectorized(&self, function: &mut Function, latches: impl IntoIterator<Item = Op>, may_unroll: bool) {
        let added = ["!{!\"llvm.loop.isvectorized\", i32 1}", "!{!\"llvm.loop.unroll.runtime.disable\"}"];
        let added = &added[..if may_unroll { 1 } else { 2 }];
        let id = add_node(function, self.preserved_operands.iter().map(String::as_str).chain(added.iter().copied()));
        for latch in latches {
            let attachments =
                function.with_attachment(function.origin(latch).attachments, Symbol::new(LOOP_METADATA), &id);
            function.set_attachments(latch, attachments);
        }
    }
}
