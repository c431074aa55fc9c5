//! Why a command failed, as an exit code for scripts and a sentence for people.

use std::fmt::{self, Display};
use std::process::ExitCode;

use super::output::note;
use super::output::text::printable;

/// The numbers are public: docs/cli.md lists them. Any other error exits with 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    /// The log has the reason already.
    Logged = 1,
    Usage = 2,
    Unreachable = 3,
    NotAuthorised = 4,
    NotFound = 5,
    Refused = 6,
    NothingReceived = 7,
    Unbalanced = 8,
    BelowRequirement = 9,
    NoQuorum = 10,
    /// The change is made, and the cluster has yet to follow it.
    StillWaiting = 11,
    /// What a shell reports for a program that SIGPIPE has ended.
    OutputClosed = 141,
}

#[derive(Debug)]
pub struct Failure {
    exit: Exit,
    reason: String,
}

impl Exit {
    pub fn because(self, reason: impl Display) -> anyhow::Error {
        Failure { exit: self, reason: reason.to_string() }.into()
    }

    pub fn of(error: &anyhow::Error) -> Option<Self> {
        error.downcast_ref::<Failure>().map(|failure| failure.exit)
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl std::error::Error for Failure {}

/// Tells the user, and returns the program's exit code.
pub fn report(error: &anyhow::Error) -> ExitCode {
    let exit = Exit::of(error);
    if !matches!(exit, Some(Exit::Logged | Exit::OutputClosed)) {
        let lines: Vec<_> = error.to_string().lines().map(printable).collect();
        note(format_args!("error: {}", lines.join("\n")));
    }
    exit.map_or(ExitCode::FAILURE, |exit| ExitCode::from(exit as u8))
}
