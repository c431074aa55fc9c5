//! A message, held in memory exactly as it is stored: writing or loading one is a copy.
//!
//! ```text
//! 0       1      2         3            4       6           8        16       20
//! format  flags  priority  exchange_len key_len options_len arrived  head_len
//! exchange | routing key | options | head | body
//! ```
//!
//! Numbers are little-endian. The options are the envelope's rarer fields, each a tag byte, a
//! 16-bit length and a value. The head and the body are the publisher's own bytes.

mod builder;
mod copies;

use std::fmt;

use bytes::Bytes;
// It has no weak count, which saves each message a word and an atomic step.
use triomphe::Arc;

pub use self::builder::MessageBuilder;
use crate::stream::{Bundle, Place};
use crate::{DuplicateId, GroupId, History, QueueId, Table, Time};

const FIXED_BYTES: usize = 20;
const FLAG_PERSISTENT: u8 = 1;
const FLAG_KEPT_IF_EXPIRED: u8 = 2;
const FLAG_TEXT: u8 = 4;
const OPTION_EXPIRES: u8 = 1;
const OPTION_DUE: u8 = 2;
const OPTION_GROUP: u8 = 3;
const OPTION_DUPLICATE_ID: u8 = 4;
const OPTION_COPY_KEY: u8 = 5;
const OPTION_BLIND_COPY_KEY: u8 = 6;
const OPTION_HISTORY: u8 = 7;
const OPTION_LABEL: u8 = 8;
const OPTION_INFLATED: u8 = 9;
const OPTION_BUNDLE: u8 = 10;
const OPTION_PLACE: u8 = 11;
const OPTION_FORWARDER: u8 = 12;

/// Every field of an envelope, a label and a place.
const MAX_ADDED_OPTIONS_BYTES: u16 = 4 * (3 + 8) + (3 + 16) + (3 + 4) + (3 + 12);

/// The protocol in whose encoding a message's head and body are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FormatId(pub u8);

impl FormatId {
    pub const AMQP_0_9_1: Self = Self(1);
    pub const MQTT: Self = Self(2);
    pub const STOMP: Self = Self(3);
    pub const REDIS: Self = Self(4);
    pub const OPENWIRE: Self = Self(5);
    pub const AMQP_1_0: Self = Self(6);
    pub const KAFKA: Self = Self(7);
    pub const XMPP: Self = Self(8);
}

/// Tells the reader of a queue which of its subscriptions a copy was made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(pub u64);

/// What the engine needs to know about a message, whatever its format.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Envelope {
    pub persistent: bool,
    pub priority: u8,
    pub arrived: Time,
    /// The last moment at which it may be delivered.
    pub expires: Option<Time>,
    /// The first.
    pub due: Option<Time>,
    pub group: Option<GroupId>,
    pub duplicate_id: Option<DuplicateId>,
    /// If it expires in a durable queue that has no dead-letter exchange, it goes to `DLQ`.
    pub is_kept_if_expired: bool,
    /// Its publisher has said that the body is text, in a way that its head does not keep.
    pub is_text: bool,

    /// The size of a compressed body when it is converted. 0 for any other.
    pub inflated_bytes: u32,
}

impl Envelope {
    fn with_options(mut self, options: &[u8]) -> Self {
        for (tag, value) in each_option(options) {
            let number = || value.try_into().ok().map(u64::from_le_bytes);
            match tag {
                OPTION_EXPIRES => self.expires = number().map(Time),
                OPTION_DUE => self.due = number().map(Time),
                OPTION_GROUP => self.group = number().map(GroupId),
                OPTION_INFLATED => {
                    self.inflated_bytes = value.try_into().map_or(0, u32::from_le_bytes)
                }
                OPTION_DUPLICATE_ID => {
                    self.duplicate_id =
                        value.try_into().ok().map(u128::from_le_bytes).map(DuplicateId);
                }
                _ => {}
            }
        }
        self
    }
}

/// A further routing key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CopyKey<'a> {
    pub key: &'a [u8],
    /// No consumer is to learn of it.
    pub blind: bool,
}

impl CopyKey<'_> {
    /// A protocol keeps the `size_bytes` of one message's keys within this.
    pub const MAX_TOTAL_BYTES: usize = 16 << 10;

    pub fn size_bytes(self) -> usize {
        3 + self.key.len()
    }
}

/// See the accessors of [`Message`] that have these names.
pub struct Parts<'a> {
    pub exchange: &'a [u8],
    pub routing_key: &'a [u8],
    pub head: &'a [u8],
    pub body: &'a [u8],
}

/// An immutable message. Clones share its bytes, and it never points into a read buffer.
#[derive(Clone)]
pub struct Message(Storage);

#[derive(Clone)]
enum Storage {
    Small(Arc<[u8]>),
    Large(Arc<Vec<u8>>),
}

impl Message {
    /// Reads what [`Message::encoded`] returned. `None` if the lengths in it do not add up.
    pub fn decode(encoded: &[u8]) -> Option<Self> {
        Self(Storage::Small(encoded.into())).checked()
    }

    /// Like [`Message::decode`], without a copy.
    pub fn decode_owned(encoded: Vec<u8>) -> Option<Self> {
        Self(Storage::Large(Arc::new(encoded))).checked()
    }

    /// The front of an encoding, which decodes as the same message with an empty body.
    #[inline]
    pub fn up_to_body(encoded: &[u8]) -> Option<&[u8]> {
        let fixed = encoded.first_chunk::<FIXED_BYTES>()?;
        let short = |at: usize| usize::from(u16::from_le_bytes([fixed[at], fixed[at + 1]]));
        let head_bytes = short(16) | short(18) << 16;
        encoded.get(..FIXED_BYTES + usize::from(fixed[3]) + short(4) + short(6) + head_bytes)
    }

    fn checked(self) -> Option<Self> {
        (self.size_bytes() >= FIXED_BYTES && self.body_start() <= self.size_bytes()).then_some(self)
    }

    /// Whether a copy can be given a full envelope and a label, as that of any built message can.
    pub(crate) fn has_room_for_options(&self) -> bool {
        u16::from_le_bytes(self.field(6)) <= u16::MAX - MAX_ADDED_OPTIONS_BYTES
    }

    #[inline]
    pub fn encoded(&self) -> &[u8] {
        match &self.0 {
            Storage::Small(bytes) => bytes,
            Storage::Large(bytes) => bytes,
        }
    }

    #[inline]
    pub fn size_bytes(&self) -> usize {
        self.encoded().len()
    }

    #[inline]
    pub fn format(&self) -> FormatId {
        FormatId(self.encoded()[0])
    }

    #[inline]
    pub fn is_persistent(&self) -> bool {
        self.encoded()[1] & FLAG_PERSISTENT != 0
    }

    #[inline]
    pub fn arrived(&self) -> Time {
        Time(u64::from_le_bytes(self.field(8)))
    }

    #[inline(always)]
    pub fn envelope(&self) -> Envelope {
        let envelope = Envelope {
            persistent: self.is_persistent(),
            is_kept_if_expired: self.encoded()[1] & FLAG_KEPT_IF_EXPIRED != 0,
            is_text: self.encoded()[1] & FLAG_TEXT != 0,
            priority: self.encoded()[2],
            arrived: self.arrived(),
            ..Envelope::default()
        };
        if self.has_options() { envelope.with_options(self.option_bytes()) } else { envelope }
    }

    #[inline(always)]
    pub fn inflated_bytes(&self) -> usize {
        if self.has_options() {
            Envelope::default().with_options(self.option_bytes()).inflated_bytes as usize
        } else {
            0
        }
    }

    /// False for most messages, which then have no copy keys, history or optional envelope fields.
    #[inline(always)]
    pub fn has_options(&self) -> bool {
        self.field(6) != [0, 0]
    }

    #[inline]
    pub fn copy_keys(&self) -> impl Iterator<Item = CopyKey<'_>> {
        self.options()
            .filter(|(tag, _)| matches!(*tag, OPTION_COPY_KEY | OPTION_BLIND_COPY_KEY))
            .map(|(tag, key)| CopyKey { key, blind: tag == OPTION_BLIND_COPY_KEY })
    }

    /// `None` unless it is a dead letter.
    #[inline]
    pub fn history(&self) -> Option<History> {
        History::decode(self.options().find(|(tag, _)| *tag == OPTION_HISTORY)?.1)
    }

    #[inline]
    pub fn label(&self) -> Option<Label> {
        let (_, value) = self.options().find(|(tag, _)| *tag == OPTION_LABEL)?;
        value.try_into().ok().map(u64::from_le_bytes).map(Label)
    }

    #[inline]
    pub fn bundle(&self) -> Option<Bundle> {
        Bundle::decode(self.options().find(|(tag, _)| *tag == OPTION_BUNDLE)?.1)
    }

    /// `None` unless it has been read from a stream.
    #[inline]
    pub fn place(&self) -> Option<Place> {
        Place::decode(self.options().find(|(tag, _)| *tag == OPTION_PLACE)?.1)
    }

    /// The streams that have passed it on to an exchange.
    pub fn forwarders(&self) -> impl Iterator<Item = QueueId> {
        let ids = self.options().filter(|(tag, _)| *tag == OPTION_FORWARDER);
        ids.filter_map(|(_, id)| id.try_into().ok().map(u64::from_le_bytes).map(QueueId))
    }

    /// Whether it has a history or a place, of which consumers learn by headers.
    #[inline]
    pub fn has_added_headers(&self) -> bool {
        self.options().any(|(tag, _)| matches!(tag, OPTION_HISTORY | OPTION_PLACE))
    }

    pub fn added_headers(&self) -> Table {
        let mut headers = self.history().map(|history| history.to_headers()).unwrap_or_default();
        headers.0.extend(self.place().into_iter().flat_map(|place| place.to_headers().0));
        headers
    }

    #[inline]
    pub fn exchange(&self) -> &[u8] {
        &self.encoded()[FIXED_BYTES..self.key_start()]
    }

    /// The exchange and the routing key in one piece, and where the key begins.
    #[inline]
    pub fn address(&self) -> (usize, &[u8]) {
        (self.key_start() - FIXED_BYTES, &self.encoded()[FIXED_BYTES..self.options_start()])
    }

    /// Whether the two have one format, envelope and address.
    #[inline(always)]
    pub fn is_sent_like(&self, other: &Self) -> bool {
        let between = FIXED_BYTES..self.head_start();
        self.field::<16>(0) == other.field(0)
            && self.encoded()[between.clone()] == other.encoded()[between]
    }

    #[inline]
    pub fn routing_key(&self) -> &[u8] {
        &self.encoded()[self.key_start()..self.options_start()]
    }

    /// The publisher's properties and headers, in its own encoding.
    #[inline]
    pub fn head(&self) -> &[u8] {
        &self.encoded()[self.head_start()..self.body_start()]
    }

    #[inline(always)]
    pub fn body(&self) -> &[u8] {
        &self.encoded()[self.body_start()..]
    }

    /// Cheaper than asking for each.
    #[inline(always)]
    pub fn parts(&self) -> Parts<'_> {
        let (fixed, rest) =
            self.encoded().split_first_chunk::<FIXED_BYTES>().expect("they are always there");
        let short = |at: usize| usize::from(u16::from_le_bytes([fixed[at], fixed[at + 1]]));
        let (exchange, rest) = rest.split_at(fixed[3].into());
        let (routing_key, rest) = rest.split_at(short(4));
        let (head, body) = rest[short(6)..].split_at(short(16) | short(18) << 16);
        Parts { exchange, routing_key, head, body }
    }

    /// The body as a buffer that keeps this message alive, for sending without a copy.
    pub fn shared_body(&self) -> Bytes {
        Bytes::from_owner(self.clone()).slice(self.body_start()..)
    }

    #[inline(always)]
    fn options(&self) -> impl Iterator<Item = (u8, &[u8])> {
        each_option(if self.has_options() { self.option_bytes() } else { &[] })
    }

    #[inline(always)]
    fn option_bytes(&self) -> &[u8] {
        &self.encoded()[self.options_start()..self.head_start()]
    }

    #[inline(always)]
    fn field<const N: usize>(&self, offset: usize) -> [u8; N] {
        *self.encoded()[offset..].first_chunk().expect("the fixed fields are always there")
    }

    #[inline]
    fn key_start(&self) -> usize {
        FIXED_BYTES + usize::from(self.encoded()[3])
    }

    #[inline(always)]
    fn options_start(&self) -> usize {
        self.key_start() + usize::from(u16::from_le_bytes(self.field(4)))
    }

    #[inline(always)]
    fn head_start(&self) -> usize {
        self.options_start() + usize::from(u16::from_le_bytes(self.field(6)))
    }

    #[inline(always)]
    fn body_start(&self) -> usize {
        self.head_start() + u32::from_le_bytes(self.field(16)) as usize
    }
}

/// Tags and values.
#[inline(always)]
fn each_option(mut options: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let [tag, low, high, rest @ ..] = options else { return None };
        let value;
        (value, options) = rest.split_at_checked(u16::from_le_bytes([*low, *high]).into())?;
        Some((*tag, value))
    })
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        self.encoded()
    }
}

impl PartialEq for Message {
    fn eq(&self, other: &Self) -> bool {
        self.encoded() == other.encoded()
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("exchange", &String::from_utf8_lossy(self.exchange()))
            .field("routing_key", &String::from_utf8_lossy(self.routing_key()))
            .field("body_bytes", &self.body().len())
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENVELOPE: Envelope = Envelope {
        persistent: true,
        priority: 5,
        arrived: Time(7),
        expires: Some(Time(9)),
        due: None,
        group: None,
        duplicate_id: None,
        is_kept_if_expired: false,
        is_text: false,
        inflated_bytes: 0,
    };

    fn message(body: &[u8]) -> Message {
        let mut builder = MessageBuilder::default();
        builder
            .begin(FormatId::AMQP_0_9_1, b"x", b"a.b")
            .head(ENVELOPE, b"head")
            .body(body)
            .finish()
    }

    #[test]
    fn gives_back_what_went_in_whatever_its_size() {
        for body in [vec![], vec![1; 100], vec![2; 100_000]] {
            let message = Message::decode(message(&body).encoded()).unwrap();
            assert_eq!(message.envelope(), ENVELOPE);
            assert_eq!((message.exchange(), message.routing_key()), (&b"x"[..], &b"a.b"[..]));
            assert_eq!((message.head(), message.body()), (&b"head"[..], &body[..]));
            assert_eq!(message.shared_body(), body);
        }
    }

    #[test]
    fn stored_form_is_fixed() {
        let fixed = b"\x01\x01\x05\x01\x03\0\x0b\0\x07\0\0\0\0\0\0\0\x04\0\0\0";
        let rest = b"xa.b\x01\x08\0\x09\0\0\0\0\0\0\0headbody";
        assert_eq!(message(b"body").encoded(), [&fixed[..], &rest[..]].concat());
    }

    #[test]
    fn what_streams_add_has_a_fixed_form() {
        let envelope = Envelope::default();
        let stored = |message: &Message| message.encoded()[FIXED_BYTES..].to_vec();
        let bundle = Bundle { partition: 1, span: 3, records: 2, newest: -2, writer: None };
        let counts = b"\x01\0\0\0\x03\0\0\0\x02\0\0\0\xfe\xff\xff\xff\xff\xff\xff\xff";
        for (writer, front, back) in [
            (None, b"\x0a\x14\0", &b""[..]),
            (Some(crate::WriterId(9)), b"\x0a\x1c\0", b"\x09\0\0\0\0\0\0\0"),
        ] {
            let (bundle, mut builder) = (Bundle { writer, ..bundle }, MessageBuilder::default());
            builder.begin(FormatId::KAFKA, b"", b"").bundle(bundle);
            let message = builder.head(envelope, b"").finish();
            assert_eq!(message.encoded()[..2], [7, 0]);
            assert_eq!(stored(&message), [front, &counts[..], back].concat());
            assert_eq!((message.bundle(), message.envelope()), (Some(bundle), envelope));
        }

        let (place, mut builder) = (Place { partition: 1, offset: 2 }, MessageBuilder::default());
        let placed = builder.begin(FormatId::KAFKA, b"", b"").head(envelope, b"").finish();
        let placed = placed.with_place(place);
        assert_eq!(stored(&placed), b"\x0b\x0c\0\x01\0\0\0\x02\0\0\0\0\0\0\0");
        assert_eq!(placed.place(), Some(place));

        let forwarded = placed.forwarded(QueueId(3), b"", b"", envelope);
        assert_eq!(stored(&forwarded), b"\x0c\x08\0\x03\0\0\0\0\0\0\0");
        assert!(forwarded.forwarders().eq([QueueId(3)]));
    }

    #[test]
    fn a_new_envelope_leaves_the_rest_as_it_was() {
        let copy = CopyKey { key: b"audit", blind: true };
        let mut builder = MessageBuilder::default();
        builder.begin(FormatId::AMQP_0_9_1, b"x", b"a.b").copy_key(copy);
        let original = builder.head(ENVELOPE, b"head").body(b"body").finish();
        let (due, group, duplicate_id) = (Some(Time(8)), Some(GroupId(2)), Some(DuplicateId(3)));
        let flagged =
            Envelope { is_kept_if_expired: true, is_text: true, inflated_bytes: 9, ..ENVELOPE };
        let envelope = Envelope { expires: None, due, group, duplicate_id, ..flagged };

        let changed = original.with_envelope(envelope);
        assert_eq!(changed.envelope(), envelope);
        assert!(changed.copy_keys().eq([copy]));
        assert_eq!(changed.with_envelope(ENVELOPE), original);
    }

    #[test]
    fn refuses_bytes_that_end_before_the_body() {
        let whole = message(b"");
        for length in 0..whole.size_bytes() {
            assert!(Message::decode(&whole.encoded()[..length]).is_none());
        }
    }
}
