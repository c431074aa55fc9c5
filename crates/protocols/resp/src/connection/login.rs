//! Who the client is: `AUTH`, `HELLO` and `RESET`.
//!
//! A client is tried without a name at its first byte, and may name itself afterwards. It joins the
//! virtual host as late as it can, because from then on its user is fixed.

use waybill_model::{Action, Command, Credentials, Effects, Interruption, Login, Refusal, Request};

use super::client::checked_name;
use super::{Awaited, MAIN, RespConnection};
use crate::REDIS_VERSION;
use crate::calls::{Call, Detail};
use crate::codec::{Arguments, Version, integer};
use crate::commands::is_word;
use crate::error::{CommandError, quoted};

/// Whose password it is if no user is named, as in Redis.
const DEFAULT_USER: &[u8] = b"default";

/// A refusal does not close the connection, so this is what keeps guessing slow.
const MAX_WRONG_PASSWORDS: u8 = 10;

#[derive(Default)]
pub struct Identity {
    is_tried: bool,
    is_logged_in: bool,
    is_open: bool,
    user: String,
    wrong_passwords: u8,
}

impl Identity {
    pub fn is_untried(&self) -> bool {
        !self.is_tried
    }

    pub fn is_logged_in(&self) -> bool {
        self.is_logged_in
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn can_open(&self) -> bool {
        self.is_logged_in && !self.is_open
    }

    fn assume(&mut self, user: Result<&str, Refusal>) -> Result<(), CommandError> {
        let user = match user {
            Ok(user) if !self.is_open || user == self.user => user,
            Ok(_) | Err(Refusal::Fixed(_)) => {
                return Err(CommandError::OtherUser(self.user.clone()));
            }
            Err(refusal) => return Err(CommandError::Login(refusal)),
        };
        (self.user, self.is_logged_in) = (user.to_owned(), true);
        Ok(())
    }
}

/// What a login is for.
pub enum Purpose {
    /// Nobody has asked for it, so nobody hears of a refusal.
    Greeting,
    /// To outlast this interruption.
    Staying(Interruption),
    Auth,
    /// With the changes that it asks for.
    Hello(Vec<Detail>),
}

impl RespConnection {
    pub(super) fn auth(
        &mut self,
        words: &Arguments,
        effects: &mut Effects,
    ) -> Result<(), CommandError> {
        let login = match words.len() {
            2 => password(DEFAULT_USER, words.at(1)),
            3 => password(words.at(1), words.at(2)),
            _ => return Err(CommandError::Syntax),
        };
        self.log_in(login, Purpose::Auth, effects);
        Ok(())
    }

    /// Changes nothing unless all of it succeeds.
    pub(super) fn hello(
        &mut self,
        words: &Arguments,
        effects: &mut Effects,
    ) -> Result<(), CommandError> {
        let (mut details, mut login) = (Vec::new(), None);
        if let Some(version) = words.get(1) {
            details.push(Detail::Version(version_of(version)?));
        }
        let mut options = words.starting_at(2);
        while let Some(option) = options.next() {
            let mut value = || options.next().ok_or_else(|| bad_option(option));
            if is_word(option, "auth") {
                login = Some(password(value()?, value()?));
            } else if is_word(option, "setname") {
                details.push(Detail::Name(checked_name(value()?)?));
            } else {
                return Err(bad_option(option));
            }
        }
        match login {
            Some(login) => self.log_in(login, Purpose::Hello(details), effects),
            None if self.identity.is_logged_in => self.greet(details, effects),
            None => return Err(CommandError::NotLoggedIn),
        }
        Ok(())
    }

    fn greet(&mut self, details: Vec<Detail>, effects: &mut Effects) {
        details.into_iter().for_each(|detail| self.describe(detail, effects));
        let mut reply = self.reply(effects);
        reply.map(7).bulk("server").bulk("redis").bulk("version").bulk(REDIS_VERSION);
        reply.bulk("proto").integer(self.profile.version as u64).bulk("id").integer(self.id);
        reply.bulk("mode").bulk("standalone").bulk("role").bulk("master").bulk("modules").array(0);
    }

    pub(super) fn reset(&mut self, effects: &mut Effects) {
        self.end_transaction(effects);
        if !self.leave_some_for_reset(effects) {
            self.describe(Detail::Version(Version::Resp2), effects);
            self.describe(Detail::Database(0), effects);
            self.describe(Detail::Name(String::new()), effects);
            self.reply(effects).simple("RESET");
            self.identity.is_logged_in = false;
            self.log_in_unnamed(Purpose::Greeting, effects);
        }
    }

    pub(super) fn log_in_unnamed(&mut self, purpose: Purpose, effects: &mut Effects) {
        self.identity.is_tried = true;
        self.log_in(Login::Unnamed, purpose, effects);
    }

    fn log_in(&mut self, login: Login, purpose: Purpose, effects: &mut Effects) {
        effects.actions.push(Action::Login(login));
        self.awaited = Awaited::Login(purpose);
    }

    pub(super) fn finish_login(
        &mut self,
        purpose: Purpose,
        user: Result<&str, Refusal>,
        effects: &mut Effects,
    ) {
        if let Err(refusal @ Refusal::Unavailable { .. }) = user {
            return self.send_away(&refusal, effects);
        }
        match (purpose, self.identity.assume(user)) {
            (Purpose::Greeting, _) => return,
            (Purpose::Staying(why), Err(_)) => return self.fail(why.to_string(), effects),
            (_, Err(error)) => return self.refuse_password(&error, effects),
            (Purpose::Staying(_), Ok(())) => {}
            (Purpose::Auth, Ok(())) => self.reply(effects).ok(),
            (Purpose::Hello(details), Ok(())) => self.greet(details, effects),
        }
        if self.identity.can_open() {
            self.open(effects);
        }
    }

    fn refuse_password(&mut self, error: &CommandError, effects: &mut Effects) {
        self.reply(effects).error(error);
        self.identity.wrong_passwords += 1;
        if self.identity.wrong_passwords == MAX_WRONG_PASSWORDS {
            let cause = format!("{MAX_WRONG_PASSWORDS} logins have failed, the last with {error}");
            self.drop_client(cause, Vec::new(), effects);
        }
    }

    pub(super) fn open(&mut self, effects: &mut Effects) {
        effects.actions.push(Action::Open { virtual_host: None });
        self.awaited = Awaited::Open;
    }

    pub(super) fn finish_open(&mut self, result: Result<(), Refusal>, effects: &mut Effects) {
        match result {
            Ok(()) => {
                self.identity.is_open = true;
                effects.commands.push(Command::request(MAIN, Request::OpenChannel));
                let profile = self.profile.clone();
                self.tell(&Call::Join { peer: self.peer, local: self.local, profile }, effects);
            }
            // Clients take these words for a failure to connect.
            Err(Refusal::TooManyConnections(limit)) => {
                self.fail(format!("max number of clients reached: {limit}"), effects);
            }
            Err(refusal @ Refusal::Unavailable { .. }) => self.send_away(&refusal, effects),
            Err(refusal) => self.fail(refusal.to_string(), effects),
        }
    }

    /// Clients give up at NOAUTH or WRONGPASS, and this refusal passes.
    fn send_away(&mut self, refusal: &Refusal, effects: &mut Effects) {
        self.fail_with(&CommandError::TryAgain(refusal.to_string()), refusal.to_string(), effects);
    }
}

fn password(user: &[u8], password: &[u8]) -> Login {
    let user = String::from_utf8_lossy(user).into_owned();
    Login::Qualified(Credentials { user, password: password.to_vec() })
}

fn version_of(word: &[u8]) -> Result<Version, CommandError> {
    match integer(word) {
        Some(2) => Ok(Version::Resp2),
        Some(3) => Ok(Version::Resp3),
        Some(_) => Err(CommandError::UnknownVersion),
        None => Err(CommandError::other("Protocol version is not an integer or out of range")),
    }
}

fn bad_option(option: &[u8]) -> CommandError {
    CommandError::Other(format!("Syntax error in HELLO option {}", quoted(option)))
}
