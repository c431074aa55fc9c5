//! The `waybill` program: its subcommands and its settings.

mod backup;
mod check;
mod cli;
mod demo;
mod log;
mod recover;
mod serve;
mod settings;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A message broker that confirms only what is on disk.
#[derive(Parser)]
#[command(name = "waybill", version)]
enum Command {
    /// Run the broker
    ///
    /// Every setting is also a key in the --config file and a WAYBILL_* variable. A flag beats a
    /// variable, which beats the file. docs/settings.md lists them.
    Serve(serve::Options),
    /// Run a broker with sample traffic on four protocols, to see the console at work
    ///
    /// It reads no settings, listens only on this machine, and keeps nothing.
    Demo(demo::Options),
    #[command(flatten)]
    Client(Box<cli::commands::Command>),
    /// Verify a stopped broker's data directory, or salvage a damaged one
    ///
    /// Exits with 0 if the data is sound or has been salvaged, and with 1 if it is damaged.
    Check(check::Options),
    /// Copy a running broker's messages, definitions and users into an archive
    ///
    /// It has all that was confirmed before it began. The broker goes on serving.
    Backup(backup::Backup),
    /// Make a data directory of a backup, and verify it
    Restore(backup::Restore),
    /// Put load on any AMQP 0-9-1, MQTT or STOMP broker, and check every message
    ///
    /// Fails if a message is lost, doubled or out of order.
    Bench(Box<waybill_bench::Options>),
    /// Print the script that completes this program's arguments in a shell
    Completions { shell: clap_complete::Shell },
    /// Write a man page for each subcommand into a directory
    ManPages { directory: PathBuf },
}

fn main() -> ExitCode {
    let arguments = cli::shared_options_last(&Command::command(), std::env::args_os());
    let outcome = match Command::parse_from(arguments) {
        Command::Serve(options) => serve::run(options),
        Command::Demo(options) => demo::run(options),
        Command::Client(command) => command.run(),
        Command::Check(options) => check::run(options),
        Command::Backup(backup) => backup.run(),
        Command::Restore(restore) => restore.run(),
        Command::Bench(options) => {
            raise_open_file_limit();
            waybill_bench::run(&options).map_err(Into::into)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "waybill", &mut script);
            cli::output::print(script)
        }
        Command::ManPages { directory } => std::fs::create_dir_all(&directory)
            .and_then(|()| clap_mangen::generate_to(Command::command(), &directory))
            .map_err(|error| anyhow::anyhow!("cannot write to {}: {error}", directory.display())),
    };
    outcome.map_or_else(|error| cli::failure::report(&error), |()| ExitCode::SUCCESS)
}

/// Each connection is a file handle, and the usual soft limit is 1,024. Returns the new limit.
fn raise_open_file_limit() -> Option<u64> {
    use rustix::process::{Resource::Nofile, Rlimit, getrlimit, setrlimit};
    let Rlimit { current, maximum } = getrlimit(Nofile);
    // macOS has no hard limit to show, yet refuses a soft one above a size of its own.
    let attempts = [maximum, Some(1 << 20), Some(10_240)].into_iter().flatten();
    let mut raises = attempts.filter(|&wanted| current.is_some_and(|current| wanted > current));
    raises
        .find(|&wanted| setrlimit(Nofile, Rlimit { current: Some(wanted), maximum }).is_ok())
        .or(current)
}
