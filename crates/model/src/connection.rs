//! The contract between a protocol and the driver that owns its socket.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::login::advice;
use crate::{Command, ConnectionId, Event, Formats, Limits, Login, Output, Refusal, Table, Time};

/// What a connection is made from.
#[derive(Clone)]
pub struct Setup {
    pub id: ConnectionId,
    pub peer: SocketAddr,
    pub local: SocketAddr,
    /// A random number, for the names that the connection makes up.
    pub nonce: u64,
    pub limits: Arc<Limits>,
    pub formats: Formats,
}

/// One client, as a state machine without I/O or clocks.
///
/// Each `handle_*` call leaves its results in [`Effects`], which the driver then carries out.
/// Everything that is the same for all protocols is the driver's: buffers, back-pressure, the
/// login deadline and the keep-alive timers.
pub trait Connection: Send + 'static {
    /// Takes whole frames from the front of `input`, and returns how many bytes that was. The
    /// rest is offered again with what arrives next, and after any other `handle_*` call. While
    /// the connection waits or withholds credit, it is also called without input, so that it can
    /// write what it has put off.
    fn handle_bytes(&mut self, input: &[u8], now: Time, effects: &mut Effects) -> usize;

    fn handle_event(&mut self, event: Event, now: Time, effects: &mut Effects);

    /// Answers [`Action::Login`] or [`Action::Renew`], with the user's name. Other calls may come first.
    fn handle_login(&mut self, result: Result<&str, Refusal>, effects: &mut Effects);

    /// Asked at each [`Action::Open`].
    fn introduce(&mut self) -> Introduction;

    /// The user may publish under any user's name.
    fn allow_impersonation(&mut self) {}

    /// Answers [`Action::Open`].
    fn handle_open(&mut self, result: Result<(), Refusal>, effects: &mut Effects);

    /// Answers [`Action::WakeAt`].
    fn handle_time(&mut self, _now: Time, _effects: &mut Effects) {}

    /// Answers [`Action::ListNodes`], with a URL for each. A single node does not answer.
    fn handle_nodes(&mut self, _urls: Vec<String>, _now: Time, _effects: &mut Effects) {}

    /// Answers [`Action::Locate`].
    fn handle_sites(&mut self, _sites: Sites, _now: Time, _effects: &mut Effects) {}

    /// Answers a [`Login::Scram`] that is not over, with the next message for the client. The last
    /// one comes just before the login's result.
    fn handle_challenge(&mut self, _message: Vec<u8>, _effects: &mut Effects) {}

    /// Answers [`Action::StartTls`], with what the other side's certificate proves: the name of a
    /// client, or the domains of a server.
    fn handle_tls(&mut self, _certified: Vec<Arc<str>>, _effects: &mut Effects) {}

    /// Starts the protocol's goodbye.
    fn handle_interruption(&mut self, why: Interruption, effects: &mut Effects);

    /// Writes the protocol's sign of life.
    fn write_keepalive(&mut self, output: &mut Output);

    /// Whether the next frame has to wait for an answer, so that reading more would not help.
    fn is_waiting(&self) -> bool;

    /// The bytes held for messages that have not arrived whole.
    fn unfinished_bytes(&self) -> usize;

    /// The credit of the deliveries that it has been given and is holding back.
    fn withheld_credit_bytes(&self) -> usize {
        0
    }
}

/// What a client has said about itself.
#[derive(Default)]
pub struct Introduction {
    /// With its version, such as `MQTT 5.0`.
    pub protocol: &'static str,
    pub name: Option<Box<str>>,
    /// SASL's name for its way of logging in, where the protocol has a choice.
    pub mechanism: Option<&'static str>,
    pub heartbeat_seconds: u32,
    pub properties: Table,
}

impl Introduction {
    /// Of the client's properties, no more than this is kept to be shown.
    pub const MAX_PROPERTIES_BYTES: usize = 4 << 10;
}

#[derive(Default)]
pub struct Effects {
    /// For the engine. There are none before [`Action::Open`] has succeeded.
    pub commands: Vec<Command>,
    /// For the client.
    pub output: Output,
    /// For the driver.
    pub actions: Vec<Action>,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Login(Login),
    /// A new token for a connection whose own is running out.
    Renew(Vec<u8>),
    /// Joins the user who logged in to a virtual host.
    Open {
        /// Without one, that of a [`Login::Qualified`], or else the default.
        virtual_host: Option<String>,
    },
    Keepalive {
        send_after: Option<Duration>,
        give_up_after: Option<Duration>,
    },
    /// In place of any earlier one.
    WakeAt(Time),
    /// Asks where the nodes of the cluster take this kind of client.
    ListNodes,
    /// Asks for the nodes in full, and which of them runs the virtual host.
    Locate,
    /// Sends what is left, and goes on inside TLS. The connection waits, and has left no input.
    StartTls(Handshake),

    /// For the log: a command has failed, and the protocol has no better way to say so.
    Refused {
        cause: String,
    },
    /// For the log. The connection goes on.
    ChannelFailed {
        cause: String,
    },
    /// The protocol has sent an error, for the log. The client has a short while to answer it.
    Failed {
        cause: String,
    },
    /// Sends what is left and closes the socket.
    Close,
    /// Like `Close`, but gives the client a moment to close the socket first. Some take it for a
    /// failure if their input ends while they are still reading the last answer.
    Release,
}

#[derive(Debug, PartialEq)]
pub enum Handshake {
    WithClient,
    /// One that has dialled this server.
    WithServer,
    /// This server has dialled that domain.
    ToServer(Box<str>),
}

/// Where clients of one kind can reach the broker. It travels field by field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sites {
    pub nodes: Vec<Site>,
    /// The id of the one that runs the virtual host, if any does.
    pub leader: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    /// 0 for a single node.
    pub id: u32,
    pub host: String,
    pub port: u16,
    /// It is in touch, and takes clients.
    pub is_up: bool,
}

/// Why the broker ends a connection that broke no rule of its protocol.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Interruption {
    #[error("the broker is shutting down")]
    Shutdown,
    #[error("no login within {0:?} (setting login_timeout)")]
    LoginTimeout(Duration),
    #[error("nothing received for {0:?}, not even a heartbeat")]
    Silence(Duration),
    #[error(
        "a large message hardly grew in {0:?} while others waited for its memory (setting \
         memory_budget_bytes)"
    )]
    Stalled(Duration),
    /// By an operator, who has given this reason.
    #[error("{0}")]
    Dismissed(Arc<str>),
    #[error("access revoked: {0}")]
    Revoked(&'static str),
    /// The engine is gone: no event will come, and commands go nowhere. So the goodbye ends at once,
    /// even one that has begun, and says nothing of what is outstanding, whose outcome is unknown.
    /// `elsewhere` is as in [`Refusal::Unavailable`].
    #[error("{why}{}", advice(elsewhere.as_deref()))]
    Failover { why: Arc<str>, elsewhere: Option<Arc<str>> },
}
