//! Rows that cannot be sent for now. They stay untouched, which keeps their duplicate ids, and a
//! second table says why they wait and until when.

use std::time::Duration;

use tokio::time::Instant;
use tokio_postgres::Statement;
use waybill_model::Quoted;

use crate::TableName;
use crate::connection::Connection;
use crate::error::Result;
use crate::layout::Layout;
use crate::name::Identifier;

/// It doubles with each attempt.
const FIRST_REST: Duration = Duration::from_millis(10);
const MAX_REST: Duration = Duration::from_secs(30);
const MAX_PASSING_REST: Duration = Duration::from_millis(500);

/// While none gets through, only so many are tried in a round, which leaves time for the other rows.
const RETRIES_PER_ROUND: i64 = 1000;
const ROUND: Duration = Duration::from_secs(1);

/// Autovacuum cannot reach a temporary table.
const CHANGES_PER_VACUUM: u64 = 20_000;

pub struct Parked {
    pub id: i64,
    pub cause: String,
    /// Its cause, such as a full queue, is likely to be over soon.
    pub is_passing: bool,
}

pub struct Parking {
    pub table: TableName,
    park: Statement,
    unpark: Statement,
    release: Statement,
    forget: Statement,
    next_release: Instant,
    round_ends: Instant,
    changes: u64,
}

const TEMPORARY: &str = "pg_temp";

pub fn beside(table: &TableName) -> TableName {
    table.companion("parked")
}

/// `version` is the row's `xmin`, so an entry lapses when its row is edited. A null `retry_at` lets
/// the row, though not yet its key, into the next batch.
pub fn definition(table: &TableName) -> String {
    let [by_key, by_time] = ["key", "retry"].map(|purpose| table.companion(purpose).name);
    let (by_key, by_time) = (Identifier(&by_key), Identifier(&by_time));
    format!(
        "CREATE TABLE IF NOT EXISTS {table} (
    id bigint PRIMARY KEY,
    version xid NOT NULL,
    key text COLLATE \"C\",
    cause text NOT NULL,
    attempts integer NOT NULL DEFAULT 1,
    parked_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    retry_at timestamptz
);
CREATE INDEX IF NOT EXISTS {by_key} ON {table} (key);
CREATE INDEX IF NOT EXISTS {by_time} ON {table} (retry_at);
"
    )
}

impl Parking {
    /// Without the table that `init` makes, a temporary one does, as all in it can be found out again.
    pub async fn open(database: &Connection, layout: &Layout) -> Result<Self> {
        let mut parked = beside(&layout.table);
        let exists = "SELECT to_regclass($1) IS NOT NULL";
        if !database.query_one(exists, &[&parked.to_string()]).await?.try_get(0)? {
            parked.schema = Some(TEMPORARY.into());
            database.run(&definition(&parked)).await?;
        }
        let (table, id, key) = (&layout.table, layout.id(), layout.key());
        let (first, is_unsent) = (FIRST_REST.as_secs_f64(), layout.is_unsent());
        let park = format!(
            "INSERT INTO {parked} (id, version, key, cause, attempts, parked_at, retry_at)
            SELECT f.id, o.xmin, o.key, f.cause, least(coalesce(p.attempts, 0), 1e9) + 1,
                coalesce(p.parked_at, clock_timestamp()),
                clock_timestamp() + make_interval(
                    secs => least(f.longest, {first} * 2 ^ least(coalesce(p.attempts, 0), 30)))
            FROM unnest($1::int8[], $2::text[], $3::float8[]) f(id, cause, longest)
            CROSS JOIN LATERAL (SELECT o.xmin, {key} AS key FROM {table} o WHERE {id} = f.id OFFSET 0) o
            LEFT JOIN LATERAL (SELECT * FROM {parked} WHERE id = f.id OFFSET 0) p ON p.version = o.xmin
            ON CONFLICT (id) DO UPDATE SET (version, key, cause, attempts, parked_at, retry_at) =
                (excluded.version, excluded.key, excluded.cause, excluded.attempts,
                 excluded.parked_at, excluded.retry_at)
            RETURNING id, attempts = 1"
        );
        let release = format!(
            "WITH released AS (
                UPDATE {parked} SET retry_at = NULL WHERE id = ANY (ARRAY(
                    SELECT id FROM {parked} WHERE retry_at <= now()
                    ORDER BY retry_at LIMIT {RETRIES_PER_ROUND} FOR UPDATE SKIP LOCKED))
                RETURNING 1)
            SELECT (SELECT count(*) FROM released),
                (SELECT (extract(epoch FROM min(retry_at)) - extract(epoch FROM now()))::float8
                 FROM {parked} WHERE retry_at > now())"
        );
        let forget = format!(
            "DELETE FROM {parked} WHERE id = ANY (ARRAY(
                SELECT id FROM {parked} p WHERE NOT EXISTS (
                    SELECT FROM {table} o WHERE {id} = p.id AND o.xmin = p.version AND {is_unsent}
                    OFFSET 0)
                FOR UPDATE SKIP LOCKED))"
        );
        let unpark = format!("DELETE FROM {parked} WHERE id = ANY ($1::int8[])");
        Ok(Self {
            table: parked,
            park: database.prepare(&park).await?,
            unpark: database.prepare(&unpark).await?,
            release: database.prepare(&release).await?,
            forget: database.prepare(&forget).await?,
            next_release: Instant::now(),
            round_ends: Instant::now(),
            changes: 0,
        })
    }

    /// The condition on `o` that it neither rests nor stands behind a parked row of its key. Its odd
    /// spellings leave the planner no choice but to look each row up by the right index.
    pub fn lets_through(&self, layout: &Layout) -> String {
        let (parked, id, key) = (&self.table, layout.id(), layout.key());
        format!(
            "NOT EXISTS (SELECT FROM {parked} p
                WHERE p.id = {id} AND p.version = o.xmin AND (p.retry_at IS NULL) IS FALSE OFFSET 0)
            AND NOT EXISTS (SELECT FROM {parked} p WHERE p.key = {key} AND p.id + 0 < {id} OFFSET 0)"
        )
    }

    pub fn next_release(&self) -> Instant {
        self.next_release.max(self.round_ends)
    }

    pub async fn park(&mut self, database: &Connection, rows: &[Parked]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let ids = Vec::from_iter(rows.iter().map(|row| row.id));
        let causes = Vec::from_iter(rows.iter().map(|row| row.cause.replace('\0', "")));
        let longest = |row: &Parked| if row.is_passing { MAX_PASSING_REST } else { MAX_REST };
        let longest = Vec::from_iter(rows.iter().map(|row| longest(row).as_secs_f64()));
        let entries = database.query(&self.park, &[&ids, &causes, &longest]).await?;
        self.changes += entries.len() as u64;
        self.next_release = self.next_release.min(Instant::now() + FIRST_REST);

        let new = Vec::from_iter(entries.iter().filter(|it| it.get(1)).map(|it| it.get(0)));
        if let Some(row) = rows.iter().find(|row| !row.is_passing && new.contains(&row.id)) {
            let (id, cause, others) = (row.id, Quoted(&row.cause), new.len() - 1);
            tracing::warn!(others, "outbox row {id} is parked: {cause}");
        }
        Ok(())
    }

    /// Returns whether any of them had been parked, and so may have had rows behind it.
    pub async fn unpark(&mut self, database: &Connection, ids: &[i64]) -> Result<bool> {
        let has_freed = database.execute(&self.unpark, &[&ids]).await? > 0;
        if has_freed {
            self.round_ends = Instant::now();
        }
        Ok(has_freed)
    }

    /// Lets those whose rest is over into the next batch.
    pub async fn release_due(&mut self, database: &Connection) -> Result<()> {
        if Instant::now() < self.next_release() {
            return Ok(());
        }
        let answer = database.query_one(&self.release, &[]).await?;
        let (now, seconds) = (Instant::now(), answer.try_get::<_, Option<f64>>(1)?);
        // A user may bring a retry forward, so it looks in each round.
        let rest = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        self.next_release = now + rest.unwrap_or(ROUND).clamp(FIRST_REST, ROUND);
        if answer.try_get::<_, i64>(0)? == RETRIES_PER_ROUND {
            (self.next_release, self.round_ends) = (now, now + ROUND);
        }
        Ok(())
    }

    /// Drops the entries of rows that have since been edited or removed.
    pub async fn tidy(&mut self, database: &Connection) -> Result<()> {
        database.execute(&self.forget, &[]).await?;
        if self.changes >= CHANGES_PER_VACUUM && self.table.schema.as_deref() == Some(TEMPORARY) {
            database.run(&format!("VACUUM {}", self.table)).await?;
            self.changes = 0;
        }
        Ok(())
    }
}
