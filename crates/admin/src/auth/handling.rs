//! A request is dropped when its client leaves. That must not cut an act in half, or hide its outcome.

use std::pin::Pin;

use axum::response::Response;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::Trail;

/// No socket counts the acts that have lost their client, so they need a bound of their own.
static ORPHANS: Semaphore = Semaphore::const_new(256);

/// Dropped once its act has begun, it goes on as a task.
pub struct Handling {
    rest: Option<Pin<Box<dyn Future<Output = Response> + Send>>>,
    trail: Trail,
}

impl Handling {
    pub fn new(handler: impl Future<Output = Response> + Send + 'static, trail: Trail) -> Self {
        Self { rest: Some(Box::pin(handler)), trail }
    }

    pub async fn finish(mut self) -> Response {
        let response = self.rest.as_mut().expect("it is taken only at the end").await;
        self.rest = None;
        response
    }
}

impl Drop for Handling {
    fn drop(&mut self) {
        if let Some(rest) = self.rest.take().filter(|_| self.trail.has_act())
            && let (Ok(place), Ok(runtime)) = (ORPHANS.try_acquire(), Handle::try_current())
        {
            runtime.spawn(async move {
                let _place = place;
                rest.await;
            });
        }
    }
}
