//! `waybill receive`. It leases messages, writes them out, and only then acknowledges them.

use std::io::{IsTerminal, stdout};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use rustix::fs::{FileType, OFlags};
use serde_json::{Value, json};
use waybill_model::Quoted;

use super::browse::body_of;
use super::{Scope, values};
use crate::cli::client::{Client, Route, route};
use crate::cli::failure::Exit;
use crate::cli::output::text::{printable_body, printable_json};
use crate::cli::output::{Output, print};

const MESSAGES_PER_LEASE: u64 = 100;

/// How long its messages stay in flight if this process dies.
const LEASE_SECONDS: u64 = 5;
const RENEWAL: Duration = Duration::from_secs(1);

const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    queue: String,
    /// The most messages to take [default: 1]
    #[arg(long, short = 'n', value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Take messages until there are no more
    #[arg(long, conflicts_with = "count")]
    all: bool,
    /// Wait this long for each message, such as 30s
    #[arg(long, short, value_name = "TIME", default_value = "0s", value_parser = values::duration)]
    wait: Duration,
    /// Go on waiting for messages, until --count or until interrupted
    #[arg(long, short, conflicts_with_all = ["wait", "all"])]
    follow: bool,
    /// Write the bodies exactly, with no newline after each. Not to a terminal
    #[arg(long, conflicts_with = "json")]
    raw: bool,
    #[command(flatten)]
    scope: Scope,
}

#[derive(Clone, Copy)]
enum Form {
    Json,
    Raw,
    Line,
    PrintableLine,
}

pub fn run(options: Options, client: &Client, output: Output) -> Result<()> {
    let form = Form::choose(options.raw, output)?;
    let leases = options.scope.one("queues", &options.queue).then("leases");
    let wanted = options.count.unwrap_or(if options.all || options.follow { u64::MAX } else { 1 });
    let (mut received, mut waiting_since) = (0, Instant::now());
    while received < wanted {
        let count = MESSAGES_PER_LEASE.min(wanted - received);
        let leased = client.post(&leases, &json!({"count": count, "seconds": LEASE_SECONDS}))?;
        if let Some(id) = leased["lease"].as_str() {
            let messages = values::items(&leased["messages"]);
            write_and_settle(client, &route(["leases", id]), messages, form)?;
            (received, waiting_since) = (received + messages.len() as u64, Instant::now());
        } else if options.follow || waiting_since.elapsed() < options.wait {
            thread::sleep(POLL);
        } else {
            break;
        }
    }
    if received == 0 {
        let queue = Quoted(&options.queue);
        let reason = format!("no message was ready in queue {queue}; --wait or --follow waits");
        return Err(Exit::NothingReceived.because(reason));
    }
    Ok(())
}

fn write_and_settle(client: &Client, lease: &Route, messages: &[Value], form: Form) -> Result<()> {
    let mut written = 0;
    let outcome = renewing(client, lease, || {
        let outcome = messages
            .iter()
            .try_for_each(|message| print(form.render(message)?).inspect(|()| written += 1));
        sync_output().inspect_err(|_| written = 0).and(outcome)
    });
    let settled = client.post(lease, &json!({"acknowledge": written}));
    outcome.and(settled.map(drop))
}

/// Keeps the lease for as long as a slow reader holds up the work.
fn renewing<T>(client: &Client, lease: &Route, work: impl FnOnce() -> T) -> T {
    thread::scope(|scope| {
        let (_working, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            while done.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                // If the lease is lost, settling it says so.
                let _ = client.put(lease, &json!({}));
            }
        });
        work()
    })
}

/// A file must have the messages on disk before the broker forgets them.
fn sync_output() -> Result<()> {
    if FileType::from_raw_mode(rustix::fs::fstat(stdout())?.st_mode) == FileType::RegularFile {
        rustix::fs::fsync(stdout()).map_err(|error| anyhow!("cannot sync the output: {error}"))?;
    }
    Ok(())
}

/// Rust replaces a closed standard output with `/dev/null`, open for reading too, as no shell does.
fn is_output_closed() -> bool {
    let (output, null) = (rustix::fs::fstat(stdout()), rustix::fs::stat("/dev/null"));
    output
        .is_ok_and(|it| null.is_ok_and(|null| (null.st_dev, null.st_ino) == (it.st_dev, it.st_ino)))
        && rustix::fs::fcntl_getfl(stdout()).is_ok_and(|flags| flags.contains(OFlags::RDWR))
}

impl Form {
    fn choose(is_raw: bool, output: Output) -> Result<Self> {
        let refuse = |reason| Err(Exit::Usage.because(reason));
        match (is_raw, stdout().is_terminal()) {
            _ if is_output_closed() => {
                refuse("standard output is closed; to throw messages away, use > /dev/null")
            }
            _ if output.json => Ok(Self::Json),
            (true, true) => refuse("--raw could steer the terminal; send it to a file or a pipe"),
            (true, false) => Ok(Self::Raw),
            (false, true) => Ok(Self::PrintableLine),
            (false, false) => Ok(Self::Line),
        }
    }

    fn render(self, message: &Value) -> Result<Vec<u8>> {
        let mut line = match self {
            Self::Raw => return body_of(message),
            Self::Line => body_of(message)?,
            Self::PrintableLine => printable_body(&body_of(message)?).into(),
            Self::Json => printable_json(&message.to_string()).into(),
        };
        line.push(b'\n');
        Ok(line)
    }
}
