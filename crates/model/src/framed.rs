//! The loop that takes a connection's input apart.

use crate::{Connection, Effects, Time};

/// A protocol whose input is a row of frames, any of which may be at fault.
pub trait Framed: Connection {
    type Fault;

    /// Takes a frame, or a piece of one, from the front of `input`. Returns how many bytes that
    /// was, or 0 if more have to come first.
    fn take_next(
        &mut self,
        input: &[u8],
        now: Time,
        effects: &mut Effects,
    ) -> Result<usize, Self::Fault>;

    /// The same input is offered again, so this has to begin the connection's end.
    fn handle_fault(&mut self, fault: Self::Fault, effects: &mut Effects);

    /// For [`Connection::handle_bytes`].
    #[inline]
    fn take_frames(&mut self, input: &[u8], now: Time, effects: &mut Effects) -> usize {
        let mut rest = input;
        while !rest.is_empty() && !self.is_waiting() {
            match self.take_next(rest, now, effects) {
                Ok(0) => break,
                Ok(taken) => rest = &rest[taken..],
                Err(fault) => self.handle_fault(fault, effects),
            }
        }
        input.len() - rest.len()
    }
}
