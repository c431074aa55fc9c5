//! A connection's account with its virtual host: the input that the host has yet to absorb, and
//! the byte credit that the host is due.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use waybill_host::Input;
use waybill_model::{Command, Delivery, Time};

use crate::connections::{Connected, Seat};
use crate::virtual_host::Link;

pub struct Session {
    link: Link,
    seat: Seat,
    /// The engine has sent its last event, or is gone.
    pub is_closed: bool,
    /// Parsed, and part of a command that is still to come.
    unsubmitted_bytes: usize,
    unabsorbed_bytes: usize,
    unwritten_credit_bytes: usize,
    written_credit_bytes: usize,
}

impl Session {
    pub fn new(link: Link, seat: Seat) -> Self {
        Self {
            link,
            seat,
            is_closed: false,
            unsubmitted_bytes: 0,
            unabsorbed_bytes: 0,
            unwritten_credit_bytes: 0,
            written_credit_bytes: 0,
        }
    }

    pub fn connected(&self) -> &Arc<Connected> {
        &self.seat.connected
    }

    pub fn count_received(&self, bytes: usize) {
        self.connected().received_bytes.fetch_add(bytes as u64, Relaxed);
    }

    pub fn count_sent(&self, bytes: usize) {
        self.connected().sent_bytes.fetch_add(bytes as u64, Relaxed);
    }

    pub fn note_closed(&mut self) {
        self.is_closed = true;
        self.seat.unlist();
    }

    /// Sends the commands, if any. A little credit waits until there are some, to save a wake-up.
    pub fn submit(&mut self, commands: &mut Vec<Command>, taken_bytes: usize, now: Time) {
        if self.is_closed {
            return commands.clear();
        }
        self.unsubmitted_bytes += taken_bytes;
        if commands.is_empty() && self.written_credit_bytes < Delivery::GUARANTEED_CREDIT_BYTES / 2
        {
            return;
        }
        let read_bytes =
            if commands.is_empty() { 0 } else { std::mem::take(&mut self.unsubmitted_bytes) };
        let size_bytes = read_bytes + commands.iter().map(call_bytes).sum::<usize>();
        self.unabsorbed_bytes += size_bytes;
        self.link.send(Input {
            commands: std::mem::take(commands),
            size_bytes,
            credit_bytes: std::mem::take(&mut self.written_credit_bytes),
            arrived: now,
        });
    }

    pub fn unabsorbed_bytes(&self) -> usize {
        self.unabsorbed_bytes
    }

    pub fn absorbed(&mut self, bytes: usize) {
        self.unabsorbed_bytes -= bytes;
    }

    pub fn unwritten_credit_bytes(&self) -> usize {
        self.unwritten_credit_bytes
    }

    pub fn owe(&mut self, credit_bytes: usize) {
        self.unwritten_credit_bytes += credit_bytes;
    }

    /// The output is down to `remaining_bytes`, so any credit beyond that has been written.
    pub fn written_down_to(&mut self, remaining_bytes: usize) {
        let written_bytes = self.unwritten_credit_bytes.saturating_sub(remaining_bytes);
        self.unwritten_credit_bytes -= written_bytes;
        self.written_credit_bytes += written_bytes;
    }
}

/// A call may be much larger than the input that caused it.
fn call_bytes(command: &Command) -> usize {
    match command {
        Command::Call { call, .. } => call.body.len(),
        _ => 0,
    }
}
