//! The shared secret, and the proofs that are made with it.

use std::fmt;

use ring::hmac;

use crate::PeerTls;

pub const PROOF_BYTES: usize = 32;

/// What makes a node a member of its cluster.
#[derive(Clone)]
pub struct Credentials {
    key: hmac::Key,
    pub(crate) tls: Option<PeerTls>,
}

/// It is part of a proof, so that none can be sent back to its maker.
#[derive(Clone, Copy)]
pub enum Role {
    Dialer = 1,
    Listener = 2,
}

impl Credentials {
    /// Whoever answers a dial gets a proof to try guesses against, so the secret must be long and random.
    pub fn new(secret: &[u8], tls: Option<PeerTls>) -> Self {
        Self { key: hmac::Key::new(hmac::HMAC_SHA256, secret), tls }
    }

    pub(crate) fn prove(&self, role: Role, transcript: &[u8]) -> hmac::Tag {
        hmac::sign(&self.key, &claim(role, transcript))
    }

    /// In constant time.
    pub(crate) fn is_proof(&self, role: Role, transcript: &[u8], proof: &[u8]) -> bool {
        hmac::verify(&self.key, &claim(role, transcript), proof).is_ok()
    }
}

fn claim(role: Role, transcript: &[u8]) -> Vec<u8> {
    [&[role as u8], transcript].concat()
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("uses_tls", &self.tls.is_some()).finish_non_exhaustive()
    }
}
