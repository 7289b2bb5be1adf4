//! Embeds lanefold, and adds a fact that a rule's guard asks: `cargo run --example embed`.

use lanefold::ir::{Function, Value};
use lanefold::lang::{Fact, Reach};
use lanefold::{Error, Format, Library, Pipeline, Program, Source};

const RULES: &str = "
rule divide_unsigned:
  scalar.sdiv(a, b) where is_widened(a) && is_widened(b) => scalar.udiv(a, b)
";

const PROGRAM: &str = "
define i32 @ratios(i8 %a, i8 %b, i32 %c) {
  %x = zext i8 %a to i32
  %y = zext i8 %b to i32
  %small = sdiv i32 %x, %y
  %any = sdiv i32 %c, %y
  %sum = add i32 %small, %any
  ret i32 %sum
}
";

/// Whether `value` was extended with zeros, so that its sign bit is clear.
fn is_widened(function: &Function, value: Value) -> bool {
    function.defining_op(value).is_some_and(|op| function.opcode(op).name() == "scalar.zext")
}

fn library(rules: &str) -> Result<Library, Error> {
    let mut library = lanefold::library();
    // The fact looks at another op, so its reach is the context.
    library.add_fact(Fact::new(
        "is_widened",
        "x",
        "whether a value is a zext",
        Reach::Context,
        |context, arguments| Ok(is_widened(context.function(), arguments[0].value()?).into()),
    ));
    library.load(Source::new("division.rules", rules), &mut |_, name| Err(format!("cannot import {name}")))?;
    Ok(library)
}

fn rewrite(text: &str) -> Result<String, Error> {
    let library = library(RULES)?;
    let mut program = Program::parse(&library, Source::new("ratios.ll", text), Format::Llvm)?;
    // A file's rules form a pass named after the file.
    Pipeline::new(&library, ["division"])?.run(&mut program)?;
    program.print(&library, Format::Llvm)
}

fn main() -> std::process::ExitCode {
    match rewrite(PROGRAM) {
        Ok(text) => print!("{text}"),
        Err(error) => {
            eprintln!("{error}");
            return std::process::ExitCode::FAILURE;
        }
    }
    std::process::ExitCode::SUCCESS
}

#[test]
fn only_the_division_of_widened_values_becomes_unsigned() {
    let text = rewrite(PROGRAM).unwrap();
    assert!(text.contains("%small = udiv i32 %x, %y") && text.contains("%any = sdiv i32 %c, %y"), "{text}");
}

#[test]
fn misspelled_fact_reports_location_and_hint() {
    let Err(error) = library(&RULES.replace("is_widened(b)", "is_widend(b)")) else { panic!("it loaded") };
    let [diagnostic] = error.diagnostics() else { panic!("{error}") };
    let (file, position) = diagnostic.place().unwrap();
    assert_eq!((file, position.line), ("division.rules", 3));
    assert!(diagnostic.help().unwrap().contains("is_widened"), "{error}");
}
