//! Full disks, signals, broken pipes and panics do not corrupt the user's files, and are reported.
#![cfg(target_os = "linux")]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

use crate::support::loops::INCREMENT;
use crate::support::{TestDirectory, assert_contains_in_order, get_lanefold_path};
use lanefold::ir::Crash;
use lanefold::lang::{Fact, Reach, Stage};
use lanefold::{Format, Pipeline, Program, Source};

fn build_loop_module(count: usize) -> String {
    (0..count).map(|index| INCREMENT.text().replace("@f(", &format!("@f{index}("))).collect()
}

fn list_file_names(directory: &TestDirectory) -> Vec<String> {
    std::fs::read_dir(directory.path(""))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect()
}

#[test]
fn full_disk_preserves_output_file() {
    let (input, line) = (build_loop_module(50), "lanefold vectorize --target avx2 in.ll -o");
    let directory = TestDirectory::new().with_file("in.ll", &input);
    directory
        .run_shell(&format!("trap '' XFSZ; ulimit -f 8; {line} in.ll"))
        .assert_failure(1, &["cannot write the output"]);
    directory.run_shell(&format!("{line} /dev/full")).assert_failure(1, &["/dev/full", "No space left"]);
    directory.run_shell(&format!("{line} - > /dev/full")).assert_failure(1, &["No space left"]);
    assert_eq!((directory.read("in.ll"), list_file_names(&directory)), (input, vec!["in.ll".into()]));
}

#[test]
fn killed_process_preserves_output_file() {
    let input = build_loop_module(5000);
    let directory = TestDirectory::new().with_file("in.ll", &input);
    let arguments = "vectorize --target avx2 -j 1 in.ll -o in.ll".split(' ');
    let mut child = Command::new(get_lanefold_path()).args(arguments).current_dir(directory.path("")).spawn().unwrap();
    while std::fs::read_to_string(format!("/proc/{}/io", child.id())).unwrap().contains("wchar: 0\n") {
        std::thread::yield_now();
    }
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().code(), None);
    assert_eq!((directory.read("in.ll") == input, list_file_names(&directory)), (true, vec!["in.ll".into()]));
}

#[test]
fn broken_pipe_exits_without_error() {
    let rules = "rule twice: scalar.add(a: i8, a) => a << 1";
    let directory = TestDirectory::new().with_file("in.ll", INCREMENT.text()).with_file("my.rules", rules);
    for line in
        ["opt in.ll", "list", "test my.rules", "explain --dot in.ll", "completions bash", "run in.ll f i32[0] i32[0] 1"]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = Command::new(get_lanefold_path())
            .args(line.split(' '))
            .current_dir(directory.path(""))
            .stdout(writer)
            .output()
            .unwrap();
        assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(0), ""), "{line}");
    }
}

#[test]
fn panic_reports_rule_and_function() {
    let mut library = lanefold::library();
    library.add_fact(Fact::new("is_broken", "x", "panics in `@f`", Reach::Function, |scene, _| {
        assert_ne!(scene.function().name, "f");
        Ok(false.into())
    }));
    let rules = Source::new("my.rules", "\nrule doomed: scalar.add(a, _) where is_broken(a) => a");
    library.load(rules, &mut |_, _| Err("no imports".into())).unwrap();
    let mut program = Program::parse(&library, Source::new("in.ll", INCREMENT.text()), Format::Llvm).unwrap();
    let pipeline = Pipeline::of_stages(&library, vec![Stage::Greedy(Vec::new())]);
    let crash = Crash::from_payload(catch_unwind(AssertUnwindSafe(|| pipeline.run(&mut program))).unwrap_err());
    assert_contains_in_order(&crash.activities.join("\n"), &["rule `doomed` (my.rules:2)", "stage `greedy` on `@f`"]);
}

#[test]
fn both_drivers_are_deterministic_across_thread_counts() {
    let directory = TestDirectory::new().with_file("in.ll", build_loop_module(400));
    for driver in ["greedy", "egraph"] {
        let [one, three] = [1, 3].map(|threads| {
            directory.run(&format!("vectorize --target sve --driver {driver} --remarks - --stats -j {threads} in.ll"))
        });
        assert_eq!(one.stderr, three.stderr);
        assert!(one.assert_success() == three.assert_success(), "{driver}");
    }
}
