//! The first bytes of every body. The rest is padding.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub producer: u32,
    /// Each producer counts from 0.
    pub sequence: u64,
    /// Since the start of the run.
    pub sent_nanos: u64,
}

impl Stamp {
    pub const BYTES: usize = 20;

    #[inline]
    pub fn write_to(self, body: &mut [u8]) {
        let body = &mut body[..Self::BYTES];
        body[..4].copy_from_slice(&self.producer.to_le_bytes());
        body[4..12].copy_from_slice(&self.sequence.to_le_bytes());
        body[12..].copy_from_slice(&self.sent_nanos.to_le_bytes());
    }

    #[inline]
    pub fn read_from(body: &[u8]) -> Option<Self> {
        let (producer, rest) = body.split_first_chunk()?;
        let (sequence, rest) = rest.split_first_chunk()?;
        Some(Self {
            producer: u32::from_le_bytes(*producer),
            sequence: u64::from_le_bytes(*sequence),
            sent_nanos: u64::from_le_bytes(*rest.first_chunk()?),
        })
    }
}
