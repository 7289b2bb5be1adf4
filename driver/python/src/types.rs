//! Types, and parsing fragments of `.lf` text.

use lanefold::ir::{self, Cursor, Syntax};
use lanefold::{Library, Source};
use pyo3::prelude::*;

use crate::error::Outcome;

/// The type of a value. `str` gives its `.lf` text, which is also accepted wherever a type is.
#[pyclass(module = "lanefold", frozen, eq, hash, from_py_object)]
#[derive(Clone, Copy, PartialEq, Hash)]
pub struct Type(pub ir::Type);

#[pymethods]
impl Type {
    /// The lane type of a vector, or else the type itself.
    #[getter]
    fn element(&self) -> Type {
        Type(self.0.element())
    }

    /// The width of an integer or a float, or of one lane of a vector of them.
    #[getter]
    fn lane_bits(&self) -> Option<u32> {
        self.0.lane_bits()
    }

    /// The lane count of a vector, which `vscale` multiplies if it is scalable.
    #[getter]
    fn lane_count(&self) -> Option<u32> {
        self.0.lanes().map(|lanes| lanes.min)
    }

    /// Whether it is a scalable vector.
    #[getter]
    fn is_scalable(&self) -> bool {
        self.0.is_scalable()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("<Type {}>", self.0)
    }
}

/// A type, or its text.
#[derive(FromPyObject)]
pub enum TypeArgument {
    Type(Type),
    Text(String),
}

impl TypeArgument {
    pub fn resolve(&self, library: &Library) -> Outcome<ir::Type> {
        match self {
            TypeArgument::Type(ty) => Ok(ty.0),
            TypeArgument::Text(text) => {
                parse_fragment("type", text, |cursor| ir::text::parse_type(cursor, &library.registry))
            }
        }
    }
}

pub fn resolve_types(library: &Library, types: &[TypeArgument]) -> Outcome<ir::Types> {
    types.iter().map(|ty| ty.resolve(library)).collect()
}

/// Applies `parse` to the whole of `text`. `description` names the text in an error.
pub fn parse_fragment<T>(
    description: &str,
    text: &str,
    parse: impl FnOnce(&mut Cursor) -> ir::Result<T>,
) -> Outcome<T> {
    let source = Source::new(format!("<{description}>"), text);
    let mut cursor = Cursor::over(source.text(), Syntax::Lanefold);
    let result = parse(&mut cursor).and_then(|parsed| match cursor.is_done() {
        true => Ok(parsed),
        false => Err(cursor.expected(&format!("the end of the {description}"))),
    });
    Ok(result.map_err(|error| error.in_source(&source))?)
}
