//! What every answer passes on its way out.

use axum::extract::Request;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, RETRY_AFTER, WWW_AUTHENTICATE,
    X_CONTENT_TYPE_OPTIONS, X_FRAME_OPTIONS,
};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::Response;

use super::Trail;
use super::handling::Handling;

/// Each is added unless the route has set its own.
static HEADERS: [(HeaderName, &str); 7] = [
    (
        CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
         font-src 'self'; connect-src 'self'; manifest-src 'self'; base-uri 'none'; \
         form-action 'self'; frame-ancestors 'none'",
    ),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (X_FRAME_OPTIONS, "DENY"),
    // With `no-referrer`, a browser may hide the console's own `Origin` too.
    (REFERRER_POLICY, "same-origin"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    (HeaderName::from_static("x-robots-tag"), "noindex"),
    (CACHE_CONTROL, "no-store"),
];

pub async fn guard(mut request: Request, next: Next) -> Response {
    let (trail, is_console) = (Trail::default(), is_from_console(request.headers()));
    let (method, uri) = (request.method().clone(), request.uri().clone());
    request.extensions_mut().insert(trail.clone());
    let mut response = Handling::new(next.run(request), trail.clone()).finish().await;
    let status = response.status();
    if status == StatusCode::UNAUTHORIZED && !method.is_safe() {
        trail.note_refusal(format!("{method} {}", uri.path())).await;
    }
    let situational = match status {
        StatusCode::SWITCHING_PROTOCOLS => return response,
        // The console has a form of its own, and this would put the browser's dialog over it.
        StatusCode::UNAUTHORIZED if !is_console => {
            Some((WWW_AUTHENTICATE, r#"Basic realm="Waybill", charset="UTF-8""#))
        }
        StatusCode::TOO_MANY_REQUESTS => Some((RETRY_AFTER, "1")),
        _ => None,
    };
    for (name, value) in HEADERS.iter().cloned().chain(situational) {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub fn is_from_console(headers: &HeaderMap) -> bool {
    headers.get("x-requested-with").is_some_and(|value| value == "waybill-console")
}
