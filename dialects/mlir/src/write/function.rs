//! Writing the op that defines a function, in generic or custom form.

use lanefold_ir::text::commas;
use lanefold_ir::{Attachments, Cursor, Diagnostic, Function, Result, Span, SymbolKind, Syntax};

use super::{RegionStyle, UNNUMBERED, Writer, write_with_space};
use crate::attribute::format_symbol;
use crate::dialect::{
    self, ATTRIBUTES, CUSTOM_FORM, FUNCTION, NAME, PROPERTIES, RETURN, SIGNATURE, TOP_LEVEL_OPS, find_return_name,
};
use crate::syntax::parse_dictionary;
use crate::types::needs_parentheses;

/// The properties that the custom form of a function spells.
const CUSTOM_KEYS: [&str; 3] = ["function_type", "sym_name", "sym_visibility"];

fn parse_entries(text: &str) -> Vec<(&str, &str)> {
    parse_dictionary(&mut Cursor::over(text, Syntax::Mlir)).unwrap_or_default()
}

impl Writer<'_> {
    /// Returns the properties and the attribute dictionary of a function, with its current name, visibility and signature.
    fn update_dictionaries(&mut self, function: &Function, has_new_signature: bool) -> Result<[String; 2], String> {
        let mut texts = [PROPERTIES, ATTRIBUTES]
            .map(|key| function.get_attachment(function.origin.attachments, key).unwrap_or("").to_owned());
        let index = usize::from(texts[0].is_empty() && texts[1].contains("sym_name"));
        let (old_entries, mut function_type) = (parse_entries(&texts[index]), String::new());
        let find_old = |key: &str| old_entries.iter().find(|entry| entry.0 == key).map(|entry| entry.1);
        let old_name = find_old("sym_name").and_then(|text| Cursor::over(text, Syntax::Mlir).name().ok());
        // MLIR has no public declarations.
        let is_private =
            function.is_private() || function.get_symbol_kind() == SymbolKind::External && old_name.is_none();
        let (name, mut updates) = (format!("\"{}\"", function.name.trim_matches('"')), Vec::new());
        if has_new_signature {
            let params = function.params(function.entry()).iter().map(|&param| function.ty(param));
            self.write_signature(params, function.results.iter().copied(), &mut function_type)?;
            updates.push(("function_type", &function_type[..]));
        }
        updates.extend(
            (old_name.map_or("\"\"".into(), |name| name.to_string()) != function.name)
                .then_some(("sym_name", &name[..])),
        );
        updates.extend(
            (is_private && find_old("sym_visibility") != Some("\"private\""))
                .then_some(("sym_visibility", "\"private\"")),
        );
        if !updates.is_empty() {
            let is_kept = |key: &str| {
                updates.iter().all(|update| update.0 != key)
                    && !(has_new_signature && matches!(key, "arg_attrs" | "res_attrs"))
            };
            let mut entries: Vec<_> = old_entries.iter().filter(|entry| is_kept(entry.0)).chain(&updates).collect();
            entries.sort();
            let entries = commas(
                entries
                    .into_iter()
                    .map(|(key, value)| if value.is_empty() { key.to_string() } else { format!("{key} = {value}") }),
            );
            texts[index] = if index == 0 { format!("<{{{entries}}}>") } else { format!("{{{entries}}}") };
        }
        Ok(texts)
    }

    fn write_custom_header(
        &mut self,
        function: &Function,
        name: &str,
        [properties, attributes]: &[String; 2],
        out: &mut String,
    ) -> Result<(), String> {
        let visibility = parse_entries(properties).into_iter().find(|entry| entry.0 == "sym_visibility");
        out.push_str(name);
        write_with_space(visibility.map(|entry| entry.1.trim_matches('"')), out);
        out.extend([" ", &format_symbol(&function.name), "("]);
        match function.get_symbol_kind() {
            SymbolKind::External => self.write_list(
                function.params(function.entry()).iter().map(|&param| function.ty(param)),
                out,
                Self::write_type,
            )?,
            _ => self.write_parameters(function, function.entry(), out)?,
        }
        let (results, has_parentheses) = (
            function.results.iter().copied(),
            !function.results.is_empty() && needs_parentheses(function.results.iter().copied()),
        );
        out.extend([
            ")",
            if function.results.is_empty() { "" } else { " -> " },
            if has_parentheses { "(" } else { "" },
        ]);
        self.write_list(results, out, Self::write_type)?;
        out.extend([
            if has_parentheses { ")" } else { "" },
            if attributes.is_empty() { "" } else { " attributes " },
            attributes,
        ]);
        Ok(())
    }

    /// Appends `function` to `out`. One that was not read from MLIR becomes a `func.func`.
    pub fn write(&mut self, function: &Function, out: &mut String) -> Result<()> {
        let get_attachment = |key| function.get_attachment(function.origin.attachments, key);
        let build_error = |message: String| Diagnostic::at(Span::line_from(function.origin.offset), message);
        let (name, kind) = (get_attachment(NAME).unwrap_or(FUNCTION), function.get_symbol_kind());
        let return_name = find_return_name(self.spellings.registry, name);
        self.numbers.clear();
        self.numbers.resize(function.value_bound(), UNNUMBERED);
        (self.count, self.constant_scopes) = (0, Vec::new());
        (self.is_custom, self.return_name) = (get_attachment(CUSTOM_FORM).is_some(), return_name.unwrap_or(RETURN));
        if get_attachment(TOP_LEVEL_OPS).is_some() {
            return self.write_region(function, function.body(), RegionStyle::new(0, true), out);
        }
        let is_converted = get_attachment(SIGNATURE).is_some_and(|original| original != dialect::signature(function));
        if kind == SymbolKind::Global || is_converted && return_name.is_none() {
            return Err(build_error(match kind {
                SymbolKind::Global => format!("the global `@{}` cannot be written as MLIR", function.name),
                _ => format!("the types of this `{name}` have been converted, but its signature cannot be updated"),
            }));
        }
        let dictionaries = match return_name {
            Some(_) => self
                .update_dictionaries(function, is_converted || get_attachment(NAME).is_none())
                .map_err(build_error)?,
            None => [PROPERTIES, ATTRIBUTES].map(|key| get_attachment(key).unwrap_or("").to_owned()),
        };
        let has_custom_header =
            self.is_custom && parse_entries(&dictionaries[0]).iter().all(|entry| CUSTOM_KEYS.contains(&entry.0));
        let [properties, attributes] =
            dictionaries.each_ref().map(|text| Some(&text[..]).filter(|text| !text.is_empty()));
        if has_custom_header {
            self.write_custom_header(function, name, &dictionaries, out).map_err(build_error)?;
            out.push_str(if kind == SymbolKind::External { "" } else { " {\n" });
        } else {
            out.extend(["\"", name, "\"()"]);
            write_with_space(properties, out);
            out.push_str(" ({\n");
        }
        if kind == SymbolKind::Definition {
            self.write_region(
                function,
                function.body(),
                RegionStyle { has_named_arguments: has_custom_header, ..RegionStyle::new(1, true) },
                out,
            )?;
        }
        if has_custom_header {
            out.push_str(if kind == SymbolKind::External { "" } else { "}" });
        } else {
            out.push_str("})");
            write_with_space(attributes, out);
            out.push_str(" : () -> ()");
        }
        write_with_space(get_attachment(Attachments::LOCATION), out);
        out.push('\n');
        Ok(())
    }
}
