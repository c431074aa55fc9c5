//! A request's path, query and body, with errors that name the field.

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{ApiError, Result};

pub struct Path<T>(pub T);
pub struct Query<T>(pub T);

/// An empty body reads as `{}`.
pub struct Json<T>(pub T);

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

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Json<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let body = Bytes::from_request(request, state).await;
        let body = body.map_err(|error| ApiError::new(error.status(), "bad_request", error))?;
        parse(&body).map(Self)
    }
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let mut reader =
        serde_json::Deserializer::from_slice(if body.is_empty() { b"{}" } else { body });
    let value = serde_path_to_error::deserialize(&mut reader).map_err(name_the_field)?;
    reader.end().map_err(ApiError::bad_request).map(|()| value)
}

fn name_the_field(error: serde_path_to_error::Error<impl std::fmt::Display>) -> ApiError {
    match error.path().iter().next() {
        Some(_) => ApiError::bad_field(&error.path().to_string(), error.inner()),
        None => ApiError::bad_request(error.inner()),
    }
}
