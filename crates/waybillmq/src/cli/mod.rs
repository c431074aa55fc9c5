//! The subcommands that talk to a running broker, all through its HTTP API.
#![allow(dead_code, unused_imports)]

pub mod client;
pub mod consent;
pub mod failure;
pub mod output;
pub mod progress;
pub mod target;
