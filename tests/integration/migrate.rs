//! `lanefold migrate` on files of format version 1.

use crate::support::{TestDirectory, assert_contains_in_order};

const OLD_RULES: &str = "rules speculate:
// The stride(p) in this comment stays.
rule zero_if_strided:
  scalar.load<T>(p)   where stride(p) == [8] && len(evolution(p)) == 2 && is_string(opposite(\"eq\")) => 0
def shadowing(stride, both) = both(stride(1))
";

const LOOP: &str = "func @f(%a: ptr, %n: i64) {
  cf.for(i64 0, %n, i64 1) {
  ^body(%i: i64):
    %p = scalar.gep{element: i64}(%a, %i)
    %x = scalar.load{align: 8}(%p) : i64
    scalar.store{align: 8}(%x, %p)
    cf.yield
  }
  cf.return
}";

#[test]
fn migration_keeps_behavior_comments_and_layout() {
    let directory = TestDirectory::new().with_file("old.rules", OLD_RULES).with_file("in.lf", LOOP);
    assert_contains_in_order(
        &directory.run("list rules --rules old.rules").stderr,
        &["error", "lanefold migrate old.rules"],
    );
    directory.run("migrate .").assert_success();
    let migrated = directory.read("old.rules");
    let expected = OLD_RULES.replace("where stride(", "where stride_v1(").replace("evolution(", "evolution_v1(");
    assert!(migrated.starts_with(&expected.replace("opposite(", "invert_predicate(")), "{migrated}");
    let output = directory.run("vectorize --target avx2 --rules old.rules --to ll in.lf").assert_success();
    assert_contains_in_order(&output, &["store <4 x i64> zeroinitializer"]);
    directory.run("migrate .").assert_success();
    assert_eq!(directory.read("old.rules"), migrated);
}

#[test]
fn imports_are_migrated_first_and_keep_their_definitions() {
    let importer = "import \"z.rules\"\ndef f(p) = len(find_step(p)) + both(1)";
    let directory = TestDirectory::new()
        .with_file("a.rules", importer)
        .with_file("z.rules", "\u{feff}def find_step(p) = stride(p)\r\ndef both(x) = x\r\n");
    directory.run("migrate a.rules z.rules").assert_success();
    assert_eq!(directory.read("a.rules"), importer);
    assert!(directory.read("z.rules").starts_with("\u{feff}def find_step(p) = stride_v1(p)\r\ndef both(x) = x\r\n"));
    directory.run("list rules --rules a.rules").assert_success();
}

#[test]
fn current_and_invalid_files_are_unchanged() {
    let (current, invalid) =
        ("def f(p) = stride(p) == Some(4) && let Some(it) = evolution(p)", "def f(p) = stride(p) == [4] && unknown(p)");
    let directory = TestDirectory::new().with_file("current.rules", current).with_file("invalid.rules", invalid);
    directory.run("migrate current.rules").assert_success();
    let run = directory.run("migrate .");
    assert_eq!(run.status, Some(1));
    assert_contains_in_order(&run.stderr, &["unknown function `unknown`", "invalid.rules is unchanged"]);
    assert_eq!([directory.read("current.rules"), directory.read("invalid.rules")], [current, invalid]);
}
