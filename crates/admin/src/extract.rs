//! A request's path, query and body, with errors that name the field.

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_path_to_error::Segment;

use crate::error::{ApiError, Result};
use crate::upload::{USUAL_MAX_BYTES, Upload};

pub struct Path<T>(pub T);
pub struct Query<T>(pub T);

/// An empty body reads as `{}`. As the last argument, it is read only once the caller has logged in.
pub struct Json<T>(pub T);

/// The path of a list that is served for all virtual hosts, and for one.
#[derive(Deserialize)]
pub struct Scope {
    pub vhost: Option<String>,
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|error| ApiError::bad_request(error.body_text()))
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let query = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs));
        query.map(Self).map_err(name_the_field)
    }
}

impl<T: DeserializeOwned + Send + 'static, S: Send + Sync> FromRequest<S> for Json<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let mut body = Upload::read(request, USUAL_MAX_BYTES, "the most for this route").await?;
        body.decode(|bytes| parse(&bytes)).await.map(Self)
    }
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let body = if body.trim_ascii().is_empty() { b"{}" } else { body };
    // The library would take an array for an object's fields in their order.
    if body.trim_ascii_start().starts_with(b"[") {
        return Err(ApiError::bad_request("expected a JSON object, not an array"));
    }
    let mut reader = serde_json::Deserializer::from_slice(body);
    let value = serde_path_to_error::deserialize(&mut reader).map_err(name_the_field)?;
    reader.end().map_err(ApiError::bad_request).map(|()| value)
}

pub fn name_the_field(error: serde_path_to_error::Error<impl std::fmt::Display>) -> ApiError {
    match error.path().iter().next() {
        None | Some(Segment::Unknown) => ApiError::bad_request(error.inner()),
        Some(_) => ApiError::bad_field(&error.path().to_string(), error.inner()),
    }
}
