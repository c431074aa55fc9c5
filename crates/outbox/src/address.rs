//! Where the database is and how to log in, from a URL as libpq spells it.

use std::error::Error as _;
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

use crate::tls::{Scrutiny, TlsOptions};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Address {
    /// One for each host, since the library would wait for ever at one that accepts and is silent.
    pub(crate) candidates: Vec<Config>,
    pub(crate) tls: TlsOptions,
}

impl Address {
    /// The error quotes no value, as that could be a password.
    pub fn parse(url: &str) -> Result<Self, String> {
        let rest = ["postgres://", "postgresql://"].iter().find_map(|it| url.strip_prefix(it));
        let rest = rest.ok_or("it does not begin with postgres:// or postgresql://")?;
        // Otherwise a piece of the password would be taken for a host, and shown as one.
        let (authority, after) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        if after.contains('@') || authority.matches('@').count() > 1 {
            return Err("an @, / or ? in a user, password or option needs percent-encoding".into());
        }

        let (path, query) = after.split_once('?').unwrap_or((after, ""));
        let (mut tls, mut mode, mut others) = (TlsOptions::default(), SslMode::Prefer, Vec::new());
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').ok_or("it has an option without a value")?;
            let path = || Some(PathBuf::from(&*percent_decode_str(value).decode_utf8_lossy()));
            match name {
                "sslmode" => (mode, tls.scrutiny) = ssl_mode(value)?,
                "sslrootcert" => tls.authorities = path(),
                "sslcert" => tls.certificate = path(),
                "sslkey" => tls.key = path(),
                "connect_timeout" if value.starts_with(['0', '-']) => {
                    return Err("its connect_timeout must be positive".into());
                }
                _ => others.push(option),
            }
        }
        let (mode, others) = (tls.settle(mode)?, others.join("&"));
        let (login, hosts) = authority.split_at(authority.find('@').map_or(0, |at| at + 1));
        let candidate = |host| {
            let url = format!("postgres://{login}{host}{path}?{others}");
            let mut config: Config = url.parse().map_err(fault_of)?;
            complete(config.ssl_mode(mode))?;
            Ok(config)
        };
        Ok(Self {
            candidates: hosts.split(',').map(candidate).collect::<Result<_, String>>()?,
            tls,
        })
    }

    /// Its hosts and its database, without the login.
    pub fn shown(&self) -> String {
        let first = &self.candidates[0];
        let database = first.get_dbname().or(first.get_user()).unwrap_or_default();
        format!("{}/{database}", Vec::from_iter(self.candidates.iter().map(place_of)).join(","))
    }
}

pub fn place_of(config: &Config) -> String {
    let port = config.get_ports().first().unwrap_or(&5432);
    match &config.get_hosts()[0] {
        Host::Tcp(name) if name.contains(':') => format!("[{name}]:{port}"),
        Host::Tcp(name) => format!("{name}:{port}"),
        Host::Unix(folder) => format!("{}:{port}", folder.display()),
    }
}

pub fn patience_of(config: &Config) -> Duration {
    config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT)
}

fn ssl_mode(name: &str) -> Result<(SslMode, Scrutiny), &'static str> {
    Ok(match name {
        "disable" => (SslMode::Disable, Scrutiny::None),
        "prefer" => (SslMode::Prefer, Scrutiny::None),
        "require" => (SslMode::Require, Scrutiny::None),
        "verify-ca" => (SslMode::Require, Scrutiny::Authority),
        "verify-full" => (SslMode::Require, Scrutiny::Name),
        _ => return Err("its sslmode is none of disable, prefer, require, verify-ca, verify-full"),
    })
}

fn fault_of(error: tokio_postgres::Error) -> String {
    format!("it has an {}", error.source().map_or_else(|| error.to_string(), |it| it.to_string()))
}

fn complete(config: &mut Config) -> Result<(), &'static str> {
    match config.get_hosts() {
        [] => return Err("it names no host"),
        [_] => {}
        _ => return Err("several hosts must be listed before its database, and not as options"),
    }
    if config.get_target_session_attrs() == TargetSessionAttrs::ReadOnly {
        return Err("its target_session_attrs is read-only, and the relay has to remove rows");
    }
    // Of several hosts, that finds the primary.
    config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    if config.get_application_name().is_none() {
        config.application_name("waybill outbox");
    }
    Ok(())
}
