//! How far behind the relay is, for operators to see.

use std::collections::VecDeque;

use tokio::time::Instant;
use tokio_postgres::Statement;
use waybill_model::Time;
use waybill_server::{OutboxBacklog, ParkedRow};

use crate::bell;
use crate::columns::Field;
use crate::connection::Connection;
use crate::error::Result;
use crate::layout::Layout;
use crate::parking::Parking;

/// Counting takes the database as long as the backlog is.
const MAX_COUNTED: u64 = 100_000;
const MAX_LISTED: u64 = 50;
const MAX_SIGHTINGS: usize = 10_000;

pub struct Survey {
    figures: Statement,
    parked: Statement,
    marker: Option<String>,
    /// When the highest id was first seen at each height. It dates the rows of a table that does not.
    sightings: VecDeque<(i64, Instant)>,
}

impl Survey {
    pub async fn prepare(
        database: &Connection,
        layout: &Layout,
        parking: &Parking,
    ) -> Result<Self> {
        let (id, parked) = (layout.id(), &parking.table);
        let unsent = format!("{} o WHERE {}", layout.table, layout.is_unsent());
        let created = layout.column(Field::CreatedAt).unwrap_or("NULL::timestamptz".into());
        let figures = format!(
            "SELECT
                (SELECT count(*) FROM (SELECT FROM {unsent} ORDER BY {id} LIMIT {MAX_COUNTED}) few),
                (SELECT count(*) FROM {parked}),
                {is_notified},
                (SELECT {id}::int8 FROM {unsent} ORDER BY {id} DESC LIMIT 1),
                next.*
            FROM (SELECT) one LEFT JOIN (
                SELECT {id}::int8, {age} FROM {unsent} ORDER BY {id} LIMIT 1) next ON true",
            age = age_of(&created),
            is_notified = bell::is_fitted(layout.oid),
        );
        let parked = format!(
            "SELECT id, key, cause, {age}, attempts
            FROM {parked} ORDER BY parked_at, id LIMIT {MAX_LISTED}",
            age = age_of("parked_at"),
        );
        Ok(Self {
            figures: database.prepare(&figures).await?,
            parked: database.prepare(&parked).await?,
            marker: layout.marker().map(|marker| marker.name.clone()),
            sightings: VecDeque::new(),
        })
    }

    pub async fn take(&mut self, database: &Connection) -> Result<OutboxBacklog> {
        let figures = database.query_one(&self.figures, &[]).await?;
        let seen_millis = self.sight(figures.try_get(3)?, figures.try_get(4)?);
        let now = waybill_server::now();
        let parked_row = |row: &tokio_postgres::Row| {
            Ok(ParkedRow {
                id: row.try_get(0)?,
                key: row.try_get(1)?,
                cause: row.try_get(2)?,
                since: Time(now.0.saturating_sub(millis(row.try_get(3)?))),
                attempts: row.try_get::<_, i32>(4)?.unsigned_abs(),
            })
        };
        let parked_rows = database.query(&self.parked, &[]).await?;
        Ok(OutboxBacklog {
            marker: self.marker.clone(),
            waiting: figures.try_get::<_, i64>(0)?.unsigned_abs(),
            parked: figures.try_get::<_, i64>(1)?.unsigned_abs(),
            is_notified: figures.try_get(2)?,
            lag_millis: figures.try_get::<_, Option<_>>(5)?.map_or(seen_millis, millis),
            parked_rows: parked_rows.iter().map(parked_row).collect::<Result<_>>()?,
        })
    }

    /// Returns for how long the lowest unsent row has been known to be there.
    fn sight(&mut self, highest: Option<i64>, next: Option<i64>) -> u64 {
        let Some((highest, next)) = highest.zip(next) else {
            self.sightings.clear();
            return 0;
        };
        self.sightings.retain(|(id, _)| (next..=highest).contains(id));
        let is_higher = self.sightings.back().is_none_or(|&(id, _)| id < highest);
        if is_higher && self.sightings.len() < MAX_SIGHTINGS {
            self.sightings.push_back((highest, Instant::now()));
        }
        self.sightings.front().map_or(0, |(_, at)| at.elapsed().as_millis() as u64)
    }
}

/// In seconds, by the database's own clock. A time may be infinite, which an interval cannot.
fn age_of(time: &str) -> String {
    format!("(extract(epoch FROM now()) - extract(epoch FROM {time}::timestamptz))::float8")
}

/// A time in the future gives 0.
fn millis(seconds: f64) -> u64 {
    (seconds * 1000.0) as u64
}
