//! Vectorized C programs print what the scalar ones do, on real and emulated machines, and LLVM reads the remarks.

use crate::support::{TestDirectory, assert_contains_in_order};

pub const SCALAR_IR: &str = "-O2 -fno-vectorize -fno-slp-vectorize -fno-unroll-loops -fno-math-errno -g -S -emit-llvm";
const THRESHOLD: &str = include_str!("../../examples/threshold.c");

/// A directory with `source` vectorized into `out.ll`, and built from that into `program`.
fn build_program(source: &str, machine: &str, flags: &str, libraries: &str) -> TestDirectory {
    let directory = TestDirectory::new().with_file("in.c", source);
    directory.run_program("clang-22", &format!("{machine} {SCALAR_IR} in.c -o in.ll"), "").assert_success();
    directory.run(&format!("vectorize {flags} in.ll -o out.ll")).assert_success();
    directory.run_program("clang-22", &format!("{machine} {SCALAR_IR} -O1 -w out.ll -o final.ll"), "").assert_success();
    directory
        .run_program("clang-22", &format!("{machine} -w -fuse-ld=lld final.ll {libraries} -o program"), "")
        .assert_success();
    directory
}

fn run_built_program(directory: &TestDirectory) -> String {
    directory.run_program(directory.path("program").to_str().unwrap(), "", "").assert_success()
}

/// What `examples/threshold.c` prints.
fn compute_expected_output() -> String {
    let sample = |i: u32| i * 37 % 101;
    let last = if sample(1001) > 50 { 2 * sample(1001) } else { 0 };
    format!("{} boosted, the last to {last}\n", (0..1003).filter(|&i| sample(i) > 50).count())
}

#[test]
fn readme_pipeline_builds_with_each_tail_style() {
    for tail in ["scalar", "epilogue", "mask", "lane-mask", "lane-mask-control", "evl"] {
        let directory = build_program(THRESHOLD, "", &format!("--width 4 --tail {tail}"), "");
        assert_contains_in_order(&directory.read("out.ll"), &["fcmp ogt <4 x float>"]);
        assert_eq!(run_built_program(&directory), compute_expected_output(), "{tail}");
    }
}

#[test]
fn scalable_loops_are_correct_at_each_vector_length() {
    let sve = build_program(THRESHOLD, "--target=aarch64-linux-gnu -march=armv8-a+sve", "", "-static");
    let rvv = build_program(THRESHOLD, "--target=riscv64-linux-gnu -march=rv64gcv", "", "-static");
    for directory in [&sve, &rvv] {
        assert_contains_in_order(&directory.read("out.ll"), &["<vscale x "]);
    }
    for bits in [128, 256, 512] {
        let arm = format!("-cpu max,sve-default-vector-length={} program", bits / 8);
        assert_eq!(sve.run_program("qemu-aarch64", &arm, "").assert_success(), compute_expected_output());
        let risc = format!("-cpu rv64,v=true,vext_spec=v1.0,vlen={bits} program");
        assert_eq!(rvv.run_program("qemu-riscv64", &risc, "").assert_success(), compute_expected_output());
    }
}

#[test]
fn libmvec_functions_match_scalar_functions() {
    let names = "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh exp exp2 exp10 expm1 log log2 log10 \
                 log1p pow cbrt hypot erf erfc";
    let mut source = String::from(
        "#define _GNU_SOURCE
        #include <math.h>
        #include <stdio.h>
        // clang does not know that these two are pure.
        __attribute__((const)) float exp10f(float);
        __attribute__((const)) double exp10(double);
        #define TRY(T, f, call, first, slack) { \\
          static T x[67], y[67]; static __typeof__(f) *volatile scalar = f; \\
          for (int i = 0; i < 67; i++) x[i] = first + i / 70.0; \\
          __asm__ volatile(\"\" :: \"r\"(x), \"r\"(y) : \"memory\"); \\
          for (int i = 0; i < 67; i++) y[i] = f call; \\
          for (int i = 0; i < 67; i++) if (!(fabs(y[i] - scalar call) <= slack * fabs(y[i]))) puts(#f); }
        int main(void) {\n",
    );
    for name in names.split_whitespace() {
        let call = if ["atan2", "pow", "hypot"].contains(&name) { "(x[i], 2 - x[i])" } else { "(x[i])" };
        let first = if name == "acosh" { 1.01 } else { 0.01 };
        source += &format!("TRY(float, {name}f, {call}, {first}, 1e-6) TRY(double, {name}, {call}, {first}, 2e-15)\n");
    }
    let directory = build_program(&(source + "puts(\"done\"); }"), "", "--width 4 --veclib libmvec", "-lmvec -lm");
    let vectorized = directory.read("out.ll");
    for name in names.split_whitespace() {
        assert_contains_in_order(&vectorized, &[&format!("v_{name}f(<4 x float>")]);
        assert_contains_in_order(&vectorized, &[&format!("v_{name}(<2 x double>")]);
    }
    assert_eq!(run_built_program(&directory), "done\n");
}

#[test]
fn llvm_parses_remarks() {
    for (flags, kind) in [("--width 4", "--- !Passed"), ("--set alias_check_limit=0", "--- !Missed")] {
        let directory = build_program(THRESHOLD, "", &format!("{flags} --remarks remarks.yaml"), "");
        directory.run_program("llvm-remarkutil-22", "yaml2bitstream remarks.yaml -o remarks.bits", "").assert_success();
        let round_tripped =
            directory.run_program("llvm-remarkutil-22", "bitstream2yaml remarks.bits", "").assert_success();
        assert_contains_in_order(&round_tripped, &[kind, "loop-vectorize", "in.c", "boost"]);
    }
}

#[test]
fn scalable_interleave_group_with_gap_is_correct_after_o3() {
    let source = "#include <stdio.h>
        __attribute__((noinline)) void evens(int *restrict a, int *b, long n) { for (long i = 0; i < n; i++) a[i] = b[2 * i]; }
        int main(void) {
          int a[50], b[99], sum = 0;
          for (int i = 0; i < 99; i++) b[i] = i;
          evens(a, b, 50);
          for (int i = 0; i < 50; i++) sum += a[i];
          printf(\"%d\", sum);
        }";
    let machine = "--target=aarch64-linux-gnu -march=armv8-a+sve";
    let directory = build_program(source, machine, "--width vscalex4 --interleave 1", "-static");
    assert_contains_in_order(&directory.read("out.ll"), &["llvm.masked.load.nxv8i32"]);
    directory
        .run_program("clang-22", &format!("{machine} -O3 -w -fuse-ld=lld -static out.ll -o program"), "")
        .assert_success();
    assert_eq!(directory.run_program("qemu-aarch64", "-cpu max program", "").assert_success(), "2450");
}
