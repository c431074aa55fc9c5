//! `amqp://user:password@host:port,host:port/vhost?option=value`, of which every part is optional.

use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;

use super::{Host, Login};

const HEARTBEAT_SECONDS: std::ops::RangeInclusive<u64> = 1..=3600;

pub struct Url {
    pub is_secure: bool,
    pub login: Option<Login>,
    pub hosts: Vec<Host>,
    pub virtual_host: Option<String>,
    pub authorities: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub heartbeat: Duration,
    pub temporary_models: Vec<String>,
    pub permanent_models: Vec<String>,
}

impl Default for Url {
    fn default() -> Self {
        Self {
            is_secure: false,
            login: None,
            hosts: Vec::new(),
            virtual_host: None,
            authorities: None,
            certificate: None,
            key: None,
            heartbeat: Duration::from_secs(30),
            temporary_models: vec!["SYSTEM.DEFAULT.MODEL.QUEUE".into()],
            permanent_models: vec!["SYSTEM.DURABLE.MODEL.QUEUE".into()],
        }
    }
}

impl Url {
    /// An error never repeats any of the text, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (is_secure, rest) = match text.split_once("://") {
            Some(("amqp", rest)) => (false, rest),
            Some(("amqps", rest)) => (true, rest),
            _ => return Err("it must begin with amqp:// or amqps://"),
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        if path.contains(['/', '@']) {
            return Err("write a '/' or an '@' in a password or a virtual host as %2F or %40");
        }
        let mut url = Self { is_secure, ..Self::default() };
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        if !login.is_empty() {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            url.login = Some(Login { user: decoded(user)?, password: decoded(password)? });
        }
        if !hosts.is_empty() {
            url.hosts = hosts
                .split(',')
                .map(host_of)
                .collect::<Option<_>>()
                .ok_or("a host is not like name:port")?;
        }
        url.virtual_host = (!path.is_empty()).then(|| decoded(path)).transpose()?;
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            url.set(&name, &value)?;
        }
        Ok(url)
    }

    fn set(&mut self, option: &str, value: &str) -> Result<(), &'static str> {
        let names = value.split(',').filter(|name| !name.is_empty()).map(String::from);
        match option {
            "ca" | "cert" | "key" if !self.is_secure => {
                return Err("ca, cert and key need amqps://");
            }
            "ca" => self.authorities = Some(value.into()),
            "cert" => self.certificate = Some(value.into()),
            "key" => self.key = Some(value.into()),
            "heartbeat" => {
                let seconds = value.parse().ok().filter(|it| HEARTBEAT_SECONDS.contains(it));
                self.heartbeat =
                    Duration::from_secs(seconds.ok_or("heartbeat is 1 to 3600 seconds")?);
            }
            "temporary_models" => self.temporary_models.extend(names),
            "permanent_models" => self.permanent_models.extend(names),
            _ => {
                return Err(
                    "its options are ca, cert, key, heartbeat, temporary_models and permanent_models",
                );
            }
        }
        Ok(())
    }
}

fn decoded(part: &str) -> Result<String, &'static str> {
    percent_decode_str(part).decode_utf8().map(String::from).map_err(|_| "it is not UTF-8")
}

fn host_of(text: &str) -> Option<Host> {
    let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((name, port)) => (name, Some(port.parse().ok()?)),
        None => (text, None),
    };
    (!name.is_empty()).then(|| Host { name: name.trim_matches(['[', ']']).into(), port })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_is_read() {
        let url =
            Url::parse("amqps://a%40b:p%2F:q@one,[::1],[::1]:7/%2Fx?heartbeat=5&ca=/c").unwrap();

        let host = |name: &str, port| Host { name: name.into(), port };
        assert_eq!(url.hosts, [host("one", None), host("::1", None), host("::1", Some(7))]);
        assert_eq!(url.login.map(|it| [it.user, it.password]).unwrap(), ["a@b", "p/:q"]);
        assert_eq!(url.virtual_host.as_deref(), Some("/x"));
        assert_eq!((url.heartbeat.as_secs(), url.authorities), (5, Some("/c".into())));
    }
}
