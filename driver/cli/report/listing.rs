//! The lines of all listings. An op is printed again only if a stage has changed it.

use std::fmt::{self, Write};
use std::hash::{Hash, Hasher};

use indexmap::IndexSet;
use lanefold::ir::text::LineSink;
use lanefold::ir::{Function, Op};
use lanefold::lang::RuleId;

/// A line of a function's listing, with the rule that created its op.
pub type Line = (String, Option<RuleId>);

#[derive(Clone, Default)]
struct OpRecord {
    creating_rule: Option<RuleId>,
    /// The op's key when it was last printed, and the index of that line.
    key: OpKey,
    line_index: usize,
}

/// The bytes of everything that an op's line shows.
#[derive(Clone, PartialEq, Default)]
struct OpKey(Vec<u8>);

impl Hasher for OpKey {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}

impl OpKey {
    fn set_op(&mut self, function: &Function, op: Op, depth: usize) {
        self.0.clear();
        (depth, function.descriptor(op), function.origin(op).attachments).hash(self);
        function.operands(op).for_each(|operand| (operand, function.value_name(operand)).hash(self));
        function.results(op).for_each(|result| (result, function.value_name(result), function.ty(result)).hash(self));
    }
}

#[derive(Default)]
pub struct Listings {
    /// The interned lines, since stages and functions share most of them.
    pub lines: IndexSet<Line>,
    /// By op id, for the current function.
    ops: Vec<OpRecord>,
}

impl Listings {
    pub fn begin_function(&mut self) {
        self.ops.clear();
    }

    pub fn set_creating_rule(&mut self, op: Op, rule: RuleId) {
        *self.get_record(op) = OpRecord { creating_rule: Some(rule), ..OpRecord::default() };
    }

    fn get_record(&mut self, op: Op) -> &mut OpRecord {
        let index = op.as_u32() as usize;
        if index >= self.ops.len() {
            self.ops.resize(index + 1, OpRecord::default());
        }
        &mut self.ops[index]
    }

    /// Returns the indices of the lines of `function`.
    pub fn add_listing(&mut self, function: &Function) -> Vec<usize> {
        let (line, op, key, indices) = Default::default();
        let mut writer = ListingWriter { listings: self, function, line, op, key, indices };
        let _ = function.write_listing(&mut writer);
        writer.indices
    }
}

struct ListingWriter<'w> {
    listings: &'w mut Listings,
    function: &'w Function,
    line: Line,
    /// The op that starts on the current line.
    op: Option<Op>,
    key: OpKey,
    indices: Vec<usize>,
}

impl Write for ListingWriter<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.line.0.write_str(text)
    }
}

impl LineSink for ListingWriter<'_> {
    fn begin_op(&mut self, op: Op, depth: usize) -> bool {
        let (function, record) = (self.function, self.listings.get_record(op));
        self.key.set_op(function, op, depth);
        if record.key == self.key && function.regions(op).next().is_none() && function.successors(op).len() == 0 {
            self.indices.push(record.line_index);
            return false;
        }
        record.key.0.clone_from(&self.key.0);
        (self.op, self.line.1) = (Some(op), record.creating_rule);
        true
    }

    fn end_line(&mut self) -> fmt::Result {
        let lines = &mut self.listings.lines;
        let index = lines.get_index_of(&self.line).unwrap_or_else(|| lines.insert_full(self.line.clone()).0);
        if let Some(op) = self.op.take() {
            self.listings.get_record(op).line_index = index;
        }
        self.indices.push(index);
        self.line.0.clear();
        self.line.1 = None;
        Ok(())
    }
}
