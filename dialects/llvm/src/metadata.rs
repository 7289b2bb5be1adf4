//! Adding metadata nodes that need a number.

use std::fmt::NumBuffer;

use lanefold_ir::{Function, InsertionPoint, OpMetadata, Symbol};

use crate::dialect::{NEW_NODE, TEXT, opaque_ops};

pub(crate) fn new_nodes(function: &Function) -> impl Iterator<Item = &str> {
    function.new_metadata_nodes.iter().map(|&text| function.text(text))
}

/// Adds to `function` a distinct node whose first item is itself, and returns how to refer to it.
pub fn add_node<'t>(function: &mut Function, operands: impl IntoIterator<Item = &'t str>) -> String {
    let name = [NEW_NODE, function.new_metadata_nodes.len().format_into(&mut NumBuffer::new())].concat();
    let mut definition = String::with_capacity(256);
    definition.extend(["distinct !{", &name]);
    for operand in operands {
        definition.extend([", ", operand]);
    }
    definition.push('}');
    if definition.contains('\n') {
        definition = definition.replace('\n', " ");
    }
    let text = function.add_text(&definition);
    function.new_metadata_nodes.push(text);
    name
}

/// Adds at `at` the call from which on the noalias scope `scope` holds.
pub fn declare_scope(function: &mut Function, at: InsertionPoint, scope: &str, origin: OpMetadata) {
    let text = format!("call void @llvm.experimental.noalias.scope.decl(metadata !{{{scope}}})");
    let attachments = function.with_attachment(origin.attachments, Symbol::new(TEXT), &text);
    function.add_op(at, opaque_ops().call.into(), &[], &[], OpMetadata { attachments, ..origin });
}
