//! Builds and vectorizes the loops of the vectorizer's tests.

use super::{CommandOutput, TestDirectory};

/// The function `@f(PARAMS, i64 %n)`, with one loop whose counter `%i` runs from 0 while it is below `%n`.
///
/// In its body, `%x = i32 %b[%i]` is a load and `%a[%i] = i32 %x` a store. The body ends by falling into the block `latch`.
#[derive(Clone, Copy)]
pub struct Loop<'a> {
    pub params: &'a str,
    pub body: &'a str,
    /// The return type and value.
    pub result: &'a str,
    pub attributes: &'a str,
    /// Each is a name after `llvm.loop.`, optionally followed by a typed value.
    pub hints: &'a [&'a str],
    /// Text after the function.
    pub module: &'a str,
}

/// `a[i] = b[i] + 1`, over `noalias` arrays.
pub const INCREMENT: Loop = Loop {
    params: "ptr noalias %a, ptr noalias %b",
    body: "%x = i32 %b[%i] \n %y = add i32 %x, 1 \n %a[%i] = i32 %y",
    result: "void",
    attributes: "",
    hints: &[],
    module: "",
};

fn expand_array_access(line_index: usize, line: &str) -> String {
    let format_address = |ty: &str, element: &str| {
        let (base, index) = element.trim_end_matches(']').split_once('[').unwrap();
        format!("%p{line_index} = getelementptr inbounds {ty}, ptr {base}, i64 {index}")
    };
    let (access, metadata) =
        line.split_once(", !").map_or((line, String::new()), |(access, rest)| (access, format!(", !{rest}")));
    match access.split_whitespace().collect::<Vec<_>>()[..] {
        [name, "=", ty, element] if element.ends_with(']') => {
            format!("{}\n  {name} = load {ty}, ptr %p{line_index}{metadata}", format_address(ty, element))
        }
        [element, "=", ty, value] if element.ends_with(']') => {
            format!("{}\n  store {ty} {value}, ptr %p{line_index}{metadata}", format_address(ty, element))
        }
        _ => line.into(),
    }
}

impl Loop<'_> {
    pub fn text(&self) -> String {
        let Loop { params, result, attributes, module, .. } = self;
        let body: String = self
            .body
            .lines()
            .enumerate()
            .map(|(line_index, line)| format!("  {}\n", expand_array_access(line_index, line.trim())))
            .collect();
        let format_hint = |hint: &&str| match hint.split_once(' ') {
            Some((name, value)) => format!(", !{{!\"llvm.loop.{name}\", {value}}}"),
            None => format!(", !{{!\"llvm.loop.{hint}\"}}"),
        };
        format!(
            "target datalayout = \"e-i64:64\"\n\ndefine {} @f({params}, i64 %n) {attributes} {{\nentry:\n  br label %loop\nloop:\n  \
             %i = phi i64 [ 0, %entry ], [ %next, %latch ]\n{body}  br label %latch\nlatch:\n  %next = add nuw nsw i64 %i, 1\n  \
             %again = icmp slt i64 %next, %n\n  br i1 %again, label %loop, label %end, !llvm.loop !0\nend:\n  ret {result}\n}}\n\n\
             !0 = distinct !{{!0{}}}\n{module}\n",
            result.split(' ').next().unwrap(),
            self.hints.iter().map(format_hint).collect::<String>()
        )
    }

    /// Runs `vectorize` with remarks, for avx2 unless `flags` name a target.
    #[track_caller]
    pub fn vectorize(&self, flags: &str) -> CommandOutput {
        vectorize(flags, &self.text())
    }
}

/// Like [`Loop::vectorize`], for any `module`. Runs with `--verify-each` and `--validate`.
#[track_caller]
pub fn vectorize(flags: &str, module: &str) -> CommandOutput {
    let target = if flags.contains("--target") { "" } else { "--target avx2" };
    let run = TestDirectory::new()
        .run_with_stdin(&format!("vectorize {target} {flags} --remarks - --verify-each --validate -"), module);
    assert_eq!(run.status, Some(0), "{}", run.stderr);
    run
}

impl CommandOutput {
    /// Asserts that a loop was vectorized and validated, and returns stdout.
    #[track_caller]
    pub fn assert_vectorized(self) -> String {
        assert!(self.stderr.contains("loop vectorized") && !self.stderr.contains("not validated"), "{}", self.stderr);
        self.stdout
    }

    /// Asserts that the loop was not vectorized, and that the remarks contain `substrings` in order.
    #[track_caller]
    pub fn assert_not_vectorized(self, substrings: &[&str]) {
        super::assert_contains_in_order(&self.stderr, &[&["loop not vectorized"], substrings].concat());
        super::assert_not_contains(&self.stdout, &[" x i", " x float", "isvectorized\", i32 1}, "]);
    }
}

/// What `lanefold run` prints for `@f` of `module`.
#[track_caller]
pub fn run(module: &str, arguments: &[&str]) -> String {
    let words = ["run", "-", "f"].into_iter().chain(arguments.iter().copied());
    TestDirectory::new().execute(crate::support::get_lanefold_path(), words, module).assert_success()
}
