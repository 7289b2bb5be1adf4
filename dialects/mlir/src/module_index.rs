//! Finding the function-like ops of a module, without parsing their bodies.

use lanefold_ir::{Cursor, Item, Module, Registry, Result, Span, Symbol, Syntax};

use crate::dialect::{FORMAT, find_return_name};
use crate::syntax::{parse_location, parse_optional_group, parse_type_text, skip_aliased, skip_element};

const MODULE: &str = "builtin.module";

struct Scanner<'a> {
    registry: &'a Registry,
    functions: Vec<Span>,
    /// The name of the first op that is neither a module nor a function.
    first_foreign_op: Option<String>,
}

/// Splits `text` into foreign text and functions. A function is a module-level op that defines one, or that has a
/// non-empty region. If module-level ops define or use values, they form a single function.
pub fn index_module(text: &str, registry: &Registry) -> Result<Module<Span>> {
    let mut scanner = Scanner { registry, functions: Vec::new(), first_foreign_op: None };
    scanner.scan_file(text)?;
    let (mut module, mut end) = (Module::default(), 0);
    module.attachments.push((Symbol::new(FORMAT.0), FORMAT.1.into()));
    for span in scanner.functions {
        module.push_foreign(&strip_comments(&text[end..span.start as usize]));
        module.items.push(Item::Function(span));
        end = span.end as usize;
    }
    module.push_foreign(&strip_comments(&text[end..]));
    Ok(module)
}

/// Returns the name of an op in the foreign text of `module` that is not itself a module.
pub fn find_foreign_op<F>(module: &Module<F>) -> Option<String> {
    let texts =
        module.items.iter().filter_map(|item| if let Item::Foreign(text) = item { Some(&text[..]) } else { None });
    let mut scanner = Scanner { registry: &Registry::default(), functions: Vec::new(), first_foreign_op: None };
    let is_valid = scanner.scan_file(&Vec::from_iter(texts).join("\n")).is_ok();
    scanner.first_foreign_op.or_else(|| (!is_valid).then(|| MODULE.into()))
}

/// Skips `attributes {..}`, if it is next.
fn skip_attributes(cursor: &mut Cursor) -> Result<()> {
    if cursor.eat_word("attributes") { parse_optional_group(cursor, b'{').map(|_| ()) } else { Ok(()) }
}

/// Skips a function in custom form, from after the name of its op.
fn skip_custom_function(cursor: &mut Cursor) -> Result<()> {
    cursor.word();
    cursor.parse_sigil_name(b'@')?;
    parse_optional_group(cursor, b'(')?;
    if cursor.eat_str("->") && parse_optional_group(cursor, b'(')?.is_empty() {
        parse_type_text(cursor)?;
    }
    skip_attributes(cursor).and_then(|()| parse_optional_group(cursor, b'{')).map(|_| ())
}

impl Scanner<'_> {
    fn scan_file(&mut self, text: &str) -> Result<()> {
        let (mut cursor, mut all_ops, mut has_values) = (Cursor::over(text, Syntax::Mlir), None, false);
        while !cursor.is_done() {
            let start = cursor.position();
            if cursor.rest().starts_with("{-#") {
                cursor.skip_group()?;
            } else if matches!(cursor.peek(), b'#' | b'!') {
                cursor.skip_token()?;
                cursor.expect(b'=').and_then(|()| skip_aliased(&mut cursor))?;
            } else {
                has_values |= self.scan_op(&mut cursor)?;
                all_ops = Some(cursor.span_from(all_ops.map_or(start, |span: Span| span.start as usize)));
            }
        }
        if has_values {
            self.functions = Vec::from_iter(all_ops);
        }
        Ok(())
    }

    /// Consumes an op, and records it or the functions in it. Returns whether it defines or uses values.
    fn scan_op(&mut self, cursor: &mut Cursor) -> Result<bool> {
        let (start, mut has_values) = (cursor.position(), cursor.peek() == b'%');
        while has_values && !cursor.eat(b'=') {
            cursor.skip_token()?;
        }
        if cursor.peek().is_ascii_alphabetic() {
            return self.scan_custom_op(cursor, start);
        }
        let name = if cursor.peek() == b'"' { cursor.string()? } else { return Err(cursor.expected("an op")) };
        if cursor.peek() != b'(' {
            return Err(cursor.expected("the operands in `(..)`"));
        }
        has_values |=
            parse_optional_group(cursor, b'(')?.contains('%') | !parse_optional_group(cursor, b'[')?.is_empty();
        let has_properties = !parse_optional_group(cursor, b'<')?.is_empty();
        let is_function = match cursor.peek() {
            b'(' if name == MODULE => !self.scan_module(cursor, "(")?,
            _ => {
                let regions = parse_optional_group(cursor, b'(')?;
                regions.contains(|c: char| c.is_ascii_alphabetic() || c == '"')
                    || self.is_declared(name)
                    || has_properties && !regions.is_empty() && find_return_name(self.registry, name).is_some()
            }
        };
        parse_optional_group(cursor, b'{')?;
        cursor.expect(b':').and_then(|()| parse_type_text(cursor)).and_then(|_| parse_location(cursor))?;
        if is_function {
            self.functions.push(cursor.span_from(start));
        } else if name != MODULE {
            self.first_foreign_op.get_or_insert_with(|| name.into());
        }
        Ok(has_values)
    }

    /// Whether `name` is a declared op with no operands and no results, such as a global.
    fn is_declared(&self, name: &str) -> bool {
        self.registry.get(name).map(|opcode| opcode.def()).is_some_and(|def| {
            def.mlir.is_some()
                && def.signature.check_arity(0).is_ok()
                && def.signature.results.is_empty()
                && def.regions == 0
        })
    }

    /// Whether the module ends at `cursor`, or a line starts there with anything but a declared op in custom form.
    fn is_at_module_item(&self, cursor: &Cursor) -> bool {
        let word = cursor.peek_word();
        let is_op =
            word == "module" || word.contains('.') && word.starts_with(char::is_alphabetic) && !self.is_declared(word);
        let is_item = is_op || matches!(cursor.peek(), b'"' | b'#' | b'!' | b'%') || cursor.rest().starts_with("{-#");
        cursor.is_done() || cursor.peek() == b'}' || is_item && cursor.leading_trivia().contains('\n')
    }

    /// The end of an op with values is known only to its declaration, so such ops must be all the file has.
    fn scan_custom_op(&mut self, cursor: &mut Cursor, start: usize) -> Result<bool> {
        let (at_name, name) = (*cursor, cursor.word());
        if name == "module" || name == MODULE {
            (cursor.peek() == b'@').then(|| cursor.parse_sigil_name(b'@')).transpose()?;
            skip_attributes(cursor)?;
            if !self.scan_module(cursor, "")? {
                return Err(at_name.error("the ops directly in a module in custom form cannot have values"));
            }
            parse_location(cursor)?;
        } else if find_return_name(self.registry, name).is_some() {
            skip_custom_function(cursor).and_then(|()| parse_location(cursor))?;
            self.functions.push(cursor.span_from(start));
        } else if self.is_declared(name) && at_name.position() == start {
            while !self.is_at_module_item(cursor) {
                skip_element(cursor)?;
            }
            self.functions.push(cursor.span_from(start));
        } else if cursor.depth() == 0 && self.functions.is_empty() {
            cursor.advance(cursor.rest().len());
            return Ok(true);
        } else {
            let error = at_name.error(format!(
                "`{name}` is in MLIR's custom form, and no `syntax` clause declares that for an op with no results"
            ));
            return Err(error.with_help("write it in generic form, as `mlir-opt --mlir-print-op-generic` does"));
        }
        Ok(false)
    }

    /// Consumes a module's region, which follows `open`. Returns whether its ops share no values, and if so records its functions.
    fn scan_module(&mut self, cursor: &mut Cursor, open: &str) -> Result<bool> {
        let (mut inner_cursor, previous_count) = (*cursor, self.functions.len());
        inner_cursor.eat_str(open);
        inner_cursor.descend().and_then(|()| inner_cursor.expect(b'{'))?;
        // The generic form labels the block of an empty module.
        let mut after_label = inner_cursor;
        if after_label.parse_sigil_name(b'^').is_ok() && after_label.eat(b':') {
            inner_cursor = after_label;
        }
        let mut are_independent = true;
        while are_independent && !inner_cursor.eat(b'}') {
            are_independent = inner_cursor.peek() != b'^' && !self.scan_op(&mut inner_cursor)?;
        }
        if are_independent {
            open.bytes().try_for_each(|_| inner_cursor.expect(b')'))?;
            inner_cursor.ascend();
            *cursor = inner_cursor;
        } else {
            self.functions.truncate(previous_count);
            cursor.skip_group()?;
        }
        Ok(are_independent)
    }
}

/// A `CHECK` line that was copied to the output would match itself.
fn strip_comments(text: &str) -> String {
    text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect()
}
