//! Who may come in, whatever the protocol.

use std::net::IpAddr;
use std::sync::Arc;

use subtle::ConstantTimeEq;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use waybill_model::{Credentials, Limit, Login, Refusal};

const GUEST: &str = "guest";

pub struct Users {
    /// Whether `guest`, with the password `guest`, may log in from this machine.
    pub allow_guest: bool,
    pub configured: Option<Credentials>,
}

pub struct Logins {
    accounts: Vec<Arc<Account>>,
    max_connections: Limit,
}

pub struct Account {
    credentials: Credentials,
    connections: Arc<Semaphore>,
}

/// One of a user's connections, counted until it is dropped.
pub struct Seat {
    _permit: OwnedSemaphorePermit,
}

fn guest() -> Credentials {
    Credentials { user: GUEST.into(), password: GUEST.into() }
}

impl Account {
    pub fn name(&self) -> &str {
        &self.credentials.user
    }
}

impl Logins {
    pub fn new(users: Users, max_connections: Limit) -> Self {
        let seats = (max_connections.value as usize).min(Semaphore::MAX_PERMITS);
        let account = |credentials| {
            Arc::new(Account { credentials, connections: Semaphore::new(seats).into() })
        };
        let credentials = users.configured.into_iter().chain(users.allow_guest.then(guest));
        Self { accounts: credentials.map(account).collect(), max_connections }
    }

    pub fn check(&self, login: &Login, peer: IpAddr) -> Result<Arc<Account>, Refusal> {
        match login {
            Login::Password(offered) => self.check_password(offered, peer),
            Login::Unnamed => self.check_password(&guest(), peer).or(Err(Refusal::Unnamed)),
        }
    }

    fn check_password(&self, offered: &Credentials, peer: IpAddr) -> Result<Arc<Account>, Refusal> {
        let account = (self.accounts.iter())
            .find(|account| account.name() == offered.user)
            .filter(|account| account.credentials.password.ct_eq(&offered.password).into())
            .ok_or_else(|| Refusal::BadCredentials(offered.user.chars().take(64).collect()))?;
        if account.name() == GUEST && !peer.to_canonical().is_loopback() {
            return Err(Refusal::RemoteGuest);
        }
        Ok(account.clone())
    }

    pub fn take_seat(&self, account: &Account) -> Result<Seat, Refusal> {
        let permit = account.connections.clone().try_acquire_owned();
        permit
            .map(|_permit| Seat { _permit })
            .map_err(|_| Refusal::TooManyConnections(self.max_connections))
    }
}

#[cfg(test)]
mod tests {
    use waybill_model::Limits;

    use super::*;

    fn login(allow_guest: bool, user: &str, password: &str, peer: &str) -> Result<(), Refusal> {
        let configured = Some(Credentials { user: "ann".into(), password: "secret".into() });
        let logins = Logins::new(
            Users { allow_guest, configured },
            Limits::DEFAULT.max_connections_per_user,
        );
        let offered = Credentials { user: user.into(), password: password.into() };
        logins.check_password(&offered, peer.parse().unwrap()).map(drop)
    }

    #[test]
    fn guest_comes_in_only_from_this_machine_and_only_while_allowed() {
        assert_eq!(login(true, "guest", "guest", "127.0.0.1"), Ok(()));
        assert_eq!(login(true, "guest", "guest", "::ffff:127.0.0.1"), Ok(()));
        assert_eq!(login(true, "guest", "guest", "192.0.2.1"), Err(Refusal::RemoteGuest));
        assert!(login(false, "guest", "guest", "127.0.0.1").is_err());
    }

    #[test]
    fn a_user_comes_in_from_anywhere_with_the_whole_password() {
        assert_eq!(login(true, "ann", "secret", "192.0.2.1"), Ok(()));
        assert_eq!(
            login(true, "ann", "secre", "127.0.0.1"),
            Err(Refusal::BadCredentials("ann".into()))
        );
    }
}
