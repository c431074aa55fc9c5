//! Who may come in, whatever the protocol.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use subtle::ConstantTimeEq;
use waybill_model::{Credentials, Limit, Login, Refusal};

const GUEST: &str = "guest";

pub struct Users {
    /// Whether `guest`, with the password `guest`, may log in from this machine.
    pub allow_guest: bool,
    pub configured: Option<Credentials>,
}

pub struct Logins {
    passwords: Vec<Credentials>,
    max_connections: Limit,
    seats: Arc<Seats>,
}

/// What the transport vouches for.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub is_on_this_machine: bool,
    pub certified_name: Option<&'a str>,
}

/// The connections of each user who has any.
#[derive(Default)]
struct Seats(Mutex<HashMap<Arc<str>, u64>>);

/// One of a user's connections, counted until it is dropped.
pub struct Seat {
    user: Arc<str>,
    seats: Arc<Seats>,
}

fn guest() -> Credentials {
    Credentials { user: GUEST.into(), password: GUEST.into() }
}

impl Logins {
    pub fn new(users: Users, max_connections: Limit) -> Self {
        let passwords = users.configured.into_iter().chain(users.allow_guest.then(guest)).collect();
        Self { passwords, max_connections, seats: Arc::default() }
    }

    /// Returns the user's name.
    pub fn check(&self, login: &Login, evidence: Evidence<'_>) -> Result<Arc<str>, Refusal> {
        match (login, evidence.certified_name) {
            (Login::Unnamed, None) => {
                self.check_password(&guest(), evidence).or(Err(Refusal::Unnamed))
            }
            // That name stands for this machine, which no certificate can vouch for.
            (Login::Unnamed, Some(GUEST)) => Err(Refusal::Unnamed),
            (Login::Unnamed, Some(name)) => Ok(name.into()),
            (Login::Password(offered), Some(name))
                if offered.user == name && offered.password.is_empty() && name != GUEST =>
            {
                Ok(name.into())
            }
            (Login::Password(offered), _) => self.check_password(offered, evidence),
        }
    }

    fn check_password(
        &self,
        offered: &Credentials,
        evidence: Evidence<'_>,
    ) -> Result<Arc<str>, Refusal> {
        let known = (self.passwords.iter())
            .find(|known| known.user == offered.user)
            .filter(|known| known.password.ct_eq(&offered.password).into())
            .ok_or_else(|| Refusal::BadCredentials(offered.user.chars().take(64).collect()))?;
        if known.user == GUEST && !evidence.is_on_this_machine {
            return Err(Refusal::RemoteGuest);
        }
        Ok(known.user.as_str().into())
    }

    pub fn take_seat(&self, user: &Arc<str>) -> Result<Seat, Refusal> {
        let mut counts = self.seats.counts();
        let count = counts.get(user).map_or(1, |count| count + 1);
        if !self.max_connections.allows(count) {
            return Err(Refusal::TooManyConnections(self.max_connections));
        }
        counts.insert(user.clone(), count);
        Ok(Seat { user: user.clone(), seats: self.seats.clone() })
    }
}

impl Seats {
    fn counts(&self) -> MutexGuard<'_, HashMap<Arc<str>, u64>> {
        self.0.lock().expect("a panic ends the process")
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut counts = self.seats.counts();
        match counts.get_mut(&self.user) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(counts.remove(&self.user)),
        }
    }
}

#[cfg(test)]
mod tests {
    use waybill_model::Limits;

    use super::*;

    const HERE: Evidence = Evidence { is_on_this_machine: true, certified_name: None };
    const ELSEWHERE: Evidence = Evidence { is_on_this_machine: false, certified_name: None };

    fn check(allow_guest: bool, login: Login, evidence: Evidence) -> Result<Arc<str>, Refusal> {
        let configured = Some(Credentials { user: "ann".into(), password: "secret".into() });
        let limit = Limits::DEFAULT.max_connections_per_user;
        Logins::new(Users { allow_guest, configured }, limit).check(&login, evidence)
    }

    fn password(user: &str, password: &str) -> Login {
        Login::Password(Credentials { user: user.into(), password: password.into() })
    }

    #[test]
    fn guest_comes_in_only_from_this_machine_and_only_while_allowed() {
        assert_eq!(check(true, password("guest", "guest"), HERE), Ok("guest".into()));
        assert_eq!(check(true, password("guest", "guest"), ELSEWHERE), Err(Refusal::RemoteGuest));
        assert!(check(false, password("guest", "guest"), HERE).is_err());
    }

    #[test]
    fn a_user_comes_in_from_anywhere_with_the_whole_password() {
        assert_eq!(check(true, password("ann", "secret"), ELSEWHERE), Ok("ann".into()));
        let refusal = Refusal::BadCredentials("ann".into());
        assert_eq!(check(true, password("ann", "secre"), HERE), Err(refusal));
    }

    #[test]
    fn a_certificate_vouches_for_its_own_name_only_and_never_for_guest() {
        let certified = |name| Evidence { certified_name: Some(name), ..HERE };
        assert_eq!(check(true, Login::Unnamed, certified("bob")), Ok("bob".into()));
        assert_eq!(check(true, password("bob", ""), certified("bob")), Ok("bob".into()));
        assert!(check(true, password("bob", "wrong"), certified("bob")).is_err());
        assert!(check(true, password("ann", ""), certified("bob")).is_err());
        assert!(check(true, Login::Unnamed, certified("guest")).is_err());
        assert!(check(true, password("guest", ""), certified("guest")).is_err());
    }
}
