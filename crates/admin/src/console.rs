//! The web console's files. Their source is in the repository's `console/`.

use axum::Router;
use axum::extract::Path;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use rust_embed::Embed;

/// Shared with WebSocket, whose route hands over whatever asks for no upgrade.
pub const PAGE_PATH: &str = "/";

#[derive(Embed)]
#[folder = "console"]
struct Bundle;

pub fn routes() -> Router {
    Router::new().route("/console/{name}", get(asset))
}

pub fn page(request: &HeaderMap) -> Response {
    file("index.html", "text/html; charset=utf-8", request)
}

async fn asset(Path(name): Path<String>, request: HeaderMap) -> Response {
    let content_type = match name.rsplit_once('.') {
        Some((_, "js")) => "text/javascript; charset=utf-8",
        Some((_, "css")) => "text/css; charset=utf-8",
        Some((_, "svg")) => "image/svg+xml",
        Some((_, "txt")) => "text/plain; charset=utf-8",
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    file(&name, content_type, &request)
}

/// A browser asks each time whether its copy is current, so an upgrade shows at the next load.
fn file(name: &str, content_type: &str, request: &HeaderMap) -> Response {
    let Some(file) = Bundle::get(name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let tag = format!("\"{}\"", BASE64_URL_SAFE_NO_PAD.encode(file.metadata.sha256_hash()));
    let caching = [(ETAG, tag.as_str()), (CACHE_CONTROL, "no-cache")];
    if has_copy(request, &tag) {
        return (StatusCode::NOT_MODIFIED, caching).into_response();
    }
    (caching, [(CONTENT_TYPE, content_type)], file.data).into_response()
}

/// Compares weakly (RFC 9110, section 13.1.2), since a proxy that compresses weakens the tag.
fn has_copy(request: &HeaderMap, tag: &str) -> bool {
    let lists = request.get_all(IF_NONE_MATCH).iter().filter_map(|list| list.to_str().ok());
    let mut offered = lists.flat_map(|list| list.split(',')).map(str::trim);
    offered.any(|offer| offer == "*" || offer.trim_start_matches("W/") == tag)
}
