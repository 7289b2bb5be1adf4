//! User-facing messages: plain text, coloured text on a terminal, or JSON Lines.

use std::fmt::Display;
use std::io::Write;
use std::sync::OnceLock;

use clap::ValueEnum;
use lanefold::Diagnostic;
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

static FORMAT: OnceLock<Format> = OnceLock::new();

pub fn set_format(format: Format) {
    FORMAT.get_or_init(|| format);
}

/// A message in both formats. The text may contain ANSI colours, which are stripped for the JSON field `rendered`.
#[derive(PartialEq)]
pub struct Message {
    text: String,
    fields: Value,
}

impl Message {
    pub fn new(text: impl Display, fields: Value) -> Message {
        Message { text: text.to_string(), fields }
    }

    /// Creates a message from `diagnostic`, followed by `suffix`.
    pub fn of(diagnostic: &Diagnostic, suffix: &str) -> Message {
        let location = diagnostic.place();
        let fields = json!({
            "type": "diagnostic",
            "level": if diagnostic.is_warning() { "warning" } else { "error" },
            "message": diagnostic.message(),
            "file": location.map(|(file, _)| file),
            "line": location.map(|(_, position)| position.line),
            "column": location.map(|(_, position)| position.column),
            "notes": diagnostic.notes(),
            "help": diagnostic.help(),
        });
        Message::new(format!("{diagnostic:#}{suffix}"), fields)
    }

    /// Prepends an empty line to the text.
    pub fn spaced(self) -> Message {
        Message { text: format!("\n{}", self.text), ..self }
    }

    fn render(mut self) -> String {
        if FORMAT.get() != Some(&Format::Json) {
            return self.text + "\n";
        }
        self.fields["rendered"] = anstream::adapter::strip_str(self.text.trim_matches('\n')).to_string().into();
        format!("{}\n", self.fields)
    }

    /// Writes the message to standard error, and ignores write errors.
    pub fn print_to_stderr(self) {
        let _ = anstream::stderr().write_all(self.render().as_bytes());
    }

    /// Writes the message to standard output.
    pub fn print(self) -> std::io::Result<()> {
        anstream::stdout().write_all(self.render().as_bytes())
    }
}

pub fn print_status(text: impl Display) {
    Message::new(text, json!({ "type": "text" })).print_to_stderr();
}

pub fn report(diagnostic: &Diagnostic) {
    Message::of(diagnostic, "").print_to_stderr();
}
