//! Who is behind a connection.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Quoted;
use crate::wire::{self, StaticText};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Client {
    pub user: Arc<str>,
    /// As people know it, such as `AMQP 0-9-1`.
    #[serde(deserialize_with = "wire::intern")]
    pub protocol: StaticText,
    pub address: SocketAddr,
    /// What it calls itself, such as an MQTT client id.
    pub name: Option<Box<str>>,
}

impl Client {
    /// One without a socket, as in a simulation.
    pub fn in_process(user: &str) -> Arc<Self> {
        let address = (Ipv4Addr::LOCALHOST, 0).into();
        Arc::new(Self { user: user.into(), protocol: "in-process", address, name: None })
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { user, protocol, address, name } = self;
        match name {
            Some(name) => {
                write!(f, "{protocol} client {} (user {}, {address})", Quoted(name), Quoted(user))
            }
            None => write!(f, "{protocol} client {} ({address})", Quoted(user)),
        }
    }
}
