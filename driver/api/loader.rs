//! Reading programs and rule files from disk.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lanefold_ir::{Diagnostic, Source};
use lanefold_lang::{FileId, Library};
use lanefold_syntax::ast::Item;

/// Reads a file, or for `-` standard input.
pub fn read_source(path: &Path) -> Result<Arc<Source>, Diagnostic> {
    let is_stdin = path.as_os_str() == "-";
    let name = if is_stdin { "<stdin>".into() } else { path.display().to_string() };
    let too_large = || io::Error::other(format!("it is larger than {} GiB", Source::MAX_BYTES >> 30));
    let load = || {
        let (reader, size): (Box<dyn Read>, _) = match is_stdin {
            true => (Box::new(io::stdin()), 0),
            false => (Box::new(File::open(path)?), fs::metadata(path)?.len()),
        };
        let mut bytes =
            Vec::with_capacity((size < Source::MAX_BYTES).then_some(size as usize + 1).ok_or_else(too_large)?);
        reader.take(Source::MAX_BYTES).read_to_end(&mut bytes)?;
        if (bytes.len() as u64) < Source::MAX_BYTES { Ok(bytes) } else { Err(too_large()) }
    };
    let bytes = load().map_err(|error: io::Error| Diagnostic::new(format!("cannot read {name}: {error}")))?;
    Source::from_bytes(name, bytes)
}

/// Loads rule files and their imports into a library. Each canonical path is loaded once.
#[derive(Clone)]
pub struct Loader {
    /// The library that holds the loaded files.
    pub library: Library,
    sources: HashMap<PathBuf, Arc<Source>>,
}

impl Loader {
    /// A loader that adds to `library`.
    pub fn new(library: Library) -> Loader {
        Loader { library, sources: HashMap::new() }
    }

    /// The paths of the files that have been read, imports included, in no particular order.
    pub fn list_paths(&self) -> impl Iterator<Item = &Path> {
        self.sources.keys().map(PathBuf::as_path)
    }

    /// Loads the rules for the vector math library `name`, if that is one of the built-in ones.
    pub fn load_vector_library(&mut self, name: &str) -> Result<FileId, Diagnostic> {
        let get_file_stem =
            |path: &'static str| Path::new(path).file_stem().and_then(|stem| stem.to_str()).unwrap_or(path);
        let list_libraries = || lanefold_rules::VECTOR_LIBRARIES.iter();
        let build_unknown_error = || {
            Diagnostic::new(format!("unknown vector library `{name}`"))
                .suggest(name, list_libraries().map(|entry| get_file_stem(entry.0)))
        };
        let (path, text) =
            list_libraries().find(|entry| get_file_stem(entry.0) == name).ok_or_else(build_unknown_error)?;
        self.library.load(Source::new(format!("{}{path}", crate::BUILT_IN), *text), &mut |_, _| {
            Err("it imports nothing".into())
        })
    }

    /// Loads the file at `path`. Its imports are relative to it.
    pub fn load(&mut self, path: &Path) -> Result<FileId, Diagnostic> {
        let source = self.read(path)?;
        self.load_source(source)
    }

    pub(crate) fn read(&mut self, path: &Path) -> Result<Arc<Source>, Diagnostic> {
        read_once(&mut self.sources, path)
    }

    /// Loads the in-memory `source`. Its imports are resolved relative to its name.
    pub fn load_source(&mut self, source: Arc<Source>) -> Result<FileId, Diagnostic> {
        self.load_unchanged(source.clone()).map_err(|error| {
            let is_culprit = |candidate: &&Arc<Source>| error.place().is_some_and(|(name, _)| name == candidate.name());
            match [&source].into_iter().chain(self.sources.values()).find(is_culprit) {
                Some(culprit) if matches!(self.migrate_version1(culprit), Ok(Some(_))) => error
                    .with_help(format!("the file is in an older format: run `lanefold migrate {}`", culprit.name())),
                _ => error,
            }
        })
    }

    pub(crate) fn load_unchanged(&mut self, source: Arc<Source>) -> Result<FileId, Diagnostic> {
        self.library.load(source, &mut |importer, name| {
            let path = resolve_import(importer, name);
            read_once(&mut self.sources, &path).map_err(|error| {
                if error.place().is_some() {
                    format!("{}: {}", path.display(), error.message())
                } else {
                    error.message().into()
                }
            })
        })
    }
}

/// Chooses between the errors of loading one file on top of two libraries, of which only one has MLIR's dialects.
pub fn choose_load_error(first: Diagnostic, second: Diagnostic) -> Diagnostic {
    // A file that declares those dialects itself is meant for the other library.
    let rank =
        |error: &Diagnostic| (!error.message().ends_with("is already declared"), error.span().map(|span| span.start));
    if rank(&second) > rank(&first) { second } else { first }
}

fn read_once(sources: &mut HashMap<PathBuf, Arc<Source>>, path: &Path) -> Result<Arc<Source>, Diagnostic> {
    let key = path.canonicalize().unwrap_or_else(|_| path.into());
    let source = sources.get(&key).cloned().map_or_else(|| read_source(path), Ok)?;
    Ok(sources.entry(key).or_insert(source).clone())
}

fn resolve_import(importer: &Source, name: &str) -> PathBuf {
    Path::new(importer.name()).with_file_name("").join(name)
}

/// The paths of the files that `source` imports directly.
pub fn list_imports(source: &Source) -> Vec<PathBuf> {
    let arena = Default::default();
    let (items, _) = lanefold_syntax::parse_with_recovery(source.text(), &arena);
    let get_import =
        |item: &Item| if let Item::Import(path) = item { Some(resolve_import(source, path.text)) } else { None };
    items.iter().filter_map(get_import).collect()
}
