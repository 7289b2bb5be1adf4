//! No output overwrites an input or another output, and outputs are replaced atomically.

use crate::support::{TestDirectory, assert_contains_in_order};

const PROGRAM: &str = "target triple = \"x86_64-unknown-linux-gnu\"
define i32 @increment(i32 %value) {
  %result = add i32 %value, 1
  ret i32 %result
}
";

fn create_directory() -> TestDirectory {
    let directory = TestDirectory::new()
        .with_file("in.ll", PROGRAM)
        .with_file("program", PROGRAM)
        .with_file("main.rules", "import \"imported.txt\"\n")
        .with_file("imported.txt", "// No rules.\n")
        .with_file("machine.txt", "target machine extends sse2 {}\n")
        .with_file("notes.txt", "stale\n");
    directory.run_shell("ln -s in.ll symbolic; ln in.ll hard; ln -s new.txt dangling; ln -s . here").assert_success();
    directory
}

/// Checks that each command is a usage error with its message, and changes no file.
#[track_caller]
fn assert_refused(cases: &[(&str, &str)]) {
    let directory = create_directory();
    let take_snapshot = || directory.run_shell("ls -A; find . -type f | sort | xargs cksum").assert_success();
    let expected = take_snapshot();
    for (arguments, message) in cases {
        directory.run_shell(&format!("lanefold {arguments}")).assert_failure(2, &[message]);
        assert_eq!(take_snapshot(), expected, "{arguments}");
    }
}

#[test]
fn side_outputs_do_not_overwrite_the_input() {
    let message = "would overwrite the input";
    assert_refused(&[
        ("vectorize --remarks in.ll in.ll -o out.ll", message),
        ("vectorize --remarks symbolic here/in.ll", message),
        ("legalize --report hard in.ll", message),
        ("opt --report in.ll < in.ll", message),
        ("opt --report in.ll /dev/stdin < in.ll", message),
        ("opt --report /dev/stdin < in.ll", message),
        ("opt --report /dev/fd/3 in.ll 3>> in.ll", message),
    ]);
}

#[test]
fn an_input_taken_for_the_value_of_an_option_is_unchanged() {
    let message = "would overwrite a program or a rule file";
    assert_refused(&[
        ("vectorize --target avx2 --remarks in.ll", message),
        ("opt --report program", message),
        ("opt --report main.rules in.ll", message),
        ("check --cache main.rules --target sse2", "`--cache` takes a directory"),
    ]);
}

#[test]
fn no_output_overwrites_a_rule_file() {
    let message = "would overwrite a rule file";
    assert_refused(&[
        ("opt --rules main.rules in.ll -o main.rules", message),
        ("opt --rules main.rules in.ll -o imported.txt", message),
        ("opt --rules main.rules in.ll --report here/imported.txt", message),
        ("legalize --target machine.txt in.ll -o machine.txt", message),
        ("vectorize --veclib imported.txt in.ll --remarks imported.txt", message),
    ]);
}

#[test]
fn two_outputs_do_not_share_a_file() {
    assert_refused(&[
        ("vectorize in.ll --remarks new.txt -o here/new.txt", "would overwrite `-o"),
        ("vectorize in.ll --remarks new.txt --report dangling", "would overwrite `--remarks"),
        ("opt in.ll --report notes.txt >> notes.txt", "would overwrite `-o -`"),
    ]);
}

#[test]
fn earlier_outputs_and_devices_are_written() {
    let directory = create_directory();
    let line = "lanefold vectorize in.ll --remarks notes.txt --report page.html -o in.ll";
    directory.run_shell(&format!("{line} && {line}")).assert_success();
    assert_eq!(directory.read("notes.txt"), "");
    assert_contains_in_order(&directory.read("in.ll"), &["@increment"]);
    directory.run("vectorize in.ll --remarks /dev/null --report /dev/null -o /dev/null").assert_success();
}

#[test]
fn an_output_has_the_permissions_of_the_umask_or_of_the_file_that_it_replaces() {
    let line = "umask 027; chmod 604 notes.txt; lanefold opt in.ll -o new.ll && lanefold opt in.ll -o notes.txt &&
        cmp new.ll notes.txt && stat -c '%a %h' new.ll notes.txt && find . -name '.lanefold*'";
    assert_eq!(create_directory().run_shell(line).assert_success(), "640 1\n604 1\n");
}
