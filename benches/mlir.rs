//! Measures lanefold beside MLIR's own lowering: the run time of kernels, and the time and memory to lower a large module.
//!
//! `cargo bench --bench mlir [NAME]` needs LLVM 22 with clang and MLIR, GNU `time` and `taskset`. It prints Markdown tables.

mod support;

use std::fs;

use support::{BenchResult, LANEFOLD, measure, run_command_line};

const KERNELS: &str = include_str!("programs/kernels.mlir");
const MLIR_LOWERING: &str = "--mlir-disable-threading --pass-pipeline=builtin.module(func.func(lower-vector-mask,\
    lower-vector-multi-reduction,convert-vector-to-scf),expand-strided-metadata,lower-affine,convert-scf-to-cf,\
    convert-vector-to-llvm,convert-to-llvm,reconcile-unrealized-casts) in.mlir -o lowered.mlir";
const MLIR_TRANSLATION: &str = "--mlir-to-llvmir lowered.mlir -o theirs.ll";
const MODULE_OP_COUNT: usize = 200_000;

fn list_kernel_names() -> impl Iterator<Item = &'static str> {
    KERNELS.lines().filter_map(|line| line.strip_prefix("func.func @")?.split('(').next())
}

/// Returns a C function that the timer can call, and that passes the descriptors of its buffers to the kernel `name`.
fn generate_caller(name: &str) -> String {
    let [parameters, out, a, b] =
        ["void *, void *, long, long, long", "out, out, 0, n, 1", "a, a, 0, n, 1", "b, b, 0, n, 1"];
    format!(
        "void {name}({parameters}, {parameters}, {parameters});
         void time_{name}(void *out, void *a, void *b, long n) {{ {name}({out}, {a}, {b}); }}\n"
    )
}

fn measure_kernels(names: &[&str]) -> BenchResult<()> {
    fs::write("in.mlir", KERNELS)?;
    fs::write("timer.c", include_str!("programs/timer.c"))?;
    fs::write("callers.c", list_kernel_names().map(generate_caller).collect::<String>())?;
    run_command_line("clang-22", "-O2 timer.c -o timer")?;
    run_command_line("mlir-opt-22", MLIR_LOWERING)?;
    run_command_line("mlir-translate-22", MLIR_TRANSLATION)?;
    run_command_line(LANEFOLD, "vectorize --target avx2 in.mlir -o ours.ll")?;
    for side in ["theirs", "ours"] {
        run_command_line(
            "clang-22",
            &format!("-w -O3 -march=x86-64-v3 -shared -fPIC {side}.ll callers.c -o {side}.so"),
        )?;
    }
    println!("| Kernel | Speed |\n|---|--:|");
    let mut logarithm_sum = 0.0;
    for name in names {
        let times = run_command_line("./timer", &format!("./theirs.so ./ours.so time_{name} 50 1000"))?;
        let (theirs, ours) = times.split_once(' ').ok_or("the timer printed no times")?;
        let ratio = theirs.parse::<f64>()? / ours.parse::<f64>()?;
        logarithm_sum += ratio.ln();
        println!("| `{name}` | {ratio:.2} |");
    }
    println!("| **Geometric mean** | {:.2} |\n", (logarithm_sum / names.len() as f64).exp());
    Ok(())
}

/// Lowers a module of renamed copies of the kernels.
fn measure_large_module() -> BenchResult<()> {
    let op_count = KERNELS
        .lines()
        .filter(|line| line.starts_with("  ") && !line.trim_start().starts_with(['}', ':', 'i']))
        .count();
    let copies = (0..MODULE_OP_COUNT.div_ceil(op_count))
        .map(|index| KERNELS.replace("func.func @", &format!("func.func @copy{index}_")));
    fs::write("in.mlir", copies.collect::<String>())?;
    let steps = [measure("mlir-opt-22", MLIR_LOWERING)?, measure("mlir-translate-22", MLIR_TRANSLATION)?];
    let (seconds, summary) = measure(LANEFOLD, "legalize --target avx2 in.mlir -o ours.ll")?;
    println!("| `mlir-opt` | `mlir-translate` | `lanefold legalize` | Speed |\n|---|---|---|--:|");
    println!("| {} | {} | {summary} | {:.1}x |", steps[0].1, steps[1].1, (steps[0].0 + steps[1].0) / seconds);
    Ok(())
}

fn main() -> BenchResult<()> {
    let (name_filter, _directory) = (support::get_name_filter(), support::enter_pinned_temp_directory()?);
    let names = Vec::from_iter(list_kernel_names().filter(|name| name.contains(&name_filter)));
    if !names.is_empty() {
        measure_kernels(&names)?;
    }
    if "module".contains(&name_filter) { measure_large_module() } else { Ok(()) }
}
