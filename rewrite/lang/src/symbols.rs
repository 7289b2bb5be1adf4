//! The symbol table of a module, and the facts that query it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hashbrown::{HashMap, HashSet};
use lanefold_ir::{Cursor, Function, Opcode, Symbol, SymbolKind, Syntax, Traits, Type, Value};
use petgraph::graph::{DiGraph, NodeIndex};

use crate::{Environment, Fact, MatchContext, Reach, native_functions};

/// Rules may create this many symbols, and [`NEW_SYMBOLS_PER_SYMBOL`] more for each that the module starts with.
const BASE_NEW_SYMBOLS: usize = 1000;
const NEW_SYMBOLS_PER_SYMBOL: usize = 20;

/// The functions and globals of a module while rules rewrite one of them.
#[derive(Debug, Default)]
pub struct SymbolTable {
    /// `None` for one that is erased or taken out.
    functions: Vec<Option<Function>>,
    indices: HashMap<Symbol, usize>,
    /// The functions that were in a cycle of references at the start.
    recursive: HashSet<Symbol>,
    erased: Vec<Symbol>,
    max_count: usize,
}

/// Returns `name` as it follows `@`, which is in quotes unless it is a word.
pub(crate) fn canonicalize_symbol(name: Symbol) -> Symbol {
    let text = name.as_str();
    if text.starts_with('"') || !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return name;
    }
    let quoted = format!("\"{}\"", text.replace('\\', "\\5C").replace('"', "\\22"));
    Cursor::over(&quoted, Syntax::Llvm).name().map_or(name, |name| Symbol::new(&name.to_string()))
}

impl SymbolTable {
    /// Indexes `functions`. Returns them again if two have one name.
    pub fn new(functions: Vec<Function>) -> Result<SymbolTable, (Vec<Function>, usize)> {
        let mut indices = HashMap::new();
        for (index, name) in functions.iter().map(|function| Symbol::new(&function.name)).enumerate() {
            if indices.insert(name, index).is_some() && name.as_str() != "\"\"" {
                return Err((functions, index));
            }
        }
        let mut graph = DiGraph::<(), ()>::new();
        functions.iter().for_each(|_| _ = graph.add_node(()));
        for (index, function) in functions.iter().enumerate() {
            function.visit_symbol_references(&mut |name| {
                indices
                    .get(&name)
                    .inspect(|&&callee| _ = graph.add_edge(NodeIndex::new(index), NodeIndex::new(callee), ()));
            });
        }
        let is_cycle =
            |component: &Vec<NodeIndex>| component.len() > 1 || graph.contains_edge(component[0], component[0]);
        let members = petgraph::algo::kosaraju_scc(&graph).into_iter().filter(is_cycle).flatten();
        Ok(SymbolTable {
            recursive: members.map(|node| Symbol::new(&functions[node.index()].name)).collect(),
            max_count: BASE_NEW_SYMBOLS + (1 + NEW_SYMBOLS_PER_SYMBOL) * functions.len(),
            functions: functions.into_iter().map(Some).collect(),
            indices,
            erased: Vec::new(),
        })
    }

    /// The number of symbols, erased ones included. New symbols have the last indices.
    pub fn count_symbols(&self) -> usize {
        self.functions.len()
    }

    /// Returns the index of the symbol `name`.
    pub fn find_index(&self, name: Symbol) -> Option<usize> {
        self.indices.get(&name).copied()
    }

    /// The entry at `index`. Take a function out of it while it is rewritten.
    pub fn get_entry(&mut self, index: usize) -> &mut Option<Function> {
        &mut self.functions[index]
    }

    /// Returns the entries in order, and the names that were erased and not defined again.
    pub fn finish(&mut self) -> (Vec<Option<Function>>, Vec<Symbol>) {
        self.erased.retain(|name| !self.indices.contains_key(name));
        (std::mem::take(&mut self.functions), std::mem::take(&mut self.erased))
    }

    /// Returns the symbol `name`, which may be `current`.
    pub(crate) fn get<'f>(&'f self, name: Symbol, current: &'f Function) -> Result<&'f Function, String> {
        let index =
            self.find_index(canonicalize_symbol(name)).ok_or_else(|| format!("the module has no symbol `@{name}`"))?;
        Ok(self.functions[index].as_ref().unwrap_or(current))
    }

    pub(crate) fn is_recursive(&self, name: Symbol) -> bool {
        self.recursive.contains(&canonicalize_symbol(name))
    }

    pub(crate) fn insert(&mut self, mut function: Function, name: Symbol) -> Result<(), String> {
        let name = canonicalize_symbol(name);
        if self.functions.len() >= self.max_count {
            return Err(format!(
                "rules have created too many symbols: the limit for this module is {}",
                self.max_count
            ));
        }
        if self.indices.try_insert(name, self.functions.len()).is_err() {
            return Err(format!("the module already has a symbol `@{name}`"));
        }
        // A new function that refers to a recursive one may be in its cycle.
        let mut is_recursive = false;
        function
            .visit_symbol_references(&mut |callee| is_recursive |= callee == name || self.recursive.contains(&callee));
        self.recursive.extend(is_recursive.then_some(name));
        function.name = name.to_string();
        self.functions.push(Some(function));
        Ok(())
    }

    pub(crate) fn erase(&mut self, name: Symbol) -> Result<(), String> {
        let name = canonicalize_symbol(name);
        let index = self.find_index(name).ok_or_else(|| format!("the module has no symbol `@{name}`"))?;
        self.functions[index].take().ok_or("a rule cannot erase the function that it rewrites")?;
        self.indices.remove(&name);
        self.erased.push(name);
        Ok(())
    }
}

impl Environment {
    /// The same environment, in which rules see `symbols`.
    pub fn with_symbols(self, symbols: Arc<Mutex<SymbolTable>>) -> Environment {
        Environment { symbols: Some(symbols), ..self }
    }

    pub(crate) fn lock_symbols(&self) -> Result<MutexGuard<'_, SymbolTable>, String> {
        let symbols = self.symbols.as_ref().ok_or("this needs the whole module: apply the rule in a `greedy` stage")?;
        Ok(symbols.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

fn query<T>(context: &MatchContext, name: Symbol, read: impl FnOnce(&Function) -> T) -> Result<T, String> {
    context.environment().lock_symbols()?.get(name, context.function()).map(read)
}

/// The parameter attributes under which a parameter is not simply its argument.
const ABI_ATTRIBUTES: [&str; 5] = ["byval", "inalloca", "preallocated", "swift", "nest"];
/// The words before a function's result type that do not let the linker replace its body.
const INLINABLE_PREFIXES: [&str; 8] =
    ["", "internal", "private", "dso_local", "fastcc", "noundef", "signext", "zeroext"];

fn get_attributes(function: &Function) -> Option<&str> {
    function.get_attachment(function.origin.attachments, "attrs")
}

/// Whether a copy of the body of `function` means the same in `caller`.
fn can_inline(function: &Function, caller: &Function) -> bool {
    let attachments = function.origin.attachments;
    let linkage = function.get_attachment(attachments, lanefold_ir::Attachments::LINKAGE).unwrap_or("");
    let is_plain_parameter = |&param: &Value| {
        let attributes = function.get_attachment(function.param_attachments(param), "attrs").unwrap_or("");
        !ABI_ATTRIBUTES.iter().any(|name| attributes.contains(name))
    };
    let is_movable = |op| {
        let opcode = function.opcode(op);
        // An alloca in a loop would grow the stack, and opaque text may depend on its function.
        !opcode.is(Traits::ENTRY | Traits::WEAK)
            && (!opcode.is(Traits::OPAQUE) || opcode.is(Traits::FOREIGN) && is_nested_or_plain(function, op))
    };
    function.get_symbol_kind() == SymbolKind::Definition
        && linkage.split(' ').all(|word| INLINABLE_PREFIXES.contains(&word))
        && get_attributes(function) == get_attributes(caller)
        && function.params(function.entry()).iter().all(is_plain_parameter)
        && function.live_ops().all(is_movable)
}

/// Whether the foreign op `op` does not end a block of the function's body, as a return that has no model would.
fn is_nested_or_plain(function: &Function, op: lanefold_ir::Op) -> bool {
    function.parent(op).is_some() || !function.opcode(op).is(Traits::TERMINATOR) || function.successors(op).len() > 0
}

pub(crate) fn collect_symbol_queries() -> impl Iterator<Item = Fact> {
    native_functions!(Reach::Module, |context| {
        /// whether the module has a function or a global of that name
        fn has_symbol(name: Symbol) -> bool {
            context.environment().lock_symbols()?.find_index(canonicalize_symbol(name)).is_some()
        }
        /// whether the module has a body for that function
        fn has_body(name: Symbol) -> bool {
            let symbols = context.environment().lock_symbols()?;
            symbols
                .get(name, context.function())
                .is_ok_and(|function| function.get_symbol_kind() == SymbolKind::Definition)
        }
        /// whether that function has a body that is not recursive, and that means the same in the current function
        fn is_inlinable(name: Symbol) -> bool {
            let symbols = context.environment().lock_symbols()?;
            !symbols.is_recursive(name)
                && symbols.get(name, context.function()).is_ok_and(|function| can_inline(function, context.function()))
        }
        /// whether that function has LLVM attributes, which a function that a rule creates lacks
        fn has_attributes(name: Symbol) -> bool {
            query(context, name, |function| get_attributes(function).is_some())?
        }
        /// whether that function was read from MLIR with the unit attribute `key`
        fn has_unit_attribute(name: Symbol, key: Symbol) -> bool {
            query(context, name, |function| {
                let dictionary = function.get_attachment(function.origin.attachments, "attributes").unwrap_or("");
                dictionary.split(['{', ',', '}']).any(|entry| entry.trim() == key.as_str())
            })?
        }
        /// whether that function may refer to itself, also through others
        fn is_recursive(name: Symbol) -> bool {
            context.environment().lock_symbols()?.is_recursive(name)
        }
        /// whether only this module can refer to that symbol
        fn is_private_symbol(name: Symbol) -> bool {
            query(context, name, Function::is_private)?
        }
        /// the parameter types of that function
        fn parameter_types(name: Symbol) -> Vec<Type> {
            query(context, name, |function| {
                function.params(function.entry()).iter().map(|&param| function.ty(param)).collect()
            })?
        }
        /// its result types
        fn return_types(name: Symbol) -> Vec<Type> {
            query(context, name, |function| function.results.to_vec())?
        }
        /// the opcodes of its ops
        fn opcodes_of(name: Symbol) -> Vec<Opcode> {
            query(context, name, |function| function.live_ops().map(|op| function.opcode(op)).collect())?
        }
        /// the initial value of that global
        fn initializer(name: Symbol) -> Value {
            query(context, name, Function::get_initializer)?.ok_or_else(|| format!("`@{name}` is not a global"))?.into()
        }
    })
    .into_iter()
}
