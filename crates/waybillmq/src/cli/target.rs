//! Which broker a command talks to, and as whom.

use std::io::{IsTerminal, stdin};
use std::path::PathBuf;

use anyhow::Result;
use base64::prelude::*;
use percent_encoding::percent_decode_str;
use ureq::http::Uri;
use waybill_server::Authorities;

use super::client::Client;
use super::failure::Exit;

const LOCAL_BROKER: &str = "http://127.0.0.1:15672";

#[derive(clap::Args)]
#[command(next_help_heading = "Finding the broker")]
pub struct Target {
    /// Such as http://user:password@host:15672 [default: the local broker, as guest]
    #[arg(long, global = true, env = "WAYBILL_URL", hide_env_values = true, display_order = 900)]
    url: Option<String>,
    /// A PEM file of the authorities to trust for https [default: the system's]
    #[arg(long, global = true, env = "WAYBILL_CA_CERT", value_name = "FILE", display_order = 901)]
    ca_cert: Option<PathBuf>,
}

#[derive(Debug, PartialEq)]
struct Address {
    /// Without the login, so it may be shown.
    base: String,
    user: Vec<u8>,
    password: Option<Vec<u8>>,
}

impl Target {
    /// Nothing is sent yet.
    pub fn client(&self) -> Result<Client> {
        let url = self.url.as_deref().map(str::trim).filter(|url| !url.is_empty());
        let (Address { base, user, password }, uri) = parse(url.unwrap_or(LOCAL_BROKER))
            .map_err(|problem| Exit::Usage.because(format!("--url or WAYBILL_URL {problem}")))?;
        let password = password.map_or_else(ask_for_password, Ok)?;
        let login = BASE64_STANDARD.encode([user, password].join(&b':'));
        let config = waybill_server::http_client(&uri, self.authorities()?);
        Ok(Client::new(config, base, format!("Basic {login}")))
    }

    fn authorities(&self) -> Result<Authorities> {
        let Some(path) = &self.ca_cert else { return Ok(Authorities::System) };
        let problem = |problem| Exit::Usage.because(format!("{}: {problem}", path.display()));
        let pem = std::fs::read(path).map_err(|error| problem(error.to_string()))?;
        Authorities::from_pem(&pem).ok_or_else(|| problem("--ca-cert needs a PEM file".into()))
    }
}

/// No error quotes the URL, because it may have a password anywhere if it is wrong.
fn parse(url: &str) -> Result<(Address, Uri), &'static str> {
    const SHAPE: &str = "must look like http://user:password@host:15672";
    let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
    let scheme = scheme.to_ascii_lowercase();
    if scheme != "http" && scheme != "https" {
        return Err("must begin with http:// or https://, and name the HTTP port (15672)");
    }
    // At the last one, so that a password works whether or not it has been percent-encoded.
    let (login, place) = rest.rsplit_once('@').unwrap_or(("guest:guest", rest));
    let base = format!("{scheme}://{}", place.trim_end_matches('/'));
    let uri: Uri = base.parse().map_err(|_| SHAPE)?;
    let host = uri.host().filter(|host| !host.is_empty()).ok_or(SHAPE)?;
    let has_bad_port = uri.port().is_none() && uri.authority().is_some_and(|all| all != host);
    if has_bad_port || place.contains(['?', '#']) {
        return Err(SHAPE);
    }
    let decode = |text| percent_decode_str(text).collect();
    let (user, password) = login.split_once(':').map_or((login, None), |(a, b)| (a, Some(b)));
    Ok((Address { base, user: decode(user), password: password.map(decode) }, uri))
}

fn ask_for_password() -> Result<Vec<u8>> {
    if !stdin().is_terminal() {
        return Err(Exit::Usage.because("--url or WAYBILL_URL has a user, but no password"));
    }
    Ok(rpassword::prompt_password("Password: ")?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_may_be_encoded_or_not() {
        for url in ["http://zo%C3%AB:p%40s%2Fs:@[::1]:80/mq/", "zoë:p@s/s:@[::1]:80/mq"] {
            let (user, password) = ("zoë".into(), Some("p@s/s:".into()));
            let expected = Address { base: "http://[::1]:80/mq".into(), user, password };
            assert_eq!(parse(url).unwrap().0, expected);
        }
    }

    #[test]
    fn a_url_whose_host_was_forgotten_is_refused_before_its_password_can_be_shown() {
        for url in ["http://ann:secret", "http://ann:secret@", "http://host:99999", "amqp://host"] {
            assert!(parse(url).is_err(), "{url}");
        }
    }
}
