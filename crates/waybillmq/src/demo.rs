//! `waybill demo`.

use anyhow::{Context, Result};
use rustix::process::{Signal, getpid, kill_process};
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;
use waybill_bench::demo::{self, Ports};

use crate::cli::output::print;
use crate::serve::{self, Addresses};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Options {
    /// Added to every port
    #[arg(long, value_name = "N", default_value_t = 0)]
    port_offset: u16,
}

pub fn run(options: Options) -> Result<()> {
    let folder = tempfile::Builder::new().prefix("waybill-demo-").tempdir();
    let folder = folder.context("cannot make a temporary directory")?;
    // No variable or file is read, so that it cannot reach a real broker's data, peers or database.
    let mut settings = Settings::default();
    (settings.data_dir, settings.port_offset) = (folder.path().into(), options.port_offset);
    settings.log_level = LevelFilter::WARN;
    serve::run_with(settings, start)
}

fn start(addresses: &Addresses) -> Result<()> {
    stop_with_the_terminal()?;
    start_traffic(addresses)
}

/// A broker takes a hang-up as a call to reload. A demo would go on unseen, and hold the usual ports.
fn stop_with_the_terminal() -> Result<()> {
    let mut hangup = signal(SignalKind::hangup())?;
    tokio::spawn(async move {
        hangup.recv().await;
        kill_process(getpid(), Signal::TERM)
    });
    Ok(())
}

fn start_traffic(addresses: &Addresses) -> Result<()> {
    let opened = |setting: &str| addresses.iter().find(|it| it.0.setting == setting).map(|it| it.1);
    let essential = |setting| opened(setting).expect("the broker does not start without it");
    demo::start(&Ports {
        amqp: essential("amqp_port"),
        mqtt: opened("mqtt_port"),
        stomp: opened("stomp_port"),
        redis: opened("redis_port"),
    })?;
    let url = format!("http://{}", essential("http_port"));
    print(format!(
        "
A shop is placing orders over AMQP, which a warehouse packs over STOMP. Its cold store
reports over MQTT to a dashboard on Redis. A few orders lack an address, and become dead letters.

Open {url} and log in as guest, with the password guest. Or, in another terminal:

  export WAYBILL_URL={url}
  waybill queues
  waybill trace order-3
  waybill dead-letters groups failed-orders
  waybill guarantees orders

Ctrl-C ends it, and removes its data.
"
    ))
}
