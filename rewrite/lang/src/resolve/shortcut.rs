//! Simplifications of resolved code: constant folding, short-circuit searches and tuple splitting.

use lanefold_ir::Function;

use crate::code::{Argument, Binder, Code, Expr};
use crate::standard::CONSTANT_FOLDED;
use crate::{Arguments, Environment, Library, MatchContext};

/// A call of the native function `index`, or its result if that is a constant.
pub fn simplify_native_call(library: &Library, index: usize, arguments: Box<[Argument]>) -> Expr {
    let fact = &library.facts[index];
    let get_literal = |argument: &Argument| argument.value.literal().filter(|_| !argument.is_spread).cloned();
    let is_standard = || library.facts[..index].iter().all(|earlier| earlier.name != fact.name);
    if CONSTANT_FOLDED.contains(&fact.name)
        && let Some(literals) = arguments.iter().map(get_literal).collect::<Option<Vec<_>>>()
        && is_standard()
    {
        let (environment, function) = (Environment::new(library, Default::default(), None), Function::new(""));
        if let Ok(result) =
            fact.call(&MatchContext::new(library, &environment, &function, None), &Arguments::from_slice(&literals))
        {
            return Expr::Literal(result);
        }
    }
    match (fact.name, &arguments[..]) {
        ("any" | "all", [Argument { value: Code { expr: Expr::Repeat(repeat), .. }, is_spread: false }])
            if repeat.over.is_some() && repeat.carries.is_none() =>
        {
            Expr::Search(fact.name == "any", repeat.clone())
        }
        _ => Expr::Fact(index, arguments),
    }
}

/// Adds a statement. `let (a, b) = (x, y)` becomes two, which need no list.
pub fn add_statement(statements: &mut Vec<(Option<Binder>, Code)>, binder: Option<Binder>, value: Code) {
    match (binder, value.expr) {
        (Some(Binder::Each(slots)), Expr::List(items))
            if slots.len() == items.len() && items.iter().all(|item| !item.is_spread) =>
        {
            statements.extend(slots.into_iter().zip(items).map(|(slot, item)| (Some(Binder::One(slot)), item.value)));
        }
        (binder, expr) => statements.push((binder, Code { expr, ..value })),
    }
}
