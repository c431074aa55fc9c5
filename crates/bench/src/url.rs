//! Where the broker is, and how to log in.

use crate::BenchError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Amqp,
    Mqtt,
    Stomp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BrokerUrl {
    pub protocol: Protocol,
    /// Without one, the user and the password are `guest`, if the protocol needs them.
    pub has_login: bool,
    pub user: String,
    pub password: String,
    pub host: String,
    pub port: u16,
    pub virtual_host: String,
}

impl BrokerUrl {
    /// An error never repeats the URL, which may hold a password.
    pub fn parse(url: &str, flag: &'static str) -> Result<Self, BenchError> {
        Self::parse_parts(url).map_err(|problem| BenchError::Url { flag, problem })
    }

    fn parse_parts(url: &str) -> Result<Self, &'static str> {
        let (protocol, usual_port, rest) = match url.split_once("://") {
            Some(("amqp", rest)) => (Protocol::Amqp, 5672, rest),
            Some(("mqtt", rest)) => (Protocol::Mqtt, 1883, rest),
            Some(("stomp", rest)) => (Protocol::Stomp, 61613, rest),
            _ => return Err("it must start with amqp://, mqtt:// or stomp://"),
        };
        if rest.contains(['?', '#']) {
            return Err("it takes no parameters; write '?' as %3F and '#' as %23");
        }
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        if path.contains(['/', '@']) {
            return Err("write a '/' or an '@' in a password or a virtual host as %2F or %40");
        }
        if protocol == Protocol::Mqtt && !path.is_empty() {
            return Err("MQTT has no virtual hosts");
        }
        let (login, address) = authority.rsplit_once('@').unwrap_or(("guest", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, "guest"));
        let (host, port) = split_address(address, usual_port)?;
        let virtual_host = if path.is_empty() { "/".to_owned() } else { percent_decode(path)? };
        if virtual_host.len() > 255 {
            return Err("the virtual host is longer than 255 bytes");
        }
        Ok(Self {
            protocol,
            has_login: authority.contains('@'),
            user: percent_decode(user)?,
            password: percent_decode(password)?,
            host: host.to_owned(),
            port,
            virtual_host,
        })
    }
}

fn split_address(address: &str, usual_port: u16) -> Result<(&str, u16), &'static str> {
    let (host, rest) = match address.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']').ok_or("the IPv6 address lacks its ']'")?,
        None => address.split_at(address.find(':').unwrap_or(address.len())),
    };
    if host.is_empty() {
        return Err("it has no host");
    }
    if rest.is_empty() {
        return Ok((host, usual_port));
    }
    let port = rest.strip_prefix(':').and_then(|port| port.parse().ok()).filter(|&port| port != 0);
    Ok((host, port.ok_or("the port must be a number from 1 to 65535")?))
}

fn percent_decode(text: &str) -> Result<String, &'static str> {
    let mut bytes = text.bytes();
    let mut decoded = Vec::new();
    while let Some(byte) = bytes.next() {
        let mut digit = || {
            let digit = bytes.next().and_then(|digit| char::from(digit).to_digit(16));
            digit.ok_or("a '%' must be followed by two hexadecimal digits")
        };
        decoded.push(if byte == b'%' { (digit()? * 16 + digit()?) as u8 } else { byte });
    }
    String::from_utf8(decoded).map_err(|_| "its escapes are not UTF-8")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(url: &str) -> String {
        let BrokerUrl { user, password, host, port, virtual_host, .. } =
            BrokerUrl::parse(url, "--url").unwrap();
        format!("{user} {password} {host} {port} {virtual_host}")
    }

    #[test]
    fn only_the_host_is_required() {
        assert_eq!(parts("amqp://broker"), "guest guest broker 5672 /");
        assert_eq!(parts("amqp://broker/"), "guest guest broker 5672 /");
    }

    #[test]
    fn each_protocol_has_its_usual_port() {
        assert_eq!(parts("mqtt://broker"), "guest guest broker 1883 /");
        assert_eq!(parts("stomp://ann:secret@broker/shop"), "ann secret broker 61613 shop");
    }

    #[test]
    fn escapes_are_decoded() {
        assert_eq!(parts("amqp://zo%C3%AB:p%40s:s@broker:1/a%2fb"), "zoë p@s:s broker 1 a/b");
    }

    #[test]
    fn an_ipv6_address_stands_in_brackets() {
        assert_eq!(parts("amqp://[::1]:5673/%2F"), "guest guest ::1 5673 /");
    }

    #[test]
    fn a_mistake_is_explained_without_showing_the_password() {
        for (url, complaint) in [
            ("amqps://ann:secret@broker", "must start with amqp://"),
            ("mqtt://ann:secret@broker/shop", "no virtual hosts"),
            ("amqp://ann:secret@", "no host"),
            ("amqp://ann:secret@broker:99999", "the port"),
            ("amqp://ann:secret@[::1", "']'"),
            ("amqp://ann:secret%4@broker", "hexadecimal"),
            ("amqp://ann:secret/x@broker", "%2F"),
            ("amqp://ann:secret@broker?heartbeat=5", "no parameters"),
        ] {
            let error = BrokerUrl::parse(url, "--url").unwrap_err().to_string();
            assert!(error.contains(complaint) && !error.contains("secret"), "{url}: {error}");
        }
    }
}
