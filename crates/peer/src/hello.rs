//! The first bytes in each direction. They are the same in every version, and never encrypted, so
//! that any two nodes can tell why they do not fit.
//!
//! ```text
//! 0      8               10               12        13     45
//! magic  lowest version  highest version  uses TLS  nonce
//! ```

use std::{fmt, io};

use ring::rand::{SecureRandom, SystemRandom};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::Error;

const MAGIC: &[u8; 8] = b"WAYBPEER";

/// Of all that nodes say to each other, including what the frames carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Versions {
    pub lowest: u16,
    pub highest: u16,
}

impl Versions {
    pub const SPOKEN: Self = Self { lowest: 1, highest: 1 };

    fn highest_in_common(self, other: Self) -> Option<u16> {
        let highest = self.highest.min(other.highest);
        (highest >= self.lowest.max(other.lowest)).then_some(highest)
    }
}

impl fmt::Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {}", self.lowest, self.highest)
    }
}

pub struct Hello {
    versions: Versions,
    uses_tls: bool,
    nonce: [u8; 32],
}

impl Hello {
    pub fn new(uses_tls: bool) -> Result<Self, Error> {
        let mut nonce = [0; _];
        let failed = |_| io::Error::other("the system gives no random numbers");
        SystemRandom::new().fill(&mut nonce).map_err(failed)?;
        Ok(Self { versions: Versions::SPOKEN, uses_tls, nonce })
    }

    pub fn encode(&self) -> Vec<u8> {
        let [lowest, highest] = [self.versions.lowest, self.versions.highest].map(u16::to_le_bytes);
        [&MAGIC[..], &lowest, &highest, &[self.uses_tls.into()], &self.nonce].concat()
    }

    /// Takes no byte beyond it, as the next may belong to TLS.
    pub async fn read(source: &mut (impl AsyncRead + Unpin)) -> Result<Self, Error> {
        if read_array(source).await? != *MAGIC {
            return Err(Error::Stranger);
        }
        let lowest = source.read_u16_le().await?;
        let versions = Versions { lowest, highest: source.read_u16_le().await? };
        let uses_tls = match source.read_u8().await? {
            0 => false,
            1 => true,
            _ => return Err(Error::Stranger),
        };
        Ok(Self { versions, uses_tls, nonce: read_array(source).await? })
    }

    /// Returns the version to speak.
    pub fn agree_with(&self, other: &Self) -> Result<u16, Error> {
        let (ours, theirs) = (self.versions, other.versions);
        let version = ours.highest_in_common(theirs).ok_or(Error::Version { ours, theirs })?;
        if self.uses_tls != other.uses_tls {
            return Err(Error::TlsOnOneSide { is_ours: self.uses_tls });
        }
        Ok(version)
    }
}

pub async fn read_array<const N: usize>(
    source: &mut (impl AsyncRead + Unpin),
) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    source.read_exact(&mut bytes).await.map(|_| bytes)
}
