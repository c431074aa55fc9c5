//! The subcommands that talk to a running broker, all through its HTTP API.

pub mod client;
pub mod commands;
pub mod consent;
pub mod failure;
pub mod output;
pub mod progress;
pub mod target;

use std::ffi::OsString;

/// The options that all these subcommands share, and whether each takes a value.
const SHARED: [(&str, bool); 4] =
    [("--url", true), ("--ca-cert", true), ("--vhost", true), ("--json", false)];

/// Reads `waybill --url U queues list` as `waybill queues list --url U`. If these were options of
/// the program itself, `serve` would accept and ignore them.
pub fn shared_options_last(
    mut command: &clap::Command,
    arguments: impl Iterator<Item = OsString>,
) -> Vec<OsString> {
    let mut rest = arguments.peekable();
    let (mut path, mut options) = (Vec::from_iter(rest.next()), Vec::new());
    while let Some(word) = rest.peek().and_then(|word| word.to_str()) {
        let name = word.split('=').next().unwrap_or_default();
        if let Some(&(_, takes_value)) = SHARED.iter().find(|(shared, _)| *shared == name) {
            let words = 1 + usize::from(takes_value && name == word);
            options.extend(rest.by_ref().take(words));
        } else if let Some(subcommand) = command.find_subcommand(word) {
            command = subcommand;
            path.extend(rest.next());
        } else {
            break;
        }
    }
    path.into_iter().chain(options).chain(rest).collect()
}
