//! One connection to the database, on which nothing is awaited for ever.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Row, RowStream, Statement, ToStatement};
use tokio_util::task::AbortOnDropHandle;

use crate::Address;
use crate::address::{patience_of, place_of};
use crate::error::{Error, Result, explain};

const PATIENCE: Duration = Duration::from_secs(30);

pub type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

/// Dropping it closes it, which rolls its transaction back.
pub struct Connection {
    client: Client,
    stirred: Arc<Notify>,
    _reader: AbortOnDropHandle<()>,
}

impl Connection {
    pub async fn open(address: &Address) -> Result<Self> {
        let (tls, mut failures) = (address.tls.connector()?, Vec::new());
        for config in &address.candidates {
            let patience = patience_of(config);
            let failure = match timeout(patience, config.connect(tls.clone())).await {
                Ok(Ok((client, socket))) => return Self::over(client, socket),
                Ok(Err(error)) => explain(&error),
                Err(_) => format!("it has not answered for {patience:?}"),
            };
            failures.push(format!("{}: {failure}", place_of(config)));
        }
        Err(Error::Connect(failures.join("; nor to ")))
    }

    fn over<S, T>(client: Client, mut socket: tokio_postgres::Connection<S, T>) -> Result<Self>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
        T: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        // One character that has no form in UTF-8 would fail every batch.
        let encoding = socket.parameter("server_encoding").unwrap_or_default();
        if !matches!(encoding, "UTF8" | "LATIN1") {
            return Err(Error::Encoding(encoding.into()));
        }
        let stirred = Arc::new(Notify::new());
        let stir = stirred.clone();
        let reader = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|cx| socket.poll_message(cx)).await {
                if let AsyncMessage::Notification(_) = message {
                    stir.notify_one();
                }
            }
            drop(socket);
            stir.notify_one();
        });
        Ok(Self { client, stirred, _reader: AbortOnDropHandle::new(reader) })
    }

    /// Resolves if a notification has come since it last did, or the connection has ended.
    pub async fn stirred(&self) {
        self.stirred.notified().await;
    }

    pub async fn run(&self, script: &str) -> Result<()> {
        patiently(self.client.batch_execute(script)).await
    }

    /// For a script that may build an index on a large table, while somebody watches.
    pub async fn run_however_long(&self, script: &str) -> Result<()> {
        Ok(self.client.batch_execute(script).await?)
    }

    pub async fn prepare(&self, sql: &str) -> Result<Statement> {
        patiently(self.client.prepare(sql)).await
    }

    /// Returns how many rows it has changed.
    pub async fn execute(&self, statement: &Statement, with: Parameters<'_>) -> Result<u64> {
        patiently(self.client.execute(statement, with)).await
    }

    pub async fn query(
        &self,
        statement: &(impl ToStatement + ?Sized),
        with: Parameters<'_>,
    ) -> Result<Vec<Row>> {
        patiently(self.client.query(statement, with)).await
    }

    pub async fn query_one(
        &self,
        statement: &(impl ToStatement + ?Sized),
        with: Parameters<'_>,
    ) -> Result<Row> {
        patiently(self.client.query_one(statement, with)).await
    }

    /// The socket is read no faster than the rows are taken.
    pub async fn stream(&self, statement: &Statement, with: Parameters<'_>) -> Result<RowStream> {
        patiently(self.client.query_raw(statement, with.iter().copied())).await
    }
}

pub async fn patiently<T>(
    answer: impl Future<Output = std::result::Result<T, tokio_postgres::Error>>,
) -> Result<T> {
    Ok(timeout(PATIENCE, answer).await.map_err(|_| Error::Silent(PATIENCE))??)
}
