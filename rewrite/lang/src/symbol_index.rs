//! What an editor asks about the user's files: where each name is defined, and the type of each expression.

use std::sync::{Arc, Mutex, PoisonError};

use hashbrown::{HashMap, HashSet};

use crate::library::Global;
use crate::{FileId, Library, Location, RuleType};

/// The results of name resolution and type inference, by source location.
#[derive(Clone, Default, Debug)]
pub struct SymbolIndex {
    /// Each use of a name, with its definition.
    pub(crate) references: Vec<(Location, Location)>,
    /// The declaration of each op of the user's dialects.
    pub(crate) op_declarations: HashMap<String, Location>,
    /// The files that name a constructor or a field.
    pub(crate) files_with_data_types: HashSet<FileId>,
    /// An expression in a definition has one entry for each instantiation.
    pub(crate) types: Vec<(Location, RuleType)>,
}

fn contains_offset(location: Location, file: FileId, offset: u32) -> bool {
    location.file == file && (location.span.start..=location.span.end).contains(&offset)
}

impl SymbolIndex {
    /// The definition of the name at `offset`, which may be the definition itself.
    pub fn find_definition(&self, file: FileId, offset: u32) -> Option<Location> {
        let is_at_offset = |(usage, definition): &&(Location, Location)| {
            contains_offset(*usage, file, offset) || contains_offset(*definition, file, offset)
        };
        self.references.iter().find(is_at_offset).map(|&(_, definition)| definition)
    }

    /// Whether `file` uses a record, an enum or `Option`, which format version 1 does not have.
    pub fn uses_data_types(&self, file: FileId) -> bool {
        self.files_with_data_types.contains(&file)
    }

    /// The uses of `definition`, in source order.
    pub fn find_references(&self, definition: Location) -> Vec<Location> {
        self.collect_uses(|_, candidate| candidate == definition)
    }

    /// The names in `file` whose definitions are in `defining_file`, in source order.
    pub fn find_uses_of_file(&self, file: FileId, defining_file: FileId) -> Vec<Location> {
        self.collect_uses(|usage, definition| usage.file == file && definition.file == defining_file)
    }

    fn collect_uses(&self, is_selected: impl Fn(Location, Location) -> bool) -> Vec<Location> {
        let selected = self
            .references
            .iter()
            .filter(|&&(usage, definition)| usage != definition && is_selected(usage, definition));
        let mut uses: Vec<_> = selected.map(|&(usage, _)| usage).collect();
        uses.sort_by_key(|usage| (usage.file, usage.span.start));
        uses.dedup();
        uses
    }

    /// The innermost expression at `offset`, and its type. A variable's declaration has the type of its first use.
    pub fn find_type(&self, file: FileId, offset: u32) -> Option<(Location, RuleType)> {
        let declaration =
            self.find_definition(file, offset).filter(|&definition| contains_offset(definition, file, offset));
        let first_use = declaration.and_then(|definition| self.find_references(definition).first().copied());
        let (file, offset) = first_use.map_or((file, offset), |usage| (usage.file, usage.span.start));
        let candidates =
            self.types.iter().map(|&(location, _)| location).filter(|&it| contains_offset(it, file, offset));
        let innermost = candidates.min_by_key(|location| location.span.range().len())?;
        let instances = || self.types.iter().filter(|(location, _)| *location == innermost).map(|(_, ty)| ty);
        let known = instances().filter(|ty| !ty.is_any()).cloned().reduce(|joined, ty| joined.join(&ty));
        Some((innermost, known.or_else(|| instances().next().cloned())?))
    }
}

impl Library {
    /// The location of the definition, setting or constructor `name`, as the next file would see it.
    pub fn find_definition(&self, name: &str) -> Option<Location> {
        self.get_global_location(*self.globals.get(name)?)
    }

    /// The number of parameters of the definition `name`; `None` if it is a plain value or not a definition.
    pub fn get_parameter_count(&self, name: &str) -> Option<usize> {
        if let Global::Def(index) = *self.globals.get(name)? {
            self.defs[index].params.as_ref().map(Vec::len)
        } else {
            None
        }
    }

    pub(crate) fn get_global_location(&self, global: Global) -> Option<Location> {
        match global {
            Global::Def(index) => Some(self.defs[index].location),
            Global::Setting(index) => Some(self.settings[index].location),
            Global::Constructor(index) => self.constructors[index].location,
            Global::Fact(_) | Global::Edit(_) => None,
        }
    }

    /// Indexes the files that are loaded from now on. The index keeps what a load records before it fails.
    pub fn enable_symbol_index(&mut self) -> Arc<Mutex<SymbolIndex>> {
        self.symbol_index.insert(Arc::default()).clone()
    }

    #[inline]
    pub(crate) fn update_symbol_index(&self, file: FileId, update: impl FnOnce(&mut SymbolIndex)) {
        if let Some(index) = self.symbol_index.as_ref().filter(|_| !self.is_built_in(file)) {
            update(&mut index.lock().unwrap_or_else(PoisonError::into_inner));
        }
    }
}
