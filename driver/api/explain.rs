//! Explaining how a rule matches the ops of a program, and how they are lowered.

use lanefold_check::{explain_lowering, explain_rule};
use lanefold_engine::Converter;
use lanefold_ir::{Diagnostic, Function, Op};
use lanefold_lang::{Legality, Library, RuleId};

use crate::{Pipeline, Program};

/// A filter on the ops of a program. The default selects all.
#[derive(Clone, Copy, Default, Debug)]
pub struct OpSelection<'a> {
    /// The name of the function.
    pub function: Option<&'a str>,
    /// The line of the op.
    pub line: Option<usize>,
    /// The name of one of its results, with or without `%`.
    pub value: Option<&'a str>,
}

impl OpSelection<'_> {
    /// Whether it selects by line or by value.
    pub fn has_op_filter(&self) -> bool {
        self.line.is_some() || self.value.is_some()
    }

    /// The selected functions of `program`.
    pub fn list_functions<'p>(&self, program: &'p Program) -> Result<Vec<&'p Function>, Diagnostic> {
        Ok(match self.function {
            Some(name) => vec![program.function(name)?],
            None => program.module.functions().collect(),
        })
    }

    /// The selected ops of `function`.
    pub fn list_ops(&self, program: &Program, function: &Function) -> Vec<Op> {
        let is_selected = |&op: &Op| {
            let is_named = |name: &str| {
                function.results(op).any(|result| function.value_name(result) == name.trim_start_matches('%'))
            };
            self.line.is_none_or(|line| program.source().position(function.origin(op).offset).line == line)
                && self.value.is_none_or(is_named)
        };
        function.walk(function.body()).into_iter().filter(is_selected).collect()
    }
}

/// What [`Pipeline::explain_ops`] says about one op.
#[derive(Clone, Debug)]
pub struct OpExplanation {
    /// The line of the op.
    pub line: usize,
    /// The op, with types in place of its operands.
    pub op: String,
    /// The explanation.
    pub text: String,
}

/// The last rule of `library` that is called `name`.
pub fn find_rule(library: &Library, name: &str) -> Result<RuleId, Diagnostic> {
    let get_name = |id| library.rule(id).name.as_str();
    let build_unknown_error =
        || Diagnostic::new(format!("unknown rule `{name}`")).suggest(name, library.rules().map(get_name));
    library.rules().rfind(|&id| get_name(id) == name).ok_or_else(build_unknown_error)
}

impl Pipeline<'_> {
    /// Explains how `rule` matches each selected op, or if it is `None`, how each op is lowered. Without a filter on
    /// ops, it takes those that `rule` starts from, or the illegal ones.
    pub fn explain_ops(
        &self,
        program: &Program,
        rule: Option<RuleId>,
        selection: OpSelection,
    ) -> Result<Vec<OpExplanation>, Diagnostic> {
        let (library, has_op_filter, source) = (self.library, selection.has_op_filter(), program.source());
        let mut explanations = Vec::new();
        for original in selection.list_functions(program)? {
            let environment =
                self.engine(program).get_conversion_environment(original, self.target(program, original)?)?;
            let (mut function, mut converter) = (original.clone(), Converter::new(library, environment.clone(), &[]));
            for op in selection.list_ops(program, original) {
                let is_root = |id: RuleId| library.rule(id).members_for(original.opcode(op)).next().is_some();
                let mismatch = program.explain_mismatch(library, original, op);
                let mut explain = || -> Result<Option<String>, Diagnostic> {
                    let mut text = match rule {
                        _ if let Some(reasons) = &mismatch => return Ok(Some(reasons.clone())),
                        Some(id) if has_op_filter || is_root(id) => {
                            describe_rule(library, id, explain_rule(library, &environment, &mut function, op, id)?)
                        }
                        None if has_op_filter
                            || matches!(converter.check_legality(&mut function, op)?, Legality::Illegal(_)) =>
                        {
                            String::new()
                        }
                        _ => return Ok(None),
                    };
                    if environment.target.is_some() && rule.is_none_or(|id| library.rule(id).is_lowering) {
                        text += &explain_lowering(library, &mut converter, &mut function, op)?;
                    }
                    Ok(Some(text))
                };
                if let Some(text) = explain().map_err(|error| error.in_source(source))? {
                    let line = source.position(original.origin(op).offset).line;
                    explanations.push(OpExplanation { line, op: original.describe(op), text });
                }
            }
        }
        Ok(explanations)
    }
}

fn describe_rule(library: &Library, id: RuleId, result: Result<Vec<String>, Diagnostic>) -> String {
    let name = library.rule(id).name;
    match result {
        Ok(built) if built.is_empty() => format!("rule `{name}` matches, and needs no new op\n"),
        Ok(built) => format!(
            "rule `{name}` matches, and builds:\n{}",
            built.iter().flat_map(|op| ["  ", op, "\n"]).collect::<String>()
        ),
        Err(reason) => format!("rule `{name}` does not match:{}\n", reason.to_string().trim_start_matches("error:")),
    }
}
