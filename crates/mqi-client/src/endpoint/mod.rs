//! Where the broker is and how to log in, from a program's structures and its environment.

mod channel;
mod tls;
mod url;

use std::sync::Arc;
use std::time::Duration;

use self::url::Url;
use crate::abi::*;
use crate::reason::Result;

const URL_VARIABLE: &str = "MQI_URL";
const CHANNEL_TABLE_VARIABLES: [&str; 3] = ["MQCCDTURL", "MQCHLLIB", "MQCHLTAB"];
const DEFAULT_QUEUE_MANAGER: &str = "WAYBILL";
const PORT: u16 = 5672;
const TLS_PORT: u16 = 5671;

/// What a program has asked for. Text is empty where it has not.
#[derive(Default)]
pub struct Wishes {
    pub queue_manager: String,
    pub program: String,
    pub login: Option<Login>,
    pub hosts: Vec<Host>,
    pub cipher: String,
    pub key_repository: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    name: String,
    port: Option<u16>,
}

#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub password: String,
}

pub struct Endpoint {
    pub queue_manager: String,
    pub program: String,
    /// To be tried in order.
    pub addresses: Vec<(String, u16)>,
    pub tls: Option<Arc<rustls::ClientConfig>>,
    pub login: Option<Login>,
    pub virtual_host: Option<String>,
    /// The broker is given up after twice this much silence.
    pub heartbeat: Duration,
    pub temporary_models: Vec<String>,
    pub permanent_models: Vec<String>,
}

impl Endpoint {
    pub fn of(wishes: &Wishes) -> Result<Self> {
        let name = wishes.queue_manager.trim_start_matches('*');
        let name = if name.is_empty() { DEFAULT_QUEUE_MANAGER } else { name };
        let url = url_for(name)?;
        let hosts = match (&url.hosts[..], &wishes.hosts[..]) {
            ([], []) => hosts_of_environment()?,
            ([], hosts) | (hosts, _) => hosts.to_vec(),
        };
        let is_secure = url.is_secure || !wishes.cipher.is_empty();
        let usual_port = if is_secure { TLS_PORT } else { PORT };
        Ok(Self {
            queue_manager: name.into(),
            program: if wishes.program.is_empty() {
                this_program()
            } else {
                wishes.program.clone()
            },
            addresses: hosts
                .into_iter()
                .map(|it| (it.name, it.port.unwrap_or(usual_port)))
                .collect(),
            tls: is_secure.then(|| tls::configure(&url, wishes)).transpose()?,
            login: wishes.login.clone().or(url.login),
            virtual_host: url.virtual_host,
            heartbeat: url.heartbeat,
            temporary_models: url.temporary_models,
            permanent_models: url.permanent_models,
        })
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).filter(|it| !it.is_empty()).map(|it| it.to_string_lossy().into())
}

fn url_for(queue_manager: &str) -> Result<Url> {
    let suffix = queue_manager.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    let names = [format!("{URL_VARIABLE}_{suffix}"), URL_VARIABLE.into()];
    let Some((name, text)) = names.iter().find_map(|name| Some((name, variable(name)?))) else {
        return Ok(Url::default());
    };
    Url::parse(&text)
        .map_err(|problem| reason!(MQRC_ENVIRONMENT_ERROR, "{name} is wrong: {problem}"))
}

fn hosts_of_environment() -> Result<Vec<Host>> {
    if let Some(server) = variable("MQSERVER") {
        return channel::hosts_of_server(&server);
    }
    match CHANNEL_TABLE_VARIABLES.into_iter().find(|name| variable(name).is_some()) {
        Some(name) => {
            Err(reason!(MQRC_CCDT_URL_ERROR, "{name} is not supported; set {URL_VARIABLE}"))
        }
        None => Ok(vec![Host { name: "localhost".into(), port: None }]),
    }
}

fn this_program() -> String {
    let path = std::env::current_exe().ok();
    path.and_then(|path| Some(path.file_name()?.to_string_lossy().into())).unwrap_or_default()
}
