//! Splitting a module into its functions and the text between them, and indexing that text.

use lanefold_ir::{Cursor, Diagnostic, Global, Item, Module, Result, Span, Symbol, Syntax};

use crate::block_address::AddressTakenBlocks;
use crate::context::Declared;
use crate::dialect::ALIGN_OPERAND;
use crate::syntax::Parser;
use crate::{Context, data_layout};

const ITEM_KEYWORDS: &[&str] =
    &["define", "declare", "attributes", "target", "source_filename", "module", "uselistorder", "uselistorder_bb"];
const ALIGNED_INTRINSICS: &[&str] =
    &["llvm.masked.load", "llvm.masked.store", "llvm.masked.gather", "llvm.masked.scatter"];

/// Finds the functions of the module `text`, without parsing their bodies.
pub fn index_module(text: &str) -> Result<(Module<Span>, Context)> {
    let mut context = Context::over(text);
    if context.takes_block_addresses {
        context.taken = AddressTakenBlocks::find(text);
    }
    let mut module = scan(text, &mut context)?;
    if !context.declared.keys().any(|name| is_aligned_intrinsic(name)) && calls_with_align_operand(text) {
        context.has_align_operands = true;
        module.attachments.push((Symbol::new(ALIGN_OPERAND), String::new()));
    }
    context.finish();
    Ok((module, context))
}

fn is_aligned_intrinsic(name: &str) -> bool {
    ALIGNED_INTRINSICS.iter().any(|start| name.starts_with(start))
}

/// Whether the first masked intrinsic call in `text` has an alignment operand. If there is no such call, whether the
/// module's clang version predates LLVM 22.
fn calls_with_align_operand(text: &str) -> bool {
    let check_call = |offset: usize| {
        let line = text[..offset].rsplit('\n').next().unwrap_or_default();
        let mut cursor = Cursor::new(text, Span::new(offset + 1, text.len()), Syntax::Llvm);
        (!line.contains(';') && is_aligned_intrinsic(cursor.word())).then(|| has_four_arguments(cursor))
    };
    memchr::memmem::find_iter(text.as_bytes(), b"@llvm.masked.")
        .find_map(check_call)
        .unwrap_or_else(|| is_from_old_clang(text))
}

fn is_from_old_clang(text: &str) -> bool {
    const VERSION_PREFIX: &str = "clang version ";
    // Only the forward search is vectorized.
    let version = memchr::memmem::find_iter(text.as_bytes(), VERSION_PREFIX.as_bytes())
        .last()
        .map(|offset| &text[offset + VERSION_PREFIX.len()..]);
    version.and_then(|rest| rest.split('.').next()?.parse::<u32>().ok()).is_some_and(|major| major < 22)
}

fn has_four_arguments(mut cursor: Cursor) -> bool {
    let (mut comma_count, mut depth) = (0, 0);
    cursor.eat(b'(');
    while cursor.peek() != b')' {
        comma_count += usize::from(cursor.peek() == b',' && depth == 0);
        depth += i32::from(cursor.peek() == b'<') - i32::from(cursor.peek() == b'>');
        if cursor.skip_token().is_err() {
            break;
        }
    }
    comma_count == 3
}

pub(crate) fn scan(text: &str, context: &mut Context) -> Result<Module<Span>> {
    let (mut cursor, mut module) = (Cursor::over(text, Syntax::Llvm), Module::default());
    // The start of the text that has not been added to `module` yet.
    let mut pending_start = 0;
    let mut is_item_start = true;
    while !cursor.is_done() {
        let start = cursor.position();
        match cursor.peek_word() {
            word @ ("define" | "uselistorder" | "uselistorder_bb") => {
                module.push_foreign(&context.taken.rename(&strip_comments(&text[pending_start..start])));
                if word == "define" {
                    scan_definition(&mut cursor, context)?;
                    module.items.push(Item::Function(cursor.span_from(start)));
                } else {
                    skip_use_list_order(&mut cursor)?;
                }
                (pending_start, is_item_start) = (cursor.span_from(start).end as usize, true);
                continue;
            }
            word if (is_item_start || cursor.leading_trivia().ends_with("\n\n")) && !starts_item(&cursor, word) => {
                let error = cursor.expected("a function, a global, a type or metadata");
                return Err(match word {
                    "func" => error.with_help("lanefold's own text is read from files named `.lf`"),
                    "BC" => error.with_help("convert LLVM bitcode to text with `llvm-dis`"),
                    _ => error.suggest(word, ITEM_KEYWORDS),
                });
            }
            _ => index_token(&mut cursor, context)?,
        }
        is_item_start = false;
    }
    module.push_foreign(&context.taken.rename(&strip_comments(&text[pending_start..])));
    Ok(module)
}

/// A `CHECK` line that was copied to the output would match itself, so comments are dropped, as LLVM's tools drop them.
fn strip_comments(text: &str) -> std::borrow::Cow<'_, str> {
    let (mut stripped, mut start, mut is_quoted) = (String::new(), 0, false);
    for offset in memchr::memchr2_iter(b'"', b';', text.as_bytes()) {
        if offset >= start && text.as_bytes()[offset] == b'"' {
            is_quoted = !is_quoted;
        } else if offset >= start && !is_quoted {
            stripped += text[start..offset].trim_end_matches([' ', '\t']);
            let is_whole_line = stripped.is_empty() || stripped.ends_with('\n');
            start = text[offset..].find('\n').map_or(text.len(), |length| offset + length + usize::from(is_whole_line));
        }
    }
    if start == 0 { text.into() } else { (stripped + &text[start..]).into() }
}

fn starts_item(cursor: &Cursor, word: &str) -> bool {
    matches!(cursor.peek(), b'@' | b'%' | b'!' | b'$' | b'^') || ITEM_KEYWORDS.contains(&word)
}

pub(crate) fn skip_use_list_order(cursor: &mut Cursor) -> Result<()> {
    while !(cursor.eat(b',') && cursor.peek() == b'{') {
        cursor.skip_token()?;
    }
    cursor.skip_group()
}

/// Consumes `define` or `declare`, the name and the parameters.
fn scan_signature(cursor: &mut Cursor, context: &mut Context) -> Result<()> {
    let (keyword, is_definition) = (cursor.next_span(), cursor.word() == "define");
    while cursor.peek() != b'@' {
        cursor.skip_token().map_err(|_| Diagnostic::at(keyword, "this function has no name"))?;
    }
    let prefix = cursor.text_from(keyword.start as usize);
    let (span, name) = (cursor.next_span(), cursor.parse_sigil_name(b'@')?.to_string());
    if cursor.peek() != b'(' {
        return Err(cursor.expected("`(`"));
    }
    let has_align_operand = is_aligned_intrinsic(&name) && has_four_arguments(*cursor);
    context.has_align_operands |= has_align_operand;
    cursor.skip_group()?;
    let suffix_line =
        if cursor.leading_trivia().contains('\n') { "" } else { cursor.rest().split(['\n', '{']).next().unwrap_or("") };
    let declared =
        Declared { has_align_operand, is_defined: is_definition, attributes: [prefix, suffix_line].join(" ").into() };
    if context.declared.insert(name.clone(), declared).is_some() && is_definition && name != "\"\"" {
        return Err(Diagnostic::at(span, format!("`@{name}` is defined twice")));
    }
    Ok(())
}

fn scan_definition(cursor: &mut Cursor, context: &mut Context) -> Result<()> {
    scan_signature(cursor, context)?;
    parse_with_context(cursor, context, |parser| parser.parse_function_attributes())?;
    cursor.skip_group()
}

/// Runs `parse` at `cursor` with the partial `context`, and advances `cursor` past the parsed text.
fn parse_with_context<T>(
    cursor: &mut Cursor,
    context: &Context,
    parse: impl FnOnce(&mut Parser) -> Result<T>,
) -> Result<T> {
    let mut parser = Parser::new(*cursor, context);
    let parsed = parse(&mut parser)?;
    let length = parser.cursor.text_from(cursor.position()).len();
    cursor.advance(length);
    Ok(parsed)
}

/// Consumes the next token, or the whole top-level entity that it starts if `context` indexes that entity.
fn index_token(cursor: &mut Cursor, context: &mut Context) -> Result<()> {
    match cursor.peek() {
        b'd' if cursor.peek_word() == "declare" => scan_signature(cursor, context)?,
        b't' if cursor.eat_word("target") => parse_target(cursor, context)?,
        b'a' if cursor.eat_word("attributes") => {
            cursor.expect(b'#')?;
            let number = cursor.number("the number of an attribute group")?;
            cursor.expect(b'=')?;
            let start = cursor.position();
            cursor.skip_token()?;
            let group = cursor.text_from(start).trim_start_matches('{').trim_end_matches('}');
            context.attribute_groups.entry(number).or_default().push_str(group);
        }
        b'%' => parse_named_type(cursor, context)?,
        b'!' if cursor.peek_at(1).is_ascii_digit() => {
            cursor.advance(1);
            let number = cursor.number("the number of a metadata node")?;
            if has_positive_entry_count(*cursor) {
                context.entry_counts.insert(number);
            }
            if cursor.eat(b'=') {
                let start = cursor.position();
                parse_with_context(cursor, context, |parser| parser.metadata())?;
                let (text, offset) = (cursor.text_from(start), context.node_texts.len());
                context.node_texts.push_str(text);
                context.nodes.insert(number, Span::new(offset, offset + text.len()));
            }
        }
        b'@' => {
            context.globals.extend(parse_global(*cursor, context));
            cursor.skip_token()?;
        }
        b')' | b']' | b'}' => return Err(cursor.error("unmatched closing bracket")),
        0 => return Err(cursor.expected("text")),
        _ => cursor.skip_token()?,
    }
    Ok(())
}

/// Parses the global variable definition at `cursor`, if there is one.
fn parse_global(mut cursor: Cursor, context: &Context) -> Option<(String, Global)> {
    let (name, mut may_be_null) = (cursor.parse_sigil_name(b'@').ok()?, false);
    cursor.eat(b'=').then_some(())?;
    while !matches!(cursor.peek_word(), "global" | "constant") {
        may_be_null |= cursor.peek_word() == "extern_weak";
        (!matches!(cursor.peek_word(), "alias" | "ifunc") && cursor.peek() != b'@')
            .then(|| cursor.skip_token().ok())??;
    }
    let is_constant = cursor.word() == "constant";
    let (ty, mut align) = (parse_with_context(&mut cursor, context, |parser| parser.ty()).ok()?, None);
    while align.is_none() && !cursor.leading_trivia().contains('\n') && !cursor.is_done() {
        align =
            if cursor.eat_word("align") { cursor.number("").ok() } else { cursor.skip_token().ok().map(|()| None)? };
    }
    Some((name.to_string(), Global { ty, align, is_constant, may_be_null }))
}

fn has_positive_entry_count(mut node: Cursor) -> bool {
    ["=", "!", "{", "!\"function_entry_count\"", ",", "i64"].iter().all(|token| node.eat_str(token))
        && node.number::<u64>("").is_ok_and(|count| count > 0)
}

fn parse_target(cursor: &mut Cursor, context: &mut Context) -> Result<()> {
    if cursor.eat_word("triple") {
        cursor.expect(b'=')?;
        context.triple = cursor.string()?.into();
    } else if cursor.eat_word("datalayout") {
        cursor.expect(b'=')?;
        let (start, text) = (cursor.position(), cursor.string()?);
        context.has_layout = !text.is_empty();
        data_layout::apply(text, &mut context.layout, &mut context.spaces)
            .ok_or_else(|| Diagnostic::at(cursor.span_from(start), "this data layout is malformed"))?;
    } else if cursor.peek() != b'(' {
        return Err(cursor.expected("`triple` or `datalayout`"));
    }
    Ok(())
}

fn parse_named_type(cursor: &mut Cursor, context: &mut Context) -> Result<()> {
    let name = Symbol::new(&format!("%{}", cursor.parse_sigil_name(b'%')?));
    if !cursor.eat(b'=') {
        return Ok(());
    }
    cursor.expect_word("type").map_err(|error| error.with_help("an instruction belongs inside a function"))?;
    if !cursor.eat_word("opaque") {
        let body = parse_with_context(cursor, context, |parser| parser.ty())?;
        context.layout.named.insert(name, body);
    }
    Ok(())
}
