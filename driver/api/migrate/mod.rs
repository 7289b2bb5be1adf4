//! Migrating rule and target files from format version 1.
//!
//! A file is resolved in a scope that has the old names, so only the uses that refer to them are rewritten.

use std::collections::BTreeSet;
use std::sync::{Arc, PoisonError};

use lanefold_ir::{Diagnostic, Source};
use lanefold_lang::{FileId, Library};

use crate::Loader;

/// The definitions that adapt each changed fact and built-in definition to its old type.
const ADAPTERS: &str = include_str!("version1.rules");
const ADAPTER_SUFFIX: &str = "_v1";
/// The old and the new name of each renamed built-in definition.
const RENAMES: &str = include_str!("renames.txt");

fn split_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric() && character != '_')
}

/// The name and the text of each adapter.
fn list_adapters() -> impl Iterator<Item = (&'static str, &'static str)> {
    ADAPTERS.split("\n\n").filter_map(|text| Some((split_words(text.strip_prefix("def ")?).next()?, text.trim_end())))
}

/// Each old name that occurs in `text`, with its replacement.
fn find_old_names(text: &str) -> Vec<(&'static str, &'static str)> {
    let adapted = list_adapters().filter_map(|(name, _)| Some((name.strip_suffix(ADAPTER_SUFFIX)?, name)));
    let (renamed, words) =
        (RENAMES.lines().filter_map(|line| line.split_once(' ')), split_words(text).collect::<BTreeSet<_>>());
    adapted.chain(renamed).filter(|(old_name, _)| words.contains(old_name)).collect()
}

/// The adapters among `names`, and those that they call.
fn collect_adapters(mut worklist: Vec<&str>) -> Vec<&'static str> {
    let mut required = BTreeSet::new();
    while let Some(name) = worklist.pop() {
        if let Some((name, text)) = list_adapters().find(|adapter| adapter.0 == name)
            && required.insert(name)
        {
            worklist.extend(split_words(text).filter(|word| word.ends_with(ADAPTER_SUFFIX)));
        }
    }
    list_adapters().filter(|(name, _)| required.contains(name)).map(|(_, text)| text).collect()
}

fn load_generated(library: &mut Library, name: &str, text: String) -> Result<FileId, Diagnostic> {
    library.load(Source::new(name, text), &mut |_, _| Err("it imports nothing".into()))
}

impl Loader {
    /// The text of the rule or target file `source` in the current format; `None` if it needs no change. Comments and
    /// layout are kept. The files that it imports must have been migrated.
    ///
    /// It fails if the file may need a change, but does not load in either format.
    pub fn migrate(&self, source: &Arc<Source>) -> Result<Option<String>, Diagnostic> {
        if find_old_names(source.text()).is_empty() {
            return Ok(None);
        }
        self.migrate_version1(source)
            .or_else(|error| self.clone().load_unchanged(source.clone()).map(|_| None).map_err(|_| error))
    }

    pub(crate) fn migrate_version1(&self, source: &Arc<Source>) -> Result<Option<String>, Diagnostic> {
        let (mut loader, mut names) = (self.clone(), find_old_names(source.text()));
        if names.is_empty() {
            return Ok(None);
        }
        for path in crate::loader::list_imports(source) {
            let imported = loader.read(&path)?;
            loader.load_unchanged(imported)?;
        }
        let library = &mut loader.library;
        names.retain(|(old_name, _)| {
            library.find_definition(old_name).is_none_or(|location| library.is_built_in(location.file))
        });
        load_generated(library, "<version 1 adapters>", ADAPTERS.into())?;
        let format_alias = |&(old_name, new_name): &(&str, &str)| {
            let parameters = library
                .get_parameter_count(new_name)
                .map(|count| (0..count).map(|index| format!("x{index}")).collect::<Vec<_>>());
            let parameters = parameters.map_or(String::new(), |names| format!("({})", names.join(", ")));
            format!("def {old_name}{parameters} = {new_name}{parameters}\n")
        };
        let aliases = names.iter().map(format_alias).collect();
        let (alias_file, index) =
            (load_generated(library, "<version 1 names>", aliases)?, library.enable_symbol_index());
        let file = loader.load_unchanged(source.clone())?;
        let index = index.lock().unwrap_or_else(PoisonError::into_inner);
        let uses = index.find_uses_of_file(file, alias_file);
        if uses.is_empty() || index.uses_data_types(file) {
            return Ok(None);
        }
        let (mut text, mut new_names) = (source.text().to_owned(), Vec::new());
        for range in uses.into_iter().rev().map(|usage| usage.span.range()) {
            if let Some(&(_, new_name)) = names.iter().find(|(old_name, _)| *old_name == &text[range.clone()]) {
                text.replace_range(range, new_name);
                new_names.push(new_name);
            }
        }
        let adapters = collect_adapters(new_names);
        if !adapters.is_empty() {
            let separator = if text.ends_with('\n') { "\n" } else { "\n\n" };
            text += &format!("{separator}// Adapters from records and options to lists.\n{}\n", adapters.join("\n\n"));
        }
        Ok(Some(text))
    }
}
