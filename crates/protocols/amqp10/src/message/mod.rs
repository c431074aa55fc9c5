//! A message's sections (section 3.2), and the form in which they are stored.
//!
//! The stored head and body are the sender's bytes without its delivery annotations, after two bytes
//! of our own: a [`Shape`], and the length of the opening. If the body is one binary or one string,
//! the head ends with the opening of its section, and the stored body is just its content.

mod arrive;
mod format;
mod ids;
mod leave;

pub use self::arrive::Arrival;
pub use self::format::Amqp10Format;
pub use self::ids::{encoding_of_id, read as read_id, write as write_id};
pub use self::leave::Departure;
use crate::codec::codes::{BINARY, LIST, LIST_0, MAP, NULL, STRING};
use crate::codec::messaging::{Header, Properties};
use crate::codec::{DecodeError, Item, descriptors};

const OWN_BYTES: usize = 2;
const DEFAULT_PRIORITY: u8 = 4;

/// Qpid JMS's annotations, and their values.
mod jms {
    pub const PREFIX: &str = "x-opt-jms-";
    pub const DESTINATION: &str = "x-opt-jms-dest";
    pub const REPLY_TO: &str = "x-opt-jms-reply-to";
    pub const MESSAGE_TYPE: &str = "x-opt-jms-msg-type";

    pub const QUEUE: i8 = 0;
    pub const TOPIC: i8 = 1;
    pub const TEMPORARY_TOPIC: i8 = 3;

    pub const NO_BODY: i8 = 0;
    pub const OBJECT: i8 = 1;
    pub const MAP: i8 = 2;
    pub const BYTES: i8 = 3;
    pub const STREAM: i8 = 4;
    pub const TEXT: i8 = 5;
}

/// What the stored body is. Stored as its number.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Sections = 0,
    Bytes = 1,
    Text = 2,
}

/// The sections before the body.
#[derive(Default)]
struct Head<'a> {
    header: Header,
    delivery_annotations: Item<'a>,
    annotations: Item<'a>,
    properties: Properties<'a>,
    application_properties: Item<'a>,
    /// Where each of those five sections ends. One that is missing ends with the one before it.
    ends: [usize; 5],
}

impl<'a> Head<'a> {
    /// Stops at the body. `check` is shown each section's value.
    #[inline]
    fn read(
        sections: &'a [u8],
        check: impl Fn(Item<'a>) -> Result<(), DecodeError>,
    ) -> Result<Self, DecodeError> {
        let (mut head, mut rest, mut next) = (Self::default(), sections, descriptors::HEADER);
        while !rest.is_empty() {
            let (descriptor, value) = take_section(&mut rest)?;
            let map = || {
                matches!(value.kind(), MAP | NULL).then_some(value).ok_or(DecodeError::WrongType)
            };
            match descriptor {
                descriptors::DATA.. => break,
                _ if descriptor < next => return Err(OUT_OF_ORDER),
                descriptors::HEADER => head.header = Header::from_list(value)?,
                descriptors::DELIVERY_ANNOTATIONS => head.delivery_annotations = map()?,
                descriptors::MESSAGE_ANNOTATIONS => head.annotations = map()?,
                descriptors::PROPERTIES => head.properties = Properties::from_list(value)?,
                _ => head.application_properties = map()?,
            }
            check(value)?;
            head.ends[(descriptor - descriptors::HEADER) as usize..]
                .fill(sections.len() - rest.len());
            next = descriptor + 1;
        }
        Ok(head)
    }

    fn of_stored(stored: &'a [u8]) -> Result<(Self, Shape), DecodeError> {
        let [shape, opening_bytes, rest @ ..] = stored else { return Err(DecodeError::Truncated) };
        let shapes = [Shape::Sections, Shape::Bytes, Shape::Text];
        let shape = *shapes.get(usize::from(*shape)).ok_or(DecodeError::WrongType)?;
        let end = rest.len().checked_sub((*opening_bytes).into()).ok_or(DecodeError::Truncated)?;
        Ok((Self::read(&rest[..end], |_| Ok(()))?, shape))
    }

    fn jms_annotation(&self, name: &str) -> Option<i8> {
        self.annotations.get(name).filter(|it| it.data.len() == 1).map(|it| it.bits() as i8)
    }

    fn names_topic(&self, annotation: &str) -> bool {
        matches!(self.jms_annotation(annotation), Some(jms::TOPIC | jms::TEMPORARY_TOPIC))
    }
}

const OUT_OF_ORDER: DecodeError = DecodeError::Other("the message's sections are out of order");

#[inline]
fn take_section<'a>(rest: &mut &'a [u8]) -> Result<(u64, Item<'a>), DecodeError> {
    let is_section = |it: &(u64, _)| (descriptors::HEADER..=descriptors::FOOTER).contains(&it.0);
    let section = Item::take(rest)?.described().filter(is_section);
    section.ok_or(DecodeError::Other("the message has a value that is no section"))
}

/// Checks the body and the footer. Returns their shape, and how much of their end is to be the stored body.
#[inline]
fn read_body<'a>(
    sections: &'a [u8],
    check: impl Fn(Item<'a>) -> Result<(), DecodeError>,
) -> Result<(Shape, usize), DecodeError> {
    use descriptors::{AMQP_SEQUENCE, AMQP_VALUE, DATA, FOOTER};

    let (mut rest, mut last) = (sections, None);
    // rhea writes it before the body.
    let mut has_footer = false;
    while !rest.is_empty() {
        let (descriptor, value) = take_section(&mut rest)?;
        check(value)?;
        match (last, descriptor, value.kind()) {
            (None, DATA | AMQP_VALUE, kind @ (BINARY | STRING))
                if rest.is_empty()
                    && !has_footer
                    && (kind == BINARY || descriptor == AMQP_VALUE) =>
            {
                return Ok((
                    if kind == BINARY { Shape::Bytes } else { Shape::Text },
                    value.data.len(),
                ));
            }
            (Some(FOOTER), ..) => return Err(OUT_OF_ORDER),
            (_, FOOTER, MAP | NULL) if !std::mem::replace(&mut has_footer, true) => {
                last = last.and(Some(FOOTER))
            }
            (None | Some(DATA), DATA, BINARY | NULL)
            | (None | Some(AMQP_SEQUENCE), AMQP_SEQUENCE, LIST | LIST_0 | NULL)
            | (None, AMQP_VALUE, _) => last = Some(descriptor),
            (None, ..) => {
                return Err(DecodeError::Other(
                    "the message's body has the wrong type for its section",
                ));
            }
            _ => return Err(OUT_OF_ORDER),
        }
    }
    Ok((Shape::Sections, sections.len()))
}
