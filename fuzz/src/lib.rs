//! The bodies of the fuzz targets. An error is acceptable; a panic, a hang or a stack overflow is a bug.

use std::sync::LazyLock;

use lanefold::lang::Stage;
use lanefold::{Error, Format, Library, Pipeline, Program, Source};

static LIBRARY: LazyLock<Library> = LazyLock::new(lanefold::library);
static LEGALIZER: LazyLock<Library> = LazyLock::new(|| lanefold::library_of(&[]));

fn transform(library: &Library, pipeline: Pipeline, target: &str, text: &str, format: Format) -> Result<(), Error> {
    let mut program = Program::parse(library, Source::new("in", text), format)?;
    program.print(library, Format::Lanefold)?;
    pipeline.with_target(library.find_target(target)?).run(&mut program)?;
    program.print(library, format).map(drop)
}

/// Parses `text`, runs a pass for a target, both selected by its length, and prints the result.
pub fn fuzz_program(text: &str, format: Format) {
    let target = ["avx2", "sse2", "sve", "rvv", "scalar"][text.len() % 5];
    let pass = ["vectorize", "legalize", "simplify"][text.len() % 3];
    let pipeline = Pipeline::new(&LIBRARY, [pass]).unwrap();
    transform(&LIBRARY, pipeline, target, text, format).map_err(|error| error.to_string()).ok();
}

/// Loads a rule file, and applies it to an example greedily and in a conversion to the last target.
pub fn fuzz_rules(text: &str) {
    let mut library = LEGALIZER.clone();
    let loaded = library.load(Source::new("in.rules", text), &mut |_, _| Err("no imports".into()));
    if loaded.map_err(|error| error.to_string()).is_ok() {
        let target = library.targets().next_back().map(|id| library.target(id).name.as_str()).unwrap();
        let stages = [vec![Stage::Greedy(Vec::new())], library.find_pass("legalize").unwrap()].concat();
        let (pipeline, example) = (Pipeline::of_stages(&library, stages), include_str!("../../examples/divide.ll"));
        transform(&library, pipeline, target, example, Format::Llvm).map_err(|error| error.to_string()).ok();
    }
}
