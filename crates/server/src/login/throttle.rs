//! Slowing down whoever guesses passwords.
//!
//! Failures count against the pair of address and user, and against the address. Nothing counts
//! against a user alone, so nobody can lock one out from elsewhere. And a pair that has logged in
//! before is spared its address's count, so one guesser does not shut out an office.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use waybill_model::Refusal;

use super::password::Mark;
use crate::recent::Recent;

const PER_PAIR: Rate = Rate { burst: 10, interval: Duration::from_secs(1) };
const PER_ADDRESS: Rate = Rate { burst: 50, interval: Duration::from_millis(200) };

/// Of each kind. Together they stay under 10 MiB.
const REMEMBERED: usize = 14_000;

struct Rate {
    burst: u32,
    interval: Duration,
}

pub struct Throttle(Mutex<State>);

struct State {
    /// When the failures of each pair and address will have been lived down.
    debts: Recent<Mark, Instant>,
    successful_pairs: Recent<Mark, ()>,
    wrong_credentials: Recent<Mark, ()>,
}

/// Who is trying.
#[derive(Clone, Copy)]
pub struct Source {
    address: Mark,
    pair: Mark,
}

impl Source {
    pub fn new(address: IpAddr, user: &str) -> Self {
        // One subscriber has a whole /64.
        let network = match address {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => address & Ipv6Addr::from_bits(u128::MAX << 64),
        };
        let network = network.octets();
        Self { address: Mark::of(&[&network]), pair: Mark::of(&[&network, user.as_bytes()]) }
    }

    /// The same password may be right once the user's `stamp` has changed.
    pub fn credential(&self, stamp: u64, password: &[u8]) -> Mark {
        Mark::of(&[self.pair.as_bytes(), &stamp.to_le_bytes(), password])
    }
}

impl Default for Throttle {
    fn default() -> Self {
        Self(Mutex::new(State {
            debts: Recent::new(REMEMBERED),
            successful_pairs: Recent::new(REMEMBERED),
            wrong_credentials: Recent::new(REMEMBERED),
        }))
    }
}

impl Throttle {
    /// It has to be asked even for a password that is known to be right. Otherwise the speed of the
    /// answer would tell a guesser as much as the answer.
    pub fn admit(&self, source: Source, now: Instant) -> Result<(), Refusal> {
        self.state().check(source.pair, &PER_PAIR, now)?;
        self.admit_address(source, now)
    }

    pub fn admit_address(&self, source: Source, now: Instant) -> Result<(), Refusal> {
        let mut state = self.state();
        let is_spared = state.successful_pairs.get(&source.pair).is_some();
        if is_spared { Ok(()) } else { state.check(source.address, &PER_ADDRESS, now) }
    }

    /// A device with an outdated password learns nothing by trying it again, so that is not counted.
    pub fn is_known_wrong(&self, credential: Mark) -> bool {
        self.state().wrong_credentials.get(&credential).is_some()
    }

    /// Counted before the verdict, so that guesses cannot be queued up side by side.
    pub fn note_attempt(&self, source: Source, now: Instant) {
        self.state().charge(source.pair, &PER_PAIR, now);
    }

    pub fn note_failure(&self, source: Source, now: Instant) {
        self.state().charge(source.address, &PER_ADDRESS, now);
    }

    pub fn note_wrong(&self, credential: Mark) {
        self.state().wrong_credentials.insert(credential, ());
    }

    pub fn note_success(&self, source: Source) {
        self.state().successful_pairs.insert(source.pair, ());
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("a panic ends the process")
    }
}

impl State {
    fn check(&mut self, debtor: Mark, rate: &Rate, now: Instant) -> Result<(), Refusal> {
        let is_spent = |&until: &Instant| until > now + rate.interval * (rate.burst - 1);
        if self.debts.get(&debtor).is_some_and(is_spent) { Err(Refusal::Throttled) } else { Ok(()) }
    }

    fn charge(&mut self, debtor: Mark, rate: &Rate, now: Instant) {
        let until = self.debts.get(&debtor).map_or(now, |&until| until.max(now)) + rate.interval;
        self.debts.insert(debtor, until.min(now + rate.interval * rate.burst));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(address: &str, user: &str) -> Source {
        Source::new(address.parse().unwrap(), user)
    }

    fn fail(throttle: &Throttle, source: Source, now: Instant) {
        throttle.note_attempt(source, now);
        throttle.note_failure(source, now);
    }

    #[test]
    fn guessing_shuts_out_that_user_from_that_network_and_only_for_a_second() {
        let (throttle, now) = (Throttle::default(), Instant::now());
        (0..20).for_each(|_| fail(&throttle, source("2001:db8::1", "ann"), now));

        assert!(throttle.admit(source("2001:db8::2", "ann"), now).is_err());
        assert!(throttle.admit(source("2001:db8::2", "bob"), now).is_ok());
        assert!(throttle.admit(source("2001:db8:1::1", "ann"), now).is_ok());
        assert!(throttle.admit(source("2001:db8::2", "ann"), now + PER_PAIR.interval).is_ok());
    }

    #[test]
    fn trying_many_names_shuts_out_only_those_who_have_not_logged_in_from_there() {
        let (throttle, now) = (Throttle::default(), Instant::now());
        throttle.note_success(source("192.0.2.1", "ann"));
        (0..50).for_each(|user| fail(&throttle, source("192.0.2.1", &user.to_string()), now));

        assert!(throttle.admit(source("192.0.2.1", "bob"), now).is_err());
        assert!(throttle.admit(source("192.0.2.1", "ann"), now).is_ok());
    }
}
