//! Commands, from bytes that arrive in any pieces.
//!
//! A command is an array of bulk strings, or a line of words. Nothing is read twice but a length's
//! few digits, and nothing is reserved for what is only declared. A payload goes straight into its
//! message.

use waybill_model::{Limit, Limits, Message, MessageBuilder, Time, topic};

use super::{Arguments, inline, integer};
use crate::commands::{Spec, Verb};
use crate::error::ProtocolError;
use crate::format::{self, MAX_CHANNEL_BYTES};

/// A marker, a signed 64-bit number and CRLF.
const MAX_LENGTH_LINE_BYTES: usize = 23;

/// What a word counts for besides its bytes, so that empty ones are not free.
const WORD_BYTES: u64 = size_of::<usize>() as u64;

/// Where a publish has its payload.
const PAYLOAD_INDEX: usize = 2;

#[derive(Debug, Default, PartialEq)]
pub struct Request {
    /// `None` if the first word is no command. The other words may then be missing.
    pub verb: Option<Verb>,
    /// A publish's channel and payload are to be read from its message.
    pub arguments: Arguments,
    /// A publish's. One whose channel is too long has none.
    pub message: Option<Message>,
    /// It came as a line of words.
    pub is_inline: bool,
}

#[derive(Clone, Copy)]
pub struct Bounds<'a> {
    pub limits: &'a Limits,
    pub is_logged_in: bool,
}

impl Bounds<'_> {
    #[inline]
    fn largest(self) -> Limit {
        let Limits { max_header_bytes, max_message_bytes, .. } = *self.limits;
        std::cmp::max_by_key(max_header_bytes, max_message_bytes, |limit| limit.value)
    }

    #[inline]
    fn once_logged_in(self, limit: Limit) -> Limit {
        if self.is_logged_in { limit } else { self.limits.max_login_frame_bytes }
    }
}

#[derive(Default)]
pub struct Reader {
    expecting: Expecting,
    request: Request,
    word_count: usize,
    /// The size of the words that have begun, without a payload.
    declared_bytes: u64,
    builder: MessageBuilder,
    payload_bytes: usize,
    line: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
enum Expecting {
    #[default]
    Command,
    RestOfLine,
    Length,
    Bytes {
        missing: usize,
        sink: Sink,
    },
    WordEnd(Sink),
}

/// Where a word's bytes go.
#[derive(Clone, Copy, PartialEq)]
enum Sink {
    Arguments,
    Message,
    /// The command will be refused whatever they are.
    Nowhere,
}

impl Reader {
    /// Takes from the front of `input`, up to the end of one command.
    #[inline]
    pub fn read(
        &mut self,
        input: &mut &[u8],
        bounds: Bounds<'_>,
        now: Time,
    ) -> Result<Option<Request>, ProtocolError> {
        while let Some(&first) = input.first() {
            match self.expecting {
                Expecting::Command if first == b'*' => {
                    let Some(count) = take_length(input, ProtocolError::BadCount)? else { break };
                    self.begin_array(count, bounds)?;
                }
                Expecting::Command | Expecting::RestOfLine => {
                    if self.take_line(input, bounds, now)? {
                        return Ok(Some(Request { is_inline: true, ..self.finish() }));
                    }
                }
                Expecting::Length if first == b'$' => {
                    let Some(length) = take_length(input, ProtocolError::BadLength)? else { break };
                    let length = usize::try_from(length).or(Err(ProtocolError::BadLength))?;
                    let sink = self.begin_word(length, bounds, now)?;
                    self.expecting = Expecting::Bytes { missing: length, sink };
                }
                Expecting::Length => return Err(ProtocolError::NotBulk(first)),
                Expecting::Bytes { missing, sink } => self.take_bytes(input, missing, sink),
                Expecting::WordEnd(sink) => {
                    let Some((end, rest)) = input.split_first_chunk() else { break };
                    if end != b"\r\n" {
                        return Err(ProtocolError::BadEnd);
                    }
                    *input = rest;
                    if self.end_word(sink) {
                        return Ok(Some(self.finish()));
                    }
                }
            }
        }
        Ok(None)
    }

    /// Takes back a request's buffers, for the next. Nothing may have been read since.
    #[inline]
    pub fn recycle(&mut self, mut arguments: Arguments) {
        arguments.clear();
        self.request.arguments = arguments;
    }

    pub fn held_bytes(&self) -> usize {
        self.request.arguments.size_bytes() + self.payload_bytes + self.line.len()
    }

    /// As in Redis, an array without words is no command, and no error.
    #[inline]
    fn begin_array(&mut self, count: i64, bounds: Bounds<'_>) -> Result<(), ProtocolError> {
        if let Ok(count @ 1..) = usize::try_from(count) {
            let limit = bounds.once_logged_in(bounds.largest());
            check("a command", (count as u64).saturating_mul(WORD_BYTES), limit)?;
            (self.word_count, self.expecting) = (count, Expecting::Length);
        }
        Ok(())
    }

    #[inline]
    fn begin_word(
        &mut self,
        length: usize,
        bounds: Bounds<'_>,
        now: Time,
    ) -> Result<Sink, ProtocolError> {
        let (index, limits) = (self.request.arguments.len(), bounds.limits);
        let is_payload = index == PAYLOAD_INDEX && self.is_publish();
        if is_payload && bounds.is_logged_in {
            check("a message", length as u64, limits.max_message_bytes)?;
        } else {
            // A client that reconnects names all of its channels in one command. And one that takes
            // this for a database should hear that it is none, not that its value is too large.
            let may_be_long =
                index > 0 && self.request.verb.is_none_or(Verb::changes_subscriptions);
            let limit = if may_be_long { bounds.largest() } else { limits.max_header_bytes };
            self.declared_bytes = self.declared_bytes.saturating_add(length as u64 + WORD_BYTES);
            check("a command", self.declared_bytes, bounds.once_logged_in(limit))?;
        }
        let verb = self.request.verb;
        Ok(match verb {
            None if index > 0 => Sink::Nowhere,
            _ if !is_payload => Sink::Arguments,
            _ if self.begin_message(now) => Sink::Message,
            _ => Sink::Nowhere,
        })
    }

    #[inline]
    fn take_bytes(&mut self, input: &mut &[u8], missing: usize, sink: Sink) {
        let piece;
        (piece, *input) = input.split_at(missing.min(input.len()));
        match sink {
            Sink::Arguments => self.request.arguments.extend_word(piece),
            Sink::Message => {
                self.builder.body(piece);
                self.payload_bytes += piece.len();
            }
            Sink::Nowhere => {}
        }
        self.expecting = match missing - piece.len() {
            0 => Expecting::WordEnd(sink),
            missing => Expecting::Bytes { missing, sink },
        };
    }

    /// Returns whether it was the command's last.
    #[inline]
    fn end_word(&mut self, sink: Sink) -> bool {
        self.request.arguments.end_word();
        if self.request.arguments.len() == 1 {
            self.identify();
        }
        if sink == Sink::Message {
            self.request.message = Some(self.builder.finish());
        }
        self.expecting = Expecting::Length;
        self.request.arguments.len() == self.word_count
    }

    /// Returns whether a command is complete. An empty line is none.
    fn take_line(
        &mut self,
        input: &mut &[u8],
        bounds: Bounds<'_>,
        now: Time,
    ) -> Result<bool, ProtocolError> {
        let end = input.iter().position(|byte| *byte == b'\n');
        let piece;
        (piece, *input) = input.split_at(end.map_or(input.len(), |end| end + 1));
        let limit = bounds.once_logged_in(bounds.limits.max_header_bytes);
        if !limit.allows((self.line.len() + piece.len()) as u64) {
            return Err(ProtocolError::InlineTooLarge(limit));
        }
        self.line.extend_from_slice(piece);
        if end.is_none() {
            self.expecting = Expecting::RestOfLine;
            return Ok(false);
        }
        inline::split(&std::mem::take(&mut self.line), &mut self.request.arguments)?;
        (self.word_count, self.expecting) = (self.request.arguments.len(), Expecting::Command);
        self.identify();
        if self.is_publish() && self.begin_message(now) {
            let payload = self.request.arguments.at(PAYLOAD_INDEX);
            check("a message", payload.len() as u64, bounds.limits.max_message_bytes)?;
            self.request.message = Some(self.builder.body(payload).finish());
        }
        Ok(self.word_count > 0)
    }

    #[inline]
    fn identify(&mut self) {
        let spec = Spec::find(self.request.arguments.at(0));
        self.request.verb = spec.filter(|spec| !spec.is_subcommand()).map(|spec| spec.verb);
    }

    #[inline]
    fn is_publish(&self) -> bool {
        self.request.verb.is_some_and(Verb::publishes) && self.word_count == PAYLOAD_INDEX + 1
    }

    /// Returns false if the channel cannot be a routing key.
    #[inline]
    fn begin_message(&mut self, now: Time) -> bool {
        let is_sharded = self.request.verb == Some(Verb::Spublish);
        let channel = self.request.arguments.word_mut(1);
        if channel.len() > MAX_CHANNEL_BYTES {
            return false;
        }
        channel.iter_mut().for_each(|byte| *byte = topic::respell(*byte));
        format::begin(&mut self.builder, channel, is_sharded, now);
        true
    }

    #[inline]
    fn finish(&mut self) -> Request {
        (self.expecting, self.declared_bytes, self.payload_bytes) = (Expecting::Command, 0, 0);
        std::mem::take(&mut self.request)
    }
}

/// The number after a `*` or a `$`. `None`, and nothing taken, if its line is not whole.
#[inline]
fn take_length(input: &mut &[u8], invalid: ProtocolError) -> Result<Option<i64>, ProtocolError> {
    let Some(end) = input.iter().take(MAX_LENGTH_LINE_BYTES).position(|byte| *byte == b'\n') else {
        return if input.len() < MAX_LENGTH_LINE_BYTES { Ok(None) } else { Err(invalid) };
    };
    let number = input[1..end].strip_suffix(b"\r").and_then(integer).ok_or(invalid)?;
    *input = &input[end + 1..];
    Ok(Some(number))
}

#[inline]
fn check(what: &'static str, bytes: u64, limit: Limit) -> Result<(), ProtocolError> {
    if limit.allows(bytes) { Ok(()) } else { Err(ProtocolError::TooLarge { what, bytes, limit }) }
}
