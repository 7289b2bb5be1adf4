//! Translation validation: `--prove` and `lanefold prove`.

use crate::support::{CommandOutput, TestDirectory, assert_contains_in_order, assert_problems_reported};

/// `a[i] = b[i] + 1` for `i` below `n`, where the arrays may overlap.
const INCREMENT: &str = "define void @increment(ptr noundef %a, ptr noundef %b, i64 noundef %n) {
entry:
  %is_empty = icmp sle i64 %n, 0
  br i1 %is_empty, label %end, label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %p = getelementptr inbounds i32, ptr %b, i64 %i
  %x = load i32, ptr %p, align 4
  %y = add i32 %x, 1
  %q = getelementptr inbounds i32, ptr %a, i64 %i
  store i32 %y, ptr %q, align 4
  %next = add nuw nsw i64 %i, 1
  %is_done = icmp eq i64 %next, %n
  br i1 %is_done, label %end, label %loop
end:
  ret void
}
";

/// The sum of the bytes from `begin` to `end`.
const SUM: &str = "define i8 @sum(ptr noundef %begin, ptr noundef %end) {
entry:
  %is_empty = icmp eq ptr %begin, %end
  br i1 %is_empty, label %exit, label %loop
loop:
  %p = phi ptr [ %begin, %entry ], [ %next, %loop ]
  %sum = phi i8 [ 0, %entry ], [ %total, %loop ]
  %x = load i8, ptr %p, align 1
  %total = add i8 %sum, %x
  %next = getelementptr inbounds i8, ptr %p, i64 1
  %is_done = icmp eq ptr %next, %end
  br i1 %is_done, label %exit, label %loop
exit:
  %result = phi i8 [ 0, %entry ], [ %total, %loop ]
  ret i8 %result
}
";

const VECTORIZE: &str = "vectorize --target avx2 --width 4 --set interleave_count=1 --no-cache in.ll -o out.ll";

fn prove(before: &str, after: &str, options: &str) -> CommandOutput {
    let directory = TestDirectory::new().with_file("before.ll", before).with_file("after.ll", after);
    directory.run(format!("prove before.ll after.ll --no-cache {options}").trim_end())
}

/// Runs the invocation in `report` on both files, and asserts that the results differ.
fn assert_replay_differs(directory: &TestDirectory, report: &str, files: [&str; 2]) {
    let invocation = report.lines().find_map(|line| line.split_once("the input or the output, and: ")).unwrap().1;
    let [before, after] = files.map(|file| directory.run(&format!("run {file} {invocation}")));
    assert_eq!(before.status, Some(0), "{before:?}");
    assert_ne!((before.status, before.stdout), (after.status, after.stdout));
}

#[test]
fn vectorized_loops_are_proved_for_two_vector_iterations_and_the_remainder() {
    let directory = TestDirectory::new().with_file("in.ll", [INCREMENT, SUM].concat());
    let output = directory.run(&format!("{VECTORIZE} --prove"));
    assert_eq!(output.status, Some(0), "{output:?}");
    assert_contains_in_order(&output.stderr, &["bounded @increment  (for %n from -1 to 11)"]);
    assert_contains_in_order(&output.stderr, &["bounded @sum  (for (%end - %begin) / 1 from 0 to 11)"]);
    assert_contains_in_order(&directory.read("out.ll"), &["<4 x i32>", "<4 x i8>"]);
}

#[test]
fn missing_overlap_check_is_refuted_with_inputs_that_replay() {
    let directory = TestDirectory::new().with_file("in.ll", INCREMENT.replace("ptr noundef", "ptr noalias noundef"));
    directory.run(VECTORIZE).assert_success();
    assert_contains_in_order(&directory.run("prove in.ll out.ll --no-cache").assert_success(), &["bounded @increment"]);
    let directory = directory.with_file("in.ll", INCREMENT);
    let report = assert_problems_reported(directory.run("prove in.ll out.ll --no-cache"));
    assert_contains_in_order(&report, &["refuted @increment", "out.ll"]);
    assert_replay_differs(&directory, &report, ["in.ll", "out.ll"]);
}

#[test]
fn refutation_names_the_first_rule_at_fault() {
    let rules = "rule harmless: scalar.add(a: i64, 1) => scalar.sub(a, -1)
                 rule rarely_wrong: scalar.add(a: i32, 1) => scalar.select(a == 123456, 0, scalar.sub(a, -1))";
    let directory = TestDirectory::new().with_file("in.ll", INCREMENT).with_file("my.rules", rules);
    directory.run("opt --rules my.rules --validate in.ll -o out.ll").assert_success();
    let output = directory.run("opt --rules my.rules --prove --no-cache in.ll -o proved.ll");
    assert_eq!(output.status, Some(1), "{output:?}");
    assert_contains_in_order(
        &output.stderr,
        &["refuted @increment", "rule `rarely_wrong` (my.rules:2) changes", "40e20100"],
    );
    assert!(!directory.path("proved.ll").exists());
    assert_replay_differs(&directory, &output.stderr, ["in.ll", "out.ll"]);
}

#[test]
fn fault_beyond_the_bound_needs_a_higher_trip_count() {
    let after = INCREMENT.replace(
        "%y = add i32 %x, 1",
        "%is_usual = icmp ne i64 %i, 17\n %step = zext i1 %is_usual to i32\n %y = add i32 %x, %step",
    );
    assert_contains_in_order(
        &prove(INCREMENT, &after, "").assert_success(),
        &["bounded @increment  (for %n from -1 to 5)"],
    );
    assert_contains_in_order(
        &assert_problems_reported(prove(INCREMENT, &after, "--trip-count 20")),
        &["refuted @increment", " 18"],
    );
}

#[test]
fn function_without_loops_is_proved_including_undef() {
    let double =
        |attribute: &str, body: &str| format!("define i8 @f(i8 {attribute} %x) {{\n  %y = {body}\n  ret i8 %y\n}}\n");
    let prove_doubling = |attribute| prove(&double(attribute, "shl i8 %x, 1"), &double(attribute, "add i8 %x, %x"), "");
    assert_contains_in_order(&prove_doubling("noundef").assert_success(), &["proved  @f  (for all inputs)"]);
    assert_contains_in_order(&assert_problems_reported(prove_doubling("")), &["refuted @f", "i8 undef", "`freeze`"]);
}

#[test]
fn legalization_is_proved() {
    let text = "define void @f(<4 x i8> %v, ptr %p, <4 x i1> %m, i32 %n) {
                  call void @llvm.vp.store.v4i8.p0(<4 x i8> %v, ptr %p, <4 x i1> %m, i32 %n)
                  ret void
                }
                declare void @llvm.vp.store.v4i8.p0(<4 x i8>, ptr, <4 x i1>, i32)";
    let output =
        TestDirectory::new().with_file("in.ll", text).run("legalize --target sse2 --prove --no-cache in.ll -o out.ll");
    assert_contains_in_order(&output.stderr, &["proved  @f  (for all inputs)"]);
}

#[test]
fn call_without_a_body_is_unknown() {
    let call =
        |argument| format!("declare void @g(i8)\ndefine void @f() {{\n  call void @g(i8 {argument})\n  ret void\n}}\n");
    assert_contains_in_order(
        &assert_problems_reported(prove(&call(1), &call(2), "")),
        &["unknown @f", "does not define `@g`"],
    );
}

#[test]
fn functions_must_correspond() {
    prove(INCREMENT, SUM, "").assert_failure(1, &["after.ll defines no function `@increment`"]);
    prove(INCREMENT, &SUM.replace("@sum", "@increment"), "")
        .assert_failure(1, &["other parameter or result types", "after.ll:1"]);
}
