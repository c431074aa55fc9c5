//! How a call ends.

use std::fmt;

use crate::abi::REASONS;

/// A reason code, and the cause that it cannot name.
#[derive(Clone, Debug, PartialEq)]
pub struct Reason {
    pub code: i32,
    pub cause: String,
}

pub type Result<T> = std::result::Result<T, Reason>;

/// What a call that has not failed may have to say.
pub type Warning = Option<Reason>;

macro_rules! reason {
    ($code:expr, $($cause:tt)*) => {
        $crate::reason::Reason { code: $code, cause: format!($($cause)*) }
    };
}

macro_rules! ensure {
    ($condition:expr, $($reason:tt)*) => {
        if !$condition {
            return Err(reason!($($reason)*));
        }
    };
}

impl Reason {
    pub fn recoded(self, from: i32, to: i32) -> Self {
        Self { code: if self.code == from { to } else { self.code }, ..self }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = REASONS.iter().find(|known| known.1 == self.code).map_or("", |known| known.0);
        write!(f, "{} {name}: {}", self.code, self.cause)
    }
}
