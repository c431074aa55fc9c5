//! The table, claimed by this relay: taking its lowest rows, and removing them once they are sent.

use tokio_postgres::{RowStream, Statement};
use waybill_model::Limits;

use crate::connection::Connection;
use crate::error::{Error, Result};
use crate::layout::{Kind, Layout};
use crate::name::Identifier;
use crate::parking::Parking;
use crate::row::Row;

/// A crash repeats at most so many, which queues have to remember.
pub const BATCH_ROWS: usize = 2000;

/// The first half of the advisory lock's key: "WYBL". The second is the table's oid.
const LOCK_CLASS: i32 = 0x5759_424c;

/// The timeouts free the table from a relay that has gone; not every system has the first. Without
/// row security, a policy is an error and does not hide rows. The rest is for the planner, whose
/// statistics are never right for a table that fills and empties: it has to go by the indexes.
const SESSION: &str = "
    DO 'BEGIN SET client_connection_check_interval = 1000;
        EXCEPTION WHEN invalid_parameter_value THEN NULL; END';
    SET idle_session_timeout = '10s';
    SET idle_in_transaction_session_timeout = '10s';
    SET tcp_user_timeout = '10s';
    SET lock_timeout = '10s';
    SET default_transaction_isolation = 'read committed';
    SET row_security = off;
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
    database.run(SESSION).await?;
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
        // One that somebody else has locked comes with nulls, since its key must not pass it.
        let take = format!(
            "SELECT next.id, next.key, taken.*
            FROM (SELECT {id}::int8 AS id, {key} AS key, o.tableoid AS part, o.ctid AS place
                FROM {table} o WHERE {is_unsent} AND {is_free} ORDER BY {id} LIMIT {BATCH_ROWS}) next
            LEFT JOIN LATERAL (SELECT {selection} FROM {table} o
                WHERE o.tableoid = next.part AND o.ctid = next.place FOR UPDATE SKIP LOCKED) taken ON true",
            key = layout.key(),
            selection = Row::selection(layout, limits),
            is_free = parking.lets_through(layout),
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
        let (sent, removed) = (ids.len() as u64, database.execute(&self.remove, &[&ids]).await?);
        match sent.checked_sub(removed) {
            Some(0) => Ok(()),
            Some(kept) => Err(Error::Kept(kept)),
            None => Err(Error::Repeated),
        }
    }
}
