//! "Connecting": the version, the login, the virtual host and the heart-beats.

use std::time::Duration;

use waybill_model::{Action, Effects, Introduction, Login, Refusal, Request};

use super::{Phase, StompConnection, values};
use crate::codec::{FrameWriter, Head, Text, Verb, Version};
use crate::fault::Fault;

const DEFAULT_VIRTUAL_HOST: &str = "/";
const SERVER: &str = concat!("Waybill/", env!("CARGO_PKG_VERSION"));

const MIN_HEART_BEAT_MILLIS: u32 = 100;

/// Added to twice the interval, so that a short one survives a pause of the client.
const HEART_BEAT_GRACE: Duration = Duration::from_secs(1);

/// What is left to do of a CONNECT.
pub struct Hello {
    host: String,
    heart_beats: HeartBeats,
}

/// The intervals in milliseconds, or 0 for none.
#[derive(Default)]
struct HeartBeats {
    from_client: u32,
    to_client: u32,
}

impl StompConnection {
    pub(super) fn connect(
        &mut self,
        mut head: Head<'_>,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        if !matches!(head.verb, Verb::Connect | Verb::Stomp) {
            return Err(Fault::NotConnected(head.verb));
        }
        self.version = negotiate(head.headers.get("accept-version"))?;
        if self.version == Version::V1_0 {
            head.headers.strip_padding();
        }
        let given = |name| head.headers.get(name).filter(|value| !value.spelled().is_empty());
        let client_id = given("client-id").map(|id| values::id("client-id", id));
        self.client_id = client_id.transpose()?.map(Into::into);

        let heart_beats = given("heart-beat").filter(|_| self.version > Version::V1_0);
        self.phase = Phase::LoggingIn(Box::new(Hello {
            host: given("host").map_or(DEFAULT_VIRTUAL_HOST, Text::spelled).to_owned(),
            heart_beats: heart_beats.map(HeartBeats::agree).transpose()?.unwrap_or_default(),
        }));
        let text = |name| given(name).map_or("", Text::spelled);
        let login = Login::of(text("login"), text("passcode").as_bytes(), Login::Password);
        effects.actions.push(Action::Login(login));
        Ok(())
    }

    pub(super) fn finish_login(&mut self, result: Result<&str, Refusal>, effects: &mut Effects) {
        let Phase::LoggingIn(hello) = &self.phase else { return };
        match result {
            Ok(user) => {
                self.user = user.into();
                effects.actions.push(Action::Open { virtual_host: Some(hello.host.clone()) });
            }
            Err(refusal) => self.refuse_frame(refusal.into(), effects),
        }
    }

    pub(super) fn introduction(&self) -> Introduction {
        let Phase::LoggingIn(hello) = &self.phase else { return Introduction::default() };
        Introduction {
            protocol: match self.version {
                Version::V1_0 => "STOMP 1.0",
                Version::V1_1 => "STOMP 1.1",
                Version::V1_2 => "STOMP 1.2",
            },
            name: self.client_id.clone(),
            heartbeat_seconds: hello.heart_beats.from_client.div_ceil(1000),
            ..Introduction::default()
        }
    }

    pub(super) fn finish_open(&mut self, result: Result<(), Refusal>, effects: &mut Effects) {
        let Phase::LoggingIn(hello) = &mut self.phase else { return };
        match result {
            Ok(()) => {
                let heart_beats = std::mem::take(&mut hello.heart_beats);
                self.welcome(&heart_beats, effects);
            }
            // The specification tells clients to send the name that they connected to.
            Err(Refusal::UnknownVirtualHost(_)) if is_host_name(&hello.host) => {
                DEFAULT_VIRTUAL_HOST.clone_into(&mut hello.host);
                effects.actions.push(Action::Open { virtual_host: Some(hello.host.clone()) });
            }
            Err(refusal) => self.refuse_frame(refusal.into(), effects),
        }
    }

    fn welcome(&mut self, heart_beats: &HeartBeats, effects: &mut Effects) {
        self.phase = Phase::Open;
        // "Header receipt": CONNECT has none.
        self.receipts.begin_frame(None);
        self.ask(Request::OpenChannel, effects);
        // Or the ACK of a request would take effect although the SEND of its result was refused.
        self.ask(Request::FailOnRefusal, effects);
        let HeartBeats { from_client, to_client } = *heart_beats;
        FrameWriter::begin(effects.output.buffer(), Verb::Connected, self.version)
            .header("version", self.version.name())
            .header("server", SERVER)
            .header("session", &format!("session-{}", self.id))
            .header("heart-beat", &format!("{to_client},{from_client}"))
            .end();

        let interval = |millis: u32| (millis > 0).then(|| Duration::from_millis(millis.into()));
        effects.actions.push(Action::Keepalive {
            send_after: interval(to_client).map(|interval| interval / 2),
            give_up_after: interval(from_client).map(|interval| 2 * interval + HEART_BEAT_GRACE),
        });
    }
}

/// "Protocol Negotiation"
fn negotiate(accepted: Option<Text<'_>>) -> Result<Version, Fault> {
    let Some(accepted) = accepted else { return Ok(Version::V1_0) };
    let is_accepted =
        |version: &Version| accepted.spelled().split(',').any(|name| name.trim() == version.name());
    Version::ALL.into_iter().rfind(is_accepted).ok_or(Fault::NoCommonVersion)
}

/// Or an address, with or without a port.
fn is_host_name(host: &str) -> bool {
    host.chars().all(|character| character.is_alphanumeric() || ".-_:[]%".contains(character))
}

impl HeartBeats {
    /// "Heart-beating": the broker goes along with what the client offers and wants.
    fn agree(header: Text<'_>) -> Result<Self, Fault> {
        let millis = |digits: &str| match digits.trim().parse().ok()? {
            0 => Some(0),
            millis => Some(MIN_HEART_BEAT_MILLIS.max(millis)),
        };
        let agreed = header.spelled().split_once(',').and_then(|(offered, wanted)| {
            Some(Self { from_client: millis(offered)?, to_client: millis(wanted)? })
        });
        agreed.ok_or_else(|| {
            Fault::invalid_header("heart-beat", "two numbers of milliseconds", header.spelled())
        })
    }
}
