//! Searches, nests and idioms touch no page that the scalar loop does not, and stay right on arrays that overlap.

use crate::support::TestDirectory;
use crate::vectorize::SCALAR_IR;

const KERNELS: &str = include_str!("kernels.c");

fn check_kernels(triple: &str, emulator: &str) {
    let names: Vec<_> = KERNELS.lines().filter_map(|line| line.strip_prefix("KERNEL(")?.strip_suffix(") {")).collect();
    let calls: String = names.iter().map(|name| format!("CHECK({name})")).collect();
    let main = format!("#define KERNELS {calls}\n{}", include_str!("main.c"));
    let directory = TestDirectory::new().with_file("kernels.c", KERNELS).with_file("main.c", main);
    let run_clang = |arguments: &str| {
        directory.run_program("clang-22", &format!("--target={triple} -w {arguments}"), "").assert_success()
    };
    run_clang(&format!("{SCALAR_IR} -fno-builtin kernels.c -o in.ll"));
    directory.run("vectorize --remarks remarks.yaml in.ll -o out.ll").assert_success();
    let remarks = directory.read("remarks.yaml");
    for name in &names {
        let is_passed =
            |remark: &str| remark.starts_with("!Passed") && remark.split([' ', '\n', '\'']).any(|word| word == *name);
        assert!(remarks.split("--- ").any(is_passed), "`{name}` is not vectorized:\n{remarks}");
    }
    run_clang("-O2 -c out.ll -o out.o");
    run_clang("-static -fuse-ld=lld main.c out.o -o program");
    let expected: String = names.iter().map(|name| format!("checked {name}\n")).collect();
    assert_eq!(directory.run_program(emulator, "program", "").assert_success(), expected);
}

#[test]
fn kernels_match_scalar_code_on_sse2() {
    check_kernels("x86_64-linux-gnu", "qemu-x86_64");
}

#[test]
fn kernels_match_scalar_code_on_neon() {
    check_kernels("aarch64-linux-gnu", "qemu-aarch64");
}
