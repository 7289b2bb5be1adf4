//! Conversions between byte offsets and the protocol's positions, which count lines from 0 and columns in UTF-16 units.

use std::ops::Range;

use lanefold::Source;
use lsp_types::Position;

pub fn convert_range(source: &Source, bytes: Range<usize>) -> lsp_types::Range {
    let [start, end] = [bytes.start, bytes.end].map(|offset| {
        let position = source.position(offset as u32);
        let prefix = source.line_text(position.line).unwrap_or_default().chars().take(position.column - 1);
        Position::new(position.line as u32 - 1, prefix.map(char::len_utf16).sum::<usize>() as u32)
    });
    lsp_types::Range { start, end }
}

pub fn get_offset(text: &str, position: Position) -> usize {
    let line_start: usize = text.split_inclusive('\n').take(position.line as usize).map(str::len).sum();
    let mut unit_count = 0;
    let prefix = text[line_start..].chars().take_while(|&character| {
        unit_count += character.len_utf16();
        unit_count <= position.character as usize && character != '\n'
    });
    line_start + prefix.map(char::len_utf8).sum::<usize>()
}

/// The byte range of the dotted name around `offset`.
pub fn find_name(text: &str, offset: usize) -> Range<usize> {
    let is_name_part = |character: char| character.is_alphanumeric() || matches!(character, '_' | '.');
    text[..offset].trim_end_matches(is_name_part).len()
        ..text.len() - text[offset..].trim_start_matches(is_name_part).len()
}
