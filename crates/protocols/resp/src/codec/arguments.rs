//! The words of one command.

/// Buffers up to this size are kept for the next command.
const KEPT_BYTES: usize = 256;

/// The command's name is the first.
#[derive(Debug, Default, PartialEq)]
pub struct Arguments {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Arguments {
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&[u8]> {
        let start = if index == 0 { 0 } else { *self.ends.get(index - 1)? };
        Some(&self.bytes[start..*self.ends.get(index)?])
    }

    /// A word that the command's arity guarantees.
    #[inline]
    pub fn at(&self, index: usize) -> &[u8] {
        self.get(index).unwrap_or_default()
    }

    pub fn starting_at(&self, first: usize) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        (first..self.len()).map(|index| self.at(index))
    }

    #[inline]
    pub fn size_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.ends[..])
    }

    /// Any word but the first.
    #[inline]
    pub(super) fn word_mut(&mut self, index: usize) -> &mut [u8] {
        &mut self.bytes[self.ends[index - 1]..self.ends[index]]
    }

    #[inline]
    pub(super) fn extend_word(&mut self, piece: &[u8]) {
        self.bytes.extend_from_slice(piece);
    }

    #[inline]
    pub(super) fn end_word(&mut self) {
        self.ends.push(self.bytes.len());
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        if self.size_bytes() > KEPT_BYTES {
            *self = Self::default();
        }
        self.bytes.clear();
        self.ends.clear();
    }
}

/// As strict as Redis: no plus sign, no space and no leading zero.
#[inline]
pub fn integer(text: &[u8]) -> Option<i64> {
    let (sign, digits) = match text {
        b"0" => return Some(0),
        [b'-', digits @ ..] => (-1, digits),
        digits => (1, digits),
    };
    digits.first().filter(|first| **first != b'0')?;
    digits.iter().try_fold(0_i64, |number, digit| {
        let digit = char::from(*digit).to_digit(10)?;
        number.checked_mul(10)?.checked_add(sign * i64::from(digit))
    })
}
