//! `waybill serve`.

mod listeners;

use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use waybill_admin::{Admin, Alerts};
use waybill_server::{Broker, DataDir, Handle, PROTOCOLS, Port, Recovered, Tls};

use self::listeners::Listeners;
use crate::cli::failure::Exit;
use crate::cli::output::note;
use crate::log::{LogFormat, json_line};
use crate::settings::{Flag, Settings};

pub type Addresses = [(&'static Port, SocketAddr)];
type WhenReady = fn(&Addresses) -> Result<()>;

#[derive(clap::Args)]
pub struct Options {
    /// Where messages are stored [default: waybill-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    /// A TOML file of settings
    #[arg(long, value_name = "FILE", env = "WAYBILL_CONFIG")]
    config: Option<PathBuf>,
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long, value_name = "ADDRESS")]
    bind: Option<String>,
    /// Added to every port [default: 0]
    #[arg(long, value_name = "N")]
    port_offset: Option<String>,
    /// Every node of the cluster, this one too, with commas between them
    #[arg(long, value_name = "HOST:PORT,...")]
    peers: Option<String>,
}

pub fn run(options: Options) -> Result<()> {
    let flags: [Flag; 4] = [
        ("data_dir", options.data_dir),
        ("bind", options.bind),
        ("port_offset", options.port_offset),
        ("peers", options.peers),
    ];
    run_with(Settings::load(options.config.as_deref(), &flags)?, |_| Ok(()))
}

/// `when_ready` may block. It is called once clients are served.
pub fn run_with(settings: Settings, when_ready: WhenReady) -> Result<()> {
    let format = settings.log_format;
    format.start_logging(settings.log_level);
    match settings.check_for_serving().and_then(|()| run_until_stopped(settings, when_ready)) {
        Err(error) if format == LogFormat::Json => {
            note(json_line(Level::ERROR, &error.to_string(), json!({})));
            Err(Exit::Logged.because(error))
        }
        outcome => outcome,
    }
}

fn run_until_stopped(settings: Settings, when_ready: WhenReady) -> Result<()> {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime
        .worker_threads(settings.thread_count())
        .thread_name("waybill")
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(serve(settings, when_ready));
    // Recovery may still be reading, and nothing is lost by not waiting for it.
    runtime.shutdown_background();
    outcome
}

async fn serve(settings: Settings, when_ready: WhenReady) -> Result<()> {
    let started = Instant::now();
    let open_files = crate::raise_open_file_limit();
    let mut stop_signal = std::pin::pin!(stop_signal()?);
    // With nothing to reload it is ignored, where by default it would end the process.
    let reload_signal = signal(SignalKind::hangup())?;
    let tls = settings.tls_files().map(Tls::load).transpose()?;
    if let Some(tls) = &tls {
        tokio::spawn(tls.clone().keep_fresh(reload_signal));
    }
    let relay = settings.outbox_relay()?;
    let users = settings.users()?;
    if let Some(tokens) = &users.tokens {
        tokio::spawn(tokens.clone().keep_fresh(signal(SignalKind::hangup())?));
    }
    let data_dir = Box::leak(Box::new(DataDir::create_or_open(&settings.data_dir)?));
    let cluster = settings.cluster_config(tls.as_ref())?;
    let node = cluster.as_ref().map(|cluster| cluster.node.clone());

    let (handle, mut listeners) =
        (Handle::default(), Listeners::new(&settings, tls.clone(), open_files));
    let webhook = settings.alert_webhook_url.clone();
    let alerts = Alerts::start(handle.clone(), settings.alert_thresholds(), webhook)?;
    let admin = Admin::new(
        handle.clone(),
        settings.allowed_origins.clone(),
        settings.login_timeout.0,
        alerts,
        settings.metrics_queues,
    );
    for listener in listeners.open(&waybill_admin::PORTS)? {
        tokio::spawn(admin.clone().serve(listener));
    }

    let (mut broker, recovered) = tokio::select! {
        started = Broker::start(settings.broker_config(users, cluster, tls), data_dir, listeners.sockets(), handle.clone()) => started?,
        () = &mut stop_signal => return Ok(()),
    };
    settings.check_logins(recovered.stored_users > 0)?;
    // No client is served until it is certain that the broker stays.
    let servers = settings.federation_endpoint().map(|it| listeners.bind(it)).transpose()?;
    let mut opened = Vec::new();
    for protocol in PROTOCOLS.iter().rev() {
        opened.extend(listeners.open(&protocol.ports)?.into_iter().map(|each| (each, protocol)));
    }
    opened.into_iter().for_each(|(listener, protocol)| broker.accept(listener, protocol));
    servers.into_iter().for_each(|listener| broker.accept_servers(listener));
    admin.report_listeners(listeners.addresses());
    broker.report_ready(listeners.addresses());
    if let Some((relay, running)) = relay.zip(handle.running()) {
        relay.start(&running);
    }
    let summary = summary(&settings, &listeners, &recovered, node.as_deref(), open_files, started);
    // Nobody may be reading, and that is no reason to stop.
    let _ = std::io::stdout().write_all(summary.as_bytes());
    when_ready(&Vec::from_iter(listeners.addresses()))?;

    tokio::select! {
        failure = broker.failed() => return Err(failure.into()),
        () = &mut stop_signal => {}
    }
    tracing::info!("stopping");
    broker.stop().await?;
    tracing::info!("stopped");
    Ok(())
}

fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

fn summary(
    settings: &Settings,
    listeners: &Listeners,
    Recovered { queues, messages, stored_users }: &Recovered,
    node: Option<&str>,
    open_files: Option<u64>,
    started: Instant,
) -> String {
    let logins = settings.describe_logins(*stored_users);
    let data_dir =
        std::path::absolute(&settings.data_dir).unwrap_or_else(|_| settings.data_dir.clone());
    let (version, millis) = (env!("CARGO_PKG_VERSION"), started.elapsed().as_millis());
    if settings.log_format == LogFormat::Json {
        let mut fields = json!({
            "version": version, "startup_ms": millis, "listeners": listeners.all_urls(),
            "logins": logins, "data_dir": data_dir.to_string_lossy(), "max_open_files": open_files,
        });
        match node {
            Some(node) => fields["node"] = json!(node),
            None => (fields["queues"], fields["messages"]) = (json!(queues), json!(messages)),
        }
        return json_line(Level::INFO, "ready", fields) + "\n";
    }
    let contents = match node {
        Some(node) => {
            format!("\n  Cluster     as {node}; it serves clients once it has a majority")
        }
        None => format!(" (queues: {queues}, messages: {messages})"),
    };
    format!(
        "Waybill {version} is ready after {millis} ms
{listeners}  Login       {logins}
  Data        {data_dir}{contents}
  Open files  {open_files}
",
        data_dir = data_dir.display(),
        open_files = open_files.map_or("no limit".to_owned(), |limit| format!("up to {limit}")),
    )
}
