//! Bodies of built-in rules and definitions are resolved on first use, since a run needs few of them.

use std::sync::OnceLock;

use hashbrown::HashSet;
use lanefold_ir::{Result, Span, Symbol};
use typed_arena::Arena;

use super::{Resolver, Scope};
use crate::code::{Code, Expr, Slot};
use crate::{Library, Location, Reach};

/// An unresolved body, with its scope.
#[derive(Clone, Debug)]
pub struct Deferred {
    variables: Vec<(Symbol, Slot)>,
    slots: usize,
    family: Option<(Symbol, Vec<Symbol>)>,
    predicate: Option<Slot>,
    body: OnceLock<Result<ResolvedBody>>,
}

/// A resolved body.
#[derive(Clone, Debug)]
pub struct ResolvedBody {
    pub code: Code,
    reaches: Vec<(Reach, Span)>,
    calls: Vec<(usize, Span)>,
}

impl Scope<'_> {
    pub(super) fn collect_variables(&self) -> Vec<(Symbol, Slot)> {
        self.variables.iter().map(|&(name, slot)| (Symbol::new(name), slot)).collect()
    }

    pub(super) fn defer(&self) -> Deferred {
        Deferred {
            variables: self.collect_variables(),
            slots: self.slots,
            family: self.family.as_ref().map(|(name, members)| (Symbol::new(name), members.clone())),
            predicate: self.predicate,
            body: OnceLock::new(),
        }
    }
}

impl Deferred {
    /// Resolves the body at `location`, unless it is already resolved.
    #[inline]
    pub fn force(&self, library: &Library, location: Location) -> Result<&ResolvedBody> {
        if let Some(Ok(body)) = self.body.get() { Ok(body) } else { self.read(library, location) }
    }

    #[cold]
    fn read(&self, library: &Library, location: Location) -> Result<&ResolvedBody> {
        let read = || {
            let (arena, family) =
                (Arena::new(), self.family.as_ref().map(|(name, members)| (name.as_str(), members.clone())));
            let tree = lanefold_syntax::parse_body(
                library.source(location.file).text(),
                location.span,
                family.as_ref().map_or("", |family| family.0),
                &arena,
            )?;
            let variables = self.variables.iter().map(|&(name, slot)| (name.as_str(), slot)).collect();
            let (slots, predicate) = (self.slots, self.predicate);
            let scope = Scope { variables, slots, family, predicate, is_deferred: true, ..Scope::default() };
            let mut resolver =
                Resolver { library, file: location.file, defined: HashSet::new(), is_deferring: true, scope };
            let code = resolver.resolve_expression(tree)?;
            let Scope { reaches, calls, .. } = resolver.scope;
            Ok(ResolvedBody { code, reaches, calls })
        };
        let body = self.body.get_or_init(|| {
            read().map_err(|error: lanefold_ir::Diagnostic| error.in_source(library.source(location.file)))
        });
        body.as_ref().map_err(Clone::clone)
    }
}

impl Library {
    /// The query scope of the definition `index`, including its transitive callees.
    pub(super) fn reach_of(&self, index: usize) -> Reach {
        let (mut reach, mut seen, mut worklist) = (Reach::Shape, HashSet::<usize>::from([index]), vec![index]);
        while let Some(def) = worklist.pop().map(|index| &self.defs[index]) {
            reach = reach.max(def.reach);
            if let Some(Code { expr: Expr::Deferred(deferred), location }) = def.body.as_ref().map(|body| &body.code)
                && let Ok(body) = deferred.force(self, *location)
            {
                reach = body.reaches.iter().map(|&(reach, _)| reach).fold(reach, Reach::max);
                worklist.extend(body.calls.iter().map(|&(callee, _)| callee).filter(|&callee| seen.insert(callee)));
            }
        }
        reach
    }
}
