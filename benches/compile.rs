//! The time and peak memory of each command, format and the Rust API, beside LLVM's tools, on one core.
//!
//! `cargo bench --bench compile [WORKLOAD]` needs LLVM 22 with clang and MLIR, z3, GNU `time` and `taskset`. It prints a
//! Markdown table.

mod support;

use std::{env, fs};

use lanefold::{Format, Pipeline, Program, Source};
use support::{BenchResult, LANEFOLD, SCALAR_C, measure, run_command_line};

const EXPAND: &str =
    "opt-22 -passes=pre-isel-intrinsic-lowering,function(scalarize-masked-mem-intrin) -S in.ll -o out.ll";
/// The flag that makes this program legalize `in.ll` through the API, so that it is measured as a separate process.
const API: &str = "--through-api";

/// A name, the input generator, the baseline command if any, and the arguments of each lanefold command.
type Workload = (&'static str, fn() -> BenchResult<()>, &'static str, &'static [&'static str]);
const LEGALIZE: &[&str] = &["legalize in.ll -o out.ll", "legalize in.lf -o out.lf", API];
const SIMPLIFY: &[&str] = &["opt --simplify in.ll -o out.ll", "opt --simplify --driver egraph in.ll -o out.ll"];
const VECTORIZE: &str = "opt-22 -passes=loop-vectorize -S in.ll -o out.ll";
const WORKLOADS: &[Workload] = &[
    ("2,000 functions of 50 `vp` ops", || write_module(generate_vp_op, 2000, 50), EXPAND, LEGALIZE),
    ("2,000 functions of 8 masked accesses", || write_module(generate_masked_access, 2000, 8), EXPAND, LEGALIZE),
    ("One function of 4,000 masked accesses", || write_module(generate_masked_access, 1, 4000), EXPAND, LEGALIZE),
    (
        "One function of 2 masked accesses",
        || write_module(generate_masked_access, 1, 2),
        EXPAND,
        &["legalize in.ll -o out.ll", "explain in.ll"],
    ),
    (
        "680 loops",
        || write_loops_input(40),
        VECTORIZE,
        &["vectorize in.ll -o out.ll", "vectorize in.ll -o out.ll --report out.html"],
    ),
    ("17 loops", || write_loops_input(1), VECTORIZE, &["vectorize in.ll -o out.ll"]),
    (
        "500 functions of 50 integer ops",
        || write_module(generate_integer_op, 500, 50),
        "opt-22 -passes=instcombine -S in.ll -o out.ll",
        SIMPLIFY,
    ),
    (
        "500 MLIR functions of 100 ops",
        write_arith_input,
        "mlir-opt-22 --canonicalize in.mlir -o out.mlir",
        &["opt --rules arith.rules in.mlir -o out.mlir"],
    ),
    ("200,000 iterations", write_interpreter_input, "lli-22 -force-interpreter in.ll", &["run in.ll main"]),
    ("Two rules", write_dsp_rules, "", &["test dsp.rules", "check --no-cache dsp.rules"]),
];

/// Generates one op of a chain of VP ops, from `%v{index}` to the next value.
fn generate_vp_op(index: usize, element_type: &str) -> String {
    let op = ["add", "mul", "xor", "sdiv", "sub", "and", "urem", "shl"][index % 8];
    format!("%v{} = call V @llvm.vp.{op}.v8{element_type}(V %v{index}, V %v0, <8 x i1> %m, i32 %n)", index + 1)
}

/// Generates one masked access, from `%v{index}` to the next value.
fn generate_masked_access(index: usize, element_type: &str) -> String {
    let (access_kind, address, suffix) = match index % 4 {
        0 => ("load", "ptr align 1 %p", "p0"),
        1 => ("store", "ptr align 1 %p", "p0"),
        2 => ("gather", "<8 x ptr> align 1 %ps", "v8p0"),
        _ => ("scatter", "<8 x ptr> align 1 %ps", "v8p0"),
    };
    let (callee, next) = (format!("@llvm.masked.{access_kind}.v8{element_type}.{suffix}"), index + 1);
    if matches!(access_kind, "load" | "gather") {
        format!("%v{next} = call V {callee}({address}, <8 x i1> %m, V %v{index})")
    } else {
        format!("call void {callee}(V %v{index}, {address}, <8 x i1> %m)\n  %v{next} = add V %v{index}, %v0")
    }
}

/// Generates one integer op. Some of these ops simplify by an algebraic identity.
fn generate_integer_op(index: usize, element_type: &str) -> String {
    let (op, earlier_value) = (["add", "xor", "mul", "and", "sub", "or", "shl"][index % 7], format!("%v{}", index / 2));
    let other = if index.is_multiple_of(3) || op == "shl" {
        format!("splat ({element_type} {})", index % 5)
    } else {
        earlier_value
    };
    format!("%v{} = {op} V %v{index}, {other}", index + 1)
}

fn write_loops_input(copies: usize) -> BenchResult<()> {
    let copy_loops = |number| {
        include_str!("programs/loops.c").replace("void name(", &format!("void name##{number}(")) + "#undef LOOP\n"
    };
    fs::write("in.c", (0..copies).map(copy_loops).collect::<String>())?;
    run_command_line("clang-22", &format!("{SCALAR_C} -DBASIC_LOOPS_ONLY -march=x86-64-v3 in.c -o in.ll")).map(drop)
}

fn write_arith_input() -> BenchResult<()> {
    let format_op = |index: usize| {
        let op = ["addi", "xori", "muli", "subi", "ori"][index % 5];
        let other = if index.is_multiple_of(3) { format!("%c{}", index % 4) } else { format!("%v{}", index / 2) };
        format!("%v{} = arith.{op} %v{index}, {other} : i32\n", index + 1)
    };
    let body: String = (0..4)
        .map(|value| format!("%c{value} = arith.constant {value} : i32\n"))
        .chain((0..100).map(format_op))
        .collect();
    let format_function = |number| format!("func.func @f{number}(%v0: i32) -> i32 {{\n{body}return %v100 : i32\n}}\n");
    fs::write("custom.mlir", (0..500).map(format_function).collect::<String>())?;
    fs::write("arith.rules", include_str!("../examples/mlir/arith.rules"))?;
    run_command_line("mlir-opt-22", "--mlir-print-op-generic custom.mlir -o in.mlir").map(drop)
}

fn write_interpreter_input() -> BenchResult<()> {
    let source = "int main(void) { unsigned x = 1, seen[64]; for (int i = 0; i < 64; i++) seen[i] = i;
        for (int i = 0; i < 200000; i++) x = x * 31 + seen[i & 63], seen[x & 63] = x >> 3;
        return x == 7; }";
    fs::write("in.c", source)?;
    run_command_line("clang-22", "-O1 -S -emit-llvm in.c -o in.ll").map(drop)
}

fn write_dsp_rules() -> BenchResult<()> {
    Ok(fs::write("dsp.rules", include_str!("../examples/dsp/dsp.rules"))?)
}

fn write_module(step: fn(usize, &str) -> String, functions: usize, steps: usize) -> BenchResult<()> {
    let format_function = |number: usize| {
        let element_type = ["i32", "i64", "i16", "i8"][number % 4];
        let body: String = (0..steps).map(|index| format!("  {}\n", step(index, element_type))).collect();
        format!(
            "define V @f{number}(V %v0, ptr %p, <8 x ptr> %ps, <8 x i1> %m, i32 %n) {{\n{body}  ret V %v{steps}\n}}\n"
        )
        .replace('V', &format!("<8 x {element_type}>"))
    };
    fs::write(
        "in.ll",
        "target triple = \"x86_64-unknown-linux-gnu\"\n".to_owned()
            + &(0..functions).map(format_function).collect::<String>(),
    )?;
    run_command_line(LANEFOLD, "opt in.ll -o in.lf").map(drop)
}

/// Reads, rewrites and writes a whole module in memory.
fn legalize_through_api() -> BenchResult<()> {
    let library = lanefold::library();
    let mut program = Program::parse(&library, Source::new("in.ll", fs::read_to_string("in.ll")?), Format::Llvm)?;
    Pipeline::new(&library, ["legalize"])?.run(&mut program)?;
    Ok(fs::write("out.ll", program.print(&library, Format::Llvm)?)?)
}

fn main() -> BenchResult<()> {
    if env::args().any(|argument| argument == API) {
        return legalize_through_api();
    }
    let (name_filter, current_executable, _directory) = (
        support::get_name_filter(),
        env::current_exe()?.display().to_string(),
        support::enter_pinned_temp_directory()?,
    );
    println!("| Input | Peer | Ours | Time and memory | Speed |\n|---|---|---|---|--:|");
    for (name, prepare, baseline_command, commands) in
        WORKLOADS.iter().filter(|workload| workload.0.contains(&name_filter))
    {
        prepare()?;
        let baseline = baseline_command
            .split_once(' ')
            .map(|(program, arguments)| measure(program, arguments).map(|measurement| (program, measurement)))
            .transpose()?;
        let mut row_prefix = format!(
            "{name} | {}",
            baseline.as_ref().map_or(String::new(), |(program, measurement)| format!("`{program}`: {}", measurement.1))
        );
        for &command in *commands {
            let (seconds, summary) = measure(if command == API { &current_executable } else { LANEFOLD }, command)?;
            let ratio =
                baseline.as_ref().map_or(String::new(), |(_, measurement)| format!("{:.2}x", measurement.0 / seconds));
            let words: Vec<_> = command.split(' ').filter(|word| *word != "-o" && !word.starts_with("out.")).collect();
            let label = if command == API { "Rust API".into() } else { format!("`{}`", words.join(" ")) };
            println!("| {} | {label} | {summary} | {ratio} |", std::mem::replace(&mut row_prefix, "|".into()));
        }
    }
    Ok(())
}
