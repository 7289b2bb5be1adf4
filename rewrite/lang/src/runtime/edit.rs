//! What a right side can do besides building ops where its root stands.

use hashbrown::HashMap;
use lanefold_ir::{InsertionPoint, Op, Value, Values};
use strum::{EnumIter, IntoStaticStr};

use super::builder::Builder;
use crate::RuleValue;

/// A change to ops other than the root.
#[derive(Clone, Copy, PartialEq, Eq, Debug, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Edit {
    /// `replace(old, new)`: the ops that were there before this rule use `new` for `old`.
    Replace,
    /// `replace_inside(owner, old, new)`: the same, but only for the ops that `owner` holds.
    ReplaceInside,
    /// `replace_outside(owner, old, new)`: the same, but only for the others.
    ReplaceOutside,
    /// `erase(op)`.
    Erase,
    /// `drop_flags(op, flags)`.
    DropFlags,
    /// `drop_metadata(op, kinds)`.
    DropMetadata,
    /// `merge_metadata(op, other)`: keeps only the metadata of `op` that is also valid for `other`.
    MergeMetadata,
    /// `inline(region)`: moves the ops of a region that has no parameters here, and returns the yielded values.
    Inline,
    /// `move(ops)`: moves those ops here.
    Move,
    /// `recompute(x, ops, pairs)`: copies `ops` here, with the second of each pair for the first, and gives `x`'s copy.
    Recompute,
    /// `inline_function(name, arguments)`: copies the body of a function here, and returns its results.
    InlineFunction,
    /// `create_function(name, parameter_types, |parameters..| results)`: adds a private function.
    CreateFunction,
    /// `create_public_function(name, parameter_types, |parameters..| results)`: adds one that other modules can call.
    CreatePublicFunction,
    /// `declare_function(name, parameter_types, result_types)`: adds an external function, unless the name is taken.
    DeclareFunction,
    /// `create_global(name, constant)`: adds a private global variable.
    CreateGlobal,
    /// `clone_symbol(name, new_name)`: adds a private copy of a function or a global.
    CloneSymbol,
    /// `erase_symbol(name)`.
    EraseSymbol,
}

impl Edit {
    /// Whether it needs the symbol table of the module.
    pub(crate) fn is_on_symbols(self) -> bool {
        use Edit::*;
        matches!(
            self,
            InlineFunction
                | CreateFunction
                | CreatePublicFunction
                | DeclareFunction
                | CreateGlobal
                | CloneSymbol
                | EraseSymbol
        )
    }

    pub(crate) fn arity(self) -> usize {
        match self {
            Edit::Erase | Edit::Inline | Edit::Move | Edit::EraseSymbol => 1,
            Edit::InlineFunction | Edit::CreateGlobal | Edit::CloneSymbol => 2,
            Edit::CreateFunction | Edit::CreatePublicFunction | Edit::DeclareFunction => 3,
            Edit::Replace | Edit::DropFlags | Edit::DropMetadata | Edit::MergeMetadata => 2,
            Edit::ReplaceInside | Edit::ReplaceOutside | Edit::Recompute => 3,
        }
    }
}

impl Builder<'_> {
    pub fn apply_edit(&mut self, edit: Edit, arguments: &[RuleValue]) -> Result<RuleValue, String> {
        let name = <&str>::from(edit);
        let insertion_point = self.insertion_point.ok_or_else(|| format!("a condition cannot call `{name}`"))?;
        if arguments.len() != edit.arity() {
            return Err(format!("`{name}` takes {} argument(s)", edit.arity()));
        }
        match (edit, arguments) {
            (Edit::Replace, [old, new]) => self.replace(None, old, new)?,
            (Edit::ReplaceInside | Edit::ReplaceOutside, [owner, old, new]) => {
                self.replace(Some((owner.to_op(self.function)?, edit == Edit::ReplaceInside)), old, new)?
            }
            (Edit::Erase, [op]) => {
                let op = op.to_op(self.function)?;
                if self.root.is_some_and(|root| root == op || self.function.is_proper_ancestor(op, root)) {
                    return Err("a rule cannot erase its own root".into());
                }
                self.function.erase(op);
            }
            (Edit::DropFlags, [op, RuleValue::Flags(flags)]) => {
                let op = op.to_op(self.function)?;
                let mut descriptor = self.function.descriptor(op);
                descriptor.flags -= *flags;
                self.function.set_descriptor(op, descriptor);
            }
            (Edit::DropMetadata, [op, kinds @ RuleValue::Metadata(_)]) => {
                let op = op.to_op(self.function)?;
                let attachments = self
                    .function
                    .filter_attachments(self.function.origin(op).attachments, |key| !kinds.selects_metadata(key));
                self.function.set_attachments(op, attachments);
            }
            (Edit::MergeMetadata, [op, other]) => {
                let (op, other) = (op.to_op(self.function)?, other.to_op(self.function)?);
                self.function.intersect_metadata(op, other);
            }
            (Edit::Inline, [RuleValue::Region(block)])
                if self.function.params(*block).is_empty() && self.function.next_block(*block).is_none() =>
            {
                let mut ops: Vec<Op> = self.function.ops(*block).collect();
                let yielded: Values = ops.pop().into_iter().flat_map(|end| self.function.operands(end)).collect();
                ops.into_iter().for_each(|op| self.function.move_op(op, insertion_point));
                return Ok(yielded.into_iter().map(RuleValue::Value).collect());
            }
            (Edit::Move, [ops]) => {
                for op in ops.items()? {
                    let op = op.to_op(self.function)?;
                    let parent = match insertion_point {
                        InsertionPoint::Before(next_op) => Some(next_op),
                        InsertionPoint::End(block) => self.function.owner(block),
                    };
                    if parent.is_some_and(|parent| parent == op || self.function.is_proper_ancestor(op, parent)) {
                        return Err("an op cannot move before or into itself".into());
                    }
                    self.function.move_op(op, insertion_point);
                }
            }
            (Edit::Recompute, [outputs, ops, pairs]) => {
                let mut copies = HashMap::new();
                for pair in pairs.items()? {
                    let [old, new] = pair.items()? else { return pair.report_mismatch("a pair of values") };
                    let old = old.value()?;
                    copies.insert(old, self.convert(new, self.function.ty(old), "a pair has")?);
                }
                for op in ops.items()? {
                    self.function.copy_op(op.to_op(self.function)?, insertion_point, &mut copies);
                }
                let copy = |x: &RuleValue| x.value().map(|x: Value| RuleValue::Value(*copies.get(&x).unwrap_or(&x)));
                return if let RuleValue::List(all) = outputs { all.iter().map(copy).collect() } else { copy(outputs) };
            }
            (Edit::Inline, _) => return arguments[0].report_mismatch("a region of one block with no parameters"),
            (Edit::DropMetadata, _) => return arguments[1].report_mismatch("metadata"),
            _ => return arguments[1].report_mismatch("flags"),
        }
        Ok(RuleValue::unit())
    }

    /// `within` is an op, and whether the users to change are those that it holds.
    fn replace(&mut self, within: Option<(Op, bool)>, old: &RuleValue, new: &RuleValue) -> Result<(), String> {
        let (old, bound) = (old.value()?, self.first_new_op);
        let new = self.convert(new, self.function.ty(old), "the replacement is")?;
        self.function.replace_uses_if(old, new, |function, user| {
            (user.as_u32() as usize) < bound
                && within.is_none_or(|(owner, is_inside)| function.is_proper_ancestor(owner, user) == is_inside)
        });
        Ok(())
    }
}
