//! Printing, and legalization for each target, preserve the semantics of generated chains of vp and masked ops.

use crate::support::property::{check_and_shrink, seeds};
use crate::support::{TARGETS, convert_format};
use fastrand::Rng;
use lanefold::check::Invocation;
use lanefold::{Format, Library, Pipeline, Program, Source};

const BUFFER_SIZE: usize = 512;

/// Instructions from the vector `%v` to the next, `%w`. Each name ends in a dot, for the number of the step.
fn generate_step(rng: &mut Rng, lanes: usize) -> String {
    let (op, predicate) = (rng.choice(["add", "mul", "xor", "smax", "udiv", "urem"]), rng.choice(["ult", "sgt", "ne"]));
    let (op, fold) = (op.unwrap(), rng.choice(["add", "umin", "or"]).unwrap());
    let predicated = |call: &str| {
        format!("%r. = call V {call}, M %m., i32 %n.) \n %w. = call V @llvm.vp.merge(M %m., V %r., V %v., i32 %n.)")
    };
    let store = |call: &str| format!("call void {call} \n %w. = xor V %v., %x.");
    let work = match rng.u8(..12) {
        0..3 => predicated(&format!("@llvm.vp.{op}(V %v., V %odd.")),
        3 => predicated("@llvm.vp.load(ptr align 1 %at."),
        4 => predicated("@llvm.experimental.vp.strided.load(ptr align 1 %at., i64 3"),
        5 => format!(
            "%r. = call T @llvm.vp.reduce.{fold}(T 9, V %v., M %m., i32 %n.) \n %w. = insertelement V %x., T %r., i64 0"
        ),
        6 => "%w. = call V @llvm.masked.gather(<N x ptr> align 1 %ps., M %m., V %v.)".into(),
        7 => "%w. = call V @llvm.masked.expandload(ptr align 1 %at., M %m., V %v.)".into(),
        8 => store("@llvm.vp.store(V %v., ptr align 1 %at., M %m., i32 %n.)"),
        9 => store("@llvm.masked.store(V %v., ptr align 1 %at., M %m.)"),
        10 => store("@llvm.masked.scatter(V %v., <N x ptr> align 1 %ps., M %m.)"),
        _ => store("@llvm.masked.compressstore(V %v., ptr align 1 %at., M %m.)"),
    };
    format!(
        "%from. = getelementptr i8, ptr %p, i64 {} \n %at. = getelementptr i8, ptr %p, i64 {}
         %x. = load V, ptr %from., align 1 \n %odd. = or V %x., splat (T 1) \n %low. = and V %x., splat (T 15)
         %ps. = getelementptr T, ptr %at., V %low. \n %m. = icmp {} V %low., splat (T {})
         %byte. = load i8, ptr %from. \n %wide. = zext i8 %byte. to i32 \n %n. = urem i32 %wide., {} \n {work} \n",
        rng.u8(..),
        rng.u8(..),
        predicate.unwrap(),
        rng.u8(..17),
        lanes + 1
    )
}

fn build_module(steps: &[String], lanes: usize, lane: &str) -> String {
    let numbered = |(index, step): (usize, &String)| {
        let name = regex::Regex::new(r"%(\w+)\.").unwrap();
        name.replace_all(&step.replace("%w.", &format!("%v{}", index + 1)), format!("%${{1}}{index}")).into_owned()
    };
    let body: String = steps.iter().enumerate().map(numbered).collect();
    let text = format!(
        "define void @f(ptr %p) {{\n%v0 = load V, ptr %p, align 1\n{body}store V %v{}, ptr %p, align 1\nret void\n}}\n",
        steps.len()
    );
    text.replace('V', "<N x T>").replace('M', "<N x i1>").replace('N', &lanes.to_string()).replace('T', lane)
}

fn interpret(library: &Library, text: &str, bytes: &[i8]) -> Result<String, String> {
    let program =
        Program::parse(library, Source::new("in.ll", text), Format::Llvm).map_err(|error| error.to_string())?;
    let call = Invocation { arguments: vec![format!("i8{bytes:?}")], ..Invocation::default() };
    Ok(program.run(library, "f", &call).map_err(|error| error.to_string())?.buffers.remove(0).1)
}

fn compile_and_run(text: &str, flags: &str, bytes: &[i8]) -> String {
    let main = format!(
        "int printf(const char *, ...); void f(void *); signed char p[] = {{{}}};
         int main(void) {{ f(p); for (int i = 0; i < {BUFFER_SIZE}; i++) printf(i ? \", %d\" : \"i8[%d\", p[i]); printf(\"]\"); }}",
        lanefold::ir::text::commas(bytes)
    );
    let directory = crate::support::TestDirectory::new().with_file("f.ll", text).with_file("main.c", main);
    directory.run_program("clang-22", &format!("-w -O2 {flags} f.ll main.c -o program"), "").assert_success();
    directory.run_program(directory.path("program").to_str().unwrap(), "", "").assert_success()
}

#[test]
fn legalization_preserves_semantics_on_every_target() {
    let library = lanefold::library();
    for seed in seeds(24) {
        let mut rng = Rng::with_seed(seed);
        let (lanes, lane) = (rng.choice([2, 3, 4, 8, 16]).unwrap(), rng.choice(["i8", "i16", "i32", "i64"]).unwrap());
        let (steps, bytes): (Vec<_>, Vec<_>) =
            ((0..8).map(|_| generate_step(&mut rng, lanes)).collect(), (0..BUFFER_SIZE).map(|_| rng.i8(..)).collect());
        let check = |text: &str| {
            let (expected, lf_text) =
                (interpret(&library, text, &bytes)?, convert_format(text, Format::Llvm, Format::Lanefold));
            let compare = |label: &str, actual: String| {
                (actual == expected)
                    .then_some(())
                    .ok_or_else(|| format!("seed {seed}, {label}: {actual}\nis not {expected}"))
            };
            compare(
                "printed",
                interpret(&library, &convert_format(&lf_text, Format::Lanefold, Format::Llvm), &bytes)?,
            )?;
            for target in TARGETS {
                let pipeline =
                    Pipeline::new(&library, ["legalize"]).unwrap().with_target(library.find_target(target).unwrap());
                let mut legal = Vec::new();
                pipeline
                    .stream(&Source::new("in.ll", text), Format::Llvm, Format::Llvm, &mut legal)
                    .map_err(|error| error.to_string())?;
                let legal = String::from_utf8(legal).unwrap();
                compare(target, interpret(&library, &legal, &bytes)?)?;
                if cfg!(all(feature = "oracles", target_arch = "x86_64"))
                    && target == ["scalar", "sse2", "avx2"][seed as usize % 3]
                {
                    compare(
                        "compiled",
                        compile_and_run(&legal, if target == "avx2" { "-march=x86-64-v3" } else { "" }, &bytes),
                    )?;
                }
            }
            Ok(())
        };
        check_and_shrink("chain.ll", steps, |steps| build_module(steps, lanes, lane), check);
    }
}

#[test]
fn shrinking_finds_minimal_failing_input() {
    let check = |text: &str| if text.contains('c') && text.contains('x') { Err("both".into()) } else { Ok(()) };
    let shrink = || check_and_shrink("shrunk.txt", ('a'..='z').collect(), |parts| parts.iter().collect(), check);
    assert!(std::panic::catch_unwind(shrink).is_err());
    assert_eq!(std::fs::read_to_string(concat!(env!("CARGO_TARGET_TMPDIR"), "/shrunk.txt")).unwrap(), "cx");
}
