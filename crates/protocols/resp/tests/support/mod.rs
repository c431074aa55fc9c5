//! One connection and the real host, on a disk that syncs when it is told to.

use std::sync::Arc;

use bytes::Buf;
use waybill_host::{Config, Host, Input};
use waybill_model::*;
use waybill_resp::{RespConnection, RespFormat, new_service};

const ID: ConnectionId = ConnectionId(0);
const NOW: Time = Time(0);

pub struct Broker {
    pub connection: RespConnection,
    pub host: Host,
    /// Whether a client without a name is let in.
    pub admits_unnamed: bool,
    pub login_refusal: Option<Refusal>,
    pub open_refusal: Option<Refusal>,
    pub is_disk_stuck: bool,
    pub has_hung_up: bool,
    pub unparsed: Vec<u8>,
    /// The size of each call that the service has been sent.
    pub call_bytes: Vec<usize>,
    /// The most output that has been waiting at once.
    pub peak_output_bytes: usize,
    written: LogIndex,
    effects: Effects,
    output: Vec<u8>,
}

/// A command as a client library sends it.
pub fn command(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = format!("*{}\r\n", words.len()).into_bytes();
    for word in words.iter().map(AsRef::as_ref) {
        bytes.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
    }
    bytes
}

impl Broker {
    pub fn new(limits: Limits) -> Self {
        let (limits, formats) = (Arc::new(limits), Formats(&[&RespFormat]));
        let (virtual_host, services) = ("/".into(), &[new_service as _]);
        let config = Config { virtual_host, limits: limits.clone(), formats, services, seed: 0 };
        let mut host = Host::start(config, StoredState::default(), LogIndex(0), NOW);
        host.handle_disk_room(DiskRoom { new_bytes: u64::MAX, moved_bytes: u64::MAX });
        let address = ([127, 0, 0, 1], 6379).into();
        let setup = Setup { id: ID, peer: address, local: address, nonce: 0, limits, formats };
        Self {
            connection: RespConnection::new(setup),
            host,
            admits_unnamed: true,
            login_refusal: None,
            open_refusal: None,
            is_disk_stuck: false,
            has_hung_up: false,
            unparsed: Vec::new(),
            call_bytes: Vec::new(),
            peak_output_bytes: 0,
            written: LogIndex(0),
            effects: Effects::default(),
            output: Vec::new(),
        }
    }

    /// Returns all that the broker has to say.
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> Vec<u8> {
        self.unparsed.extend_from_slice(bytes.as_ref());
        while self.step() {}
        std::mem::take(&mut self.output)
    }

    /// Returns what the client is sent before the host has had a turn.
    pub fn interrupt(&mut self, why: Interruption) -> Vec<u8> {
        self.connection.handle_interruption(why, &mut self.effects);
        std::mem::take(&mut self.effects.actions).into_iter().for_each(|action| self.act(action));
        self.effects.output.copy_to_bytes(self.effects.output.remaining()).into()
    }

    /// Returns whether anything happened.
    fn step(&mut self) -> bool {
        let taken = self.connection.handle_bytes(&self.unparsed, NOW, &mut self.effects);
        self.unparsed.drain(..taken);
        let actions = std::mem::take(&mut self.effects.actions);
        let has_acted = !actions.is_empty();
        actions.into_iter().for_each(|action| self.act(action));

        let commands = std::mem::take(&mut self.effects.commands);
        self.call_bytes.extend(commands.iter().filter_map(|command| match command {
            Command::Call { call, .. } => Some(call.body.len()),
            _ => None,
        }));
        let input = Input { commands, credit_bytes: 1 << 20, size_bytes: 0, arrived: NOW };
        self.host.handle_input(ID, input);
        self.host.resume(NOW);
        let work = self.host.poll();
        self.written = work.batches.last().map_or(self.written, |batch| batch.index);
        let syncs = !self.is_disk_stuck && self.written > self.host.durable_index();
        if syncs {
            self.host.handle_durable(self.written);
        }
        let has_mail = !work.mail.is_empty();
        let own_mail = work.mail.into_iter().filter(|(to, _)| *to == ID);
        for event in own_mail.flat_map(|(_, mail)| mail.events) {
            self.connection.handle_event(event, NOW, &mut self.effects);
        }
        let output = &mut self.effects.output;
        let has_output = output.has_remaining();
        self.peak_output_bytes = self.peak_output_bytes.max(output.remaining());
        self.output.extend_from_slice(&output.copy_to_bytes(output.remaining()));
        taken > 0 || has_acted || syncs || has_mail || has_output || self.host.can_resume()
    }

    /// Any user's password is `secret`.
    fn act(&mut self, action: Action) {
        let Self { connection, effects, .. } = self;
        match action {
            Action::Login(_) if let Some(refusal) = self.login_refusal.clone() => {
                connection.handle_login(Err(refusal), effects)
            }
            Action::Open { .. } if let Some(refusal) = self.open_refusal.clone() => {
                connection.handle_open(Err(refusal), effects)
            }
            Action::Login(Login::Unnamed) => {
                let user = self.admits_unnamed.then_some("guest");
                connection.handle_login(user.ok_or(Refusal::Unnamed), effects);
            }
            Action::Login(Login::Qualified(Credentials { user, password })) => {
                let known = (password == b"secret").then_some(user.as_str());
                connection
                    .handle_login(known.ok_or(Refusal::BadCredentials(user.clone())), effects);
            }
            Action::Open { .. } => {
                self.host.handle_connect(ID, Client::in_process("guest"), Rights::ALL);
                connection.handle_open(Ok(()), effects);
            }
            Action::Failed { cause } => assert!(!cause.starts_with("internal error"), "{cause}"),
            Action::Close => self.has_hung_up = true,
            other => panic!("Redis has no use for {other:?}"),
        }
    }
}
