//! The `run` command.

use std::io::Write;

use clap::Args;
use lanefold::check::Invocation;
use lanefold::ir::Type;
use lanefold::{Pipeline, Program};

use crate::cli::Outcome;
use crate::cli::options::{Input, Rules, is_from_mlir, parse_vscale};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    input: Input,
    /// The function to run
    function: String,
    /// Its arguments: 5, true, 1.5, poison, a vector '[1, 2]', a buffer 'i32[1, 2]' or 'i8[0; 16]', or '&1+8' for a
    /// pointer 8 bytes into the first argument's buffer
    #[arg(allow_negative_numbers = true)]
    arguments: Vec<String>,
    #[command(flatten)]
    rules: Rules,
    /// The value of vscale
    #[arg(long, value_name = "N", default_value = "1", value_parser = parse_vscale)]
    vscale: u32,
    /// Put an object in memory, in hexadecimal, with pp for a poison byte
    #[arg(long, value_name = "ADDRESS=BYTES")]
    memory: Vec<String>,
    /// The first nondeterministic values, such as the results of freezing poison [default: zeros]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    choices: Vec<u64>,
}

impl Run {
    pub fn run(self) -> Outcome {
        let input = self.input.read()?;
        let (library, (source, format)) = (self.rules.load(is_from_mlir(&input))?.library, input);
        let mut program = Program::parse(&library, source, format)?;
        // A memref has a meaning only as its descriptor.
        let lacks_meaning = |ty: Type| ty.is_declared() && library.get_representation(ty).is_err();
        if program.module.functions().any(|function| function.distinct_types().into_iter().any(lacks_meaning))
            && let Ok(lowering) = Pipeline::new(&library, [crate::cli::options::MLIR_LOWERING])
        {
            lowering.run(&mut program)?;
        }
        let invocation =
            Invocation { arguments: self.arguments, memory: self.memory, choices: self.choices, vscale: self.vscale };
        let outcome = program.run(&library, &self.function, &invocation)?;
        let buffers = outcome.buffers.iter().map(|(name, contents)| format!("{name} = {contents}"));
        let text: String = outcome.results.iter().cloned().chain(buffers).map(|line| line + "\n").collect();
        Ok(std::io::stdout().write_all((outcome.output + &text).as_bytes())?)
    }
}
