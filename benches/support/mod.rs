//! Process execution and timing for the benchmarks.
#![allow(dead_code, reason = "each benchmark uses its own part")]

use std::error::Error;
use std::ffi::OsStr;
use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub type BenchResult<T> = Result<T, Box<dyn Error>>;

pub const LANEFOLD: &str = env!("CARGO_BIN_EXE_lanefold");
/// The targets that the host can execute, each with its clang `-march` flag.
pub const TARGETS: [(&str, &str); 2] = [("sse2", "-march=x86-64"), ("avx2", "-march=x86-64-v3")];

/// The clang flags that produce the scalar IR that `lanefold cc` passes to `vectorize`.
pub const SCALAR_C: &str = "-O3 -flto=thin -S -emit-llvm";

/// A command is repeated until `TIME_BUDGET` or `MAX_RUNS` is reached. The minimum time is reported.
const TIME_BUDGET: Duration = Duration::from_secs(2);
const MAX_RUNS: usize = 50;

/// Runs `program` with `arguments`, and returns its standard output.
pub fn run(program: impl AsRef<OsStr>, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> BenchResult<String> {
    let name = program.as_ref().display();
    let output = Command::new(&program).args(arguments).stderr(Stdio::inherit()).output();
    let output = output.map_err(|error| format!("cannot run {name}: {error}"))?;
    if output.status.success() { Ok(String::from_utf8(output.stdout)?) } else { Err(format!("{name} failed").into()) }
}

/// Runs `program` with whitespace-separated `arguments`.
pub fn run_command_line(program: &str, arguments: &str) -> BenchResult<String> {
    run(program, arguments.split_whitespace())
}

/// Changes to a new temporary directory, and pins this process and its children to the first allowed core.
pub fn enter_pinned_temp_directory() -> BenchResult<tempfile::TempDir> {
    let (id, directory) = (std::process::id().to_string(), tempfile::tempdir()?);
    std::env::set_current_dir(&directory)?;
    let affinity = run("taskset", ["-cp", &id])?;
    let first_core = affinity.rsplit(' ').next().and_then(|cores| cores.trim().split([',', '-']).next());
    run("taskset", ["-cp", first_core.unwrap_or("0"), &id]).map(|_| directory)
}

/// Returns the argument after `--`, which filters the benchmark's cases by name.
pub fn get_name_filter() -> String {
    std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default()
}

/// Returns the minimum wall time in seconds, and that time and the peak memory as text.
pub fn measure(program: &str, arguments: &str) -> BenchResult<(f64, String)> {
    run("time", ["-f", "%M", "-o", "peak", program].into_iter().chain(arguments.split(' ')))?;
    let (peak_mib, start) = (fs::read_to_string("peak")?.trim().parse::<f64>()? / 1024.0, Instant::now());
    let mut min_seconds = f64::MAX;
    for _ in (0..MAX_RUNS).take_while(|&runs| runs == 0 || start.elapsed() < TIME_BUDGET) {
        let run_start = Instant::now();
        run_command_line(program, arguments)?;
        min_seconds = min_seconds.min(run_start.elapsed().as_secs_f64());
    }
    Ok((min_seconds, format!("{:.0} ms, {peak_mib:.0} MiB", min_seconds * 1e3)))
}
