//! Topic names and filters (section 4.7), as the engine's exchanges, queues and bindings.

use std::borrow::Cow;
use std::fmt::Write;

use waybill_model::topic::{Filter, Syntax, respelled_text};
use waybill_model::{Address, Excerpt, MAX_NAME_BYTES};

use crate::codec::{Fault, MAX_STRING_BYTES, Reason, is_unwelcome};

pub const QUEUE_PREFIX: &str = "$queue/";
pub const SYSTEM_LEVEL: &str = "$SYS";
const SHARE_PREFIX: &str = "$share/";

const QUEUE_NAME_RULE: &str = "a queue's name has 1 to 255 bytes, and does not begin with amq.mqtt";

/// Begins the queues of sessions and groups, which `$queue/` does not reach.
const OWN_PREFIX: &str = "amq.mqtt";

pub fn session_queue(client: &str) -> String {
    format!("{OWN_PREFIX}.{client}")
}

/// Where a subscription's messages come from.
#[derive(Debug, PartialEq)]
pub enum Source {
    /// By way of the session's own queue.
    Topics(Filter),
    Group {
        queue: String,
        filter: Filter,
    },
    Queue(String),
}

impl Source {
    /// The filter must have been checked.
    pub fn of(filter: &str) -> Result<Self, Fault> {
        let topics = |text: &str| Filter::with_slashes(Syntax::Mqtt, text.as_bytes());
        if let Some(name) = filter.strip_prefix(QUEUE_PREFIX) {
            let name = queue_name(name).filter(|_| !has_wildcard(name));
            return name.map(|name| Self::Queue(name.into())).ok_or_else(|| {
                Reason::TopicFilterInvalid
                    .because(format_args!("{QUEUE_NAME_RULE}, and has no wildcard"))
            });
        }
        let shared = filter.strip_prefix(SHARE_PREFIX);
        Ok(match shared.and_then(|shared| Some((shared, shared.split_once('/')?.1))) {
            Some((_, filter)) if filter.starts_with(QUEUE_PREFIX) || is_system(filter) => {
                return Err(
                    Reason::TopicFilterInvalid.because("$queue/ and $SYS cannot follow $share/")
                );
            }
            Some((shared, filter)) => Self::Group {
                queue: format!("{OWN_PREFIX}-share.{shared}"),
                filter: topics(filter),
            },
            None => Self::Topics(topics(filter)),
        })
    }
}

fn is_system(name: &str) -> bool {
    name.split('/').next() == Some(SYSTEM_LEVEL)
}

/// Whether the filter's source is a group or a queue.
pub fn has_own_consumer(filter: &str) -> bool {
    is_shared(filter) || filter.starts_with(QUEUE_PREFIX)
}

pub fn is_shared(filter: &str) -> bool {
    filter.starts_with(SHARE_PREFIX)
}

/// [MQTT-4.7.1-1], [MQTT-4.7.1-2], [MQTT-4.7.3-1], [MQTT-4.8.2-1], [MQTT-4.8.2-2]
pub fn check_filter(filter: &str) -> Result<(), Fault> {
    let levels = match filter.strip_prefix(SHARE_PREFIX).map(|shared| shared.split_once('/')) {
        None => filter,
        Some(Some((group, levels))) if !group.is_empty() && !has_wildcard(group) => levels,
        Some(_) => "",
    };
    let (before_last, last) = levels.rsplit_once('/').unwrap_or(("", levels));
    let is_level = |level: &str| level == "+" || !has_wildcard(level);
    if levels.is_empty()
        || !before_last.split('/').all(is_level)
        || !(last == "#" || is_level(last))
    {
        return Err(Fault::malformed(format_args!(
            "{} is not a topic filter",
            Excerpt::of(filter)
        )));
    }
    Ok(())
}

/// [MQTT-3.3.2-2], [MQTT-3.3.2-14], [MQTT-4.7.3-1]
#[inline]
pub fn check_name(topic: &str) -> Result<(), Fault> {
    if topic.is_empty() || has_wildcard(topic) {
        return Err(Fault::protocol_error(format_args!(
            "{} is not a topic name",
            Excerpt::of(topic)
        )));
    }
    Ok(())
}

/// The queue that a topic which begins with `$` names, if it names one.
pub fn queue_to_publish_to(topic: &str) -> Result<Option<Cow<'_, str>>, Fault> {
    if is_system(topic) {
        return Err(Reason::NotAuthorized.because("only the broker publishes to $SYS"));
    }
    if is_shared(topic) {
        return Err(Reason::TopicNameInvalid.because("$share/ begins a filter, and not a topic"));
    }
    let invalid = || Reason::TopicNameInvalid.because(QUEUE_NAME_RULE);
    topic.strip_prefix(QUEUE_PREFIX).map(|name| queue_name(name).ok_or_else(invalid)).transpose()
}

/// Undoes the escapes of the wildcards, so that a reply reaches a queue that has one in its name.
fn queue_name(name: &str) -> Option<Cow<'_, str>> {
    let name = match name.contains('%') {
        true => Cow::Owned(name.replace("%2B", "+").replace("%23", "#")),
        false => Cow::Borrowed(name),
    };
    Some(name)
        .filter(|name| (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.starts_with(OWN_PREFIX))
}

pub fn address_of(response_topic: &str) -> Address {
    match response_topic.strip_prefix(QUEUE_PREFIX).and_then(queue_name) {
        Some(name) => Address::Queue(name.into()),
        None => Address::Topic(respelled_text(response_topic)),
    }
}

pub fn topic_of(address: &Address) -> String {
    match address {
        Address::Queue(name) => format!("{QUEUE_PREFIX}{}", escaped(name.as_bytes())),
        Address::Topic(key) => respelled_text(&escaped(key.as_bytes())),
    }
}

/// A name from another protocol, fit to be in a topic name.
pub fn escaped(name: &[u8]) -> Cow<'_, str> {
    const MAX_BYTES: usize = MAX_STRING_BYTES - QUEUE_PREFIX.len();
    let needs_escape = |character| matches!(character, '+' | '#') || is_unwelcome(character);
    match str::from_utf8(name) {
        Ok("") => return "%".into(),
        Ok(text) if text.len() <= MAX_BYTES && !text.contains(needs_escape) => return text.into(),
        _ => {}
    }
    let mut text = String::new();
    let escape = |bytes: &[u8], text: &mut String| {
        bytes.iter().for_each(|byte| write!(text, "%{byte:02X}").expect("a string grows"));
    };
    for chunk in name.utf8_chunks() {
        for character in chunk.valid().chars() {
            if needs_escape(character) {
                escape(character.encode_utf8(&mut [0; 4]).as_bytes(), &mut text);
            } else {
                text.push(character);
            }
        }
        escape(chunk.invalid(), &mut text);
    }
    text.truncate(text.floor_char_boundary(MAX_BYTES));
    text.into()
}

#[inline]
fn has_wildcard(text: &str) -> bool {
    text.bytes().fold(false, |found, byte| found | (byte == b'+') | (byte == b'#'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_is_a_whole_level_and_the_hash_is_the_last() {
        for good in ["#", "+", "/", "a/+/b/#", "+/+", "$share/g/#", "$share/g//", "$queue/a"] {
            assert_eq!(check_filter(good), Ok(()), "{good}");
        }
        for bad in ["", "a#", "#/a", "a/b+", "$share/g", "$share//a", "$share/g/", "$share/+/a"] {
            assert!(check_filter(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn what_a_topic_cannot_hold_is_escaped() {
        assert_eq!(escaped(b"a+b#\n\xff\xc3\xa9%"), "a%2Bb%23%0A%FFé%");
        assert_eq!(escaped(b""), "%");
    }

    #[test]
    fn a_reply_address_comes_back_from_its_topic() {
        for address in [Address::Queue("a.b/c+#".into()), Address::Topic("a.b/c".into())] {
            assert_eq!(address_of(&topic_of(&address)), address);
        }
    }
}
