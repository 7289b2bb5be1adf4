//! Type-based alias analysis, over the `!tbaa` tags that front ends put on accesses.

use lanefold_ir::{MAX_NESTING, MetadataNode, Op};

use crate::AnalysisContext;

/// A type descriptor and an offset into that type.
type TypeOffset<'a> = (MetadataNode<'a>, i64);

/// The struct field that contains the offset, or the parent of a scalar type.
fn get_field_or_parent<'a>((ty, offset): TypeOffset<'a>) -> Option<TypeOffset<'a>> {
    let operands: Vec<_> = ty.operands().skip(1).collect();
    let fields =
        operands.chunks(2).map(|field| (field[0], field.get(1).and_then(|start| start.as_integer()).unwrap_or(0)));
    fields.rev().find(|&(_, start)| start <= offset).map(|(field, start)| (field, offset - start))
}

/// The path from the base type of `tag` to the root of its type tree.
fn get_path_to_root(tag: MetadataNode<'_>) -> Option<Vec<TypeOffset<'_>>> {
    let [base, _, offset, ..] = tag.operands().collect::<Vec<_>>()[..] else { return None };
    // The other tag formats start with a string, or put the parent before a type's name.
    base.operands().next()?.as_string()?;
    let path = std::iter::successors(Some((base, offset.as_integer()?)), |&entry| get_field_or_parent(entry));
    Some(path.take(MAX_NESTING).collect::<Vec<_>>()).filter(|path| path.len() < MAX_NESTING)
}

/// LLVM uniques equal nodes that are written twice, so this also compares the type names.
fn is_same_type(lhs: MetadataNode, rhs: MetadataNode) -> bool {
    lhs.text == rhs.text || lhs.operands().next().map(|name| name.text) == rhs.operands().next().map(|name| name.text)
}

impl AnalysisContext<'_> {
    pub(crate) fn types_may_alias(&self, first: Op, second: Op) -> bool {
        let tags = self.get_metadata(first, "!tbaa").zip(self.get_metadata(second, "!tbaa"));
        let paths = tags
            .filter(|(lhs, rhs)| lhs.text != rhs.text)
            .and_then(|(lhs, rhs)| get_path_to_root(lhs).zip(get_path_to_root(rhs)));
        let Some((lhs, rhs)) = paths else { return true };
        let path_contains = |path: &[TypeOffset], (base, base_offset): TypeOffset| {
            path.iter().any(|&(ty, offset)| is_same_type(ty, base) && (offset == base_offset || ty.text != base.text))
        };
        !is_same_type(lhs[lhs.len() - 1].0, rhs[rhs.len() - 1].0)
            || path_contains(&lhs, rhs[0])
            || path_contains(&rhs, lhs[0])
    }
}
