//! Asking before something is destroyed.

use std::fmt::Display;
use std::io::{IsTerminal, Write, stderr, stdin};

use anyhow::{Result, ensure};

use super::output::text::printable;

#[derive(clap::Args)]
pub struct Consent {
    /// Do not ask first. Only a terminal is ever asked
    #[arg(long, short)]
    yes: bool,
}

impl Consent {
    pub fn ask(&self, question: impl Display) -> Result<()> {
        if self.yes || !stdin().is_terminal() || !stderr().is_terminal() {
            return Ok(());
        }
        write!(stderr(), "{} [y/N] ", printable(&question.to_string()))?;
        let mut answer = String::new();
        stdin().read_line(&mut answer)?;
        ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "nothing was changed");
        Ok(())
    }
}
