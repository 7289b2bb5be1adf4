//! An output buffer for short tokens. Copying a fixed-size array and truncating is much cheaper than calling `memcpy`.

/// A token of at most `N` bytes, padded to that size.
#[derive(Clone, Copy)]
pub struct Token<const N: usize> {
    bytes: [u8; N],
    /// 0 if there is no token, or if it is too long.
    length: u8,
}

impl<const N: usize> Token<N> {
    pub const NONE: Self = Token { bytes: [0; N], length: 0 };

    #[inline]
    pub fn new(text: &str) -> Self {
        let mut token = Self::NONE;
        if let Some(prefix) = token.bytes.get_mut(..text.len()) {
            prefix.copy_from_slice(text.as_bytes());
            token.length = text.len() as u8;
        }
        token
    }

    /// Adds 1 to the decimal number that it holds.
    #[inline]
    pub fn increment(&mut self) {
        for digit in self.bytes[..usize::from(self.length)].iter_mut().rev() {
            if *digit != b'9' {
                *digit += 1;
                return;
            }
            *digit = b'0';
        }
        (self.bytes[0], self.bytes[usize::from(self.length)]) = (b'1', b'0');
        self.length += 1;
    }
}

/// The text of one function.
#[derive(Default)]
pub struct TextBuffer(Vec<u8>);

impl TextBuffer {
    #[inline(always)]
    pub fn push_str(&mut self, text: &str) {
        self.0.extend_from_slice(text.as_bytes());
    }

    #[inline(always)]
    pub fn push(&mut self, character: char) {
        self.push_str(character.encode_utf8(&mut [0; 4]));
    }

    #[inline(always)]
    pub fn extend<const N: usize>(&mut self, texts: [&str; N]) {
        texts.into_iter().for_each(|text| self.push_str(text));
    }

    /// Appends `token`. Returns `false` if it is [`Token::NONE`].
    #[inline(always)]
    pub fn push_token<const N: usize>(&mut self, token: &Token<N>) -> bool {
        let end = self.0.len() + usize::from(token.length);
        self.0.extend_from_slice(&token.bytes);
        self.0.truncate(end);
        token.length > 0
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn split_off(&mut self, start: usize) -> String {
        String::from_utf8(self.0.split_off(start)).expect("the buffer holds whole strings")
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("the buffer holds whole strings")
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}
