//! Parsing LLVM floating-point literals, in the syntax of both LLVM 22 and LLVM 23.

use lanefold_ir::{Diagnostic, FloatKind, Result};

use super::Parser;

impl Parser<'_> {
    /// Consumes a float of the format `kind`, and returns its bits.
    pub(super) fn parse_float(&mut self, kind: FloatKind) -> Result<u128> {
        let (start, rest) = (self.cursor.position(), self.cursor.rest());
        let is_float_char = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'+');
        let mut length = rest.bytes().take_while(is_float_char).count();
        if rest[..length].ends_with("nan") && rest[length..].starts_with('(') {
            length += 1 + rest.bytes().skip(length + 1).take_while(is_float_char).count();
            length += usize::from(rest[length..].starts_with(')'));
        }
        self.cursor.advance(length);
        parse_float_bits(&rest[..length], kind).ok_or_else(|| {
            Diagnostic::at(self.cursor.span_from(start), format!("this is not a constant of type `{kind}`"))
        })
    }
}

fn parse_float_bits(text: &str, kind: FloatKind) -> Option<u128> {
    let parse_hex = |digits: &str| u128::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'));
    if let Some(digits) = text.strip_prefix("f0x") {
        return parse_hex(digits).filter(|_| 4 * digits.len() == kind.bits() as usize);
    }
    if let Some(digits) = text.strip_prefix("0x").filter(|digits| !digits.contains('.')) {
        let Some(format_digits) = crate::write::hex_letter(kind).and_then(|letter| digits.strip_prefix(letter)) else {
            let double = f64::from_bits(parse_hex(digits)?.try_into().ok()?);
            let (bits, is_exact) = kind.encode(double);
            return (is_exact || double.is_nan()).then_some(bits);
        };
        let bits = parse_hex(format_digits).filter(|bits| bits.unbounded_shr(kind.bits()) == 0)?;
        return Some(if kind.bits() == 128 && format_digits.len() == 32 { bits.rotate_left(64) } else { bits });
    }
    let (is_negative, magnitude) = (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text));
    match magnitude {
        "inf" => Some(kind.encode(if is_negative { f64::NEG_INFINITY } else { f64::INFINITY }).0),
        "qnan" => Some(kind.nan(is_negative, true, 0)),
        _ if let Some(payload) = magnitude.strip_circumfix("nan(0x", ")") => {
            Some(kind.nan(is_negative, true, parse_hex(payload)?))
        }
        _ if let Some(payload) = magnitude.strip_circumfix("snan(0x", ")") => {
            Some(kind.nan(is_negative, false, parse_hex(payload)?))
        }
        _ => kind.parse(text),
    }
}
