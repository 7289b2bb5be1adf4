//! Remarks: the source location of a loop, and the text and YAML formats.

use std::fmt::Write;

use lanefold_analysis::AnalysisContext;
use lanefold_engine::{Remark, RemarkKind, SourceLocation};
use lanefold_ir::{Attachments, MetadataNode, Op, Source, Value};

use crate::hints::LOOP_METADATA;
use crate::scalar_loop::ScalarLoop;

/// The reason for a decision about a loop, under LLVM's remark name.
pub struct AnalysisRemark {
    pub name: &'static str,
    pub message: String,
    /// The op that it is about, if it is not about the whole loop.
    pub source: Option<SourceLocation>,
}

impl AnalysisRemark {
    pub fn new(name: &'static str, message: impl Into<String>) -> AnalysisRemark {
        AnalysisRemark { name, message: message.into(), source: None }
    }

    pub fn with_location(self, analysis: &AnalysisContext, op: Op) -> AnalysisRemark {
        AnalysisRemark { source: analysis.get_metadata(op, Attachments::LOCATION).and_then(parse_location), ..self }
    }
}

/// The text of a metadata string, whose escapes are `\\` and two hexadecimal digits.
fn unescape(text: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), text);
    while let Some((before, after)) = rest.split_once('\\') {
        let byte = after.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        bytes.extend(before.bytes().chain([byte.unwrap_or(b'\\')]));
        rest = if byte.is_some() { &after[2..] } else { after.strip_prefix('\\').unwrap_or(after) };
    }
    bytes.extend(rest.bytes());
    String::from_utf8_lossy(&bytes).into_owned()
}

fn parse_location(location: MetadataNode) -> Option<SourceLocation> {
    let number = |name| location.get_field(name).and_then(MetadataNode::as_integer).unwrap_or(0) as u32;
    let file = location.get_field("scope")?.get_field("file")?;
    let text = |name| file.get_field(name).and_then(MetadataNode::as_string).map(unescape);
    let (file, directory) = (text("filename")?, text("directory").unwrap_or_default());
    Some(SourceLocation { file, directory, line: number("line"), column: number("column") })
        .filter(|source| source.line > 0)
}

/// Where the loop starts in its source.
pub fn get_loop_location(analysis: &AnalysisContext, scalar_loop: &ScalarLoop) -> Option<SourceLocation> {
    let loop_operands =
        analysis.get_metadata(scalar_loop.latch(), LOOP_METADATA).into_iter().flat_map(|id| id.operands().skip(1));
    let op_locations = [scalar_loop.latch()]
        .into_iter()
        .chain(scalar_loop.ops(analysis.function))
        .filter_map(|op| analysis.get_metadata(op, Attachments::LOCATION));
    loop_operands.filter(|operand| operand.has_kind("DILocation")).chain(op_locations).find_map(parse_location)
}

/// The display name of `value`: its source variable, its IR name, or its parameter number.
pub fn get_display_name(analysis: &AnalysisContext, value: Value) -> Option<String> {
    let function = analysis.function;
    let variable = || {
        function
            .all_users(value)
            .find_map(|user| analysis.module()?.get_debug_variable(function, user)?.get_field("name")?.as_string())
    };
    let get_ir_name = || Some(function.value_name(value)).filter(|name| !name.is_empty()).map(str::to_owned);
    let global = || value.as_const().map(|constant| constant.literal().to_string().trim_matches(['`', '@']).to_owned());
    let position = function.params(function.entry()).iter().position(|&param| param == value);
    variable()
        .map(unescape)
        .or_else(get_ir_name)
        .or_else(global)
        .or_else(|| Some(format!("parameter {}", position? + 1)))
}

/// Formats `remark` as text. Without debug information it points into `input`.
pub fn describe(remark: &Remark, input: &Source) -> String {
    let (file, line) = remark.get_location(input);
    let column = remark
        .source
        .as_ref()
        .filter(|source| source.column > 0)
        .map_or(String::new(), |location| format!(":{}", location.column));
    let location = format!("{file}:{line}{column}");
    match remark.kind {
        RemarkKind::Analysis => format!("{location}: note: {}", remark.message),
        RemarkKind::Failure => format!("{location}: warning: in `{}`: {}", remark.function, remark.message),
        _ => format!("{location}: in `{}`: {}", remark.function, remark.message),
    }
}

/// `text` as a YAML string. LLVM's reader takes off the quotes and no more, so they are single ones.
fn quote_yaml(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''").replace(char::is_control, " "))
}

/// The remark as a document of LLVM's YAML remark format.
pub fn to_yaml(remark: &Remark) -> String {
    let mut text =
        format!("--- !{:?}\nPass:            loop-vectorize\nName:            {}\n", remark.kind, remark.name);
    if let Some(SourceLocation { file, line, column, .. }) = &remark.source {
        let _ = writeln!(text, "DebugLoc:        {{ File: {}, Line: {line}, Column: {column} }}", quote_yaml(file));
    }
    let _ = writeln!(text, "Function:        {}\nArgs:", quote_yaml(remark.function.trim_matches('"')));
    // The arguments, joined, are the message: each named value becomes a separate argument.
    let mut rest = &remark.message[..];
    for (name, argument) in &remark.arguments {
        if let Some((before, after)) = rest.split_once(argument) {
            let _ = writeln!(text, "  - String:          {}\n  - {name}: {}", quote_yaml(before), quote_yaml(argument));
            rest = after;
        }
    }
    text + &format!("  - String:          {}\n...\n", quote_yaml(rest))
}
