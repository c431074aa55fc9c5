/// Checks text that comes in pieces, which may be cut in the middle of a character.
#[derive(Default)]
pub struct Utf8Check {
    unfinished: [u8; 4],
    unfinished_bytes: usize,
}

impl Utf8Check {
    /// Whether it can still be UTF-8. Once it cannot, the check is of no further use.
    pub fn accepts(&mut self, mut piece: &[u8]) -> bool {
        while !self.is_between_characters() {
            let Some(&byte) = piece.split_off_first() else { return true };
            let mut character = self.unfinished;
            character[self.unfinished_bytes] = byte;
            if !self.accepts_from_boundary(&character[..=self.unfinished_bytes]) {
                return false;
            }
        }
        self.accepts_from_boundary(piece)
    }

    pub fn is_between_characters(&self) -> bool {
        self.unfinished_bytes == 0
    }

    fn accepts_from_boundary(&mut self, piece: &[u8]) -> bool {
        let rest = match str::from_utf8(piece) {
            Ok(_) => &[],
            Err(error) if error.error_len().is_none() => &piece[error.valid_up_to()..],
            Err(_) => return false,
        };
        self.unfinished[..rest.len()].copy_from_slice(rest);
        self.unfinished_bytes = rest.len();
        true
    }
}
