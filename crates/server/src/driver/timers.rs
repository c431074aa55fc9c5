//! A connection's deadlines, on one timer.
//!
//! Reading and writing only note the time. The timer goes off at the earliest moment that a
//! deadline could be due, and is set again if it turns out not to be.

use std::time::Duration;

use tokio::time::Instant;
use waybill_model::{Interruption, Time};

use super::Pause;
use crate::clock;

/// How long a closing connection may go without taking any of its output.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

/// How often the holder of the overdraft has to show that it is getting on.
pub const OVERDRAFT_CHECK: Duration = Duration::from_secs(10);

/// Nothing announces that the pool for unfinished messages has room again, so look this often.
const MEMORY_RETRY: Duration = Duration::from_millis(100);

const IDLE: Duration = Duration::from_secs(3600);

pub enum Due {
    Keepalive,
    Protocol,
    OverdraftCheck,
    Interrupt(Interruption),
    HangUp,
}

pub struct Timers {
    /// When the time to log in ends, and how long that was. Without the latter, when the token expires.
    login: Option<(Instant, Option<Duration>)>,
    keepalive: Option<Keepalive>,
    /// When the protocol wants to be woken.
    alarm: Option<Time>,
    closing_since: Option<Instant>,
    last_heard: Instant,
    last_written: Instant,
    pause: Option<Pause>,
    overdraft_checked: Option<Instant>,
    /// The timer is set for no later than the earliest deadline.
    armed: bool,
}

#[derive(Clone, Copy)]
struct Keepalive {
    send_after: Option<Duration>,
    give_up_after: Option<Duration>,
}

impl Timers {
    pub fn new(arrived: Instant, login_timeout: Duration) -> Self {
        let now = Instant::now();
        Self {
            login: Some((arrived + login_timeout, Some(login_timeout))),
            keepalive: None,
            alarm: None,
            closing_since: None,
            last_heard: now,
            last_written: now,
            pause: None,
            overdraft_checked: None,
            armed: false,
        }
    }

    /// A protocol may answer its login timeout by logging in unnamed, and is then not closing after all.
    pub fn end_login(&mut self, expires: Option<Time>) {
        self.expire_at(expires);
        self.closing_since = None;
    }

    pub fn expire_at(&mut self, expires: Option<Time>) {
        let left = expires.map(|time| Duration::from_millis(time.millis_since(clock::now())));
        self.login = left.and_then(|left| Instant::now().checked_add(left)).map(|end| (end, None));
        self.armed &= self.login.is_none();
    }

    pub fn start_keepalive(
        &mut self,
        send_after: Option<Duration>,
        give_up_after: Option<Duration>,
    ) {
        self.keepalive = Some(Keepalive { send_after, give_up_after });
        self.armed = false;
    }

    pub fn wake_at(&mut self, at: Time) {
        self.armed &= self.alarm.is_some_and(|earlier| earlier <= at);
        self.alarm = Some(at);
    }

    pub fn start_closing(&mut self) {
        self.closing_since = Some(Instant::now());
        self.armed = false;
    }

    pub fn note_read(&mut self) {
        self.last_heard = Instant::now();
    }

    /// While a client is not read because it is behind, catching up is its sign of life.
    pub fn note_write(&mut self, pause: Option<Pause>) {
        self.last_written = Instant::now();
        if pause == Some(Pause::UnreadAnswers) {
            self.last_heard = self.last_written;
        }
    }

    pub fn note_state(&mut self, pause: Option<Pause>, has_overdraft: bool) {
        if has_overdraft != self.overdraft_checked.is_some() {
            self.overdraft_checked = has_overdraft.then(Instant::now);
            self.armed &= !has_overdraft;
        }
        if pause != self.pause {
            if self.is_deaf() {
                self.note_read();
            }
            self.armed &= pause != Some(Pause::Memory);
            self.pause = pause;
        }
    }

    /// When the timer should go off, if it has to be set.
    pub fn rearm(&mut self) -> Option<Instant> {
        if std::mem::replace(&mut self.armed, true) {
            return None;
        }
        let now = Instant::now();
        let latest = now + if self.pause == Some(Pause::Memory) { MEMORY_RETRY } else { IDLE };
        Some(
            self.deadlines(now)
                .into_iter()
                .map(|(deadline, _)| deadline)
                .fold(latest, Instant::min),
        )
    }

    /// The timer has gone off.
    pub fn take_due(&mut self) -> Option<Due> {
        let now = Instant::now();
        self.armed = false;
        if self.is_deaf() {
            self.last_heard = now;
        }
        let (_, due) = self.deadlines(now).into_iter().find(|(deadline, _)| *deadline <= now)?;
        match due {
            Due::Keepalive => self.last_written = now,
            Due::Protocol => self.alarm = None,
            Due::OverdraftCheck => self.overdraft_checked = Some(now),
            Due::Interrupt(_) => self.start_closing(),
            Due::HangUp => {}
        }
        Some(due)
    }

    /// Silence is not the client's fault while the broker is not listening.
    pub fn is_deaf(&self) -> bool {
        matches!(self.pause, Some(Pause::Protocol | Pause::Window | Pause::Memory))
    }

    fn deadlines(&self, now: Instant) -> Vec<(Instant, Due)> {
        if let Some(since) = self.closing_since {
            return vec![(since.max(self.last_written) + CLOSE_TIMEOUT, Due::HangUp)];
        }
        let mut deadlines = Vec::new();
        if let Some((deadline, limit)) = self.login {
            let expired = Interruption::Revoked("the token has expired");
            deadlines.push((
                deadline,
                Due::Interrupt(limit.map_or(expired, Interruption::LoginTimeout)),
            ));
        }
        if let Some(at) = self.alarm {
            let left = Duration::from_millis(at.millis_since(clock::now()));
            deadlines.push((now + left.min(IDLE), Due::Protocol));
        }
        if let Some(checked) = self.overdraft_checked {
            deadlines.push((checked + OVERDRAFT_CHECK, Due::OverdraftCheck));
        }
        if let Some(Keepalive { send_after, give_up_after }) = self.keepalive {
            let silence =
                |limit| (self.last_heard + limit, Due::Interrupt(Interruption::Silence(limit)));
            deadlines.extend(give_up_after.map(silence));
            deadlines.extend(send_after.map(|pause| (self.last_written + pause, Due::Keepalive)));
        }
        deadlines
    }
}
