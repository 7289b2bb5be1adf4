//! `explain --dot`: graphs in Graphviz's language.

use std::collections::BTreeSet;
use std::fmt::Write;

use clap::ValueEnum;
use lanefold::engine::{EClass, Observer, Step};
use lanefold::ir::Function;
use lanefold::{Diagnostic, Library};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum GraphKind {
    /// Each function's blocks and branches
    Flow,
    /// The rules that take the program's illegal ops to legal ones
    Lowering,
    /// Each e-graph, after equality saturation
    Egraph,
}

/// Formats `text` as a left-justified Graphviz label.
fn format_label(text: &str) -> String {
    let escape = |line: &str| line.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;") + "\\l";
    format!("label=\"{}\"", text.lines().map(escape).collect::<String>())
}

/// Accumulates one Graphviz graph from the functions and rewrites that it observes.
pub struct DotWriter<'a> {
    library: &'a Library,
    graph_kind: GraphKind,
    text: String,
    cluster_count: usize,
    /// An op, a rule that replaced it, and the ops that the rule built.
    lowerings: BTreeSet<(String, &'static str, BTreeSet<&'static str>)>,
}

impl<'a> DotWriter<'a> {
    pub fn new(library: &'a Library, graph_kind: GraphKind) -> Self {
        DotWriter { library, graph_kind, text: String::new(), cluster_count: 0, lowerings: BTreeSet::new() }
    }

    fn next_cluster(&mut self) -> usize {
        self.cluster_count += 1;
        self.cluster_count
    }

    pub fn add_cfg(&mut self, function: &Function) {
        let (cluster, listing) = (self.next_cluster(), function.listing());
        let _ = writeln!(self.text, "subgraph cluster_{cluster} {{ {};", format_label(&format!("@{}", function.name)));
        let lines: Vec<_> = listing[..listing.len() - 1].iter().map(|line| &*line.0).collect();
        for (block, lines) in function.blocks(function.body()).zip(
            lines
                .chunk_by(|_, next| !next.starts_with('^'))
                .skip(usize::from(!function.block_name(function.entry()).is_empty())),
        ) {
            let format_node_id = |block: lanefold::ir::Block| format!("b{cluster}_{}", block.as_u32());
            let _ = writeln!(self.text, "{} [{}];", format_node_id(block), format_label(&lines.join("\n")));
            for to in function.terminator(block).into_iter().flat_map(|end| function.successors(end)) {
                let _ = writeln!(self.text, "{} -> {};", format_node_id(block), format_node_id(to));
            }
        }
        self.text += "}\n";
    }

    pub fn finish(mut self) -> String {
        let mut edges = BTreeSet::new();
        for (op, rule, built) in &self.lowerings {
            edges.insert(format!("\"{op}\" [style=filled];\n\"rule {rule}\" [shape=ellipse, label=\"{rule}\"];\n\"{op}\" -> \"rule {rule}\";\n"));
            edges.extend(built.iter().map(|to| format!("\"rule {rule}\" -> \"{to}\";\n")));
        }
        self.text.extend(edges);
        let direction = if self.graph_kind == GraphKind::Lowering { "LR" } else { "TB" };
        format!(
            "digraph {{\ncompound=true; rankdir={direction}; node [shape=box, fontname=monospace];\n{}}}\n",
            self.text
        )
    }
}

impl Observer for DotWriter<'_> {
    fn rewritten(&mut self, step: &Step) -> Result<(), Diagnostic> {
        if self.graph_kind == GraphKind::Lowering {
            let op = step.replaced.split(['{', '(']).next().unwrap_or_default().to_owned();
            let built = step.built.iter().map(|&op| step.function.opcode(op).name()).collect();
            self.lowerings.insert((op, self.library.rule(step.rule).name.as_str(), built));
        }
        Ok(())
    }

    fn wants_egraphs(&self) -> bool {
        self.graph_kind == GraphKind::Egraph
    }

    fn saturated(&mut self, classes: &[EClass]) {
        let graph = self.next_cluster();
        for (class, nodes) in classes.iter().enumerate() {
            let _ = write!(self.text, "subgraph cluster_{graph}_{class} {{ style=dashed;");
            for (node_index, (name, _)) in nodes.iter().enumerate() {
                let _ = write!(self.text, " n{graph}_{class}_{node_index} [{}];", format_label(name));
            }
            self.text += " }\n";
            for (node_index, child) in nodes
                .iter()
                .enumerate()
                .flat_map(|(node_index, node)| node.1.iter().map(move |child| (node_index, child)))
            {
                let edge_attributes =
                    if *child == class { String::new() } else { format!(" [lhead=cluster_{graph}_{child}]") };
                let _ = writeln!(self.text, "n{graph}_{class}_{node_index} -> n{graph}_{child}_0{edge_attributes};");
            }
        }
    }
}
