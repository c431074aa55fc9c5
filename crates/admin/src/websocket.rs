//! The opening handshake of a WebSocket (RFC 6455, section 4.2), and the choice of its protocol.

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION, UPGRADE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use hyper_util::rt::TokioIo;
use tungstenite::handshake::server::create_response_with_body;
use waybill_server::{Handle, PROTOCOLS, Peer, Protocol, WebSocketRoute};

use crate::{NOT_READY, Origins, console};

/// On these, the subprotocol decides.
const SHARED_PATHS: [&str; 2] = ["/ws", "/"];

struct Choice {
    protocol: &'static Protocol,
    route: &'static WebSocketRoute,
    subprotocol: Option<&'static str>,
}

pub fn routes(broker: Handle, origins: Origins) -> Router {
    let paths = SHARED_PATHS.into_iter().chain(protocols().map(|(_, route)| route.path));
    paths
        .fold(Router::new(), |all, path| all.route(path, get(upgrade)))
        .with_state((broker, origins))
}

async fn upgrade(
    State((broker, origins)): State<(Handle, Origins)>,
    Extension(mut peer): Extension<Peer>,
    request: Request,
) -> Response {
    if request.uri().path() == console::PAGE_PATH && !request.headers().contains_key(UPGRADE) {
        return console::page(request.headers());
    }
    let mut response = match create_response_with_body(&request, Body::empty) {
        Ok(response) => response,
        Err(cause) => {
            let wanted = [(UPGRADE, "websocket"), (SEC_WEBSOCKET_VERSION, "13")];
            return (StatusCode::UPGRADE_REQUIRED, wanted, format!("{cause}\n")).into_response();
        }
    };
    let path = request.uri().path();
    let Some(Choice { protocol, route, subprotocol }) = choose(path, request.headers()) else {
        let known: Vec<_> = served_at(path).flat_map(|(_, at)| at.subprotocols).copied().collect();
        let complaint = format!("the subprotocol must be one of {}\n", known.join(", "));
        return (StatusCode::BAD_REQUEST, complaint).into_response();
    };
    if !broker.is_running() {
        return NOT_READY.into_response();
    }
    if let Some(name) = subprotocol {
        response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(name));
    }
    let rights = origins.rights(request.headers());
    peer.note_page(rights.to_address, rights.to_certificate);
    let upgraded = hyper::upgrade::on(request);
    tokio::spawn(async move {
        if let Ok(io) = upgraded.await {
            broker.serve_websocket(protocol, route, TokioIo::new(io), peer);
        }
    });
    response
}

fn choose(path: &str, headers: &HeaderMap) -> Option<Choice> {
    let lists =
        headers.get_all(SEC_WEBSOCKET_PROTOCOL).iter().filter_map(|list| list.to_str().ok());
    let offered: Vec<_> =
        lists.flat_map(|list| list.split(',')).map(str::trim).filter(|s| !s.is_empty()).collect();
    served_at(path).find_map(|(protocol, route)| {
        let subprotocol = route.subprotocols.iter().copied().find(|name| offered.contains(name));
        let is_implied = offered.is_empty() && (route.path == path || route.is_default);
        (subprotocol.is_some() || is_implied).then_some(Choice { protocol, route, subprotocol })
    })
}

fn protocols() -> impl Iterator<Item = (&'static Protocol, &'static WebSocketRoute)> {
    PROTOCOLS.iter().filter_map(|protocol| Some((protocol, protocol.websocket.as_ref()?)))
}

fn served_at(path: &str) -> impl Iterator<Item = (&'static Protocol, &'static WebSocketRoute)> {
    protocols().filter(move |(_, route)| route.path == path || SHARED_PATHS.contains(&path))
}
