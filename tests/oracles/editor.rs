//! The language server under Neovim, and the TextMate grammar.

use crate::support::{TestDirectory, assert_contains_in_order};
use serde_json::{Value, json};

/// A Neovim script that edits files and writes the server's responses to `observed.json`.
const SESSION: &str = r#"
local observed = {}
local function errors(count)
  assert(vim.wait(60000, function() return #vim.diagnostic.get(0) == count end), "no change in the diagnostics")
  return vim.tbl_map(function(it) return { it.lnum, it.col, it.message } end, vim.diagnostic.get(0))
end
local function request(method, line, column)
  vim.api.nvim_win_set_cursor(0, { line, column })
  return vim.lsp.buf_request_sync(0, "textDocument/" .. method, vim.lsp.util.make_position_params(), 60000)[1].result
end
local function line_at(location)
  local path = vim.uri_to_fname(location.uri)
  return { vim.fn.fnamemodify(path, ":t"), vim.fn.readfile(path)[location.range.start.line + 1] }
end
vim.cmd("edit my\\ own.rules")
observed.typo = errors(1)
vim.api.nvim_buf_set_lines(0, 1, 2, true, { 'rule r: toy.twice(a) where "😀" != "" && is_poison(a) => scalar.add(a, logical_and(a, a))' })
errors(0)
observed.hover = request("hover", 2, 66).contents.value
observed.imported = line_at(request("definition", 2, 13))
observed.variable = request("definition", 2, 70)
observed.variable_type = request("hover", 2, 70).contents.value
observed.references = vim.tbl_map(function(it) return it.range.start.character end, request("references", 2, 18))
observed.built_in = line_at(request("definition", 2, 75))
vim.api.nvim_buf_set_lines(0, 2, 2, true, { "rule s: toy." })
errors(1)
observed.completions = vim.tbl_map(function(it) return it.label end, request("completion", 3, 11))
vim.cmd("hide edit my.target")
observed.target = errors(1)
vim.cmd("hide edit in.lf")
observed.program = errors(1)
vim.fn.writefile({ vim.json.encode(observed) }, "observed.json")
"#;

#[test]
fn neovim_gets_errors_signatures_definitions_and_completions() {
    let directory = TestDirectory::new()
        .with_file("toy.rules", "dialect toy {\n  op twice(a: T) -> T pure\n}")
        .with_file("my own.rules", "import \"toy.rules\"\nrule r: toy.twice(a) where \"😀\" != \"\" => scalar.ad(a, a)")
        .with_file("my.target", "target mine extends bass {}")
        .with_file("in.lf", "func @f() {\n  cf.return(%x)\n}")
        .with_file("lanefold.lua", include_str!("../../editors/lanefold.lua"))
        .with_file("session.lua", SESSION);
    let run =
        directory.run_shell("XDG_CACHE_HOME=. nvim --headless --clean -n -S lanefold.lua -S session.lua -c 'qall!'");
    assert!(directory.path("observed.json").exists(), "{}", run.stderr);
    let observed: Value = serde_json::from_str(&directory.read("observed.json")).unwrap();
    assert_eq!(observed["typo"], json!([[1, 43, "unknown op `scalar.ad`\ndid you mean `scalar.add`?"]]));
    assert_contains_in_order(observed["hover"].as_str().unwrap(), &["scalar.add", "a: T"]);
    assert_eq!(observed["imported"], json!(["toy.rules", "  op twice(a: T) -> T pure"]));
    assert_eq!(observed["variable"]["range"]["start"], json!({ "line": 1, "character": 18 }));
    assert_contains_in_order(observed["variable_type"].as_str().unwrap(), &["a: Value"]);
    assert_eq!(observed["references"], json!([51, 68, 83, 86]));
    assert_eq!(observed["built_in"], json!(["plan.rules", "def logical_and(a, b) ="]));
    assert_contains_in_order(&observed["completions"].to_string(), &["\"masked.load\"", "\"toy.twice\""]);
    assert_contains_in_order(&observed["target"].to_string(), &["[0,20,", "`base`"]);
    assert_contains_in_order(&observed["program"].to_string(), &["[1,12,", "%x"]);
}

#[test]
fn grammar_assigns_token_scopes() {
    let grammar: Value = serde_json::from_str(include_str!("../../editors/lanefold.tmLanguage.json")).unwrap();
    let compile = |it: &Value| (regex::Regex::new(it["match"].as_str().unwrap()).unwrap(), it.to_string());
    let patterns: Vec<_> = grammar["patterns"].as_array().unwrap().iter().map(compile).collect();
    let mut rest = "rule r: vector.add(%a, 1.5) where \"//\" => if i32 true // rule";
    for (token, scope) in [
        ("rule r", "entity.name"),
        ("vector.add", "support.function"),
        ("%a", "variable"),
        ("1.5", "constant.numeric"),
        ("where", "keyword.other"),
        ("\"//\"", "string.quoted"),
        ("=>", "keyword.operator"),
        ("if", "keyword.control"),
        ("i32", "support.type"),
        ("true", "constant.language"),
        ("// rule", "comment"),
    ] {
        // As in TextMate, the earliest match wins, and then the first pattern.
        let matches = patterns.iter().filter_map(|(pattern, pattern_json)| Some((pattern.find(rest)?, pattern_json)));
        let (token_match, pattern_json) = matches.min_by_key(|(token_match, _)| token_match.start()).unwrap();
        assert_eq!((token_match.as_str(), pattern_json.contains(scope)), (token, true));
        rest = &rest[token_match.end()..];
    }
}
