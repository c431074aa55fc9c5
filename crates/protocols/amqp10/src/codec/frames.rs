//! Protocol headers, frames and the performatives in them (sections 2.2, 2.3, 2.7 and 5.3).

use super::codes::{FALSE, TRUE};
use super::composite::{choices, composites};
use super::messaging::{Source, State, TargetOrCoordinator};
use super::{DecodeError, Field, Item, Symbol, Symbols};

pub const AMQP_HEADER: &[u8; 8] = b"AMQP\x00\x01\x00\x00";
pub const TLS_HEADER: &[u8; 8] = b"AMQP\x02\x01\x00\x00";
pub const SASL_HEADER: &[u8; 8] = b"AMQP\x03\x01\x00\x00";

pub const AMQP_FRAME: u8 = 0;
pub const SASL_FRAME: u8 = 1;
pub const FRAME_HEADER_BYTES: usize = 8;
pub const EMPTY_FRAME: [u8; FRAME_HEADER_BYTES] = [0, 0, 0, 8, 2, AMQP_FRAME, 0, 0];
/// The largest frame that every peer has to take.
pub const MIN_MAX_FRAME_BYTES: usize = 512;

pub struct Frame<'a> {
    pub kind: u8,
    pub channel: u16,
    /// A performative and any payload. Empty in a heartbeat.
    pub body: &'a [u8],
}

impl<'a> Frame<'a> {
    /// That of the frame at the front, once it is known.
    #[inline]
    pub fn size_bytes(input: &[u8]) -> Option<usize> {
        input.first_chunk().map(|size| u32::from_be_bytes(*size) as usize)
    }

    /// `None` if its header cannot be right.
    #[inline]
    pub fn of(whole: &'a [u8]) -> Option<Self> {
        let [_, _, _, _, offset @ 2..=255, kind, high, low] = *whole.first_chunk()? else {
            return None;
        };
        let body = whole.get(4 * usize::from(offset)..)?;
        Some(Self { kind, channel: u16::from_be_bytes([high, low]), body })
    }
}

/// Returns its size. The caller appends so much payload.
#[inline]
pub fn write_frame<'a>(
    kind: u8,
    channel: u16,
    performative: &impl Field<'a>,
    payload_bytes: usize,
    out: &mut Vec<u8>,
) -> usize {
    let (start, [high, low]) = (out.len(), channel.to_be_bytes());
    out.extend([0, 0, 0, 0, 2, kind, high, low]);
    performative.write(out);
    let size_bytes = out.len() - start + payload_bytes;
    out[start..start + 4].copy_from_slice(&(size_bytes as u32).to_be_bytes());
    size_bytes
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    #[default]
    Sender,
    Receiver,
}

impl Field<'_> for Role {
    #[inline]
    fn read(item: Item<'_>) -> Result<Self, DecodeError> {
        let is_receiver = Option::<bool>::read(item)?.ok_or(DecodeError::WrongType)?;
        Ok(if is_receiver { Self::Receiver } else { Self::Sender })
    }

    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        out.push(if *self == Self::Receiver { TRUE } else { FALSE });
    }
}

pub const SENDS_UNSETTLED: u8 = 0;
pub const SENDS_SETTLED: u8 = 1;
pub const SETTLES_FIRST: u8 = 0;
pub const SETTLES_SECOND: u8 = 1;

pub const SASL_OK: u8 = 0;
pub const SASL_REFUSED: u8 = 1;
pub const SASL_TRY_LATER: u8 = 4;

choices! {
    #[expect(clippy::large_enum_variant, reason = "it lives on the stack, for one frame")]
    Performative {
        Transfer(Transfer<'a>),
        Disposition(Disposition<'a>),
        Flow(Flow<'a>),
        Open(Open<'a>),
        Begin(Begin),
        Attach(Attach<'a>),
        Detach(Detach<'a>),
        End(End<'a>),
        Close(Close<'a>),
    }

    Sasl {
        Mechanisms(SaslMechanisms<'a>),
        Init(SaslInit<'a>),
        Challenge(SaslChallenge<'a>),
        Response(SaslResponse<'a>),
        Outcome(SaslOutcome),
    }
}

// Fields at the end that the broker neither reads nor writes are left out.
composites! {
    Open<'a> = OPEN {
        container_id: &'a str,
        hostname: Option<&'a str>,
        max_frame_size: Option<u32>,
        channel_max: Option<u16>,
        idle_time_out: Option<u32>,
        outgoing_locales: Item<'a>,
        incoming_locales: Item<'a>,
        offered_capabilities: Symbols<'a>,
        desired_capabilities: Symbols<'a>,
        properties: Item<'a>,
    }

    Begin = BEGIN {
        remote_channel: Option<u16>,
        next_outgoing_id: u32,
        incoming_window: u32,
        outgoing_window: u32,
        handle_max: Option<u32>,
    }

    Attach<'a> = ATTACH {
        name: &'a str,
        handle: u32,
        role: Role,
        snd_settle_mode: Option<u8>,
        rcv_settle_mode: Option<u8>,
        source: Option<Source<'a>>,
        target: Option<TargetOrCoordinator<'a>>,
        unsettled: Item<'a>,
        incomplete_unsettled: bool,
        initial_delivery_count: Option<u32>,
        max_message_size: Option<u64>,
        offered_capabilities: Symbols<'a>,
        desired_capabilities: Symbols<'a>,
        properties: Item<'a>,
    }

    Flow<'a> = FLOW {
        next_incoming_id: Option<u32>,
        incoming_window: u32,
        next_outgoing_id: u32,
        outgoing_window: u32,
        handle: Option<u32>,
        delivery_count: Option<u32>,
        link_credit: Option<u32>,
        available: Option<u32>,
        drain: bool,
        echo: bool,
        properties: Item<'a>,
    }

    Transfer<'a> = TRANSFER {
        handle: u32,
        delivery_id: Option<u32>,
        delivery_tag: Option<&'a [u8]>,
        message_format: Option<u32>,
        settled: bool,
        more: bool,
        rcv_settle_mode: Option<u8>,
        state: Option<State<'a>>,
        resume: bool,
        aborted: bool,
    }

    Disposition<'a> = DISPOSITION {
        role: Role,
        first: u32,
        last: Option<u32>,
        settled: bool,
        state: Option<State<'a>>,
    }

    Detach<'a> = DETACH {
        handle: u32,
        closed: bool,
        error: Option<Condition<'a>>,
    }

    End<'a> = END {
        error: Option<Condition<'a>>,
    }

    Close<'a> = CLOSE {
        error: Option<Condition<'a>>,
    }

    Condition<'a> = ERROR {
        condition: Symbol<'a>,
        description: Option<&'a str>,
        info: Item<'a>,
    }

    SaslMechanisms<'a> = SASL_MECHANISMS {
        mechanisms: Symbols<'a>,
    }

    SaslInit<'a> = SASL_INIT {
        mechanism: Symbol<'a>,
        initial_response: Option<&'a [u8]>,
    }

    SaslChallenge<'a> = SASL_CHALLENGE {
        challenge: &'a [u8],
    }

    SaslResponse<'a> = SASL_RESPONSE {
        response: &'a [u8],
    }

    SaslOutcome = SASL_OUTCOME {
        code: u8,
    }
}
