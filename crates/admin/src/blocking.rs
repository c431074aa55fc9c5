//! Work that is too slow for the runtime, whose only thread may also be the engine's.

use tokio::sync::Semaphore;

use crate::error::{ApiError, Result};

/// Two at a time, so that however many ask, they take little memory and few cores.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    static TURNS: Semaphore = Semaphore::const_new(2);
    let turn = TURNS.acquire().await.map_err(ApiError::unavailable)?;
    let work = move || {
        let _turn = turn;
        work()
    };
    tokio::task::spawn_blocking(work).await.map_err(ApiError::unavailable)
}
