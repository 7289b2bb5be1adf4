//! Pairing functions with their transformed versions, and proving that these refine them.

use std::collections::{HashMap, HashSet, VecDeque};

use lanefold_check::{Counterexample, FunctionProof, ProofOptions, Solver, prove_function};
use lanefold_ir::{Diagnostic, Function, Span, SymbolKind, Traits};
use lanefold_lang::{Environment, Library};

use crate::{Pipeline, Program, Verdict};

/// A function before and after a transform.
pub struct FunctionPair<'a> {
    /// The input and the output.
    pub functions: [&'a Function; 2],
    /// The layout, the target and the settings.
    pub environment: Environment,
    /// The functions of the input.
    pub all_functions: &'a [&'a Function],
}

impl<'a> FunctionPair<'a> {
    /// Pairs each of `originals`, the input of `pipeline`, with its counterpart in `program`.
    pub fn collect(
        originals: &'a [&'a Function],
        pipeline: &Pipeline,
        program: &'a Program,
    ) -> Result<Vec<Self>, Diagnostic> {
        let engine = pipeline.engine(program);
        let create_pair = |(&original, rewritten)| {
            let environment = engine.environment(pipeline.target(program, original)?)?;
            Ok(FunctionPair { functions: [original, rewritten], environment, all_functions: originals })
        };
        // A module stage may erase functions and add others. Those with no name keep their order.
        let mut by_name: HashMap<&str, VecDeque<&Function>> = HashMap::new();
        program.module.functions().for_each(|function| by_name.entry(&function.name).or_default().push_back(function));
        let pairs =
            originals.iter().filter_map(|original| Some((original, by_name.get_mut(&original.name[..])?.pop_front()?)));
        pairs.filter(|(original, _)| original.get_symbol_kind() == SymbolKind::Definition).map(create_pair).collect()
    }

    /// Pairs each function of `before`, or only the one called `name`, with its namesake in `after`. `callees` are the
    /// functions of `before`.
    pub fn match_programs(
        library: &Library,
        [before, after]: [&'a Program; 2],
        callees: &'a [&'a Function],
        name: Option<&str>,
    ) -> Result<Vec<Self>, Diagnostic> {
        let selected =
            name.map_or(Ok(callees.to_vec()), |name| before.function(name).map(|function| vec![function]))?;
        let environment = Pipeline::of_stages(library, Vec::new()).engine(before).environment(None)?;
        let get_signature = |function: &Function| {
            (function.types(function.params(function.entry()).iter().copied()), function.results.clone())
        };
        let create_pair = |original: &'a Function| {
            let rewritten = after.function(&original.name)?;
            if get_signature(original) != get_signature(rewritten) {
                let (name, file) = (&original.name, before.source().name());
                let message = format!("`@{name}` has other parameter or result types than in {file}");
                return Err(Diagnostic::at(Span::line_from(rewritten.origin.offset), message).in_source(after.source()));
            }
            Ok(FunctionPair {
                functions: [original, rewritten],
                environment: environment.clone(),
                all_functions: callees,
            })
        };
        selected.into_iter().map(create_pair).collect()
    }

    /// Proves that the output refines the input. Returns the proof, its verdict, and the bounds or the reason.
    pub fn prove(
        &self,
        library: &Library,
        solver: &dyn Solver,
        options: &ProofOptions,
    ) -> (FunctionProof, Verdict, String) {
        if !self.is_changed() {
            return (FunctionProof::Proved, Verdict::Proved, "unchanged".into());
        }
        let proof = prove_function(library, &self.environment, self.functions, self.get_callees(), solver, options);
        let (verdict, detail) = match &proof {
            FunctionProof::Proved => (Verdict::Proved, "for all inputs".into()),
            FunctionProof::Bounded(bounds) => (Verdict::Bounded, bounds.clone()),
            FunctionProof::Unknown(reason) => (Verdict::Unknown, reason.clone()),
            FunctionProof::Refuted(counterexample) => (Verdict::Refuted, counterexample.problem.clone()),
        };
        (proof, verdict, detail)
    }

    /// Returns the error for a `proof` that has failed, at the output function.
    pub fn describe_failure(&self, proof: &FunctionProof) -> Option<Diagnostic> {
        let function = self.functions[1];
        let span = Span::line_from(function.origin.offset);
        match proof {
            FunctionProof::Refuted(counterexample) => {
                Some(describe_counterexample(span, "the second program", function, counterexample))
            }
            FunctionProof::Unknown(reason) => {
                Some(Diagnostic::at(span, format!("`@{}` could not be decided: {reason}", function.name)))
            }
            FunctionProof::Proved | FunctionProof::Bounded(_) => None,
        }
    }

    /// Returns `originals`, and the functions of `program` that a rule has created.
    pub fn list_callees(originals: &'a [Function], program: &'a Program) -> Vec<&'a Function> {
        let names: HashSet<_> = originals.iter().map(|function| &function.name).collect();
        originals.iter().chain(program.module.functions().filter(|function| !names.contains(&function.name))).collect()
    }

    /// Whether the two functions differ.
    pub fn is_changed(&self) -> bool {
        let [old, new] = self.functions;
        old.size() != new.size() || old.to_string() != new.to_string()
    }

    /// The functions that the two may call.
    pub fn get_callees(&self) -> &'a [&'a Function] {
        let has_calls = |function: &&Function| {
            let has_symbol = |opcode: lanefold_ir::Opcode| {
                opcode.def().attrs.iter().any(|attr| attr.kind == lanefold_ir::AttrKind::Symbol)
            };
            function
                .live_ops()
                .map(|op| function.opcode(op))
                .any(|opcode| opcode.is(Traits::OPAQUE) || has_symbol(opcode))
        };
        if self.functions.iter().any(has_calls) { self.all_functions } else { &[] }
    }
}

/// Returns the error that `culprit` miscompiles `function`.
pub fn describe_counterexample(
    span: Span,
    culprit: &str,
    function: &Function,
    counterexample: &Counterexample,
) -> Diagnostic {
    let error =
        Diagnostic::at(span, format!("{culprit} changes what `@{}` does: {}", function.name, counterexample.problem));
    let error = counterexample.invocation.iter().fold(error, |error, call| {
        error.with_note(match counterexample.has_undef {
            true => format!(
                "to see it, run this, then again with `before`:\nlanefold run - after{call} <<'END'\n{}END",
                counterexample.program
            ),
            false => format!("to see it, give `lanefold run` the input or the output, and: {}{call}", function.name),
        })
    });
    counterexample.hint.into_iter().fold(error, Diagnostic::with_help)
}
