//! `lanefold cc clang` against clang alone.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use crate::support::{TestDirectory, assert_contains_in_order};

/// A loop that lanefold vectorizes, a function without a loop, and a warning under `-Wall`.
const KERNEL: &str = "#include \"kernel.h\"
void add_offset(int *__restrict out, const int *in, int count) {
  for (int i = 0; i < count; i++) out[i] = in[i] + OFFSET;
}
void fill_buffer(char *buffer);
void use_frame(void) { int unused; char buffer[4096]; fill_buffer(buffer); }
";
const FORCED_LOOP: &str = "void visit(int);
void visit_all(int count) {
#pragma clang loop vectorize(enable)
  for (int i = 0; i < count; i++) visit(i);
}
";
const SIMD: &str = "typedef unsigned char Bytes __attribute__((vector_size(16)));
void blend(Bytes *out, Bytes *a, Bytes *b) { *out = (*a + *b) ^ (Bytes)(*a > *b); }
";

fn create_project() -> TestDirectory {
    TestDirectory::new()
        .with_file("kernel.c", KERNEL)
        .with_file("kernel.h", "#define OFFSET 3\n")
        .with_file("simd.c", SIMD)
        .with_file("main.c", "void fill_buffer(char *buffer) {}\nint main(void) { return 0; }\n")
}

/// The effects of a command.
struct Observation {
    status: Option<i32>,
    stdout: String,
    stderr: String,
    /// The contents of the new files, by name.
    files: BTreeMap<String, Vec<u8>>,
    /// The sections, symbols and recorded command lines of the new objects.
    object_summary: BTreeSet<String>,
}

/// Runs `line` with `$CC` set to `compiler`, and then removes the files that it has created.
fn observe_command(project: &TestDirectory, compiler: &str, line: &str) -> Observation {
    let list_paths = || fs::read_dir(project.path("")).unwrap().map(|entry| entry.unwrap().path());
    let old_paths: BTreeSet<_> = list_paths().collect();
    // A temporary file that is left behind counts as a new file.
    let run = project.run_shell(&format!("export CC='{compiler}' TMPDIR=$PWD; {line}"));
    let (mut files, mut object_summary) = (BTreeMap::new(), BTreeSet::new());
    for path in list_paths().filter(|path| !old_paths.contains(path)).collect::<Vec<_>>() {
        let (name, contents) = (path.file_name().unwrap().display().to_string(), fs::read(&path).unwrap());
        if name.ends_with(".o") {
            object_summary.extend(summarize_object(project, &name, &contents));
        }
        files.insert(name, contents);
        fs::remove_file(path).unwrap();
    }
    Observation { status: run.status, stdout: run.stdout, stderr: run.stderr, files, object_summary }
}

fn summarize_object(project: &TestDirectory, name: &str, contents: &[u8]) -> Vec<String> {
    let listing = project
        .run_shell(&format!("set -o pipefail; llvm-readobj-22 --sections --symbols ./{name} | cat -v"))
        .assert_success();
    let names = listing.lines().filter_map(|line| line.trim().strip_prefix("Name: ")?.split(' ').next());
    // Constant pools, local labels and address lists depend on the code of the loop.
    let is_stable = |name: &&str| ![".L", "cst", "lists", "_loc", "_ranges"].iter().any(|part| name.contains(part));
    let strings = contents.split(|&byte| byte == 0).map(String::from_utf8_lossy);
    let command_lines = strings.filter(|string| string.contains("record-command-line")).map(String::from);
    names.filter(is_stable).map(String::from).chain(command_lines).collect()
}

/// Checks that `line` does the same with and without the wrapper, but for the contents of `changed_files`.
#[track_caller]
fn assert_matches_clang(project: &TestDirectory, line: &str, changed_files: &[&str]) -> Observation {
    let expected = observe_command(project, "clang-22", line);
    let actual = observe_command(project, "lanefold cc clang-22", line);
    assert_eq!((actual.status, &actual.stderr), (expected.status, &expected.stderr), "{line}");
    assert_eq!(actual.stdout, expected.stdout, "{line}");
    assert_eq!(actual.files.keys().collect::<Vec<_>>(), expected.files.keys().collect::<Vec<_>>(), "{line}");
    assert_eq!(actual.object_summary, expected.object_summary, "{line}");
    let differing_files = actual.files.keys().filter(|&name| actual.files[name] != expected.files[name]);
    assert_eq!(differing_files.collect::<Vec<_>>(), changed_files, "{line}\n{}", actual.stderr);
    actual
}

#[test]
fn ordinary_flags_change_only_the_loop() {
    let project = create_project();
    for flags in [
        "-O3 -DNDEBUG -std=gnu11 -Wall -Wextra -pedantic -MD -MP -MT target -MF kernel.d -fPIC -pthread -pipe",
        "-g -fstack-protector-strong -fstack-clash-protection -fcf-protection -Wformat -Werror=format-security \
         -ffile-prefix-map=$PWD=. -Wdate-time -D_FORTIFY_SOURCE=2",
        "-march=x86-64-v3 -mtune=skylake -ffast-math -fopenmp-simd -ffunction-sections -fvisibility=hidden",
        "-x c++ -std=c++23 -fno-exceptions -fno-rtti -include kernel.h -I. -isystem absent",
        "-g -frecord-command-line -grecord-command-line '-DNAME=\"a $b\"'",
        "-Wall --serialize-diagnostics kernel.dia -fcolor-diagnostics -Wno-such-warning -Wsuch-warning",
        "-fstack-usage -fstack-size-section -lm -fdiagnostics-color=always",
        "-Wframe-larger-than=1024 -Wall --serialize-diagnostics kernel.dia",
        "--target=aarch64-linux-gnu -march=armv9-a -mbranch-protection=standard",
        "--target=riscv64-linux-gnu -march=rv64gcv",
    ] {
        assert_matches_clang(&project, &format!("$CC -O2 {flags} -c kernel.c"), &["kernel.o"]);
    }
    assert_matches_clang(&project, "$CC -O2 -g -gsplit-dwarf -c kernel.c", &["kernel.dwo", "kernel.o"]);
}

#[test]
fn unknown_flags_and_unvectorized_files_give_identical_output() {
    let project = create_project().with_file("driver.rsp", "@nested.rsp").with_file("nested.rsp", "'-MJ' entry.json");
    for arguments in [
        "-Xclang -fembed-offload-object=kernel.h kernel.c",
        "-fpseudo-probe-for-profiling kernel.c",
        "-finstrument-functions-after-inlining -Rpass=loop-vectorize kernel.c",
        // For an incremental linker, a COFF object would record the time.
        "-g -gcodeview --target=x86_64-windows-msvc -mno-incremental-linker-compatible kernel.c",
        "@driver.rsp kernel.c",
        "@<(echo -Wall) kernel.c",
        "-include <(echo 'int extra;') kernel.c",
        "-MD -MF - kernel.c",
        "-g -frecord-command-line -MD simd.c",
        "--target=armv7a-linux-gnueabihf -mfpu=neon simd.c kernel.c",
        "-x c - < simd.c",
        "kernel.c -o absent/kernel.o",
        "kernel.c -o",
    ] {
        assert_matches_clang(&project, &format!("$CC -O2 -c {arguments}"), &[]);
    }
}

#[test]
fn backend_diagnostics_follow_the_source_and_its_pragmas() {
    let pragma = |level| format!("#pragma clang diagnostic {level} \"-Wpass-failed\"\n{FORCED_LOOP}");
    let forbidden_call = "__attribute__((warning(\"avoid it\"))) void avoid(void); void call(void) { avoid(); }";
    for (addition, flags, expected_status, expected_message) in [
        (String::new(), "-Werror -Wframe-larger-than=1024 -MD", 1, "error: stack frame size"),
        (FORCED_LOOP.into(), "-Wall", 0, "2 warnings generated"),
        (pragma("ignored"), "-Werror", 0, ""),
        (pragma("error"), "-Wno-pass-failed", 1, "error: loop not vectorized"),
        (forbidden_call.into(), "", 0, "avoid it"),
        ("void f(void) { __asm__(\"nonsense\"); }".into(), "", 1, "invalid instruction"),
    ] {
        let project = create_project().with_file("kernel.c", format!("{KERNEL}{addition}"));
        let changed_files: &[&str] = if expected_status == 0 { &["kernel.o"] } else { &[] };
        let actual = assert_matches_clang(&project, &format!("$CC -O2 {flags} -c kernel.c"), changed_files);
        assert_eq!(actual.status, Some(expected_status), "{flags}");
        assert_contains_in_order(&actual.stderr, &[expected_message]);
    }
}

#[test]
fn diagnostics_on_a_terminal_have_colours() {
    let line = "TERM=xterm COLUMNS=50 NO_COLOR= script -qec \"$CC -O2 -Wall -lm -c kernel.c\" /dev/null";
    let actual = assert_matches_clang(&create_project(), line, &["kernel.o"]);
    assert_contains_in_order(&actual.stdout, &["\x1b[", "input unused", "\x1b[", "unused variable"]);
}

#[test]
fn unusual_sources_are_vectorized_or_left_to_clang() {
    let project = create_project().with_file("bad.c", "int f(void) { return missing; }");
    assert_matches_clang(&project, "$CC -O2 -Wframe-larger-than=9 -c -x c - -o out.o < kernel.c", &["out.o"]);
    assert_matches_clang(&project, "$CC -O2 -S kernel.c -o - > out.s", &["out.s"]);
    assert_matches_clang(&project, "$CC -O2 -Wall -MD -c bad.c kernel.c simd.c", &["kernel.o"]);
    let odd_name = "name=$'a \\xff\"\\n$.c'; cp kernel.c \"$name\"; $CC -O2 -c \"$name\" -o out.o";
    assert_matches_clang(&project, &format!("{odd_name}; rm \"$name\""), &["out.o"]);
    let project = project.with_file("reader.c", format!("{KERNEL}#include \"/dev/stdin\"\n"));
    assert_matches_clang(&project, "echo 'int extra;' | $CC -O2 -c reader.c", &[]);
}

#[test]
fn links_accept_large_response_files_and_fail_as_with_clang() {
    let flags: String = (0..6000).map(|index| format!("-Iinclude/{index:0200} -Llib/{index:0200}\n")).collect();
    let project = create_project().with_file("flags.rsp", flags);
    let line = "ulimit -S -s 2048; $CC -O2 @flags.rsp -MD kernel.c main.c -o program && ./program";
    assert_eq!(assert_matches_clang(&project, line, &["program"]).status, Some(0));
    let actual = assert_matches_clang(&project, "$CC -O2 -Wall kernel.c main.c -labsent", &[]);
    assert_contains_in_order(&actual.stderr, &["unused variable", "linker command failed"]);
}

#[test]
fn a_signal_stops_the_job_and_leaves_no_temporary_file() {
    // Opening the pipe for writing blocks until the compiler reads it as a header.
    let line = "mkdir tmp; mkfifo blocker.h; echo '#include \"blocker.h\"' >> kernel.c
        TMPDIR=tmp lanefold cc clang-22 -O2 -c kernel.c & exec 3> blocker.h
        kill -TERM $!; wait $!; echo $?; ls -A tmp
        trap '' PIPE; echo >&3 2> /dev/null || echo no reader";
    assert_eq!(create_project().run_shell(line).assert_success(), "143\nno reader\n");
}

#[test]
fn outputs_of_with_do_not_overwrite_the_files_of_the_compiler() {
    let project = create_project().with_file("my table.inc", "int table;").with_file("flags.rsp", "-O2");
    let project = project.with_file("kernel.c", format!("{KERNEL}#include \"my table.inc\"\n"));
    for option in [
        "--remarks kernel.c",
        "--report \"my table.inc\"",
        "--remarks flags.rsp",
        "--remarks kernel.o",
        "--report kernel.d",
    ] {
        let line = format!("lanefold cc --with='{option}' clang-22 @flags.rsp -MD -c kernel.c");
        project.run_shell(&line).assert_failure(2, &["would overwrite a file of the compiler"]);
    }
    assert_eq!(project.run_shell("cat *.inc *.rsp; ls kernel.*").assert_success(), "int table;-O2kernel.c\nkernel.h\n");
    let line = "lanefold cc --with='--remarks remarks.txt' clang-22 -O2 -c kernel.c";
    assert_contains_in_order(
        &project.run_shell(&format!("{line} && {line} && cat remarks.txt")).assert_success(),
        &["loop vectorized"],
    );
}

#[test]
fn a_short_loop_bypasses_the_test_for_remaining_iterations() {
    // Without jump threading, the result of that test is kept in a register.
    let assembly =
        create_project().run_shell("lanefold cc clang-22 -O2 -march=x86-64-v3 -S kernel.c -o -").assert_success();
    assert_contains_in_order(&assembly, &["vpaddd"]);
    crate::support::assert_not_contains(&assembly, &["sete", "setne"]);
}
