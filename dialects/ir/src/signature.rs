//! Op signatures: operand and result types, as patterns over type variables.

use std::fmt;

use crate::{ElementCount, Type, TypeClasses, TypeKind, Types};

/// The maximum number of type variables, and of lane-count variables, in one signature.
pub const MAX_VARIABLES: usize = 4;

/// A pattern for a scalar type, or for the element type of a vector.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Element {
    /// Exactly this type.
    Exact(Type),
    /// The type variable with this index, constrained to these type classes.
    Variable(u8, TypeClasses),
    /// Any type in these type classes.
    Any(TypeClasses),
}

/// A pattern for the type of one operand or result.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct TypePattern {
    /// For a vector, the index of its lane-count variable.
    pub lanes: Option<u8>,
    /// The type, or the element type of a vector.
    pub element: Element,
}

impl Element {
    /// Returns the pattern that matches this element type directly.
    pub const fn scalar(self) -> TypePattern {
        TypePattern { lanes: None, element: self }
    }

    /// Returns the pattern for a vector of this element type, with lane-count variable 0.
    pub const fn vector(self) -> TypePattern {
        TypePattern { lanes: Some(0), element: self }
    }
}

/// A partial assignment of a signature's variables.
#[derive(Clone, Copy, Default, Debug)]
pub struct Bindings {
    /// The type variables.
    pub types: [Option<Type>; MAX_VARIABLES],
    /// The lane-count variables.
    pub lanes: [Option<ElementCount>; MAX_VARIABLES],
}

impl Bindings {
    /// Whether `ty` matches `pattern`. On success, binds the pattern's free variables.
    #[inline(always)]
    pub fn unify(&mut self, pattern: TypePattern, ty: Type) -> bool {
        let (element, lanes) = match (pattern.lanes, ty.kind()) {
            (None, _) => (ty, None),
            (Some(variable), &TypeKind::Vector(lanes, element)) => (element, Some((usize::from(variable), lanes))),
            (Some(_), _) => return false,
        };
        if lanes.is_some_and(|(variable, lanes)| self.lanes[variable].is_some_and(|bound| bound != lanes)) {
            return false;
        }
        let is_match = match pattern.element {
            Element::Exact(expected) => element == expected,
            Element::Any(classes) => element.is(classes),
            Element::Variable(variable, classes) => match &mut self.types[usize::from(variable)] {
                Some(bound) => *bound == element,
                unbound => element.is(classes) && unbound.replace(element).is_none(),
            },
        };
        if let (true, Some((variable, lanes))) = (is_match, lanes) {
            self.lanes[variable] = Some(lanes);
        }
        is_match
    }

    /// Substitutes the bindings into `pattern`. Returns `None` if a variable is unbound.
    pub fn resolve(&self, pattern: TypePattern) -> Option<Type> {
        let element = match pattern.element {
            Element::Exact(ty) => ty,
            Element::Variable(variable, _) => self.types[usize::from(variable)]?,
            Element::Any(_) => return None,
        };
        match pattern.lanes {
            Some(variable) => Some(Type::vector(self.lanes[usize::from(variable)]?, element)),
            None => Some(element),
        }
    }

    /// Describes the types that match `pattern`, for error messages.
    pub fn describe(&self, pattern: TypePattern) -> String {
        if let Some(ty) = self.resolve(pattern) {
            return format!("`{ty}`");
        }
        let element = match (self.resolve(pattern.element.scalar()), pattern.element) {
            (Some(ty), _) | (_, Element::Exact(ty)) => format!("`{ty}`"),
            (None, Element::Variable(_, classes) | Element::Any(classes)) => format_type_classes(classes),
        };
        match pattern.lanes.map(|variable| self.lanes[usize::from(variable)]) {
            None => format!("of kind {element}"),
            Some(None) => format!("a vector of {element}"),
            Some(Some(lanes)) => format!("a vector of {lanes} lanes of {element}"),
        }
    }
}

fn format_type_classes(classes: TypeClasses) -> String {
    let names: Vec<_> = classes.iter_names().map(|(name, _)| name.to_lowercase()).collect();
    if classes.is_all() { "any".into() } else { names.join("|") }
}

/// A named operand.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Operand {
    /// The name used in diagnostics and in a target's conditions.
    pub name: &'static str,
    /// Its type.
    pub ty: TypePattern,
}

/// The operands and results of an op.
#[derive(Clone, PartialEq, Eq, Hash, Debug, Default)]
pub struct Signature {
    /// The fixed operands.
    pub operands: Vec<Operand>,
    /// The variadic operand.
    pub more_operands: Option<Operand>,
    /// The fixed results.
    pub results: Vec<TypePattern>,
    /// The variadic result.
    pub more_results: Option<TypePattern>,
}

impl Signature {
    /// The operand at `index`.
    #[inline]
    pub fn operand(&self, index: usize) -> Option<Operand> {
        self.operands.get(index).copied().or(self.more_operands)
    }

    /// The result at `index`.
    #[inline]
    pub fn result(&self, index: usize) -> Option<TypePattern> {
        self.results.get(index).copied().or(self.more_results)
    }

    /// Checks that the op may have `count` operands.
    #[inline]
    pub fn check_arity(&self, count: usize) -> Result<(), String> {
        if count == self.operands.len() || count > self.operands.len() && self.more_operands.is_some() {
            return Ok(());
        }
        let names: Vec<_> = self.operands.iter().map(|operand| operand.name).collect();
        let more = if self.more_operands.is_some() { "at least " } else { "" };
        Err(format!("takes {more}{} operand(s) ({}), but has {count}", names.len(), names.join(", ")))
    }

    /// Binds the variables to the types of the operands.
    #[inline]
    pub fn bind(&self, operands: &[Type]) -> Result<Bindings, String> {
        self.check_arity(operands.len())?;
        let mut bindings = Bindings::default();
        for (operand, &ty) in (0..).map_while(|index| self.operand(index)).zip(operands) {
            if !bindings.unify(operand.ty, ty) {
                let expected = bindings.describe(operand.ty);
                return Err(format!("needs its operand `{}` to be {expected}, but it is `{ty}`", operand.name));
            }
        }
        Ok(bindings)
    }

    /// Checks the types of the operands and results.
    #[inline]
    pub fn check(&self, operands: &[Type], results: &[Type]) -> Result<(), String> {
        let mut bindings = self.bind(operands)?;
        if results.len() < self.results.len() || results.len() > self.results.len() && self.more_results.is_none() {
            return Err(format!("has {} result(s), not {}", self.results.len(), results.len()));
        }
        for (pattern, &ty) in (0..).map_while(|index| self.result(index)).zip(results) {
            if !bindings.unify(pattern, ty) {
                return Err(format!("needs its result to be {}, but it is `{ty}`", bindings.describe(pattern)));
            }
        }
        Ok(())
    }

    /// Infers the fixed result types from `bindings`, if they are determined.
    pub fn infer(&self, bindings: &Bindings) -> Option<Types> {
        self.results.iter().map(|&pattern| bindings.resolve(pattern)).collect()
    }
}

impl fmt::Display for TypePattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let element = match self.element {
            Element::Exact(ty) => ty.to_string(),
            Element::Variable(variable, _) => ["T", "U", "X", "Y"][usize::from(variable)].into(),
            Element::Any(classes) => format_type_classes(classes),
        };
        match self.lanes {
            Some(variable) => write!(f, "vector<{} x {element}>", ["N", "M", "K", "L"][usize::from(variable)]),
            None => f.write_str(&element),
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let operands = self.operands.iter().map(|operand| format!("{}: {}", operand.name, operand.ty));
        let more = self.more_operands.map(|operand| format!("{}..: {}", operand.name, operand.ty));
        write!(f, "({})", crate::text::commas(operands.chain(more)))?;
        let more = self.more_results.map(|pattern| format!("{pattern}.."));
        let results = crate::text::commas(self.results.iter().map(ToString::to_string).chain(more));
        if !results.is_empty() {
            write!(f, " -> {results}")?;
        }
        let mut bounds = Vec::new();
        for pattern in self.operands.iter().map(|operand| &operand.ty).chain(&self.results) {
            if let Element::Variable(_, classes) = pattern.element {
                let bound = format!("{}: {}", pattern.element.scalar(), format_type_classes(classes));
                bounds.extend((!classes.is_all() && !bounds.contains(&bound)).then_some(bound));
            }
        }
        if bounds.is_empty() { Ok(()) } else { write!(f, " where {}", bounds.join(", ")) }
    }
}
