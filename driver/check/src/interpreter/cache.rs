//! What a run remembers about each function: compiled segments, resolved callees and the storage of finished calls.

use std::cell::{Cell, OnceCell, RefCell};

use lanefold_ir::semantics::{ExecutionState, ScalarValues};
use lanefold_ir::{Function, Op};

use super::Frame;
use super::compile::compile_segment;
use super::segment::Segment;

/// The number of times that an op is interpreted before it is compiled, which costs about as much.
const COMPILE_THRESHOLD: u32 = 16;

#[derive(Default)]
pub struct OpCache {
    execution_count: Cell<u32>,
    /// The segment that starts at the op; `None` if the op cannot be compiled.
    segment: OnceCell<Option<Box<Segment>>>,
    /// The index of the function that a direct call runs.
    pub callee: Cell<Option<usize>>,
}

impl OpCache {
    /// Counts an execution of `op`, and returns the segment that starts at it once it is hot.
    #[inline]
    pub fn get_segment(&self, frame: &Frame, state: &ExecutionState, op: Op) -> Option<&Segment> {
        if self.execution_count.get() < COMPILE_THRESHOLD {
            self.execution_count.update(|count| count + 1);
            return None;
        }
        self.segment.get_or_init(|| compile_segment(frame, state, op).map(Box::new)).as_deref()
    }
}

pub struct FunctionCache {
    /// By op id.
    ops: Vec<OpCache>,
    /// The value tables of finished calls, whose entries are empty but keep their capacity.
    spare_tables: RefCell<Vec<Vec<ScalarValues>>>,
}

impl FunctionCache {
    pub fn new(function: &Function) -> FunctionCache {
        let ops = std::iter::repeat_with(OpCache::default).take(function.op_bound()).collect();
        FunctionCache { ops, spare_tables: RefCell::default() }
    }

    #[inline]
    pub fn get_op(&self, op: Op) -> &OpCache {
        &self.ops[op.as_u32() as usize]
    }

    pub fn take_table(&self) -> Option<Vec<ScalarValues>> {
        self.spare_tables.borrow_mut().pop()
    }

    pub fn recycle_table(&self, mut table: Vec<ScalarValues>) {
        table.iter_mut().for_each(Vec::clear);
        self.spare_tables.borrow_mut().push(table);
    }
}
