use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A moment on the broker's clock, in milliseconds since 1970. Only the server reads that clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub u64);

impl Time {
    /// The longest that a client may ask anything to wait: 100 years.
    pub const MAX_WAIT_MILLIS: i64 = 100 * 366 * 86_400_000;

    #[must_use]
    pub fn plus_millis(self, millis: u64) -> Self {
        Self(self.0.saturating_add(millis))
    }

    /// For a calendar. No later than the year 9999, the last that RFC 3339 can spell.
    pub fn since_1970(self) -> Duration {
        const END_OF_9999: u64 = 253_402_300_799_999;
        Duration::from_millis(self.0.min(END_OF_9999))
    }

    /// 0 if `earlier` is not.
    pub fn millis_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}
