//! lanefold among the tools that people have: as a compiler wrapper under make and CMake, and under lit.

use crate::support::{TestDirectory, assert_contains_in_order, assert_not_contains, assert_occurrence_count};

const SCALE: &str = "#include \"scale.h\"
    void scale(float *restrict out, const float *in, long n) {
    #pragma clang loop vectorize_width(4)
      for (long i = 0; i < n; i++) if (in[i] > 0) out[i] = in[i] * FACTOR;
    }";
const MAIN: &str = "#include <cstdio>\n#include <stdexcept>\n#include <vector>
    extern \"C\" void scale(float *, const float *, long);
    int main() {
      std::vector<float> in(37), out(37);
      for (size_t i = 0; i < in.size(); i++) in[i] = i % 3 ? i : -1.0f;
      scale(out.data(), in.data(), 37);
      try { out.at(37); } catch (const std::out_of_range &) { std::printf(\"%g %g %s\", out[35], out[36], NAME); }
    }";

fn project() -> TestDirectory {
    TestDirectory::new()
        .with_file("scale.c", SCALE)
        .with_file("scale.h", "#define FACTOR 2")
        .with_file("my main.cpp", MAIN)
}

#[test]
fn make_builds_in_parallel_and_follows_dependency_files() {
    let makefile = "program: scale.o main.o\n\t$(CXX) $^ -o $@\nscale.o: scale.c\n\t$(CC) -O2 -g -Werror -MMD -c $<\n\
        main.o:\n\t$(CXX) -O3 -g '-DNAME=\"a $$b\"' -c 'my main.cpp' -o $@\n-include scale.d\n";
    let make = "make -s -j4 CC='lanefold cc --with=\"--remarks -\" clang-22' CXX='lanefold cc clang++-22' && ./program";
    let directory = project().with_file("Makefile", makefile);
    let run = directory.run_shell(make);
    assert_contains_in_order(&run.stderr, &["scale.c:4", "loop vectorized: width 4"]);
    assert_not_contains(&run.stderr, &["warning"]);
    assert_eq!((&*run.assert_success(), directory.read("scale.d").trim()), ("70 0 a $b", "scale.o: scale.c scale.h"));
    let edited = directory.with_file("scale.h", "#define FACTOR 3");
    assert_eq!(edited.run_shell(&format!("touch -d '1 hour ago' scale.o; {make}")).assert_success(), "105 0 a $b");
}

#[test]
fn cmake_builds_with_ninja() {
    let lists =
        "cmake_minimum_required(VERSION 3.16)\nproject(p C CXX)\nadd_executable(program scale.c \"my main.cpp\")
        target_compile_definitions(program PRIVATE NAME=\"cmake\")";
    let line = "CC='lanefold cc clang-22' CXX='lanefold cc clang++-22' cmake -G Ninja -B out -DCMAKE_BUILD_TYPE=Release > log &&
        ninja -C out > log && out/program && llvm-objdump-22 -d out/program";
    assert_contains_in_order(
        &project().with_file("CMakeLists.txt", lists).run_shell(line).assert_success(),
        &["70 0 cmake", "<scale>:", "cmov"],
    );
}

#[test]
fn clang_still_unrolls_and_vectorizes_straight_code() {
    let source = "void pair(double *restrict a, double *b) { a[0] = b[0] * b[2]; a[1] = b[1] * b[3]; }
        unsigned chain(unsigned x, int n) { while (n--) x = x * x + 1; return x; }";
    let assembly = |wrapper| {
        TestDirectory::new()
            .with_file("in.c", source)
            .run_shell(&format!("{wrapper} clang-22 -O2 -S in.c -o -"))
            .assert_success()
    };
    let (ours, theirs) = (assembly("lanefold cc"), assembly(""));
    assert_contains_in_order(&ours, &["mulpd"]);
    assert!(
        ours.matches("imull").count() == theirs.matches("imull").count() && ours.matches("imull").count() > 4,
        "{ours}"
    );
}

#[test]
fn what_the_wrapper_does_not_handle_goes_to_the_compiler() {
    let directory = project()
        .with_file("bad.c", "int f(void) { return missing; }")
        .with_file("asm.c", "void f(void) { __asm__(\"nonsense\"); }");
    for line in [
        "clang-22 --version",
        "clang-22 -O2 -E scale.c",
        "clang-22 -O0 -S scale.c -o -",
        "clang-22 -O2 -fno-vectorize -S scale.c -o -",
        "clang-22 -O2 -fsanitize=address -S scale.c -o -",
        "clang-22 -O2 -flto -S scale.c -o -",
        "clang-22 -O2 -c bad.c",
        "clang-22 -O2 -c asm.c",
        "clang-22 -O2 -c scale.c -Wno-such-warning-at-all -Wsuch-a-warning",
        "clang-22 -O2 -c scale.c -MJ entry.json && cat entry.json && rm entry.json",
        "clang-22 -O2 -c scale.c -Xclang -ast-print -o -",
        "clang-22 -O2 -c absent.c",
        "clang-22 -O2 --no-such-flag -c scale.c",
        "cc -O2 -S scale.c -o -",
    ] {
        let (ours, theirs) = (directory.run_shell(&format!("lanefold cc {line}")), directory.run_shell(line));
        assert_eq!((ours.status, ours.stdout, ours.stderr), (theirs.status, theirs.stdout, theirs.stderr), "{line}");
    }
    directory.run("cc no-such-compiler -c scale.c").assert_failure(1, &["cannot run no-such-compiler"]);
    directory
        .run_shell("lanefold cc --with='--rules absent.rules' clang-22 -O2 -c scale.c")
        .assert_failure(1, &["absent.rules"]);
}

#[test]
fn a_source_that_fails_leaves_no_object_and_stops_no_other() {
    let directory = project().with_file("bad.c", "int f(void) { return missing; }").with_file("bad.o", "stale");
    directory
        .run_shell("lanefold cc --with='--remarks -' clang-22 -O2 -c -- bad.c scale.c")
        .assert_failure(1, &["width 4", "missing"]);
    assert!(!directory.path("bad.o").exists() && directory.path("scale.o").exists());
    assert_contains_in_order(
        &directory.run_shell("TMPDIR=/absent lanefold cc clang-22 --version").assert_success(),
        &["clang version"],
    );
}

#[test]
fn one_call_compiles_from_a_pipe_and_links() {
    let line = "echo 'int main(int n, char **v) { int s = 0; while (n--) s += v[n][0] == 97; return s; }' |
        lanefold cc clang-22 -O2 -x c - -x none scale.c -o program && ls && ./program a b a";
    let run = project().run_shell(line);
    assert_eq!((run.status, &*run.stdout), (Some(2), "my main.cpp\nprogram\nscale.c\nscale.h\n"), "{}", run.stderr);
}

#[test]
fn the_lit_example_passes_and_a_wrong_check_fails() {
    let test = include_str!("../../examples/lit/divide.ll");
    let directory = TestDirectory::new()
        .with_file("lit.cfg.py", include_str!("../../examples/lit/lit.cfg.py"))
        .with_file("divide.ll", test);
    assert_contains_in_order(&directory.run_shell("lit-22 .").assert_success(), &["Passed: 1"]);
    let wrong = directory.with_file("divide.ll", format!("{test}; SSE2: never printed\n")).run_shell("lit-22 .");
    assert_contains_in_order(&wrong.stdout, &["Failed: 1"]);
}

#[test]
fn the_ir_of_rustc_is_vectorized_and_gives_the_same_results() {
    let kernels = "#![no_std]
        #[unsafe(no_mangle)] pub extern \"C\" fn scale(a: &mut [f32; 37], b: &[f32; 37]) {
            for (x, y) in a.iter_mut().zip(b) { if *y > 0.1 { *x = *y * core::f32::consts::PI } }
        }
        #[unsafe(no_mangle)] pub extern \"C\" fn greatest(a: &[f32; 37]) -> f32 {
            a.iter().fold(f32::NEG_INFINITY, |best, &x| best.max(x))
        }";
    let main = "#include <math.h>\n#include <stdio.h>\nvoid scale(float *, float *); float greatest(float *);
        int main() {
          float a[37] = {}, b[37];
          for (int i = 0; i < 37; i++) b[i] = i % 5 ? i * 7 % 37 : NAN;
          scale(a, b);
          printf(\"%.7g %g %g\", a[1], a[5], greatest(b));
        }";
    let run = TestDirectory::new().with_file("kernels.rs", kernels).with_file("main.c", main).run_shell(&format!(
        "rustc -O -g --edition 2024 --crate-type lib --emit llvm-ir -C no-vectorize-loops -C no-vectorize-slp \
           -C llvm-args=-unroll-threshold=0 -C llvm-args=-unroll-runtime=false kernels.rs &&
         lanefold vectorize --remarks - kernels.ll -o out.ll && '{}/examples/rust/rustc_llvm' out.ll out.o &&
         clang-22 main.c out.o && ./a.out",
        env!("CARGO_MANIFEST_DIR")
    ));
    assert_occurrence_count(&run.stderr, "loop vectorized", 2);
    assert_eq!(run.assert_success(), "21.99115 0 36");
}
