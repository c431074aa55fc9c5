//! Colour, for a terminal whose user has not turned it off.

use std::env::var_os;
use std::io::{IsTerminal, stdout};
use std::sync::LazyLock;

static IS_WANTED: LazyLock<bool> = LazyLock::new(|| {
    stdout().is_terminal()
        && var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && var_os("TERM").is_none_or(|terminal| terminal != "dumb")
});

/// The numbers are ANSI's.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Plain = 0,
    Bold = 1,
    Faint = 2,
    Bad = 31,
    Good = 32,
    Doubtful = 33,
}

impl Style {
    pub fn of_verdict(word: &str) -> Self {
        match word {
            "yes" | "good" | "done" | "acknowledged" | "ready" | "running" => Self::Good,
            "caution" | "warning" | "requeued" | "expired" | "discarded" | "purged" | "drained"
            | "not ready" => Self::Doubtful,
            "no" | "weak" | "critical" | "refused" | "failed" | "rejected" | "dropped"
            | "unroutable" | "dead-lettered" | "unreachable" | "down" => Self::Bad,
            _ => Self::Plain,
        }
    }

    pub fn paint(self, text: &str) -> String {
        match self != Self::Plain && *IS_WANTED {
            true => format!("\x1b[{}m{text}\x1b[0m", self as u8),
            false => text.to_owned(),
        }
    }
}
