//! One Kafka client. Responses leave in the order of their requests. Produce requests overlap, so
//! that they share a sync, and any other request waits for those before it, as in Kafka.

mod fetch;
mod header;
mod list_offsets;
mod login;
mod produce;
mod versions;

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::Arc;

use bytes::Buf;
use waybill_model::service::{self, ServiceId};
use waybill_model::{
    Action, ChannelId, Command, Connection, Effects, Event, Formats, Interruption, Introduction,
    Limits, Login, Message, Output, Refusal, Reply, Setup, Sites, Table, Time,
};

use self::fetch::Fetching;
use self::header::Header;
use self::list_offsets::Listing;
use self::login::Stage;
use self::produce::{Checking, Producing};
use crate::api::Api;
use crate::calls::{Asked, Call, Notice};
use crate::wire::{Parsed, Reader};

const CHANNEL: ChannelId = ChannelId(1);
const SIZE_BYTES: usize = 4;
/// Of a request without records. One with records may have `max_message_bytes` more.
const MAX_REQUEST_BYTES: u64 = 16 << 20;
/// No further Produce is taken while so many partitions wait for their answers.
const MAX_PENDING_PARTS: usize = 10_000;
/// Nor a Fetch while the client has so much of earlier responses to read.
const MAX_UNREAD_BYTES: usize = 64 << 10;
const MAX_READ_AHEAD_BYTES: usize = 8 << 10;

pub struct KafkaConnection {
    limits: Arc<Limits>,
    formats: Formats,
    nonce: u64,
    host: Box<str>,
    connected_at: Option<Time>,
    stage: Stage,
    client_id: Box<str>,
    mechanism: Option<&'static str>,
    /// What ApiVersions has said, until it is passed on.
    software: Option<Table>,
    /// All are Produce requests, or there is one.
    pending: VecDeque<(Header, Pending)>,
    pending_parts: usize,
    /// A request has to wait, and nothing is to be read meanwhile.
    is_blocked: bool,
    /// The upper half of every topic's id, once the service has said.
    identity: Option<u64>,
    checking: Checking,
}

enum Pending {
    Produce(Producing),
    Fetch(Fetching),
    ListOffsets(Listing),
    /// For the service, once the nodes are known.
    Sites(Vec<u8>),
    Service,
}

impl KafkaConnection {
    pub fn new(setup: Setup) -> Self {
        Self {
            limits: setup.limits,
            formats: setup.formats,
            nonce: setup.nonce,
            host: format!("/{}", setup.peer.ip()).into(),
            connected_at: None,
            stage: Stage::Greeting,
            client_id: Box::default(),
            mechanism: None,
            software: None,
            pending: VecDeque::new(),
            pending_parts: 0,
            is_blocked: false,
            identity: None,
            checking: Checking::default(),
        }
    }

    /// Returns the frame's size, or `None` if it has to wait, for the rest of it or for its turn.
    fn take_frame(
        &mut self,
        input: &[u8],
        now: Time,
        effects: &mut Effects,
    ) -> Result<Option<usize>, String> {
        let Some((size, rest)) = input.split_first_chunk() else { return Ok(None) };
        let size_bytes = u32::from_be_bytes(*size) as usize;
        let (frame, is_whole) = (&rest[..size_bytes.min(rest.len())], size_bytes <= rest.len());
        if self.stage.expects_bare_token() {
            self.check_size(size_bytes, Api::SaslAuthenticate)?;
            return Ok(is_whole
                .then(|| self.authenticate(None, frame, effects))
                .map(|()| SIZE_BYTES + size_bytes));
        }
        let Some((header, client_id, rest)) = Header::read(frame, is_whole)? else {
            return Ok(None);
        };
        if self.stage == Stage::Greeting {
            self.client_id = client_id[..client_id.floor_char_boundary(255)].into();
            if !matches!(header.api, Api::ApiVersions | Api::SaslHandshake | Api::SaslAuthenticate)
            {
                self.log_in(Login::Unnamed, None, effects);
                return Ok(None);
            }
        }
        self.check_size(size_bytes, header.api)?;
        if !self.may_begin(header.api, &effects.output) {
            // Reading on is the only way to notice that a client has left. But records are not given up for that.
            self.is_blocked = !self.waits_for_others()
                || header.api == Api::Produce
                || input.len() > MAX_READ_AHEAD_BYTES;
            return Ok(None);
        } else if !is_whole {
            return Ok(None);
        }
        let mut body = Reader::new(header.api, header.version, rest);
        let begun = body.skip_tags().and_then(|()| self.begin(header, &mut body, now, effects));
        begun.map_err(|cause| format!("a {header} is malformed: {cause}"))?;
        self.is_blocked = self.checking.is_within_request();
        Ok((!self.is_blocked).then_some(SIZE_BYTES + size_bytes))
    }

    fn check_size(&self, size_bytes: usize, api: Api) -> Result<(), String> {
        let (size_bytes, Limits { max_login_frame_bytes, max_message_bytes, .. }) =
            (size_bytes as u64, &*self.limits);
        let limit = match api {
            _ if self.stage != Stage::Open => max_login_frame_bytes
                .allows(size_bytes)
                .then_some(())
                .ok_or(max_login_frame_bytes.to_string()),
            _ if size_bytes <= MAX_REQUEST_BYTES => Ok(()),
            Api::Produce if max_message_bytes.allows(size_bytes - MAX_REQUEST_BYTES) => Ok(()),
            Api::Produce => Err(max_message_bytes.to_string()),
            _ => Err(format!("the limit is {MAX_REQUEST_BYTES}")),
        };
        limit.map_err(|limit| format!("a request of {size_bytes} bytes is too large: {limit}"))
    }

    /// Which may take as long as the client has said.
    fn waits_for_others(&self) -> bool {
        self.pending.front().is_some_and(|(header, _)| {
            matches!(header.api, Api::Fetch | Api::JoinGroup | Api::SyncGroup)
        })
    }

    fn may_begin(&self, api: Api, output: &Output) -> bool {
        match (api, self.pending.front()) {
            _ if self.checking.is_resting() => false,
            _ if self.checking.is_within_request() => true,
            (Api::Fetch, _) if self.stage == Stage::Open && self.identity.is_none() => false,
            (Api::Produce, Some((_, Pending::Produce(_)))) => {
                self.pending_parts < MAX_PENDING_PARTS
            }
            (_, Some(_)) => false,
            (_, None) => output.remaining() < MAX_UNREAD_BYTES,
        }
    }

    fn begin(
        &mut self,
        header: Header,
        body: &mut Reader<'_>,
        now: Time,
        effects: &mut Effects,
    ) -> Parsed {
        match header.api {
            Api::ApiVersions => return self.list_versions(header, body, &mut effects.output),
            Api::SaslHandshake => self.choose_mechanism(header, body.get()?, effects),
            Api::SaslAuthenticate => self.authenticate(Some(header), body.get()?, effects),
            _ if self.stage != Stage::Open => {
                self.fail(format_args!("a {header} came in the middle of SASL"), effects)
            }
            Api::Produce => return self.produce(header, body, now, effects),
            Api::Fetch => return self.fetch(header, body, effects),
            Api::ListOffsets => return self.list_offsets(header, body, effects),
            _ => {
                self.pending.push_back((header, Pending::Sites(body.rest().to_vec())));
                effects.actions.push(Action::Locate);
            }
        }
        Ok(())
    }

    fn handle_notice(&mut self, notice: Notice, effects: &mut Effects) {
        match notice {
            Notice::Appended(outcome) => self.note_appended(outcome, effects),
            Notice::Response { body, cause } => {
                if let Some((header, _)) = self.pending.pop_front() {
                    header.send_encoded(&body, cause, effects);
                }
            }
            Notice::Refused { cause } => self.fail(cause, effects),
            Notice::Identity(identity) => self.identity = Some(identity),
        }
    }

    /// Kafka has no way to say why. What has been asked so far is still answered if it can be.
    fn fail(&mut self, cause: impl Display, effects: &mut Effects) {
        if self.stage != Stage::Closing {
            effects.actions.push(Action::Failed { cause: cause.to_string() });
            match std::mem::replace(&mut self.stage, Stage::Closing) {
                Stage::Open => effects.commands.push(Command::Close),
                _ => effects.actions.push(Action::Close),
            }
        }
    }
}

fn call(call: &Call<'_>, message: Option<Message>) -> Command {
    service::Call::new(ServiceId::KAFKA, call, message).on(CHANNEL)
}

impl Connection for KafkaConnection {
    fn handle_bytes(&mut self, input: &[u8], now: Time, effects: &mut Effects) -> usize {
        self.connected_at.get_or_insert(now);
        self.is_blocked = false;
        self.checking.begin_turn();
        let mut taken = 0;
        while !self.stage.is_waiting() && self.stage != Stage::Closing {
            match self.take_frame(&input[taken..], now, effects) {
                Ok(Some(size_bytes)) => taken += size_bytes,
                Ok(None) => return taken,
                Err(cause) => self.fail(cause, effects),
            }
        }
        if self.stage == Stage::Closing { input.len() } else { taken }
    }

    fn handle_event(&mut self, event: Event, _now: Time, effects: &mut Effects) {
        match event {
            Event::Notice { body, .. } => match service::decode(&body) {
                Some(notice) => self.handle_notice(notice, effects),
                None => {
                    self.fail("the leader has sent a notice that this release cannot read", effects)
                }
            },
            Event::Reply { reply, .. } => {
                let Reply::Slices(slices) = *reply else { return };
                match self.pending.pop_front() {
                    Some((header, Pending::Fetch(fetching))) => {
                        fetching.answer(header, slices, self.formats, effects)
                    }
                    Some((header, Pending::ListOffsets(listing))) => {
                        self.go_on_listing(header, listing, slices, effects)
                    }
                    _ => {}
                }
            }
            Event::ChannelFailed { error, .. } | Event::Failed { error, .. } => {
                self.fail(error, effects)
            }
            Event::Closed => {
                self.stage = Stage::Closing;
                effects.actions.push(Action::Close);
            }
            Event::Deliver { .. }
            | Event::Confirmed { .. }
            | Event::Refused { .. }
            | Event::Returned { .. }
            | Event::Cancelled { .. }
            | Event::Blocked
            | Event::Unblocked
            | Event::Drained { .. }
            | Event::Concluded { .. } => {}
        }
    }

    fn handle_time(&mut self, _now: Time, _effects: &mut Effects) {
        self.checking.wake();
    }

    fn handle_sites(&mut self, sites: Sites, now: Time, effects: &mut Effects) {
        let Some((header, pending)) =
            self.pending.front_mut().filter(|_| self.stage == Stage::Open)
        else {
            return;
        };
        let Pending::Sites(body) = std::mem::replace(pending, Pending::Service) else { return };
        let asked = Asked {
            key: header.api as i16,
            version: header.version,
            client_id: &self.client_id,
            client_host: &self.host,
            connected_at: self.connected_at.unwrap_or(now),
            nonce: self.nonce,
            sites,
            body: &body,
        };
        effects.commands.push(call(&Call::Request(asked), None));
    }

    fn handle_challenge(&mut self, message: Vec<u8>, effects: &mut Effects) {
        self.note_challenge(message, effects);
    }

    fn handle_login(&mut self, result: Result<&str, Refusal>, effects: &mut Effects) {
        match result {
            Ok(_) if self.stage.is_waiting() => {
                effects.actions.push(Action::Open { virtual_host: None })
            }
            Ok(_) => {}
            Err(refusal) => self.refuse_login(&refusal, effects),
        }
    }

    fn introduce(&mut self) -> Introduction {
        Introduction {
            protocol: "Kafka",
            name: Some(self.client_id.clone()).filter(|id| !id.is_empty()),
            mechanism: self.mechanism,
            heartbeat_seconds: 0,
            properties: self.software.take().unwrap_or_default(),
        }
    }

    fn handle_open(&mut self, result: Result<(), Refusal>, effects: &mut Effects) {
        match result {
            Ok(()) => self.welcome(effects),
            Err(refusal) => self.refuse_login(&refusal, effects),
        }
    }

    fn handle_interruption(&mut self, why: Interruption, effects: &mut Effects) {
        match why {
            // Clients open connections that they have no use for yet.
            Interruption::LoginTimeout(_)
                if self.stage == Stage::Greeting && self.software.is_some() =>
            {
                self.log_in(Login::Unnamed, None, effects);
            }
            Interruption::Failover { .. } => {
                self.stage = Stage::Closing;
                effects.actions.push(Action::Close);
            }
            why => self.fail(why, effects),
        }
    }

    /// Kafka has none.
    fn write_keepalive(&mut self, _output: &mut Output) {}

    fn is_waiting(&self) -> bool {
        self.stage.is_waiting() || (self.is_blocked && self.stage != Stage::Closing)
    }

    fn unfinished_bytes(&self) -> usize {
        0
    }
}
