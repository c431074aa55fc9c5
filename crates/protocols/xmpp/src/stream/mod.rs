//! What all streams have in common, whoever is at the other end (RFC 6120, section 4, and RFC 7395).

mod ending;
mod opening;
mod outflow;
mod pace;

use std::sync::Arc;
use std::time::Duration;

use waybill_model::{Action, Effects, Excerpt, Limit, Limits, Output, Setup, Time, fingerprint};

pub use self::opening::Header;
use self::opening::header_of;
pub use self::outflow::{Outflow, count_in, request_answer};
use self::pace::Pace;
use crate::fault::StreamError;
use crate::ns;
use crate::site::{Site, Transport};
use crate::stanza::Stanza;
use crate::xml::{Bounds, Element, Node, Piece, Reader};

/// Keeps the state of routers on the way, and lets TCP find a peer that has gone.
pub const KEEPALIVE: Action =
    Action::Keepalive { send_after: Some(Duration::from_secs(60)), give_up_after: None };

pub struct XmlStream {
    pub site: Arc<Site>,
    pub limits: Arc<Limits>,
    pub transport: Transport,
    /// It has joined the virtual host, and so has an engine to say goodbye to.
    pub is_joined: bool,
    content: &'static str,
    reader: Reader,
    phase: Phase,
    has_sent_header: bool,
    pace: Pace,
    nonce: u64,
    secrets: u64,
}

enum Phase {
    Serving,
    /// What was sent in the clear behind `<starttls/>` must not pass for protected input.
    Securing,
    /// The engine is sending what it owes. This follows it.
    Closing {
        farewell: String,
    },
    Closed,
}

pub enum Incoming {
    Header(Header),
    Element(String),
    /// The other side's end of the stream.
    End,
}

impl XmlStream {
    pub fn new(
        setup: &Setup,
        site: Arc<Site>,
        transport: Transport,
        content: &'static str,
    ) -> Self {
        Self {
            site,
            limits: setup.limits.clone(),
            reader: Reader::new(content, transport.is_websocket),
            transport,
            is_joined: false,
            content,
            phase: Phase::Serving,
            has_sent_header: false,
            pace: Pace::default(),
            nonce: setup.nonce,
            secrets: 0,
        }
    }

    /// A number that nobody can guess.
    pub fn new_secret(&mut self) -> u64 {
        self.secrets += 1;
        fingerprint([self.nonce, self.secrets].map(u64::to_le_bytes).as_flattened())
    }

    pub fn is_serving(&self) -> bool {
        matches!(self.phase, Phase::Serving)
    }

    /// It is closing, and not by a cut.
    pub fn is_saying_goodbye(&self) -> bool {
        matches!(&self.phase, Phase::Closing { farewell } if !farewell.is_empty())
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.phase, Phase::Securing)
            || (self.is_serving() && self.pace.resumes_at().is_some())
    }

    pub fn held_bytes(&self) -> usize {
        self.reader.held_bytes()
    }

    /// `None` if nothing more can be read now.
    pub fn read(&mut self, input: &mut &[u8], now: Time) -> Result<Option<Incoming>, StreamError> {
        if !self.is_serving() {
            *input = &[];
            return Ok(None);
        }
        if self.pace.is_spent(now) {
            return Ok(None);
        }
        let Some(piece) = self.reader.read(input, self.bounds())? else { return Ok(None) };
        self.pace.count(self.limits.xmpp_max_stanzas_per_second);
        self.interpret(piece).map(Some)
    }

    fn bounds(&self) -> Bounds {
        let limits = &self.limits;
        let stanza =
            std::cmp::min_by_key(limits.xmpp_max_stanza_bytes, limits.max_message_bytes, |it| {
                it.value
            });
        let size = match (self.is_joined, self.content) {
            (false, _) => limits.max_login_frame_bytes,
            // What a client may send has grown by its stamps when its server passes it on.
            (true, ns::SERVER) => Limit { value: 2 * stanza.value, ..stanza },
            (true, _) => stanza,
        };
        Bounds { size, depth: limits.max_nesting_depth }
    }

    fn interpret(&self, piece: Piece) -> Result<Incoming, StreamError> {
        match piece {
            Piece::End => Ok(Incoming::End),
            Piece::Header(xml, content) => match Node::first(&xml) {
                Some(node) if node.is(ns::STREAMS, "stream") && content == self.content => {
                    header_of(node)
                }
                _ => {
                    let text =
                        format_args!("this port expects a <stream:stream> of {}", self.content);
                    Err(StreamError::new("invalid-namespace", text))
                }
            },
            Piece::Element(xml) if self.transport.is_websocket => match Node::first(&xml) {
                Some(node) if node.is(ns::FRAMING, "close") => Ok(Incoming::End),
                Some(node) if node.is(ns::FRAMING, "open") && !self.has_sent_header => {
                    header_of(node)
                }
                _ if self.has_sent_header => Ok(Incoming::Element(xml)),
                _ => Err(StreamError::new(
                    "invalid-namespace",
                    "a stream over WebSocket begins with <open/>",
                )),
            },
            Piece::Element(xml) => Ok(Incoming::Element(xml)),
        }
    }

    fn own_element(&self, name: &'static str) -> Element {
        Element::new(name)
            .optional("xmlns:stream", Some(ns::STREAMS).filter(|_| self.transport.is_websocket))
    }

    pub fn stanza_xml(&self, stanza: &Stanza<'_>) -> String {
        let mut xml = String::with_capacity(stanza.content.len() + 192);
        stanza.write(Some(ns::CLIENT).filter(|_| self.transport.is_websocket), &mut xml);
        xml
    }

    /// When it has to be called again, at the latest.
    pub fn set_alarm(&mut self, other: Option<Time>, effects: &mut Effects) {
        self.pace.set_alarm(other, self.limits.xmpp_max_stanzas_per_second, effects);
    }

    pub fn handle_time(&mut self, now: Time) {
        self.pace.handle_time(now);
    }

    pub fn write_keepalive(&self, output: &mut Output) {
        // RFC 6120, section 4.6.1, and RFC 7395, section 3.8.
        if self.is_serving() && self.has_sent_header && !self.transport.is_websocket {
            output.buffer().push(b' ');
        }
    }
}

/// For an element that has no place where it stands.
pub fn unexpected(node: Node<'_>) -> StreamError {
    let (name, namespace) = (Excerpt::of(node.name), Excerpt::of(node.namespace));
    StreamError::new(
        "unsupported-stanza-type",
        format_args!("{name} of {namespace} is not expected here"),
    )
}

/// The condition and the text of the other side's error, fit for a log.
pub fn describe_error(error: Node<'_>) -> String {
    let condition =
        error.children().find(|child| child.name != "text").map_or("error", |it| it.name);
    let text =
        error.children().find(|child| child.name == "text").map(Node::text).unwrap_or_default();
    let words = format!("{condition} {text}");
    waybill_model::printable(words[..words.floor_char_boundary(400)].trim_end())
}

pub fn say(element: Element, effects: &mut Effects) {
    write(&element.finish(), effects);
}

pub fn write(xml: &str, effects: &mut Effects) {
    effects.output.buffer().extend_from_slice(xml.as_bytes());
}
