//! Checking a password, so that a right one is quick and a wrong one says nothing about the user.

use std::sync::Arc;
use std::time::Instant;

use subtle::ConstantTimeEq;
use waybill_model::{Credentials, Refusal};

use super::password::Mark;
use super::throttle::Source;
use super::{Identity, Password, Proof};
use crate::directory::{Directory, GUEST};
use crate::{Peer, Shared};

/// A check that takes a turn at Argon2.
struct Attempt {
    source: Source,
    credential: Mark,
    offered: Vec<u8>,
    /// `None` if the password is known to be wrong, and the turn is only taken to hide that.
    against: Option<Password>,
}

impl Shared {
    pub(super) async fn check_password(
        self: &Arc<Self>,
        Credentials { user: name, password: offered }: Credentials,
        directory: Arc<Directory>,
        peer: &Peer,
    ) -> Result<Identity, Refusal> {
        let from_settings = self.logins.from_settings.iter().find(|known| known.user == name);
        let is_right = from_settings.is_some_and(|known| known.password.ct_eq(&offered).into());
        let (stored, name) = (directory.stored_user(&name).cloned(), directory.shared_name(&name));
        // A login may wait long, and must not keep an outdated directory alive.
        drop(directory);
        // Everybody knows this password, so there is nothing to guess.
        if is_right && *name == *GUEST {
            let guest = Identity { name, proof: Proof::Settings };
            return peer.is_on_this_machine().then_some(guest).ok_or(Refusal::RemoteGuest);
        }

        let (throttle, source) = (&self.logins.throttle, Source::new(peer.address.ip(), &name));
        let stamp = stored.as_ref().map_or(0, |user| user.stamp);
        // RabbitMQ keeps a hash of the empty password for a user who may only show a certificate.
        let kept = stored.as_ref().and_then(|user| user.password.as_ref());
        let kept = kept.filter(|_| !offered.is_empty());
        let credential = source.credential(stamp, &offered);
        let wrong = || Refusal::BadCredentials(name.chars().take(64).collect());
        if throttle.is_known_wrong(credential) {
            return Err(wrong());
        }
        throttle.admit(source, Instant::now())?;
        match kept.map_or(Some(is_right), |kept| kept.verify_quickly(&offered)) {
            Some(true) => {
                if let Some(weak) = kept.filter(|kept| kept.is_weak()) {
                    self.upgrade_later(name.clone(), weak.clone(), offered);
                }
            }
            verdict => {
                let against = kept.filter(|_| verdict.is_none()).cloned();
                let attempt =
                    self.clone().attempt(Attempt { source, credential, offered, against });
                if !self.logins.hasher.once(credential, attempt).await? {
                    return Err(wrong());
                }
            }
        }
        throttle.note_success(source);
        let proof = if stored.is_some() { Proof::Password { stamp } } else { Proof::Settings };
        Ok(Identity { name, proof })
    }

    async fn attempt(self: Arc<Self>, attempt: Attempt) -> Result<bool, Refusal> {
        let Attempt { source, credential, offered, against } = attempt;
        let throttle = &self.logins.throttle;
        throttle.note_attempt(source, Instant::now());
        let Some(password) = against else {
            // Counted now, because a guesser need not wait to learn that this is taking time.
            throttle.note_failure(source, Instant::now());
            self.logins.hasher.turn().await.run(move || Password::of(&offered, None)).await;
            throttle.note_wrong(credential);
            return Ok(false);
        };
        let turn = self.logins.hasher.turn().await;
        throttle.admit_address(source, Instant::now())?;
        let verifying = move || {
            let is_right = password.verify(&offered);
            if !is_right {
                self.logins.throttle.note_failure(source, Instant::now());
                self.logins.throttle.note_wrong(credential);
            }
            is_right
        };
        Ok(turn.run(verifying).await)
    }

    /// In the background, so that an imported fleet need not wait for it.
    fn upgrade_later(self: &Arc<Self>, name: Arc<str>, weak: Password, plain: Vec<u8>) {
        // Other nodes would take the new hash for a new password, and end the user's connections.
        if self.cluster.is_some() {
            return;
        }
        let Ok(place) = self.logins.waiting_upgrades.clone().try_acquire_owned() else { return };
        let shared = self.clone();
        tokio::spawn(async move {
            let _only = (place, shared.logins.upgrading.lock().await);
            let user = shared.directory().stored_user(&name).cloned();
            if let Some(user) = user.filter(|user| user.password.as_ref() == Some(&weak)) {
                let hashing = move || Password::of(&plain, Some(&weak));
                let strong = shared.logins.hasher.turn().await.run(hashing).await;
                shared.upgrade_password(&name, user.stamp, strong).await;
            }
        });
    }
}
