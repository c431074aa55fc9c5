//! XMPP's addresses as the engine's queues and topics, and back.

use std::fmt::Write;

use waybill_model::topic::{Filter, Syntax, respelled, respelled_text};
use waybill_model::{Address, Excerpt, MAX_NAME_BYTES};

use crate::fault::{Condition, Fault};
use crate::jid;

/// These two go before the domain.
pub const QUEUES: &str = "queue.";
pub const PUBSUB: &str = "pubsub.";

/// Begins the service's own queues, which no address at [`QUEUES`] reaches.
const OWN_PREFIX: &str = "amq.xmpp";

const MAX_NODE_BYTES: usize = 1023;

/// What waits for an account while it is offline, and its subscriptions.
pub fn inbox(account: &str) -> String {
    [OWN_PREFIX, ".", account].concat()
}

/// No account has a slash in its name.
pub fn session_queue(account: &str, session: u64) -> String {
    format!("{OWN_PREFIX}.{account}/{session}")
}

pub fn peer_queue(domain: &str) -> String {
    format!("{OWN_PREFIX}-peer.{domain}")
}

/// The queue that an address at [`QUEUES`] names.
pub fn queue_at(address: &str) -> Result<String, Fault> {
    let name = jid::local(address).and_then(unescaped);
    name.filter(|name| name.len() <= MAX_NAME_BYTES && !name.starts_with(OWN_PREFIX))
        .ok_or_else(|| {
            Condition::BadRequest.because(format_args!(
                "a queue's name has 1 to {MAX_NAME_BYTES} bytes, and does not begin with {OWN_PREFIX}"
            ))
        })
}

/// A local part has no capitals and little punctuation. The escapes are those of XEP-0106, for more bytes.
pub fn address_of_queue(name: &str, domain: &str) -> String {
    let mut address = String::new();
    for byte in name.bytes() {
        if byte.is_ascii_graphic() && !byte.is_ascii_uppercase() && !br#""&'/:<>@\"#.contains(&byte)
        {
            address.push(byte.into());
        } else {
            write!(address, "\\{byte:02x}").expect("a string grows");
        }
    }
    [&address, "@", QUEUES, domain].concat()
}

fn unescaped(local: &str) -> Option<String> {
    let (mut bytes, mut rest) = (Vec::new(), local.as_bytes());
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    while let [first, after @ ..] = rest {
        if let [b'\\', high, low, after @ ..] = rest
            && let Some((high, low)) = digit(high).zip(digit(low))
        {
            bytes.push((16 * high + low) as u8);
            rest = after;
        } else {
            bytes.push(*first);
            rest = after;
        }
    }
    String::from_utf8(bytes).ok()
}

pub fn filter_of(node: &str) -> Result<Filter, Fault> {
    if node.len() > MAX_NODE_BYTES || node.split('/').next() == Some("$SYS") {
        let node = Excerpt::of(node);
        return Err(Condition::NotAcceptable.because(format_args!(
            "{node} is no node: a name has at most {MAX_NODE_BYTES} bytes, and is not under $SYS"
        )));
    }
    Ok(Filter::with_slashes(Syntax::Exact, node.as_bytes()))
}

pub fn node_of(routing_key: &[u8]) -> String {
    String::from_utf8_lossy(&respelled(routing_key)).into_owned()
}

/// The header `reply-to` holds a queue's address, an account's, or a node.
pub fn reply_address(text: &str, domain: &str) -> Option<Address> {
    Some(match jid::local(text) {
        None => Address::Topic(respelled_text(text)),
        Some(_) if jid::domain(text).strip_prefix(QUEUES) == Some(domain) => {
            Address::Queue(queue_at(text).ok()?)
        }
        Some(account) if jid::domain(text) == domain => {
            Address::Queue(inbox(&jid::normalized_local(account)?))
        }
        Some(_) => return None,
    })
}

pub fn reply_text(address: &Address, domain: &str) -> String {
    match address {
        Address::Topic(key) => respelled_text(key),
        Address::Queue(name) => match name.strip_prefix(&inbox("")) {
            Some(account) => format!("{account}@{domain}"),
            None => address_of_queue(name, domain),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_queue_comes_back_from_its_normalised_address() {
        assert_eq!(address_of_queue("DLQ a.b", "d"), r"\44\4c\51\20a.b@queue.d");
        for name in ["orders", "DLQ", r"a\41/b@c", "Zoë"] {
            let address = jid::normalized(&address_of_queue(name, "d")).unwrap();
            assert_eq!(queue_at(&address).unwrap(), name);
        }
    }

    #[test]
    fn no_escape_leads_to_an_account_s_queue() {
        assert!(queue_at(r"\61mq.xmpp.bob@queue.d").is_err());
    }

    #[test]
    fn a_reply_address_comes_back_from_its_header() {
        let queues = ["Replies", "amq.xmpp.bob"].map(|name| Address::Queue(name.into()));
        for address in queues.into_iter().chain([Address::Topic("a.b/c".into())]) {
            assert_eq!(reply_address(&reply_text(&address, "d"), "d"), Some(address));
        }
        assert_eq!(reply_address("bob@elsewhere", "d"), None);
    }
}
