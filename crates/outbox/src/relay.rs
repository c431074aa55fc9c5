//! Keeps a shift going for as long as this node leads the virtual host.

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use waybill_model::printable;
use waybill_server::{Redial, Running, VirtualHost, now};

use crate::Config;
use crate::error::{Error, Result};
use crate::shift::{Next, Shift};

pub struct Relay(Config);

struct Duty {
    config: Config,
    broker: Running,
    stopping: CancellationToken,
    /// The present shift has got a batch through.
    is_up: bool,
}

impl Relay {
    /// Fails for what no wait would mend. A database that is down is no such thing.
    pub fn new(config: Config) -> Result<Self> {
        config.address.tls.connector()?;
        Ok(Self(config))
    }

    /// It runs until the broker stops.
    pub fn start(self, broker: &Running) {
        let Self(config) = self;
        broker.update_outbox(|report| {
            report.vhost = config.vhost.clone();
            report.database = config.address.shown();
            report.table = config.table.plain();
            report.down_since = Some(now());
        });
        broker.spawn_relay(|stopping| {
            Duty { config, broker: broker.clone(), stopping, is_up: false }.run()
        });
    }
}

impl Duty {
    async fn run(mut self) {
        let mut redial = Redial::default();
        while !self.stopping.is_cancelled() {
            let host = self.broker.host(&self.config.vhost);
            let is_standing_by = host.as_ref().is_some_and(|host| !host.is_led_here());
            self.note_duty(is_standing_by);
            let began = Instant::now();
            let outcome = match host {
                _ if is_standing_by => Ok(()),
                Some(host) => self.work(&host).await,
                None => Err(Error::NoHost(self.config.vhost.clone())),
            };
            let was_up = std::mem::take(&mut self.is_up);
            let pause = match outcome {
                Err(_) if self.stopping.is_cancelled() => return,
                Err(error) => {
                    let problem = printable(&error.to_string());
                    if redial.is_news(&problem, was_up) {
                        tracing::warn!("the outbox relay is down: {problem}");
                    }
                    self.note_failure(problem);
                    redial.pause_after(began.elapsed(), was_up)
                }
                Ok(()) => {
                    redial = Redial::default();
                    Redial::LOOK_FOR_LEADERSHIP_EVERY
                }
            };
            self.stopping.run_until_cancelled(sleep(pause)).await;
        }
    }

    /// A stop lets the batch that is under way finish, so that nothing has to be sent again.
    async fn work(&mut self, host: &VirtualHost) -> Result<()> {
        let Self { config, broker, stopping, is_up } = self;
        let beginning = stopping.run_until_cancelled(Shift::begin(config, broker, host));
        let Some(mut shift) = beginning.await.transpose()? else { return Ok(()) };
        while host.is_led_here() && !stopping.is_cancelled() {
            let next = shift.step().await?;
            if next == Next::BeginAgain {
                break;
            }
            if !std::mem::replace(is_up, true) {
                broker.update_outbox(|report| (report.down_since, report.problem) = (None, None));
                let (table, database) = (config.table.plain(), config.address.shown());
                tracing::info!(
                    "relaying the outbox {}",
                    printable(&format!("{table} in {database}"))
                );
            }
            if let Next::Wait(longest) = next {
                stopping.run_until_cancelled(shift.wait(longest)).await;
            }
        }
        Ok(())
    }

    fn note_duty(&self, is_standing_by: bool) {
        self.broker.update_outbox(|report| {
            if report.is_standing_by != is_standing_by {
                report.is_standing_by = is_standing_by;
                report.down_since = (!is_standing_by).then(now);
                (report.problem, report.backlog) = (None, None);
            }
        });
    }

    fn note_failure(&self, problem: String) {
        self.broker.update_outbox(|report| {
            report.errors += 1;
            report.down_since.get_or_insert_with(now);
            (report.problem, report.backlog) = (Some(problem), None);
        });
    }
}
