//! Reading a request's body, within a size and for as long as it keeps coming.

use std::fmt::Display;

use axum::body::HttpBody;
use axum::extract::Request;
use axum::http::StatusCode;
use futures_util::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::blocking::blocking;
use crate::connection::Patience;
use crate::error::{ApiError, Result};

/// What most routes take. Larger bodies are read two at a time.
pub const USUAL_MAX_BYTES: usize = 1 << 20;

/// Many clients read no answer until they have sent their whole body, so this much beyond the limit
/// is read before it is refused.
const MAX_DISCARDED_BYTES: usize = 32 << 20;

/// Below this, decoding takes less time than waking a thread.
const DECODE_IN_PLACE_BYTES: usize = 16 << 10;

static LARGE_TURNS: Semaphore = Semaphore::const_new(2);

pub struct Upload {
    bytes: Vec<u8>,
    _turn: Option<SemaphorePermit<'static>>,
}

impl Upload {
    /// `limit` says where `max_bytes` comes from.
    pub async fn read(request: Request, max_bytes: usize, limit: impl Display) -> Result<Self> {
        let Patience(patience) = *request.extensions().get().expect("each connection has one");
        let too_large = ApiError::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "bad_request",
            format_args!("the request's body has over {max_bytes} bytes, {limit}"),
        );
        let max_read_bytes = max_bytes.saturating_add(MAX_DISCARDED_BYTES);
        let mut pieces = request.into_body().into_data_stream();
        if HttpBody::size_hint(&pieces).lower() > max_read_bytes as u64 {
            return Err(too_large);
        }
        let stalled = |_| {
            let reason = format_args!("no more of the body came in {patience:?} (login_timeout)");
            ApiError::new(StatusCode::REQUEST_TIMEOUT, "timeout", reason)
        };
        let (mut bytes, mut size_bytes, mut turn) = (Vec::new(), 0, None);
        while let Some(piece) = timeout(patience, pieces.next()).await.map_err(stalled)? {
            let piece = piece.map_err(ApiError::bad_request)?;
            size_bytes += piece.len();
            if size_bytes > max_read_bytes {
                break;
            } else if size_bytes > max_bytes {
                (bytes, turn) = (Vec::new(), None);
                continue;
            }
            if size_bytes > USUAL_MAX_BYTES && turn.is_none() {
                turn = Some(LARGE_TURNS.acquire().await.map_err(ApiError::unavailable)?);
            }
            bytes.extend_from_slice(&piece);
        }
        if size_bytes > max_bytes { Err(too_large) } else { Ok(Self { bytes, _turn: turn }) }
    }

    /// Keep the upload for as long as the result, so that it keeps its turn.
    pub async fn decode<T: Send + 'static>(
        &mut self,
        decode: impl FnOnce(Vec<u8>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match std::mem::take(&mut self.bytes) {
            bytes if bytes.len() <= DECODE_IN_PLACE_BYTES => decode(bytes),
            bytes => blocking(move || decode(bytes)).await?,
        }
    }
}
