//! The relay's work on one connection to the database.

use std::pin::pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use tokio::time::{Instant, timeout_at};
use waybill_server::{Operator, OperatorError, Running, VirtualHost};

use crate::Config;
use crate::bell::Bell;
use crate::connection::{Connection, patiently};
use crate::dispatch::{Dispatch, Outcome};
use crate::error::Result;
use crate::layout::Layout;
use crate::parking::Parking;
use crate::row::{Composer, Row};
use crate::survey::Survey;
use crate::table::{self, BATCH_ROWS, Table};

/// Surveys take at most a tenth of the time, but come often enough to keep the session alive.
const SURVEY_EVERY: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];

const SHORTEST_NAP: Duration = Duration::from_millis(2);

pub struct Shift<'a> {
    config: &'a Config,
    broker: &'a Running,
    operator: Operator,
    database: Connection,
    layout: Layout,
    table: Table,
    bell: Bell,
    parking: Parking,
    composer: Composer,
    survey: Survey,
    next_survey: Instant,
    /// When a batch last had a row.
    last_busy: Instant,
}

/// What follows a step.
#[derive(PartialEq)]
pub enum Next {
    GoOn,
    /// For a notification, but no longer than this.
    Wait(Duration),
    /// The table has been altered or replaced, and takes a new shift.
    BeginAgain,
}

struct Batch {
    rows: usize,
    may_have_left_some: bool,
}

impl<'a> Shift<'a> {
    pub async fn begin(
        config: &'a Config,
        broker: &'a Running,
        host: &VirtualHost,
    ) -> Result<Self> {
        let database = Connection::open(&config.address).await?;
        let layout = Layout::read(&database, &config.table, &config.columns).await?;
        let system = table::claim(&database, &layout).await?;
        let parking = Parking::open(&database, &layout).await?;
        let limits = broker.limits().clone();
        Ok(Self {
            config,
            broker,
            operator: broker.relay_operator(host, &config.table.plain()),
            table: Table::open(&database, &layout, &parking, &limits).await?,
            bell: Bell::listen(&database, layout.oid).await?,
            survey: Survey::prepare(&database, &layout, &parking).await?,
            composer: Composer {
                system,
                exchange: config.exchange.clone(),
                content_type: Composer::content_type_of(&layout),
                limits,
            },
            database,
            layout,
            parking,
            next_survey: Instant::now(),
            last_busy: Instant::now(),
        })
    }

    pub async fn step(&mut self) -> Result<Next> {
        let began = Instant::now();
        if began >= self.next_survey {
            let Config { table, columns, .. } = self.config;
            if Layout::read(&self.database, table, columns).await? != self.layout {
                return Ok(Next::BeginAgain);
            }
            self.parking.tidy(&self.database).await?;
            let backlog = self.survey.take(&self.database).await?;
            self.broker.update_outbox(|report| report.backlog = Some(backlog));
            self.next_survey =
                Instant::now() + (9 * began.elapsed()).clamp(SURVEY_EVERY[0], SURVEY_EVERY[1]);
        }
        self.parking.release_due(&self.database).await?;
        let began = Instant::now();
        let Batch { rows, may_have_left_some } = self.relay_batch().await?;
        if rows > 0 {
            self.last_busy = Instant::now();
            self.bell.disarm(&self.database).await?;
        }
        if may_have_left_some {
            return Ok(Next::GoOn);
        }
        // Finding nothing is slow behind many parked rows, and must not take all of the time.
        let rest = if rows == 0 { 9 * began.elapsed() } else { Duration::ZERO };
        if self.bell.is_armed() {
            return Ok(Next::Wait(self.config.poll.max(rest)));
        }
        self.bell.try_to_arm(&self.database).await?;
        Ok(match self.bell.is_armed() {
            // A writer may have come and gone since the batch.
            true => Next::GoOn,
            false => Next::Wait(
                (self.last_busy.elapsed() / 2).max(SHORTEST_NAP).min(self.config.poll).max(rest),
            ),
        })
    }

    /// Until there may be something to do.
    pub async fn wait(&self, longest: Duration) {
        let deadline =
            (Instant::now() + longest).min(self.next_survey).min(self.parking.next_release());
        let _ = timeout_at(deadline, self.database.stirred()).await;
    }

    async fn relay_batch(&mut self) -> Result<Batch> {
        let database = &self.database;
        let ((), rows) =
            tokio::try_join!(biased; database.run("BEGIN"), self.table.take(database))?;
        let (mut rows, mut taken) = (pin!(rows), 0);
        let mut dispatch = Dispatch::new(&mut self.operator);
        while let Some(row) = patiently(rows.try_next()).await? {
            dispatch.add(Row::of(&row)?, &self.composer).await?;
            taken += 1;
        }
        let Outcome { confirmed, parked, halt } = dispatch.finish().await?;

        let mut has_freed_keys = false;
        if !confirmed.is_empty() {
            self.table.remove(database, &confirmed).await?;
            has_freed_keys = self.parking.unpark(database, &confirmed).await?;
        }
        self.parking.park(database, &parked).await?;
        database.run("COMMIT").await?;
        self.broker.update_outbox(|report| report.relayed += confirmed.len() as u64);
        match halt {
            Some(refusal) => Err(OperatorError::Refused(refusal).into()),
            None => {
                Ok(Batch { rows: taken, may_have_left_some: taken == BATCH_ROWS || has_freed_keys })
            }
        }
    }
}
