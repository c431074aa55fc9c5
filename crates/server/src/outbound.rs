//! How Waybill makes an HTTP request of its own. The client blocks, so it needs a thread.

use std::net::IpAddr;
use std::time::Duration;

use ureq::config::ConfigBuilder;
use ureq::http::Uri;
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::typestate::AgentScope;

use crate::transport::crypto_provider;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Below the time after which servers close an idle connection, which would lose a request.
const MAX_IDLE: Duration = Duration::from_millis(900);

/// Whose signature makes a server's certificate good.
#[derive(Clone, Default)]
pub enum Authorities {
    /// The operating system's, or those in `SSL_CERT_FILE` or `SSL_CERT_DIR`.
    #[default]
    System,
    Only(Vec<Certificate<'static>>),
}

impl Authorities {
    /// `None` unless it has certificates, and all can be read.
    pub fn from_pem(pem: &[u8]) -> Option<Self> {
        let mut certificates = Vec::new();
        for item in parse_pem(pem) {
            if let PemItem::Certificate(certificate) = item.ok()? {
                certificates.push(certificate);
            }
        }
        (!certificates.is_empty()).then_some(Self::Only(certificates))
    }

    fn into_roots(self) -> RootCerts {
        RootCerts::new_with_certs(&match self {
            Self::Only(certificates) => certificates,
            Self::System => (rustls_native_certs::load_native_certs().certs.iter())
                .map(|der| Certificate::from_der(der).to_owned())
                .collect(),
        })
    }
}

/// For requests to that one server. Any status is an answer, and no redirect is followed, as it
/// would take credentials elsewhere. The usual proxy variables hold, except for this machine.
pub fn http_client(server: &Uri, authorities: Authorities) -> ConfigBuilder<AgentScope> {
    let mut config = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .max_idle_age(MAX_IDLE)
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .user_agent(concat!("waybill/", env!("CARGO_PKG_VERSION")));
    if server.host().is_some_and(is_this_machine) {
        config = config.proxy(None);
    }
    if server.scheme_str() == Some("https") {
        let provider = crypto_provider();
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
        config = config.tls_config(tls.root_certs(authorities.into_roots()).build());
    }
    config
}

fn is_this_machine(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|address| address.to_canonical().is_loopback())
}
