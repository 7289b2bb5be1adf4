//! Parsing the op that defines a function, in generic or custom form.

use lanefold_builtin::ops;
use lanefold_ir::text::commas;
use lanefold_ir::{Attachments, Cursor, Function, InsertionPoint, OpMetadata, Result, Syntax, Types};

use super::{Reader, add_attachments, non_empty};
use crate::dialect::{self, ATTRIBUTES, CUSTOM_FORM, NAME, PROPERTIES, SIGNATURE, find_return_name};
use crate::scope::parse_name;
use crate::syntax::{parse_dictionary, parse_location, parse_optional_group, parse_type_text};

/// The parts of the op other than its body.
struct Header<'t> {
    name: &'t str,
    /// Its properties and its attribute dictionary.
    dictionaries: [&'t str; 2],
    location: &'t str,
    is_external: bool,
    is_custom: bool,
}

/// Formats the texts of types and of their attribute dictionaries as a list of types, and as the property `key`.
fn format_typed_list(items: &[(&str, &str)], key: &str) -> (String, Option<String>) {
    let dictionaries = commas(items.iter().map(|item| non_empty(item.1).unwrap_or("{}")));
    (
        commas(items.iter().map(|item| item.0)),
        items.iter().any(|item| !item.1.is_empty()).then(|| format!("{key} = [{dictionaries}]")),
    )
}

impl<'a> Reader<'a> {
    /// Parses a single-region op as the function body, and returns its attachments. Returns `None` for any other text.
    pub(super) fn parse_function(&mut self, function: &mut Function) -> Result<Option<Attachments>> {
        let mut start = self.parse_results()?;
        if self.cursor.peek().is_ascii_alphabetic() {
            let name = self.cursor.word();
            self.return_name = find_return_name(self.spellings.registry, name).filter(|_| start.results.is_empty());
            return self.return_name.map(|_| self.parse_custom_function(function, name)).transpose();
        }
        let properties =
            self.parse_op_prefix(&mut start).and_then(|()| parse_optional_group(&mut self.cursor, b'<'))?;
        self.return_name = find_return_name(self.spellings.registry, start.name);
        let is_isolated = start.results.is_empty() && start.operands.is_empty() && start.successors.is_empty();
        if !is_isolated
            || !self.cursor.eat(b'(')
            || !self.cursor.eat(b'{')
            || self.cursor.peek() == b'}' && self.return_name.is_none()
        {
            return Ok(None);
        }
        let is_external = !self.parse_body(function)?;
        if !self.cursor.eat(b')') {
            return Ok(None);
        }
        let attributes = parse_optional_group(&mut self.cursor, b'{')?;
        let (types, location) = (self.parse_signature()?, parse_location(&mut self.cursor)?);
        let header = Header {
            name: start.name,
            dictionaries: [properties, attributes],
            location,
            is_external,
            is_custom: false,
        };
        Ok((self.cursor.is_done() && types.iter().all(Types::is_empty))
            .then(|| self.finish_function(function, &header)))
    }

    /// Parses the blocks after the `{` of the body. Returns whether there are any.
    fn parse_body(&mut self, function: &mut Function) -> Result<bool> {
        let blocks = self.parse_blocks(function, Some(function.entry()), b'}')?;
        blocks.iter().skip(1).for_each(|&block| function.append_block(block, function.body()));
        Ok(!blocks.is_empty())
    }

    fn parse_custom_function(&mut self, function: &mut Function, name: &str) -> Result<Attachments> {
        let (visibility, symbol) = (self.cursor.word(), self.cursor.parse_sigil_name(b'@')?.to_string());
        let (mut parameters, mut results) = (Vec::new(), Vec::new());
        self.cursor.expect(b'(')?;
        while self.cursor.next_item(b')', parameters.is_empty())? {
            let parse_label =
                |cursor: &mut Cursor<'a>| parse_name(cursor, b'%').and_then(|name| cursor.expect(b':').map(|()| name));
            let label = (self.cursor.peek() == b'%').then(|| parse_label(&mut self.cursor)).transpose()?;
            let text = parse_type_text(&mut self.cursor)?;
            parameters.push((text, parse_optional_group(&mut self.cursor, b'{')?));
            if let Some(label) = label {
                let ty = self.resolve_type(text);
                self.add_block_argument(function, function.entry(), label, ty)?;
            }
        }
        let has_results = self.cursor.eat_str("->");
        if has_results && !self.cursor.eat(b'(') {
            results.push((parse_type_text(&mut self.cursor)?, ""));
        } else {
            while has_results && self.cursor.next_item(b')', results.is_empty())? {
                results.push((parse_type_text(&mut self.cursor)?, parse_optional_group(&mut self.cursor, b'{')?));
            }
        }
        let attributes =
            if self.cursor.eat_word("attributes") { parse_optional_group(&mut self.cursor, b'{')? } else { "" };
        if self.cursor.peek() == b'{' && function.params(function.entry()).len() != parameters.len() {
            return Err(self.cursor.error("a function with a body names each of its parameters"));
        }
        function.results = results.iter().map(|result| self.resolve_type(result.0)).collect();
        self.has_returned = true;
        let is_external = !(self.cursor.eat(b'{') && self.parse_body(function)?);
        let [(parameter_types, parameter_attributes), (result_types, result_attributes)] =
            [format_typed_list(&parameters, "arg_attrs"), format_typed_list(&results, "res_attrs")];
        let entries = [
            parameter_attributes,
            Some(format!("function_type = ({parameter_types}) -> ({result_types})")),
            result_attributes,
            Some(format!("sym_name = \"{}\"", symbol.trim_matches('"'))),
            non_empty(visibility).map(|visibility| format!("sym_visibility = \"{visibility}\"")),
        ];
        let (properties, location) =
            (format!("<{{{}}}>", commas(entries.iter().flatten())), parse_location(&mut self.cursor)?);
        Ok(self.finish_function(
            function,
            &Header { name, dictionaries: [&properties, attributes], location, is_external, is_custom: true },
        ))
    }

    /// Sets the name of `function` and what its body does not say of its signature. Returns its attachments.
    fn finish_function(&mut self, function: &mut Function, header: &Header) -> Attachments {
        let entries =
            header.dictionaries.map(|text| parse_dictionary(&mut Cursor::over(text, Syntax::Mlir)).unwrap_or_default());
        let find_entry = |key: &str| {
            entries.iter().flatten().find(|entry| entry.0 == key).map(|entry| Cursor::over(entry.1, Syntax::Mlir))
        };
        find_entry("sym_name")
            .and_then(|mut cursor| cursor.name().ok())
            .into_iter()
            .for_each(|symbol| function.name = symbol.to_string());
        let function_type = find_entry("function_type")
            .filter(|_| self.return_name.is_some() && (header.is_external || !self.has_returned));
        if let Some([parameters, results]) = function_type
            .and_then(|mut cursor| self.with_parser(|parser, _| parser.parse_function_type(&mut cursor).ok()))
        {
            let missing =
                parameters.into_iter().skip(function.params(function.entry()).len()).filter(|_| header.is_external);
            missing.for_each(|ty| _ = function.add_param(function.entry(), ty));
            function.results = results;
        }
        if header.is_external {
            let origin = OpMetadata { offset: self.cursor.position() as u32, ..OpMetadata::default() };
            function.add_op(InsertionPoint::End(function.entry()), ops().unreachable.into(), &[], &[], origin);
        }
        let mut types =
            function.params(function.entry()).iter().map(|&param| function.ty(param)).chain(function.results.clone());
        let signature = types.any(|ty| ty.is_declared()).then(|| dialect::signature(function));
        let is_private = self.return_name.is_some()
            && find_entry("sym_visibility").is_some_and(|cursor| cursor.rest() == "\"private\"");
        let attachments = [
            (NAME, Some(header.name)),
            (PROPERTIES, non_empty(header.dictionaries[0])),
            (ATTRIBUTES, non_empty(header.dictionaries[1])),
            (Attachments::LOCATION, non_empty(header.location)),
            (SIGNATURE, signature.as_deref()),
            (Attachments::LINKAGE, is_private.then_some(Attachments::PRIVATE_LINKAGE)),
            (Attachments::EXTERNAL, header.is_external.then_some("")),
            (CUSTOM_FORM, header.is_custom.then_some("")),
        ];
        add_attachments(function, &attachments)
    }
}
