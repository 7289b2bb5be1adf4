//! Parsing calls, and recognizing those that correspond to an op.

use lanefold_ir::{
    Attr, Attrs, Diagnostic, Flags, Name, OpDescriptor, Opcode, Result, Span, Symbol, Type, Typing, Value,
};
use num_traits::ToPrimitive;
use smallvec::SmallVec;

use super::opaque::KEYWORDS;
use super::{ParsedInstruction, Reader};
use crate::dialect::{ARGUMENT, ATTRIBUTES, CALLEE, EMPTY_ASM, FLAGS, IMPLICIT_ALIGN, PREFIX, RETURN, opaque_ops};
use crate::spelling::{Argument, Call, DefaultAlign, is_predicated};
use crate::syntax::ParamAttributes;

const ENTRY_INTRINSICS: &[&str] = &["llvm.localescape", "llvm.experimental.convergence.entry", "llvm.gcroot"];

/// Cached information about a direct callee.
#[derive(Clone, Copy)]
pub struct Callee<'a> {
    /// The opcodes that a call to it may match.
    candidates: &'a [Opcode],
    /// Whether a call with mismatched types is an error, rather than an opaque call.
    is_strict: bool,
    /// Whether the name has the canonical mangling and is declared. Computed lazily.
    is_canonical: Option<bool>,
}

/// One argument of a call.
#[derive(Clone, Copy)]
pub struct CallArgument<'a> {
    attributes: ParamAttributes,
    /// The argument's value, or as `Err` the text of a metadata argument.
    value: Result<Value, &'a str>,
}

/// A parsed call, without its arguments.
pub struct CallSiteText<'a> {
    pub result: Option<Type>,
    flags: Flags,
    return_attributes: &'a str,
    /// The callee's name and span. The name is empty for an indirect call or a quoted name.
    name: (&'a str, Span),
    attributes: &'a str,
    has_bundles: bool,
}

/// A call that matches an op.
struct RecognizedCall {
    descriptor: OpDescriptor,
    operands: SmallVec<Value, 6>,
    /// The index of the argument that supplies the op's `align`, and whether the attribute was explicit.
    aligned: Option<(usize, bool)>,
}

impl<'a> Reader<'a> {
    pub(super) fn parse_call(&mut self, keyword: &'a str) -> Result<ParsedInstruction> {
        if keyword != "call" {
            self.cursor().expect_word("call")?;
        }
        let start = self.cursor().position();
        let site = self.parse_call_site()?;
        let (name, span) = site.name;
        if name.is_empty() && keyword == "call" && self.is_opaque(&site, start) {
            return Ok(ParsedInstruction { descriptor: lanefold_builtin::ops().opaque.into(), result: site.result });
        }
        let spellings = self.spellings;
        let lookup = || Callee {
            candidates: spellings.callee(name).map_or(&[], |ops| ops),
            is_strict: is_predicated(name),
            is_canonical: None,
        };
        let callee = *self.callees.entry(name).or_insert_with(lookup);
        let mut match_error = None;
        for &opcode in callee.candidates.iter().filter(|_| !site.has_bundles) {
            let Some(call) = spellings.call(opcode) else { continue };
            match self.recognize_call(opcode, call, &site, callee.is_strict) {
                Ok(recognized) => return Ok(self.build_recognized_call(recognized, call, callee, &site, keyword)),
                Err(reason) => match_error = Some(reason),
            }
        }
        let opcode = match match_error {
            Some(reason) if is_predicated(name) || !name.starts_with("llvm.") => {
                return Err(Diagnostic::at(span, reason));
            }
            _ if !name.starts_with("llvm.") => opaque_ops().call,
            None if is_predicated(name) && !site.has_bundles && !self.parser.context.declared.contains_key(name) => {
                return Err(Diagnostic::unknown(span, "intrinsic", name, spellings.list_intrinsic_suggestions(name)));
            }
            _ if is_predicated(name) => opaque_ops().predicated_call,
            _ if ENTRY_INTRINSICS.contains(&name) => opaque_ops().entry_call,
            _ if name.starts_with("llvm.dbg.") || self.uses_values_only_in_metadata() => opaque_ops().debug,
            _ => opaque_ops().call,
        };
        Ok(ParsedInstruction { descriptor: opcode.into(), result: site.result })
    }

    /// Whether the call at `start` is the inline assembly that represents `scalar.opaque`.
    fn is_opaque(&self, site: &CallSiteText, start: usize) -> bool {
        let text = self.parser.cursor.text_from(start).trim_start();
        let is_identity = matches!(self.arguments[..], [CallArgument { value: Ok(x), .. }] if Some(self.function.ty(x)) == site.result);
        is_identity
            && !site.has_bundles
            && site.attributes.trim() == EMPTY_ASM[1]
            && text.strip_prefix("ptr ").is_some_and(|rest| rest.starts_with(EMPTY_ASM[0]))
    }

    fn uses_values_only_in_metadata(&self) -> bool {
        self.operands.iter().any(|operand| operand.as_const().is_none())
            && self.arguments.iter().all(|call_argument| call_argument.value.is_err())
    }

    /// Consumes the text after `call`, `invoke` or `callbr`, up to any successors.
    pub(super) fn parse_call_site(&mut self) -> Result<CallSiteText<'a>> {
        let flags = if self.cursor().peek().is_ascii_lowercase() { self.parse_flags() } else { Flags::empty() };
        let (return_attributes, result) = (self.parser.parse_return_attributes()?, self.parser.parse_result_type()?);
        let name = self.parse_callee()?;
        self.arguments.clear();
        self.parse_list(b'(', b')', Self::parse_argument)?;
        let start = self.cursor().position();
        while self.is_at_call_attribute() {
            if self.cursor().peek() == b'#' {
                self.cursor().skip_token()
            } else {
                self.parser.attribute().map(|_| ())
            }?;
        }
        let (attributes, has_bundles) = (self.parser.cursor.text_from(start), self.cursor().peek() == b'[');
        if has_bundles {
            self.parse_list(b'[', b']', |reader| {
                reader.cursor().string().and_then(|_| reader.parse_list(b'(', b')', Self::parse_argument))
            })?;
        }
        Ok(CallSiteText { result, flags, return_attributes, name, attributes, has_bundles })
    }

    fn parse_callee(&mut self) -> Result<(&'a str, Span)> {
        let start = self.cursor().position();
        if self.cursor().peek() == b'@' {
            let name = match self.cursor().parse_sigil_name(b'@')? {
                Name::Text(std::borrow::Cow::Borrowed(name)) => name,
                Name::Text(quoted) if quoted.starts_with("llvm.") => Symbol::new(&quoted).as_str(),
                _ => "",
            };
            return Ok((name, self.cursor().span_from(start)));
        }
        if self.cursor().eat_word("asm") {
            while !self.cursor().word().is_empty() {}
            self.cursor().string()?;
            self.cursor().expect(b',')?;
            self.cursor().string()?;
        } else if self.cursor().peek() == b'%' {
            // An indirect call does not state the callee pointer's address space.
            let (name, span) = self.parse_local_name()?;
            self.placeholders.push((span, super::Placeholder::Operand(self.operands.len())));
            self.operands.push(self.scope.value(&mut self.function, name, None, span)?);
        } else {
            self.parser.constant(Type::ptr(0))?;
        }
        Ok(("", self.cursor().span_from(start)))
    }

    /// Whether an attribute of the call is next, rather than the next instruction.
    #[inline]
    fn is_at_call_attribute(&self) -> bool {
        let (cursor, word) = (&self.parser.cursor, || self.parser.cursor.peek_word());
        match cursor.peek() {
            b'#' => cursor.peek_at(1).is_ascii_digit(),
            b'"' => !self.is_at_label(),
            // A misspelled instruction on the next line must not be parsed as an attribute.
            b'a'..=b'z' if cursor.leading_trivia().contains('\n') => {
                word().starts_with("no") && word() != "notail" && !self.is_at_label()
            }
            b'a'..=b'z' => {
                word() != "to"
                    && !KEYWORDS.contains(&word())
                    && self.spellings.instruction(word()).is_none()
                    && !self.is_at_label()
            }
            _ => false,
        }
    }

    pub(super) fn parse_argument(&mut self) -> Result<()> {
        let call_argument = match self.cursor().peek() {
            b'.' if self.cursor().eat_word("...") => return Ok(()),
            b'l' if self.cursor().peek_word() == "label" => {
                return Err(self.cursor().error("a label cannot be passed to a function"));
            }
            b'm' if self.cursor().eat_word("metadata") => {
                let start = self.cursor().position();
                self.parse_metadata_operand()?;
                CallArgument { attributes: ParamAttributes::default(), value: Err(self.cursor().text_from(start)) }
            }
            _ => {
                let ty = self.parser.ty()?;
                CallArgument { attributes: self.parser.parse_param_attributes()?, value: Ok(self.parse_operand(ty)?) }
            }
        };
        self.arguments.push(call_argument);
        Ok(())
    }

    /// Matches the call's arguments against the operands and attributes of `opcode`, or returns the mismatch. If
    /// `is_strict`, type checking is deferred to the verifier.
    fn recognize_call(
        &self,
        opcode: Opcode,
        call: &Call,
        site: &CallSiteText,
        is_strict: bool,
    ) -> Result<RecognizedCall, String> {
        let def = opcode.def();
        let (mut operands, mut flags, mut aligned) = (SmallVec::new(), site.flags & def.flags, None);
        let mut attrs: SmallVec<Attr, 2> = def.attrs.iter().map(|_| Attr::Int(0)).collect();
        let mut call_argument = self.arguments.iter().enumerate();
        let mut next = || call_argument.next().ok_or_else(|| format!("`@{}` needs more arguments", site.name.0));
        let expect_value = |call_argument: &CallArgument| {
            call_argument.value.map_err(|_| "an argument is metadata where a value is needed".to_owned())
        };
        let expect_constant = |call_argument: &CallArgument, bits: u32| {
            let constant =
                call_argument.value.ok().and_then(Value::as_const).filter(|constant| constant.ty() == Type::int(bits));
            let number = constant
                .and_then(|constant| if bits == 1 { constant.bits()?.to_i64() } else { constant.signed()?.to_i64() });
            number.ok_or_else(|| format!("`@{}` needs a constant `i{bits}` among its arguments", site.name.0))
        };
        let mut default = None;
        for argument in &call.arguments {
            let (index, call_argument) = next()?;
            match *argument {
                Argument::Operand => operands.push(expect_value(call_argument)?),
                Argument::Number { attr, bits } => attrs[attr] = Attr::Int(expect_constant(call_argument, bits)?),
                Argument::Flag(flag) => flags.set(flag, expect_constant(call_argument, 1)? != 0),
                Argument::Word { attr } => {
                    attrs[attr] =
                        Attr::Word(Symbol::new(call_argument.value.err().unwrap_or("").trim_matches(['!', '"'])))
                }
                Argument::Aligned { attr, is_legacy: true, .. }
                    if self.arguments.len() > def.signature.operands.len() =>
                {
                    operands.push(expect_value(call_argument)?);
                    attrs[attr] = Attr::Int(expect_constant(next()?.1, 32)?);
                    default = (attrs[attr] == Attr::Int(0)).then_some((attr, DefaultAlign::Lane));
                }
                Argument::Aligned { attr, default: implied_align, .. } => {
                    operands.push(expect_value(call_argument)?);
                    attrs[attr] = Attr::Int(call_argument.attributes.align.map_or(0, |(bytes, _)| bytes));
                    default = call_argument.attributes.align.is_none().then_some((attr, implied_align));
                    aligned = Some((index, default.is_none()));
                }
            }
        }
        for (_, call_argument) in call_argument {
            operands.push(expect_value(call_argument)?);
        }
        let get_operand_types = || self.function.types(operands.iter().copied());
        if let Some((attr, default)) = default {
            attrs[attr] = Attr::Int(default.of(&self.parser.context.layout, &get_operand_types(), site.result));
        }
        let descriptor = OpDescriptor { opcode, flags, attrs: Attrs::new(&attrs) };
        if !is_strict {
            Typing { descriptor, operands: &get_operand_types(), results: site.result.as_slice() }.check()?;
        }
        Ok(RecognizedCall { descriptor, operands, aligned })
    }

    /// Builds the `recognized` op, with attachments for the call attributes that the op does not model.
    fn build_recognized_call(
        &mut self,
        recognized: RecognizedCall,
        call: &Call,
        callee: Callee<'a>,
        site: &CallSiteText<'a>,
        keyword: &str,
    ) -> ParsedInstruction {
        let RecognizedCall { descriptor, operands, aligned } = recognized;
        let name = site.name.0;
        self.operands.clear();
        self.operands.extend_from_slice(&operands);
        let is_canonical = callee.is_canonical.unwrap_or_else(|| {
            let is_canonical = self.parser.context.declared.contains_key(name)
                && call.name(&self.function.types(operands), site.result) == name;
            self.callees.insert(name, Callee { is_canonical: Some(is_canonical), ..callee });
            is_canonical
        });
        self.add_nonempty_attachment(PREFIX, if keyword == "call" { "" } else { keyword });
        if !descriptor.flags.contains(site.flags) {
            self.add_nonempty_attachment(FLAGS, &site.flags.words().collect::<Vec<_>>().join(" "));
        }
        self.add_nonempty_attachment(RETURN, site.return_attributes);
        self.add_nonempty_attachment(CALLEE, if is_canonical { "" } else { name });
        for index in 0..self.arguments.len() {
            let ParamAttributes { span, align } = self.arguments[index].attributes;
            let align_span = align
                .filter(|_| aligned == Some((index, true)))
                .map_or(Span { start: span.end, end: span.end }, |(_, align_span)| align_span);
            if align_span.range().len() != span.range().len() {
                let rest = [span.start..align_span.start, align_span.end..span.end]
                    .map(|part| self.text[part.start as usize..part.end as usize].trim());
                self.add_nonempty_attachment(&format!("{ARGUMENT}{index}"), rest.join(" ").trim());
            }
        }
        if matches!(aligned, Some((_, false))) {
            self.add_attachment(IMPLICIT_ALIGN, "");
        }
        self.add_nonempty_attachment(ATTRIBUTES, site.attributes);
        ParsedInstruction { descriptor, result: site.result }
    }
}
