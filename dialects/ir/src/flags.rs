//! Op flags.

macro_rules! flags {
    ($(#[doc = $doc:literal] $constant:ident $word:literal = $bit:literal;)*) => {
        bitflags::bitflags! {
            /// Poison-generating and fast-math flags. Dropping a flag is always a valid refinement.
            #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
            pub struct Flags: u32 {
                $(#[doc = $doc] const $constant = 1 << $bit;)*
                /// Every fast-math flag.
                const FAST = 0x7f << 8;
            }
        }

        impl Flags {
            const WORDS: &[(&str, Flags)] = &[("fast", Flags::FAST), $(($word, Flags::$constant)),*];

            /// Parses the flag keyword `word`.
            pub fn from_word(word: &str) -> Option<Flags> {
                match word {
                    "fast" => Some(Flags::FAST),
                    $($word => Some(Flags::$constant),)*
                    _ => None,
                }
            }
        }
    };
}

flags! {
    /// The address is in bounds of its allocated object.
    INBOUNDS "inbounds" = 0;
    /// Adding the signed offset to the unsigned address does not wrap.
    NUSW "nusw" = 1;
    /// No unsigned wrap.
    NUW "nuw" = 2;
    /// No signed wrap.
    NSW "nsw" = 3;
    /// The division has no remainder, or the shift discards only zero bits.
    EXACT "exact" = 4;
    /// The operands share no set bit.
    DISJOINT "disjoint" = 5;
    /// The operand is not negative.
    NNEG "nneg" = 6;
    /// The operands have the same sign.
    SAMESIGN "samesign" = 7;
    /// The op may be reassociated.
    REASSOC "reassoc" = 8;
    /// No operand or result is a NaN.
    NNAN "nnan" = 9;
    /// No operand or result is infinite.
    NINF "ninf" = 10;
    /// The sign of a zero is insignificant.
    NSZ "nsz" = 11;
    /// A division may use the reciprocal.
    ARCP "arcp" = 12;
    /// The op may be contracted with another, as in a fused multiply-add.
    CONTRACT "contract" = 13;
    /// A function may be approximated.
    AFN "afn" = 14;
    /// The operand is not zero.
    ZERO_POISON "zero_poison" = 15;
    /// The operand is not the minimum signed integer.
    MIN_POISON "min_poison" = 16;
}

impl Flags {
    /// The fast-math flags that permit value-changing rewrites. All other flags only generate poison.
    pub const RELAXING: Flags = Flags::FAST.difference(Flags::NNAN).difference(Flags::NINF);

    /// Returns the minimal list of keywords for these flags, in LLVM's order.
    pub fn words(self) -> impl Iterator<Item = &'static str> {
        let mut remaining = self;
        let take_flag = move |&&(_, flag): &&(&str, Flags)| {
            let is_remaining = remaining.contains(flag);
            remaining -= if is_remaining { flag } else { Flags::empty() };
            is_remaining
        };
        Flags::WORDS.iter().filter(take_flag).map(|&(word, _)| word)
    }
}
