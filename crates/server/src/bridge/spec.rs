//! A bridge as the setting `bridges` describes it: `QUEUE -> URL` or `QUEUE <- URL`.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use ureq::http::Uri;
use waybill_amqp10::{Bridge, Direction};
use waybill_model::{Credentials, MAX_NAME_BYTES};

use crate::DEFAULT_HOST;

#[derive(Clone)]
pub struct BridgeSpec {
    pub(super) bridge: Bridge,
    pub(super) local_vhost: String,
    pub(super) port: u16,
    pub(super) is_tls: bool,
    pub(super) authorities: Option<PathBuf>,
    /// Without the password.
    pub(super) url: String,
}

impl BridgeSpec {
    /// The error says what is wrong, and quotes nothing, as that could be a password.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let arrows = [("->", Direction::Push), ("<-", Direction::Pull)].into_iter();
        let (queue, url, direction) = arrows
            .filter_map(|(arrow, direction)| {
                text.split_once(arrow).map(|it| (it.0, it.1, direction))
            })
            .min_by_key(|split| split.0.len())
            .ok_or("has no arrow")?;
        let queue = decode(queue.trim())?;
        if !(1..=MAX_NAME_BYTES).contains(&queue.len()) {
            return Err("needs a queue of 1 to 255 bytes before its arrow");
        }

        const NO_URL: &str =
            "has no valid URL after its arrow; a special character in it needs percent-encoding";
        let url = Some(url.trim())
            .filter(|url| !url.contains('#'))
            .and_then(|url| url.parse::<Uri>().ok());
        let url = url.ok_or(NO_URL)?;
        let (scheme, default_port) = match url.scheme_str() {
            Some("amqp") => ("amqp", 5672),
            Some("amqps") => ("amqps", 5671),
            _ => return Err("has a URL that does not begin with amqp:// or amqps://"),
        };
        let authority = url.authority().ok_or(NO_URL)?;
        let (login, place) =
            authority.as_str().rsplit_once('@').unwrap_or(("", authority.as_str()));
        let host = Some(authority.host()).filter(|host| !host.is_empty()).ok_or(NO_URL)?;
        let port = if place == host { default_port } else { authority.port_u16().ok_or(NO_URL)? };
        let credentials = match login.split_once(':') {
            _ if login.is_empty() => None,
            Some((user, password)) => {
                Some(Credentials { user: decode(user)?, password: decode(password)?.into() })
            }
            None => return Err("has a user without a password"),
        };

        // A longer path is an address such as `/queues/orders`, which has escapes of its own.
        let address = match url.path().strip_prefix('/').unwrap_or_default() {
            "" => return Err("has a URL that names no address, such as /orders"),
            path if path.contains("://") => decode(path)?,
            path if path.contains('/') => url.path().to_owned(),
            name => decode(name)?,
        };

        let (mut virtual_host, mut local_vhost, mut authorities) =
            (None, DEFAULT_HOST.to_owned(), None);
        for (name, value) in form_urlencoded::parse(url.query().unwrap_or_default().as_bytes()) {
            match &*name {
                "vhost" => virtual_host = Some(value.into_owned()),
                "local_vhost" => local_vhost = value.into(),
                "ca" if scheme == "amqps" => authorities = Some(PathBuf::from(&*value)),
                _ => {
                    return Err(
                        "has an option other than vhost, local_vhost and, with amqps://, ca",
                    );
                }
            }
        }

        let query = virtual_host.as_ref().map(|name| format!("?vhost={name}")).unwrap_or_default();
        let url = format!("{scheme}://{host}:{port}{}{query}", url.path());
        let name =
            format!("{queue} {} {url}", if direction == Direction::Push { "->" } else { "<-" });
        let host = host.trim_matches(['[', ']']).into();
        let bridge = Bridge { name, direction, queue, host, virtual_host, credentials, address };
        Ok(Self { bridge, local_vhost, port, is_tls: scheme == "amqps", authorities, url })
    }

    /// Two such would take the link from each other without end.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.bridge.name, &self.local_vhost) == (&other.bridge.name, &other.local_vhost)
    }
}

fn decode(text: &str) -> Result<String, &'static str> {
    percent_decode_str(text)
        .decode_utf8()
        .map(String::from)
        .map_err(|_| "has an escape that is not UTF-8")
}
