//! The `explain` command.

use std::collections::HashSet;
use std::io::Write;

use clap::Args;
use lanefold::engine::{Explanation, Observer, Step};
use lanefold::ir::Symbol;
use lanefold::lang::{RuleId, RuleKind, Stage};
use lanefold::{Diagnostic, Driver, Library, OpExplanation, OpSelection, Pipeline, Program, find_rule};

use crate::cli::dot::{DotWriter, GraphKind};
use crate::cli::options::{Input, Rules, Target};
use crate::cli::{Failure, Outcome};

#[derive(Args)]
pub struct Explain {
    #[command(flatten)]
    input: Input,
    /// Say why this rule does or does not fire [default: say how ops are lowered]
    #[arg(long, value_name = "NAME")]
    rule: Option<String>,
    /// With egraph: give the chain of rules from each term to the one that is chosen
    #[arg(long, value_name = "greedy|egraph", default_value_t, conflicts_with = "rule")]
    driver: Driver,
    /// The passes for those chains [default: the simplifier and the rules of --rules together]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    passes: Vec<String>,
    /// Draw a graph in Graphviz's language instead [default: flow]
    #[arg(long, value_name = "WHAT", num_args = 0..=1, require_equals = true, default_missing_value = "flow")]
    #[arg(conflicts_with_all = ["rule", "line", "value"])]
    dot: Option<GraphKind>,
    /// Only the op on this line [default: each op that the rule starts from, or each illegal one]
    #[arg(long, value_name = "N")]
    line: Option<usize>,
    /// Only the op with this result
    #[arg(long, value_name = "%NAME")]
    value: Option<String>,
    /// Only the ops of this function
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    #[command(flatten)]
    rules: Rules,
    #[command(flatten)]
    target: Target,
}

/// The rewrites of a function, each with the source offset of its op.
struct RewriteLog<'a> {
    library: &'a Library,
    entries: Vec<(u32, String)>,
}

impl Observer for RewriteLog<'_> {
    fn rewritten(&mut self, step: &Step) -> Result<(), Diagnostic> {
        self.entries
            .push((step.span.start, format!("{}\n  {}, greedily\n", step.replaced, self.library.rule(step.rule).name)));
        Ok(())
    }

    fn wants_chains(&self) -> bool {
        true
    }

    fn equated(&mut self, explanation: &Explanation) {
        self.entries.push((explanation.span.start, explanation.to_string()));
    }
}

impl Explain {
    fn get_selection(&self) -> OpSelection<'_> {
        OpSelection { function: self.function.as_deref(), line: self.line, value: self.value.as_deref() }
    }

    fn build_egraph_pipeline<'a>(&self, library: &'a Library) -> Outcome<Pipeline<'a>> {
        let user_rules = library
            .rules()
            .map(|id| library.rule(id))
            .filter(|rule| rule.kind == RuleKind::General && !library.is_built_in(rule.location.file));
        let sets = user_rules.map(|rule| rule.set).chain([Symbol::new(lanefold_rules::SIMPLIFY)]).collect();
        Ok(match self.passes.is_empty() {
            true => Pipeline::of_stages(library, vec![Stage::Egraph(sets)]),
            false => Pipeline::new(library, &self.passes).map_err(Failure::Usage)?.with_driver(Driver::Egraph),
        })
    }

    fn render_graph(
        &self,
        graph_kind: GraphKind,
        library: &Library,
        pipeline: &Pipeline,
        program: &Program,
    ) -> Outcome<String> {
        let (mut dot_writer, mut engine) = (DotWriter::new(library, graph_kind), pipeline.engine(program));
        for function in self.get_selection().list_functions(program)? {
            if graph_kind == GraphKind::Flow {
                dot_writer.add_cfg(function);
            } else {
                let target = pipeline.target(program, function)?;
                let result = engine.run(&mut function.clone(), pipeline.stages(), target, Some(&mut dot_writer));
                result.map_err(|errors| program.located(errors))?;
            }
        }
        Ok(dot_writer.finish())
    }

    fn explain_egraph(&self, library: &Library, pipeline: &Pipeline, program: &Program) -> Outcome<String> {
        let (mut engine, mut text, source) = (pipeline.engine(program), String::new(), program.source());
        for original in self.get_selection().list_functions(program)? {
            let (mut function, mut rewrite_log) = (original.clone(), RewriteLog { library, entries: Vec::new() });
            let target = pipeline.target(program, original)?;
            let result = engine.run(&mut function, pipeline.stages(), target, Some(&mut rewrite_log));
            result.map_err(|errors| program.located(errors))?;
            let selected = self.get_selection().list_ops(program, original).into_iter();
            let offsets: HashSet<_> = selected.map(|op| original.origin(op).offset).collect();
            for (offset, entry) in rewrite_log.entries.iter().filter(|(offset, _)| offsets.contains(offset)) {
                text += &format!("{}:{}: {entry}", source.name(), source.position(*offset).line);
            }
            let [before, after] = [engine.cost(original, target)?, engine.cost(&function, target)?];
            text += &format!("@{}: cost {before:.1}, now {after:.1}\n", original.name);
        }
        Ok(text)
    }

    pub fn run(&self) -> Outcome {
        let input = self.input.read()?;
        let mut loader = self.rules.load(crate::cli::options::is_from_mlir(&input))?;
        let (target, library) = (self.target.load(&mut loader)?, &loader.library);
        let rule = self.rule.as_ref().map(|name| find_rule(library, name)).transpose().map_err(Failure::Usage)?;
        let is_egraph = self.dot.map_or(self.driver == Driver::Egraph, |graph_kind| graph_kind == GraphKind::Egraph);
        if !is_egraph && !self.passes.is_empty() {
            return Err(Failure::Usage(Diagnostic::new("`--passes` is for `--driver egraph` and `--dot=egraph`")));
        }
        let build_pipeline = || Pipeline::new(library, rule.is_none().then_some("legalize"));
        let pipeline = self
            .target
            .configure(if is_egraph { self.build_egraph_pipeline(library)? } else { build_pipeline()? }, target)?;
        let (source, format) = input;
        let program = Program::parse(library, source, format)?;
        let text = match self.dot {
            Some(graph_kind) => self.render_graph(graph_kind, library, &pipeline, &program),
            None if is_egraph => self.explain_egraph(library, &pipeline, &program),
            None => self.explain_ops(rule, library, &pipeline, &program),
        };
        Ok(std::io::stdout().write_all(text?.as_bytes())?)
    }

    /// Explains how `rule` matches each selected op, or if it is `None`, how each op is lowered.
    fn explain_ops(
        &self,
        rule: Option<RuleId>,
        library: &Library,
        pipeline: &Pipeline,
        program: &Program,
    ) -> Outcome<String> {
        let (selection, source) = (self.get_selection(), program.source());
        let format_entry = |OpExplanation { line, op, text }| format!("{}:{line}: {op}\n{text}", source.name());
        let entries: Vec<_> = pipeline.explain_ops(program, rule, selection)?.into_iter().map(format_entry).collect();
        Ok(match (entries.is_empty(), selection.has_op_filter(), rule) {
            (false, ..) => entries.join("\n"),
            (_, true, _) => return Err(Failure::Usage(Diagnostic::new(format!("{} has no such op", source.name())))),
            (.., Some(id)) => {
                format!("{} has no op that rule `{}` starts from\n", source.name(), library.rule(id).name)
            }
            (.., None) => format!("every op in {} is legal\n", source.name()),
        })
    }
}
