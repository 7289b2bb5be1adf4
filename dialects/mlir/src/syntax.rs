//! Scanning MLIR's text: the extent of types, attributes and locations, which are then parsed or preserved verbatim.

use lanefold_ir::{Cursor, Result};

/// Skips from the `<` at the cursor past its matching `>`.
fn skip_angles(cursor: &mut Cursor) -> Result<()> {
    let (start, mut depth) = (*cursor, 0usize);
    loop {
        match cursor.peek() {
            b'(' | b'[' | b'{' | b'"' => cursor.skip_token()?,
            _ if cursor.is_done() => return Err(start.error("this `<` is never closed")),
            _ if cursor.eat_str("->") => {}
            _ if cursor.eat(b'<') => depth += 1,
            _ if cursor.eat(b'>') => depth -= 1,
            _ => {
                let word_length =
                    cursor.rest().bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'?').count();
                cursor.advance(word_length.max(cursor.rest().chars().next().map_or(1, char::len_utf8)))
            }
        }
        if depth == 0 {
            return Ok(());
        }
    }
}

pub fn skip_element(cursor: &mut Cursor) -> Result<()> {
    match cursor.peek() {
        b'<' => skip_angles(cursor),
        _ if cursor.eat_str("->") => Ok(()),
        _ => cursor.skip_token(),
    }
}

/// Consumes the group that starts with `open`, if one is next, and returns its text.
pub fn parse_optional_group<'a>(cursor: &mut Cursor<'a>, open: u8) -> Result<&'a str> {
    let start = cursor.position();
    if cursor.peek() == open && !cursor.rest().starts_with("{-#") {
        skip_element(cursor)?;
    }
    Ok(cursor.text_from(start))
}

/// Consumes `loc(..)`, if it is next.
#[inline]
pub fn parse_location<'a>(cursor: &mut Cursor<'a>) -> Result<&'a str> {
    let start = cursor.position();
    if cursor.peek() == b'l' && cursor.eat_word("loc") && parse_optional_group(cursor, b'(')?.is_empty() {
        return Err(cursor.expected("`(`"));
    }
    Ok(cursor.text_from(start))
}

/// Consumes a type, and returns its text.
pub fn parse_type_text<'a>(cursor: &mut Cursor<'a>) -> Result<&'a str> {
    let start = cursor.position();
    if cursor.peek() == b'(' {
        cursor.skip_group()?;
        if !cursor.eat_str("->") {
            return Err(cursor.expected("`->`"));
        }
        if !parse_optional_group(cursor, b'(')?.is_empty() {
            return Ok(cursor.text_from(start));
        }
    }
    cursor.eat(b'!');
    if cursor.word().is_empty() {
        return Err(cursor.expected("a type"));
    }
    parse_optional_group(cursor, b'<').map(|_| cursor.text_from(start))
}

/// Consumes one type, or any number in parentheses, and calls `visit` with the text of each.
pub fn parse_result_type_texts<'a>(cursor: &mut Cursor<'a>, visit: &mut dyn FnMut(&'a str)) -> Result<()> {
    if !cursor.eat(b'(') {
        return parse_type_text(cursor).map(visit);
    }
    let mut is_first = true;
    while cursor.next_item(b')', std::mem::take(&mut is_first))? {
        visit(parse_type_text(cursor)?);
    }
    Ok(())
}

/// Consumes `(types) -> types`, and calls `visit` with the text of each type, after 0 for a parameter and 1 for a result.
pub fn parse_function_type_texts<'a>(cursor: &mut Cursor<'a>, visit: &mut dyn FnMut(usize, &'a str)) -> Result<()> {
    { *cursor }.expect(b'(')?;
    parse_result_type_texts(cursor, &mut |text| visit(0, text))?;
    if !cursor.eat_str("->") {
        return Err(cursor.expected("`->`"));
    }
    parse_result_type_texts(cursor, &mut |text| visit(1, text))
}

/// Skips the right-hand side of an alias definition.
pub fn skip_aliased(cursor: &mut Cursor) -> Result<()> {
    if cursor.peek() == b'(' {
        return parse_type_text(cursor).map(|_| ());
    }
    skip_element(cursor)?;
    while !cursor.is_done()
        && (cursor.is_adjacent() && !b":,]})>".contains(&cursor.peek())
            || cursor.rest().starts_with("::")
            || matches!(cursor.peek(), b'<' | b'('))
    {
        if !cursor.eat_str("::") {
            skip_element(cursor)?;
        }
    }
    if cursor.eat(b':') { parse_type_text(cursor).map(|_| ()) } else { Ok(()) }
}

/// Consumes `{..}` or `<{..}>`, if one is next. Returns each key with its value text.
pub fn parse_dictionary<'a>(cursor: &mut Cursor<'a>) -> Result<Vec<(&'a str, &'a str)>> {
    let (is_angled, mut entries) = (cursor.eat(b'<'), Vec::new());
    if !cursor.eat(b'{') && !is_angled {
        return Ok(entries);
    }
    while cursor.next_item(b'}', entries.is_empty())? {
        let key = if cursor.peek() == b'"' { cursor.string()? } else { cursor.word() };
        cursor.eat(b'=');
        let start = cursor.position();
        while !matches!(cursor.peek(), b',' | b'}') {
            skip_element(cursor)?;
        }
        entries.push((key, cursor.text_from(start)));
    }
    if is_angled { cursor.expect(b'>').map(|()| entries) } else { Ok(entries) }
}
