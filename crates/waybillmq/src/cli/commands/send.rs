//! `waybill send`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, Read, stdin};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow};
use base64::prelude::*;
use serde_json::{Map, Value, json};
use waybill_model::{Quoted, is_reserved, topic};

use super::{Scope, values};
use crate::cli::client::Client;
use crate::cli::failure::Exit;
use crate::cli::output::text::counted;
use crate::cli::output::{Output, note};
use crate::cli::progress;

/// No setting lets a broker take more.
const MAX_BODY_BYTES: u64 = 1 << 30;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The queue. With --exchange the routing key, and with --topic the topic
    #[arg(value_name = "QUEUE")]
    destination: String,
    /// The message [default: standard input]
    #[arg(conflicts_with = "file", allow_negative_numbers = true)]
    body: Option<OsString>,
    /// Publish to this exchange
    #[arg(long, short, value_name = "NAME")]
    exchange: Option<String>,
    /// Publish to a topic, spelled with dots: prices.eur is MQTT's prices/eur
    #[arg(long, short, conflicts_with = "exchange")]
    topic: bool,
    /// Take the body from this file
    #[arg(long, short)]
    file: Option<PathBuf>,
    /// Send each line that is not empty as a message of its own
    #[arg(long, conflicts_with = "dedup_id")]
    lines: bool,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    properties: Properties,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Properties")]
struct Properties {
    /// A header of text. NAME:=JSON gives a number or any other type
    #[arg(long = "header", short = 'H', value_name = "NAME=VALUE", value_parser = values::header)]
    headers: Vec<(String, Value)>,
    /// The application's name for the message, by which it can be traced
    #[arg(long, value_name = "ID")]
    message_id: Option<String>,
    /// The request or the conversation that it belongs to
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// A queue stores only the first message with this id
    #[arg(long, value_name = "ID")]
    dedup_id: Option<String>,
    /// The key within which order is kept
    #[arg(long, value_name = "ID")]
    group_id: Option<String>,
    /// Such as application/json
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
    /// Such as gzip
    #[arg(long, value_name = "ENCODING")]
    content_encoding: Option<String>,
    /// The queue for answers
    #[arg(long, value_name = "QUEUE")]
    reply_to: Option<String>,
    /// What kind of message it is, in the application's words
    #[arg(long = "type", value_name = "NAME")]
    kind: Option<String>,
    /// The application that sends it
    #[arg(long, value_name = "NAME")]
    app_id: Option<String>,
    /// From 0 to 255, for a queue that has priorities
    #[arg(long, value_name = "N")]
    priority: Option<u8>,
    /// Let it expire after this long, such as 30s
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    ttl: Option<Duration>,
    /// Deliver it only after this long
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    delay: Option<Duration>,
    /// Do not store it: a restart loses it
    #[arg(long)]
    transient: bool,
}

struct Sender<'a> {
    client: &'a Client,
    scope: &'a Scope,
    /// `None` for a queue.
    exchange: Option<&'a str>,
    key: &'a str,
    properties: Value,
    sent: u64,
    has_created_queue: bool,
}

pub fn run(options: Options, client: &Client, output: Output) -> Result<()> {
    let mut source = open(options.body, options.file.as_deref())?;
    let exchange = if options.topic { Some(topic::EXCHANGE) } else { options.exchange.as_deref() };
    let mut sender = Sender {
        client,
        scope: &options.scope,
        exchange: exchange.filter(|name| !matches!(*name, "" | "amq.default")),
        key: &options.destination,
        properties: options.properties.into_json(),
        sent: 0,
        has_created_queue: false,
    };
    let mut body = Vec::new();
    if options.lines {
        sender.send_lines(&mut source).inspect_err(|_| {
            note(format_args!("{} had been confirmed.", counted(sender.sent, "message")));
        })?;
    } else {
        source.take(MAX_BODY_BYTES + 1).read_to_end(&mut body).map_err(unreadable)?;
        sender.send(&body)?;
    }
    let Sender { sent, has_created_queue, .. } = sender;
    let creation = if has_created_queue { ", which was created" } else { "" };
    output.done(
        &json!({"sent": sent, "queue_created": has_created_queue}),
        format_args!("Sent {} to {}{creation}.", counted(sent, "message"), sender.place()),
    )
}

fn open(body: Option<OsString>, file: Option<&Path>) -> Result<Box<dyn BufRead>> {
    Ok(match (body, file) {
        (Some(body), _) if body != "-" => Box::new(std::io::Cursor::new(body.into_vec())),
        (_, Some(path)) if path != "-" => {
            let problem = |error| anyhow!("cannot read {}: {error}", path.display());
            Box::new(BufReader::new(File::open(path).map_err(problem)?))
        }
        _ => {
            if stdin().is_terminal() {
                note("Type the message, and end it with Ctrl-D.");
            }
            Box::new(stdin().lock())
        }
    })
}

fn unreadable(error: std::io::Error) -> anyhow::Error {
    anyhow!("cannot read the message: {error}")
}

impl Sender<'_> {
    fn send_lines(&mut self, source: &mut impl BufRead) -> Result<()> {
        let (bar, mut line) = (progress::of_messages("Sending", None), Vec::new());
        while source.take(MAX_BODY_BYTES + 1).read_until(b'\n', &mut line).map_err(unreadable)? > 0
        {
            let body = line.strip_suffix(b"\n").unwrap_or(&line);
            let body = body.strip_suffix(b"\r").unwrap_or(body);
            let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
            if !body.is_empty() {
                self.send(body)?;
                bar.inc(1);
            }
            line.clear();
        }
        Ok(())
    }

    fn send(&mut self, body: &[u8]) -> Result<()> {
        if body.len() as u64 > MAX_BODY_BYTES {
            return Err(Exit::Refused.because("no message may be larger than 1 GiB"));
        }
        let message = json!({
            "routing_key": self.key, "properties": self.properties,
            "payload": BASE64_STANDARD.encode(body), "payload_encoding": "base64",
        });
        // Finding out by a publish would leave a trace of a message that went nowhere.
        if self.sent == 0 && self.is_queue_missing() {
            self.create_queue()?;
        }
        let is_routed =
            self.publish(&message)? || self.create_queue()? && self.publish(&message)?;
        if !is_routed {
            let place = self.place();
            let reason = format!("no queue is bound to {place}, so the message went nowhere");
            return Err(Exit::Refused.because(reason));
        }
        self.sent += 1;
        Ok(())
    }

    fn publish(&self, message: &Value) -> Result<bool> {
        let exchange = self.scope.one("exchanges", self.exchange.unwrap_or("amq.default"));
        Ok(self.client.post(&exchange.then("publish"), message)?["routed"] == true)
    }

    /// A name of the broker's own may be a reply address, and cannot be declared anyway.
    fn is_queue_missing(&self) -> bool {
        let look = || self.client.get(&self.scope.one("queues", self.key));
        self.exchange.is_none()
            && !is_reserved(self.key)
            && look().is_err_and(|error| Exit::of(&error) == Some(Exit::NotFound))
    }

    /// Returns whether the message is for a queue at all.
    fn create_queue(&mut self) -> Result<bool> {
        if self.exchange.is_none() {
            self.client.put(&self.scope.one("queues", self.key), &json!({"durable": true}))?;
            self.has_created_queue = true;
        }
        Ok(self.exchange.is_none())
    }

    fn place(&self) -> String {
        match self.exchange {
            None => format!("queue {}", Quoted(self.key)),
            Some(topic::EXCHANGE) => format!("topic {}", Quoted(self.key)),
            Some(name) => format!("exchange {} with key {}", Quoted(name), Quoted(self.key)),
        }
    }
}

impl Properties {
    fn into_json(self) -> Value {
        let millis = |time: Duration| u64::try_from(time.as_millis()).unwrap_or(u64::MAX);
        let wishes = [
            ("x-dedup-id", self.dedup_id.map(Value::from)),
            ("x-group-id", self.group_id.map(Value::from)),
            ("x-delay", self.delay.map(millis).map(Value::from)),
        ];
        let mut headers = Map::from_iter(self.headers);
        headers.extend(wishes.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
        values::without_nulls(json!({
            "delivery_mode": if self.transient { 1 } else { 2 },
            "headers": Some(headers).filter(|headers| !headers.is_empty()),
            "message_id": self.message_id,
            "correlation_id": self.correlation_id,
            "content_type": self.content_type,
            "content_encoding": self.content_encoding,
            "reply_to": self.reply_to,
            "type": self.kind,
            "app_id": self.app_id,
            "priority": self.priority,
            "expiration": self.ttl.map(|ttl| millis(ttl).to_string()),
        }))
    }
}
