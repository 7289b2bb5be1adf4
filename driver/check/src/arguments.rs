//! Running a function on textual arguments, and formatting its results.

use std::sync::Arc;

use lanefold_ir::semantics::{ExecutionState, MemoryModel, OpInvocation, ScalarValue, ScalarValues, Term};
use lanefold_ir::text::{commas, parse_literal, parse_type};
use lanefold_ir::{
    Attr, Cursor, Diagnostic, Function, Layout, OpDescriptor, Result, Source, Syntax, Type, TypeClasses, TypeKind,
};
use lanefold_lang::Library;

use crate::{Heap, Interpreter};

/// The textual arguments and initial state of a function call.
#[derive(Clone, Debug, Default)]
pub struct Invocation {
    /// One for each parameter: a scalar, a list of scalars in `[..]`, or for a pointer a buffer such as `i32[1, 2]`.
    pub arguments: Vec<String>,
    /// Additional memory objects, each `ADDRESS=BYTES` in hexadecimal, with `pp` for a poison byte.
    pub memory: Vec<String>,
    /// The first nondeterministic values of the execution, such as the results of freezing poison.
    pub choices: Vec<u64>,
    /// The value of `vscale`; 0 means 1.
    pub vscale: u32,
}

/// The results of an execution, in argument syntax.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Outcome {
    /// What the program has printed.
    pub output: String,
    /// The function's results.
    pub results: Vec<String>,
    /// The name and final contents of each buffer.
    pub buffers: Vec<(String, String)>,
}

struct Buffer {
    argument: usize,
    address: u64,
    element: Type,
    length: u64,
}

/// Formats `scalar_value`, of type `ty`, in argument syntax.
pub(crate) fn format_scalar(ty: Type, scalar_value: &ScalarValue) -> String {
    scalar_value.to_constant(ty).map_or_else(
        || format!("{:#x}", scalar_value.bits.to_u64().unwrap_or(0)),
        |constant| constant.literal().to_string(),
    )
}

/// Formats `scalar_values`, a value of type `ty`, in argument syntax.
pub(crate) fn format_value(layout: &Layout, vscale: u32, ty: Type, scalar_values: &[ScalarValue]) -> String {
    let scalars = layout.scalars(ty, vscale, ExecutionState::MAX_SCALARS).unwrap_or_default();
    let formatted =
        commas(scalars.into_iter().zip(scalar_values).map(|(ty, scalar_value)| format_scalar(ty, scalar_value)));
    if ty.is(TypeClasses::LANE) { formatted } else { format!("[{formatted}]") }
}

impl Invocation {
    /// Runs the function at `index` in `functions`. A run-time error has the span of the failing op.
    pub fn run(
        &self,
        library: &Library,
        layout: &Arc<Layout>,
        functions: &[&Function],
        index: usize,
    ) -> Result<Outcome> {
        let (function, layout_with_types) = (functions[index], Interpreter::layout(library, layout));
        library.register_types(function);
        let (params, mut heap) = (function.params(function.entry()), Heap::default());
        if params.len() != self.arguments.len() {
            let expected_types = commas(params.iter().map(|&param| function.ty(param)));
            return Err(Diagnostic::new(format!(
                "`@{}` takes {} argument(s) ({expected_types}), but got {}",
                function.name,
                params.len(),
                self.arguments.len()
            )));
        }
        let object_addresses =
            self.memory.iter().map(|text| add_object_from_text(&mut heap, text)).collect::<Result<Vec<_>>>()?;
        heap.choices = self.choices.iter().rev().copied().collect();
        let mut state = ExecutionState::new(&layout_with_types, self.vscale.max(1), &mut heap);
        let (mut reader, mut arguments) =
            (ArgumentReader { library, state: &mut state, buffers: Vec::new() }, Vec::new());
        for (index, (text, &param)) in self.arguments.iter().zip(params).enumerate() {
            let source = Source::new(format!("argument {}", index + 1), text.as_str());
            arguments.push(
                reader
                    .parse_argument(source.text(), index, function.ty(param))
                    .map_err(|error| error.in_source(&source))?,
            );
        }
        let buffers = reader.buffers;
        let interpreter = Interpreter::new(library, layout, functions.iter().copied())?.with_runtime();
        let results = interpreter.run(&mut state, index, arguments)?;
        let results = function
            .results
            .iter()
            .zip(&results)
            .map(|(&ty, scalar_values)| format_value(state.layout, state.vscale, ty, scalar_values))
            .collect();
        let mut formatted = Vec::new();
        for buffer in buffers {
            let name = Some(function.value_name(params[buffer.argument]))
                .filter(|name| !name.is_empty())
                .map_or(buffer.argument.to_string(), str::to_owned);
            let scalar_values = access_buffer(library, &mut state, &buffer, None)?;
            formatted.push((
                format!("%{name}"),
                format!("{}{}", buffer.element, format_value(state.layout, 1, buffer.ty(), &scalar_values)),
            ));
        }
        formatted.extend(
            object_addresses
                .into_iter()
                .map(|address| (format!("{address:#x}"), format_bytes(heap.get_object(address).unwrap_or_default()))),
        );
        Ok(Outcome { output: interpreter.take_output(), results, buffers: formatted })
    }
}

pub(crate) fn format_bytes(bytes: &[Option<u8>]) -> String {
    bytes.iter().map(|byte| byte.map_or("pp".into(), |byte| format!("{byte:02x}"))).collect()
}

fn add_object_from_text(heap: &mut Heap, text: &str) -> Result<u64> {
    let parse_byte = |digits: &[u8]| {
        if digits == b"pp" {
            Some(None)
        } else {
            u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok().filter(|_| digits.len() == 2).map(Some)
        }
    };
    let object_addresses = text.split_once('=').and_then(|(address, bytes)| {
        let address = u64::from_str_radix(address.trim_start_matches("0x"), 16).ok()?;
        heap.insert_object(address, bytes.as_bytes().chunks(2).map(parse_byte).collect::<Option<_>>()?)
            .map(|()| address)
    });
    object_addresses.ok_or_else(|| Diagnostic::new(format!("`{text}` is not a new object such as `0x1000=01ffpp`")))
}

impl Buffer {
    fn ty(&self) -> Type {
        Type::new(&TypeKind::Array(self.length, self.element))
    }
}

/// Stores `scalar_values` to `buffer`, or loads the buffer if it is `None`.
fn access_buffer(
    library: &Library,
    state: &mut ExecutionState,
    buffer: &Buffer,
    scalar_values: Option<&[ScalarValue]>,
) -> Result<ScalarValues> {
    let opcode = library
        .registry
        .find(if scalar_values.is_some() { "scalar.store" } else { "scalar.load" }, Default::default())?;
    let (address, ty) = ([Term::new(64, buffer.address).into()], [buffer.ty()]);
    let operands: Vec<&[ScalarValue]> = scalar_values.into_iter().chain([&address[..]]).collect();
    let op = OpInvocation {
        descriptor: OpDescriptor::new(opcode, &[Attr::Int(1)]),
        operands: &operands,
        types: &ty,
        results: if scalar_values.is_some() { &[] } else { &ty },
    };
    opcode.def().semantics.map_or(Ok(ScalarValues::new()), |semantics| semantics(state, op)).map_err(Diagnostic::new)
}

struct ArgumentReader<'r, 'm> {
    library: &'r Library,
    state: &'r mut ExecutionState<'m>,
    buffers: Vec<Buffer>,
}

impl ArgumentReader<'_, '_> {
    fn parse_argument(&mut self, text: &str, index: usize, ty: Type) -> Result<ScalarValues> {
        let mut cursor = Cursor::over(text, Syntax::Lanefold);
        let scalars = self.state.scalars(ty).map_err(|reason| cursor.error(reason))?;
        let scalar_values = if cursor.eat(b'[') {
            let mut scalar_values = ScalarValues::new();
            while cursor.next_item(b']', scalar_values.is_empty())? {
                let ty = scalars.get(scalar_values.len()).ok_or_else(|| {
                    cursor.error(format!("a `{ty}` has only {} scalar(s) in this run", scalars.len()))
                })?;
                scalar_values.push(self.parse_scalar(&mut cursor, index, *ty)?);
            }
            if scalar_values.len() < scalars.len() {
                return Err(Diagnostic::at(
                    cursor.span_from(0),
                    format!("a `{ty}` has {} scalar(s) in this run, not {}", scalars.len(), scalar_values.len()),
                ));
            }
            scalar_values
        } else if ty.is(TypeClasses::OTHER) {
            return Err(cursor.expected("the fields in `[..]`"));
        } else {
            vec![self.parse_scalar(&mut cursor, index, ty.element())?; scalars.len()]
        };
        if cursor.is_done() { Ok(scalar_values) } else { Err(cursor.expected("the end of the argument")) }
    }

    fn parse_scalar(&mut self, cursor: &mut Cursor, index: usize, ty: Type) -> Result<ScalarValue> {
        let (start, width) = (*cursor, self.state.width(ty).map_err(|reason| cursor.error(reason))?);
        let address = match cursor.peek() {
            _ if !ty.is(TypeClasses::PTR) || matches!(cursor.peek_word(), "null" | "poison") => {
                let constant = parse_literal(cursor, ty)?;
                return Ok(self.state.constant(constant).map_err(|reason| start.error(reason))?.remove(0));
            }
            b'0'..=b'9' => parse_literal(cursor, Type::int(64))?.to_u64().unwrap_or(0),
            b'&' if cursor.eat(b'&') => {
                let argument: usize = cursor.number("the number of an earlier argument")?;
                let buffer = self
                    .buffers
                    .iter()
                    .find(|buffer| buffer.argument + 1 == argument)
                    .ok_or_else(|| start.error("that argument is not an earlier buffer"))?;
                cursor.eat(b'+');
                buffer.address.wrapping_add_signed(if matches!(cursor.peek(), b'-' | b'0'..=b'9') {
                    cursor.number("an offset in bytes")?
                } else {
                    0
                })
            }
            _ => self.parse_buffer(cursor, index).map_err(|error| {
                if error.help().is_none() {
                    error.with_help("a pointer is a buffer such as `i32[1, 2]` or `i8[0; 16]`")
                } else {
                    error
                }
            })?,
        };
        Ok(Term::new(width, address).into())
    }

    fn parse_buffer(&mut self, cursor: &mut Cursor, argument: usize) -> Result<u64> {
        let (start, element, mut scalar_values) =
            (*cursor, parse_type(cursor, &self.library.registry)?, ScalarValues::new());
        if !element.is(TypeClasses::INT | TypeClasses::FLOAT) {
            return Err(start.error("a buffer holds integers or floats"));
        }
        cursor.expect(b'[')?;
        while cursor.next_item(b']', scalar_values.is_empty())? {
            let scalar_value = self.parse_scalar(cursor, argument, element)?;
            let count: usize = if cursor.eat(b';') { cursor.number("a count")? } else { 1 };
            if count.saturating_add(scalar_values.len()) as u64 > ExecutionState::MAX_SCALARS {
                return Err(start.error(format!("a buffer holds at most {} elements", ExecutionState::MAX_SCALARS)));
            }
            scalar_values.extend(std::iter::repeat_n(scalar_value, count));
        }
        let mut buffer = Buffer { argument, address: 0, element, length: scalar_values.len() as u64 };
        let address =
            self.state.layout.size(buffer.ty(), 1).and_then(|size| MemoryModel::allocate(self.state.memory, size, 1));
        buffer.address = address.ok_or_else(|| start.error("this buffer is too large"))?;
        access_buffer(self.library, self.state, &buffer, Some(&scalar_values))?;
        self.buffers.push(buffer);
        Ok(address.unwrap_or(0))
    }
}
