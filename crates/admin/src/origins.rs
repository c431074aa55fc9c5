//! Which web pages may use what a browser lends to all of them: its address and its certificate.

use std::net::IpAddr;
use std::sync::Arc;

use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Uri};

/// A reverse proxy adds one of these, and its own address says nothing about its client.
const FORWARDING_HEADERS: [&str; 3] = ["forwarded", "x-forwarded-for", "x-real-ip"];

/// The pages that are trusted like those of this machine.
#[derive(Clone, Default)]
pub struct Origins(Arc<[Origin]>);

#[derive(Debug, PartialEq)]
pub struct Rights {
    pub to_address: bool,
    pub to_certificate: bool,
}

#[derive(PartialEq)]
struct Origin {
    scheme: String,
    host: String,
    port: Option<u16>,
}

impl Origins {
    /// `None` if one of them is not an origin.
    pub fn new<'a>(origins: impl Iterator<Item = &'a str>) -> Option<Self> {
        origins.map(Origin::parse).collect::<Option<_>>().map(Self)
    }

    pub(crate) fn rights(&self, headers: &HeaderMap) -> Rights {
        let host = host_of(headers);
        // A browser always names the page. One that it cannot name is `null`, and gets nothing.
        let (is_trusted, is_own) = match headers.get(ORIGIN) {
            None => (true, false),
            Some(origin) => {
                origin.to_str().ok().and_then(Origin::parse).map_or((false, false), |page| {
                    let is_own = host.as_ref().is_some_and(|host| page.is_at(host));
                    (is_loopback(&page.host) || self.0.contains(&page), is_own)
                })
            }
        };
        // Any site can point its own name at 127.0.0.1, but cannot show a certificate for it.
        let is_direct = host.is_some_and(|host| is_loopback(&host.host().to_ascii_lowercase()))
            && !FORWARDING_HEADERS.iter().any(|name| headers.contains_key(*name));
        Rights { to_address: is_trusted && is_direct, to_certificate: is_trusted || is_own }
    }

    /// Whether a browser has made the request for a page that is neither the broker's own nor listed.
    pub(crate) fn is_foreign(&self, headers: &HeaderMap) -> bool {
        let page = headers.get(ORIGIN).map(|origin| origin.to_str().ok().and_then(Origin::parse));
        // No page can set this, and it holds even where a proxy has rewritten `Host`.
        let site = headers.get("sec-fetch-site");
        match (page, site) {
            (Some(Some(page)), _) if self.0.contains(&page) => false,
            (_, Some(site)) => site != "same-origin" && site != "none",
            (Some(page), None) => {
                !page.zip(host_of(headers)).is_some_and(|(page, host)| page.is_served_by(&host))
            }
            (None, None) => false,
        }
    }
}

impl Origin {
    fn parse(text: &str) -> Option<Self> {
        let uri: Uri = with_brackets(text).to_ascii_lowercase().parse().ok()?;
        let (scheme, authority) = (uri.scheme_str()?, uri.authority()?);
        let is_bare = uri.path() == "/" && !text.contains(['*', '@', '?', '#']);
        let usual_port = match scheme {
            "http" => Some(80),
            "https" => Some(443),
            _ => None,
        };
        let port = authority.port_u16().or(usual_port);
        is_bare.then(|| Self { scheme: scheme.into(), host: authority.host().into(), port })
    }

    fn is_served_by(&self, host: &Authority) -> bool {
        let usual_port = if self.scheme == "https" { 443 } else { 80 };
        self.host.eq_ignore_ascii_case(host.host())
            && self.port == host.port_u16().or(Some(usual_port))
    }

    /// Whether it is the broker's own HTTPS port, as clients outside a browser tend to say.
    fn is_at(&self, host: &Authority) -> bool {
        self.scheme == "https" && self.is_served_by(host)
    }
}

fn host_of(headers: &HeaderMap) -> Option<Authority> {
    with_brackets(headers.get(HOST)?.to_str().ok()?).parse().ok()
}

/// paho's Python client writes `::1:15672`, in both headers. No browser does.
fn with_brackets(text: &str) -> String {
    let (scheme, rest) = text.split_at(text.find("://").map_or(0, |at| at + "://".len()));
    rest.strip_prefix("::1:").map_or_else(|| text.into(), |port| format!("{scheme}[::1]:{port}"))
}

fn is_loopback(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback(),
        // RFC 6761, section 6.3.
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_gets_the_rights_of_its_origin_and_of_the_name_that_it_used() {
        let origins = Origins::new(["https://App.example:443/"].into_iter()).unwrap();
        for (host, origin, to_address, to_certificate) in [
            ("localhost:15672", None, true, true),
            ("[::1]:15672", Some("http://127.0.0.1:3000"), true, true),
            ("127.0.0.1", Some("https://app.example"), true, true),
            ("127.0.0.1", Some("http://app.example"), false, false),
            ("127.0.0.1", Some("http://localhost.other.example"), false, false),
            ("127.0.0.1", Some("null"), false, false),
            ("mq.example:15671", None, false, true),
            ("mq.example:15671", Some("https://mq.example:15671"), false, true),
            ("mq.example:15671", Some("http://mq.example:15671"), false, false),
            ("mq.example", Some("http://mq.example:443"), false, false),
            ("mq.example:15671", Some("https://mq.example"), false, false),
        ] {
            let mut headers = HeaderMap::from_iter([(HOST, host.parse().unwrap())]);
            headers.extend(origin.map(|origin| (ORIGIN, origin.parse().unwrap())));
            let expected = Rights { to_address, to_certificate };
            assert_eq!(origins.rights(&headers), expected, "{origin:?} at {host}");
        }
    }

    #[test]
    fn only_whole_origins_can_be_listed() {
        for text in ["*", "null", "app.example", "https://*.example", "https://app.example/page"] {
            assert!(Origins::new([text].into_iter()).is_none(), "{text}");
        }
    }
}
