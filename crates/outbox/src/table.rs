//! The table, claimed by this relay: taking its lowest rows, and removing them once they are sent.

use tokio_postgres::{RowStream, Statement};
use waybill_model::Limits;

use crate::connection::Connection;
use crate::error::{Error, Result};
use crate::init::CHANNEL;
use crate::layout::{Kind, Layout};
use crate::name::Identifier;
use crate::parking::Parking;
use crate::row::Row;

/// A crash repeats at most so many, which queues have to remember.
pub const BATCH_ROWS: usize = 2000;

/// The first half of the advisory lock's key: "WYBL". The second is the table's oid.
const LOCK_CLASS: i32 = 0x5759_424c;

/// The timeouts free the table from a relay whose machine has gone. The rest is for the planner,
/// whose statistics are never right for a table that fills and empties: it has to go by the indexes.
const SESSION: &str = "
    SET idle_session_timeout = '10s';
    SET idle_in_transaction_session_timeout = '10s';
    SET tcp_user_timeout = '10s';
    SET lock_timeout = '10s';
    SET default_transaction_isolation = 'read committed';
    SET jit = off;
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET enable_sort = off;
    SET enable_material = off;
    SET enable_hashjoin = off;
    SET enable_mergejoin = off;
    SET max_parallel_workers_per_gather = 0";

pub struct Table {
    take: Statement,
    remove: Statement,
}

/// For as long as the connection lasts, no other relay can. Returns the database's system identifier.
pub async fn claim(database: &Connection, layout: &Layout) -> Result<i64> {
    database.run(&format!("{SESSION}; LISTEN {CHANNEL}")).await?;
    let claim = "SELECT pg_try_advisory_lock($1, $2), system_identifier FROM pg_control_system()";
    let answer = database.query_one(claim, &[&LOCK_CLASS, &layout.oid.cast_signed()]).await?;
    match answer.try_get(0)? {
        true => Ok(answer.try_get(1)?),
        false => Err(Error::Taken(layout.table.clone())),
    }
}

impl Table {
    pub async fn open(
        database: &Connection,
        layout: &Layout,
        parking: &Parking,
        limits: &Limits,
    ) -> Result<Self> {
        let (table, id, is_unsent) = (&layout.table, layout.id(), layout.is_unsent());
        // The locks keep a row from changing, and its id from being used again, until it is removed.
        let take = format!(
            "SELECT {selection} FROM {table} o WHERE {is_unsent} AND {is_free}
            ORDER BY {id} LIMIT {BATCH_ROWS} FOR UPDATE OF o",
            selection = Row::selection(layout, limits),
            is_free = parking.lets_through(layout, "p.retry_at IS NOT NULL"),
        );
        let remove = match layout.marker() {
            None => format!("DELETE FROM {table} o"),
            Some(marker) => {
                let mark = if marker.kind == Kind::Flag { "true" } else { "clock_timestamp()" };
                format!("UPDATE {table} o SET {} = {mark}", Identifier(&marker.name))
            }
        };
        let remove = format!("{remove} WHERE {id} = ANY ($1::int8[])");
        let table =
            Self { take: database.prepare(&take).await?, remove: database.prepare(&remove).await? };
        // Nothing is sent unless it could be removed afterwards.
        table.remove(database, &[]).await?;
        Ok(table)
    }

    /// In a transaction.
    pub async fn take(&self, database: &Connection) -> Result<RowStream> {
        database.stream(&self.take, &[]).await
    }

    pub async fn remove(&self, database: &Connection, ids: &[i64]) -> Result<()> {
        match (ids.len() as u64).saturating_sub(database.execute(&self.remove, &[&ids]).await?) {
            0 => Ok(()),
            kept => Err(Error::Kept(kept)),
        }
    }
}
