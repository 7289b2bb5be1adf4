//! The `migrate` command.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use lanefold::{Loader, find_rule_files, list_imports, read_source};

use crate::cli::messages::{print_status, report};
use crate::cli::options::Rules;
use crate::cli::{Failure, Outcome, files};

#[derive(Args)]
pub struct Migrate {
    /// Rule and target files, or directories that contain them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    rules: Rules,
}

struct Migration {
    loader: Loader,
    /// The canonical paths of the requested files that have not been visited.
    pending: HashSet<PathBuf>,
    has_failed: bool,
}

impl Migrate {
    pub fn run(&self) -> Outcome {
        let mut paths = Vec::new();
        // A stored program needs no change, so only the rule and target files are read.
        for path in self.paths.iter().filter(|path| lanefold::Format::of_path(path).is_none() || !path.exists()) {
            paths.extend(find_rule_files(path)?);
        }
        let pending = paths.iter().map(fs::canonicalize).collect::<Result<_, _>>()?;
        let mut migration = Migration { loader: self.rules.load(false)?, pending, has_failed: false };
        paths.iter().try_for_each(|path| migration.visit(path))?;
        if migration.has_failed { Err(Failure::Status(1)) } else { Ok(()) }
    }
}

impl Migration {
    /// Migrates the requested files that `path` imports, and then that file.
    fn visit(&mut self, path: &Path) -> Outcome {
        if !fs::canonicalize(path).is_ok_and(|canonical| self.pending.remove(&canonical)) {
            return Ok(());
        }
        let source = read_source(path)?;
        list_imports(&source).iter().try_for_each(|import| self.visit(import))?;
        match self.loader.migrate(&source) {
            Ok(Some(text)) => {
                let text = restore_encoding(text, &fs::read_to_string(path)?);
                files::write(path, |output| Ok(output.write_all(text.as_bytes())?))?;
                print_status(format_args!("migrated {}", path.display()));
            }
            Ok(None) => {}
            Err(error) => {
                report(&error.with_note(format!(
                    "{} is unchanged; pass the files that it depends on with --rules",
                    path.display()
                )));
                self.has_failed = true;
            }
        }
        Ok(())
    }
}

/// Gives `text` the byte order mark and the line endings of `original`, which reading a source normalizes.
fn restore_encoding(text: String, original: &str) -> String {
    let line_ending = ["\r\n", "\r"].into_iter().find(|ending| original.contains(ending)).unwrap_or("\n");
    let byte_order_mark = if original.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    [byte_order_mark, &text.replace('\n', line_ending)].concat()
}
