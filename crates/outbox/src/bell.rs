//! How writers wake the relay.
//!
//! PostgreSQL commits the transactions that notify one at a time, each with a sync of its own. So a
//! writer notifies only while the relay is asleep, which it shows by an advisory lock. A writer that
//! finds it awake shares that lock until its commit, and so keeps it from falling asleep.

use tokio_postgres::Statement;

use crate::TableName;
use crate::connection::Connection;
use crate::error::Result;

/// Users' triggers have these two. All tables share the channel, as a needless look costs little.
const CHANNEL: &str = "waybill_outbox";
/// The first half of the lock's key: "WYBS". The second is the table's oid.
const LOCK_CLASS: i32 = 0x5759_4253;

pub struct Bell {
    arm: Statement,
    disarm: Statement,
    is_armed: bool,
}

pub fn definition(table: &TableName) -> String {
    let function = TableName { name: "waybill_outbox_notify".into(), ..table.clone() };
    format!(
        "CREATE OR REPLACE FUNCTION {function}() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock_shared({LOCK_CLASS}, TG_RELID::int4) THEN
        NOTIFY {CHANNEL};
    END IF;
    RETURN NULL;
END $$;
CREATE OR REPLACE TRIGGER waybill_outbox_notify AFTER INSERT ON {table}
    FOR EACH STATEMENT EXECUTE FUNCTION {function}();
"
    )
}

/// The condition that the table with this oid has a trigger that notifies.
pub fn is_fitted(oid: u32) -> String {
    format!(
        "EXISTS (SELECT FROM pg_trigger t JOIN pg_proc f ON f.oid = t.tgfoid
            WHERE t.tgrelid = {oid} AND t.tgenabled <> 'D' AND f.prosrc LIKE '%{CHANNEL}%')"
    )
}

impl Bell {
    pub async fn listen(database: &Connection, oid: u32) -> Result<Self> {
        database.run(&format!("LISTEN {CHANNEL}")).await?;
        let lock = format!("({LOCK_CLASS}, {oid}::oid::int4)");
        Ok(Self {
            arm: database.prepare(&format!("SELECT pg_try_advisory_lock{lock}")).await?,
            disarm: database.prepare(&format!("SELECT pg_advisory_unlock{lock}")).await?,
            is_armed: false,
        })
    }

    /// Whether each row that is written from now on rings it.
    pub fn is_armed(&self) -> bool {
        self.is_armed
    }

    /// It stays unarmed while a writer that will not ring has yet to commit.
    pub async fn try_to_arm(&mut self, database: &Connection) -> Result<()> {
        self.is_armed = database.query_one(&self.arm, &[]).await?.try_get(0)?;
        Ok(())
    }

    pub async fn disarm(&mut self, database: &Connection) -> Result<()> {
        if std::mem::take(&mut self.is_armed) {
            database.query_one(&self.disarm, &[]).await?;
        }
        Ok(())
    }
}
