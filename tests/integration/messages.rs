//! Messages as JSON and in colour, and the help of each command.

use crate::support::loops::INCREMENT;
use crate::support::{TestDirectory, assert_contains_in_order, assert_not_contains};
use serde_json::{Value, json};

fn parse_json_lines(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn select_fields<const N: usize>(object: &Value, names: [&str; N]) -> Value {
    names.iter().map(|name| object[name].clone()).collect()
}

#[test]
fn error_and_remark_are_each_one_json_object() {
    let directory = TestDirectory::new()
        .with_file("a \"b\".lf", "func @f() {\n  scalar.ad\n}")
        .with_file("in.ll", INCREMENT.text());
    let failed = directory
        .execute(crate::support::get_lanefold_path(), ["opt", "--message-format", "json", "a \"b\".lf"], "")
        .assert_failure(1, &[]);
    let [error] = &parse_json_lines(&failed)[..] else { panic!("{failed}") };
    let expected = json!(["diagnostic", "error", "a \"b\".lf", 2, 3, "did you mean `scalar.add`?"]);
    assert_eq!(select_fields(error, ["type", "level", "file", "line", "column", "help"]), expected);
    assert!(error["rendered"].as_str().unwrap().starts_with("error: unknown op"), "{error}");
    let remarks =
        parse_json_lines(&directory.run("--message-format json vectorize --target avx2 --remarks - in.ll").stderr);
    assert_eq!(select_fields(&remarks[0], ["type", "verdict", "function"]), json!(["remark", "passed", "f"]));
}

#[test]
fn test_and_check_emit_json_per_rule_and_diagnostic() {
    let rules = "rule right: scalar.sub(a: i8, a) => 0 \n rule wrong: scalar.add(a: i8, a) => a";
    let directory = TestDirectory::new().with_file("my.rules", rules);
    let tested = parse_json_lines(&directory.run("test my.rules --message-format json").stdout);
    assert_eq!(select_fields(&tested[0], ["type", "rule", "verdict"]), json!(["test", "right", "ok"]));
    assert_eq!(select_fields(&tested[1], ["type", "rule", "verdict"]), json!(["test", "wrong", "failed"]));
    assert_eq!(select_fields(&tested[2], ["type", "line"]), json!(["diagnostic", 2]));
    assert_eq!(select_fields(&tested[3], ["type", "passed", "failed"]), json!(["summary", 1, 1]));
    if cfg!(feature = "oracles") {
        let proved = parse_json_lines(&directory.run("check my.rules --no-cache --message-format json").stdout);
        assert!(
            proved
                .iter()
                .any(|it| select_fields(it, ["type", "rule", "verdict"]) == json!(["proof", "wrong", "refuted"]))
        );
        assert_eq!(select_fields(&proved[3], ["type", "proved", "refuted"]), json!(["summary", 1, 1]));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn color_requires_terminal_and_respects_no_color() {
    let directory = TestDirectory::new().with_file("in.lf", "func @f() { scalar.ad }");
    let on_terminal = |variable| {
        directory.run_shell(&format!("TERM=xterm NO_COLOR={variable} script -qc 'lanefold opt in.lf' /dev/null")).stdout
    };
    assert_contains_in_order(&on_terminal(""), &["\x1b[", "error"]);
    for plain in [on_terminal("1"), directory.run("opt in.lf").stderr] {
        assert_contains_in_order(&plain, &["error: unknown op"]);
        assert_not_contains(&plain, &["\x1b["]);
    }
}

#[test]
fn each_subcommand_has_help_example_and_completion() {
    let (directory, help) = (TestDirectory::new(), TestDirectory::new().run("--help").assert_success());
    let listed = help.split("Commands:\n").nth(1).unwrap().lines().map_while(|line| line.split_whitespace().next());
    let commands: Vec<_> = listed.filter(|&name| name != "help").collect();
    assert_eq!(commands.len(), 13, "{commands:?}");
    for command in commands {
        assert_contains_in_order(
            &directory.run(&format!("{command} --help")).assert_success(),
            &["Example", &format!("lanefold {command} ")],
        );
    }
    let complete = "source <(lanefold completions bash); COMP_WORDS=(lanefold vectorize --inter); COMP_CWORD=2
        _lanefold lanefold --inter vectorize; echo $COMPREPLY";
    assert_eq!(directory.run_shell(complete).assert_success(), "--interleave\n");
}
