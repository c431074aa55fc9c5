//! The size of the disk that holds the data directory.

use waybill_server::Running;

use crate::error::{ApiError, Result};

#[derive(Clone, Copy)]
pub struct Space {
    pub free_bytes: u64,
    pub total_bytes: u64,
}

pub async fn space(broker: &Running) -> Result<Space> {
    let path = broker.data_dir().path();
    let asked = tokio::task::spawn_blocking(move || rustix::fs::statvfs(path)).await;
    let disk = asked.map_err(ApiError::unavailable)?.map_err(|error| {
        ApiError::unavailable(format_args!("cannot measure the data directory's disk: {error}"))
    })?;
    Ok(Space {
        free_bytes: disk.f_bavail.saturating_mul(disk.f_frsize),
        total_bytes: disk.f_blocks.saturating_mul(disk.f_frsize),
    })
}
