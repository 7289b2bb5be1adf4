//! The part of a remark that says what to change, in the terms of the source language.

use lanefold_ir::Function;

use crate::settings::Settings;

#[derive(Clone, Copy)]
pub enum SourceLanguage {
    C,
    Cxx,
    Rust,
}

use SourceLanguage::{C, Cxx, Rust};

impl SourceLanguage {
    pub fn detect(function: &Function, settings: &Settings) -> SourceLanguage {
        match function.name.starts_with("_Z") {
            _ if settings.is_from_rustc => Rust,
            true => Cxx,
            false => C,
        }
    }

    pub fn advise_on_overlap(self) -> &'static str {
        match self {
            C => "add restrict",
            Cxx => "add `__restrict`",
            Rust => "pass each as a slice parameter",
        }
    }

    pub fn advise_on_bounds(self) -> &'static str {
        match self {
            C => "declare the array size, as in `a[static 64]`",
            Cxx => "pass the array by reference, as in `int (&a)[64]`",
            Rust => "pass the array by reference, as in `&[i32; 64]`",
        }
    }

    pub fn advise_on_reassociation(self) -> &'static str {
        match self {
            C | Cxx => "allow reassociation, as -ffast-math does",
            Rust => "allow reassociation, as `algebraic_add` does",
        }
    }

    pub fn advise_on_call(self) -> &'static str {
        match self {
            C | Cxx => "inline it, or declare it `const`",
            Rust => "mark it `#[inline]`, or move it out of the loop",
        }
    }
}
