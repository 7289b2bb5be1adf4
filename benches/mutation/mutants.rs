//! Small faults in the built-in rules.

use std::ops::Range;
use std::sync::LazyLock;

use lanefold::{Diagnostic, Library, Source};
use regex::Regex;

/// The path and the text of each built-in file.
pub static FILES: LazyLock<Vec<(&str, &str)>> = LazyLock::new(|| lanefold_rules::all().copied().collect());

/// The kind, regular expression and replacement of each mutation.
#[rustfmt::skip]
const MUTATIONS: &[(&str, &str, &str)] = &[
    ("swap", r"\b(below|pick|lane_address|byte_address|enabled|window_of)\((\w+), (\w+)([,)])", "$1($3, $2$4"),
    ("swap", r"(\.select(?:\{\w+\})?\((?:[^(),]|\([^()]*\))+), ((?:[^(),]|\([^()]*\))+), ((?:[^(),]|\([^()]*\))+)\)", "$1, $3, $2)"),
    ("swap", r"(\b\w+) (-|<<|>>|<|/|%) (\w+\b)([^(.<{])", "$3 $2 $1$4"),
    ("swap", r"(vector\.(?:op|shuffle\{[^}]*\})\()(a), (b)\)", "$1$3, $2)"),
    ("guard", r"\s+where [^:\n]*? =>", " =>"),
    ("guard", r" where !traps\([\w.]+\):", ":"),
    ("guard", r" && whole_bytes\((?:\w+|element\(V\))\)", ""),
    ("guard", r"(scalar|vector)\.freeze\(", "("),
    ("op", r" \+ ", " - "), ("op", r" - ", " + "), ("op", r" \* ", " + "), ("op", r" & ", " | "), ("op", r" \| ", " & "),
    ("op", r" << ", " >> "), ("op", r" >> ", " << "), ("op", r" == ", " != "), ("op", r" != ", " == "), ("op", r" < ", " >= "),
    ("op", r"\.umin\b", ".umax"), ("op", r"\.sext\b", ".zext"), ("op", r"\.zext\b", ".sext"), ("op", r"\{ult\}", "{ule}"),
    ("op", r"\.add\b", ".sub"), ("op", r"\.mul\b", ".add"), ("op", r"\.and\b", ".or"), ("op", r"\.lshr\b", ".ashr"),
    ("op", r"\benabled\(mask, evl\)", "mask"), ("op", r"\bbig_endian\(\)", "false"),
    ("constant", r"\b0\b", "1"), ("constant", r"\b1\b", "2"), ("constant", r"\b2\b", "3"), ("constant", r"\b7\b", "3"),
    ("constant", r"\b8\b", "4"), ("constant", r"\bfalse\)", "true)"), ("constant", r"align: (lane|half|strided)_align\([^()]*\)", "align"),
    ("flag", r"\.gep\{element: (\w+)\}", ".gep{element: $1, inbounds}"),
    ("flag", r"(scalar|vector)\.op\{flags\}\(", "$1.op{..flags + nsw + nnan}("),
    ("flag", r"\.(fmul|fsub|fneg|fabs|rint)\(", ".$1{nsz}("),
    ("flag", r"scalar\.trunc<", "scalar.trunc{nsw}<"), ("flag", r"scalar\.zext<", "scalar.zext{nneg}<"),
];

pub struct Mutant {
    pub kind: &'static str,
    pub file: usize,
    pub range: Range<usize>,
    pub replacement: String,
}

/// The location and name of a rule or definition.
pub struct Item {
    pub file: usize,
    pub range: Range<usize>,
    pub name: &'static str,
    pub is_rule: bool,
}

/// Returns the rules and definitions of the files whose path `is_selected`.
pub fn collect_items(is_selected: impl Fn(&str) -> bool) -> Vec<Item> {
    let start = Regex::new(r"(?m)^(?:prefer )?(rule|def|target|setting|pipeline|override) ([^\s(:]*)").unwrap();
    let mut items = Vec::new();
    for (file, (_, text)) in
        FILES.iter().enumerate().filter(|(_, (path, _))| path.ends_with(".rules") && is_selected(path))
    {
        let starts: Vec<_> = start.captures_iter(text).collect();
        for (index, captures) in
            starts.iter().enumerate().filter(|(_, captures)| matches!(&captures[1], "rule" | "def"))
        {
            let (name, next) = (
                captures.get(2).unwrap(),
                starts.get(index + 1).map_or(text.len(), |next| next.get(0).unwrap().start()),
            );
            let end = text[name.end()..next].find("\n  test").map_or(next, |length| name.end() + length);
            items.push(Item { file, range: name.end()..end, name: name.as_str(), is_rule: &captures[1] == "rule" });
        }
    }
    items
}

pub fn generate_mutants(items: &[Item]) -> Vec<Mutant> {
    let mut mutants = Vec::new();
    for &(kind, pattern, replacement) in MUTATIONS {
        let pattern = Regex::new(pattern).unwrap();
        for item in items {
            let text = FILES[item.file].1;
            for captures in pattern.captures_iter(&text[item.range.clone()]) {
                let full_match = captures.get(0).unwrap();
                let (range, mut expanded) =
                    (item.range.start + full_match.start()..item.range.start + full_match.end(), String::new());
                captures.expand(replacement, &mut expanded);
                if expanded != full_match.as_str() && !text[..range.start].rsplit('\n').next().unwrap().contains("//") {
                    mutants.push(Mutant { kind, file: item.file, range, replacement: expanded });
                }
            }
        }
    }
    mutants
}

impl Mutant {
    /// Loads the built-in files with this fault.
    pub fn load_library(&self) -> Result<Library, Diagnostic> {
        let sources = FILES.iter().enumerate().map(|(file, (path, text))| {
            let mut text = text.to_string();
            if file == self.file {
                text.replace_range(self.range.clone(), &self.replacement);
            }
            Source::new(*path, text)
        });
        lanefold::library_from(lanefold::registry(), sources)
    }

    pub fn print_as_survivor(&self) {
        let (path, text) = FILES[self.file];
        let (line, old) = (text[..self.range.start].split('\n').count(), text[self.range.clone()].trim());
        println!("survivor ({}) {path}:{line}: `{old}` to `{}`", self.kind, self.replacement.trim());
    }
}
