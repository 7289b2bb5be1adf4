//! Floating-point formats and their bit patterns.

use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single, X87DoubleExtended};
use rustc_apfloat::ppc::DoubleDouble;
use rustc_apfloat::{Float, FloatConvert};
use strum::{Display, EnumIter, EnumString};

/// The maximum length of a float literal, which suffices for the exact decimal form of any value.
const MAX_NUMBER_LENGTH: usize = 20_000;

/// A floating-point format.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Display, EnumIter, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum FloatKind {
    /// IEEE binary16.
    F16,
    /// The upper half of a binary32.
    BF16,
    /// IEEE binary32.
    F32,
    /// IEEE binary64.
    F64,
    /// The x87's extended format.
    F80,
    /// IEEE binary128.
    F128,
    /// PowerPC's sum of two binary64 values; the larger one is in the low bits.
    PpcF128,
}

/// Evaluates `$body` with `$format` naming the format of `$kind`; of a PowerPC pair, that of its larger half.
macro_rules! with_format {
    ($kind:expr, $format:ident => $body:expr) => {
        with_format!($kind, $format, $body, F16 Half, BF16 BFloat, F32 Single, F64 Double, F80 X87DoubleExtended,
            F128 Quad, PpcF128 Double)
    };
    ($kind:expr, $format:ident, $body:expr, $($variant:ident $type:ty),*) => {
        match $kind {
            $(FloatKind::$variant => {
                type $format = $type;
                $body
            })*
        }
    };
}

impl FloatKind {
    /// The width of a value in bits.
    pub fn bits(self) -> u32 {
        match self {
            FloatKind::F16 | FloatKind::BF16 => 16,
            FloatKind::F32 => 32,
            FloatKind::F64 => 64,
            FloatKind::F80 => 80,
            FloatKind::F128 | FloatKind::PpcF128 => 128,
        }
    }

    /// Rounds `value` to this format. Returns the bit pattern and whether the conversion is exact.
    pub fn encode(self, value: f64) -> (u128, bool) {
        with_format!(self, F => convert::<Double, F>(value.to_bits().into()))
    }

    /// Parses `text`, a decimal or C hexadecimal literal, and returns the rounded bit pattern; `None` if it is not
    /// finite.
    pub fn parse(self, text: &str) -> Option<u128> {
        fn parse_finite<F: Float>(text: &str) -> Option<u128> {
            text.parse::<F>().ok().filter(|value| value.is_finite()).map(F::to_bits)
        }
        match self {
            _ if text.len() > MAX_NUMBER_LENGTH => None,
            FloatKind::PpcF128 => parse_finite::<DoubleDouble>(text),
            _ => with_format!(self, F => parse_finite::<F>(text)),
        }
    }

    /// Returns the bit pattern of a NaN, with `payload` truncated to the significand.
    pub fn nan(self, is_negative: bool, is_quiet: bool, payload: u128) -> u128 {
        with_format!(self, F => {
            let nan = if is_quiet { F::qnan(Some(payload)) } else { F::snan(Some(payload)) };
            if is_negative { -nan } else { nan }.to_bits()
        })
    }

    /// Converts `bits` to an `f64`, if the conversion is exact.
    pub fn decode(self, bits: u128) -> Option<f64> {
        let (double, exact) = with_format!(self, F => convert::<F, Double>(bits));
        (exact && (self != FloatKind::PpcF128 || bits >> 64 == 0)).then(|| f64::from_bits(double as u64))
    }

    /// Whether `bits` encodes a denormal.
    pub fn is_denormal(self, bits: u128) -> bool {
        with_format!(self, F => F::from_bits(bits).is_denormal())
    }

    /// The bits of the finite value of greatest magnitude.
    pub fn largest(self, negative: bool) -> u128 {
        let apply_sign = |bits: u128, sign: u128| if negative { bits | sign } else { bits };
        match self {
            FloatKind::PpcF128 => apply_sign(DoubleDouble::largest().to_bits(), 1 << 63 | 1 << 127),
            _ => apply_sign(with_format!(self, F => F::largest().to_bits()), 1 << (self.bits() - 1)),
        }
    }
}

/// Converts between formats. Unlike the arithmetic conversion, it leaves a signalling NaN signalling.
fn convert<From: FloatConvert<To>, To: Float>(bits: u128) -> (u128, bool) {
    let (value, mut inexact) = (From::from_bits(bits), false);
    let converted = value.convert(&mut inexact).value.to_bits();
    let quiet = 1 << (To::PRECISION - 2);
    let signalling = value.is_signaling() && converted & (quiet - 1) != 0;
    (if signalling { converted & !quiet } else { converted }, !inexact)
}
