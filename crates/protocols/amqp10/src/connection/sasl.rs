//! Protocol headers, and the login between them (sections 2.2 and 5.3).

use waybill_model::{Action, Credentials, Effects, Excerpt, Login, Refusal};

use super::{Amqp10Connection, Phase};
use crate::codec::frames::*;
use crate::codec::{Field, Symbols};
use crate::fault::Fault;

pub const PLAIN: &str = "PLAIN";
pub const ANONYMOUS: &str = "ANONYMOUS";
const EXTERNAL: &str = "EXTERNAL";

pub fn write_sasl<'a>(frame: &impl Field<'a>, effects: &mut Effects) {
    write_frame(SASL_FRAME, 0, frame, 0, effects.output.buffer());
}

impl Amqp10Connection {
    pub(super) fn take_header(
        &mut self,
        input: &[u8],
        effects: &mut Effects,
    ) -> Result<usize, Fault> {
        let Some(header) = input.first_chunk() else { return Ok(0) };
        let wanted =
            if matches!(self.phase, Phase::FirstHeader) { SASL_HEADER } else { AMQP_HEADER };
        match (header, self.bridge.is_some()) {
            (_, true) if header != wanted => {
                return Err(Fault::Remote("does not speak AMQP 1.0 with SASL".into()));
            }
            (SASL_HEADER, true) => self.phase = Phase::Sasl,
            (_, true) => self.phase = Phase::Open,
            (SASL_HEADER, _) if header == wanted => {
                effects.output.buffer().extend(SASL_HEADER);
                write_sasl(
                    &SaslMechanisms { mechanisms: Symbols(self.mechanisms().into()) },
                    effects,
                );
                self.phase = Phase::Sasl;
            }
            (AMQP_HEADER, _) if header == wanted => self.start_amqp(Phase::Open, effects),
            (AMQP_HEADER, _) => self.log_in(Login::Unnamed, effects),
            _ => {
                // Answered with the header that would have worked.
                effects.output.buffer().extend(wanted);
                return Err(Fault::Framing(
                    "the protocol header is out of turn; TLS has a port of its own",
                ));
            }
        }
        Ok(header.len())
    }

    pub(super) fn start_amqp(&mut self, next: Phase, effects: &mut Effects) {
        effects.output.buffer().extend(AMQP_HEADER);
        (self.phase, self.peer.has_header) = (next, true);
    }

    /// The best first.
    fn mechanisms(&self) -> &'static [&'static str] {
        &[EXTERNAL, PLAIN, ANONYMOUS][usize::from(!self.welcome.has_certificate)..]
    }

    pub(super) fn take_sasl(
        &mut self,
        frame: Sasl<'_>,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        if self.bridge.is_some() {
            return self.answer_sasl(frame, effects);
        }
        let response = match (frame, self.peer.mechanism) {
            (Sasl::Init(init), None) => {
                self.peer.mechanism =
                    self.mechanisms().iter().copied().find(|it| *it == init.mechanism.0);
                if self.peer.mechanism.is_none() {
                    write_sasl(&SaslOutcome { code: SASL_REFUSED }, effects);
                    let name = Excerpt::of(init.mechanism.0);
                    return Err(Fault::Unsupported(format!("the SASL mechanism {name}")));
                }
                init.initial_response.filter(|response| !response.is_empty())
            }
            (Sasl::Response(SaslResponse { response }), Some(PLAIN)) => Some(response),
            _ => return Err(Fault::OutOfOrder("a SASL frame is out of turn")),
        };
        match (self.peer.mechanism, response.map(Credentials::of_sasl_plain)) {
            (Some(PLAIN), None) => write_sasl(&SaslChallenge::default(), effects),
            (Some(PLAIN), Some(Some(credentials))) => {
                self.log_in(Login::Password(credentials), effects)
            }
            (Some(PLAIN), Some(None)) => {
                write_sasl(&SaslOutcome { code: SASL_REFUSED }, effects);
                return Err(Fault::InvalidField("malformed PLAIN response"));
            }
            _ => self.log_in(Login::Unnamed, effects),
        }
        Ok(())
    }

    fn log_in(&mut self, login: Login, effects: &mut Effects) {
        self.phase = Phase::Login;
        effects.actions.push(Action::Login(login));
    }

    pub(super) fn finish_login(&mut self, result: Result<&str, Refusal>, effects: &mut Effects) {
        if !matches!(self.phase, Phase::Login) {
            return;
        }
        let code = match result {
            Ok(_) => SASL_OK,
            Err(Refusal::Unavailable { .. } | Refusal::Throttled) => SASL_TRY_LATER,
            Err(_) => SASL_REFUSED,
        };
        let has_sasl = self.peer.mechanism.is_some();
        if has_sasl {
            write_sasl(&SaslOutcome { code }, effects);
            self.phase = Phase::HeaderAfterSasl;
        } else if code == SASL_REFUSED {
            effects.output.buffer().extend(SASL_HEADER);
        } else {
            self.start_amqp(Phase::Open, effects);
        }
        match result {
            Ok(user) => self.peer.user = user.into(),
            Err(refusal) => self.fail(refusal.into(), effects),
        }
    }
}
