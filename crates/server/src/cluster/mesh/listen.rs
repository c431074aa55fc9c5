//! The peer port.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use waybill_model::Quoted;

use super::pump::{LineError, pump};
use super::{Greeting, POSTS_PATIENCE, Post, Purpose, relay};
use crate::Shared;
use crate::cluster::group::Event;
use crate::cluster::{Site, copies};

/// Strangers can hold no more file handles than this. Further ones wait in the kernel's backlog.
const MAX_HANDSHAKES: usize = 24;

pub async fn listen(socket: TcpListener, shared: Arc<Shared>, site: Arc<Site>) {
    let handshakes = Arc::new(Semaphore::new(MAX_HANDSHAKES));
    loop {
        let turn = handshakes.clone().acquire_owned().await.expect("it is never closed");
        match socket.accept().await {
            Ok((stream, address)) => {
                tokio::spawn(serve(stream, address, turn, shared.clone(), site.clone()));
            }
            // A shortage of file handles passes.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

async fn serve(
    stream: TcpStream,
    address: SocketAddr,
    turn: OwnedSemaphorePermit,
    shared: Arc<Shared>,
    site: Arc<Site>,
) {
    let (mesh, groups) = (&site.mesh, &site.groups);
    let accepted = waybill_peer::accept(stream, &mesh.dialler.credentials).await;
    drop(turn);
    let (line, Greeting { from, to, purpose }) = match accepted.map_err(LineError::from) {
        Ok(accepted) => accepted,
        Err(error) if error.is_refusal() => {
            return tracing::warn!("refusing {address} as a peer: {error}");
        }
        Err(error) => return tracing::debug!("{address} has left the peer port: {error}"),
    };
    if to != *site.node() || from == to {
        let (from, to, own) = (Quoted(&from), Quoted(&to), Quoted(site.node()));
        tracing::warn!("refusing node {from}: it takes this node for {to}, but this is {own}");
        // Or it would be back at once, and fill the log.
        return tokio::time::sleep(POSTS_PATIENCE).await;
    }
    let error = match purpose {
        Purpose::Posts => {
            let (_nothing, mut outgoing) = mpsc::unbounded_channel::<()>();
            let received = |post| match post {
                Post::Replica(group, envelope) => {
                    _ = groups.tell(&group, Event::Message(from.clone(), envelope))
                }
                Post::Busy(group) => _ = groups.tell(&group, Event::Busy(from.clone())),
                Post::Beacon(beacon) => mesh.note_beacon(&from, beacon),
            };
            pump(line, POSTS_PATIENCE, &mut outgoing, |()| (), received).await
        }
        Purpose::Relay => relay::serve(line, &shared, groups).await,
        Purpose::Copy { group, order } => {
            return copies::receive(line, groups, &from, &group, order).await;
        }
    };
    match error {
        LineError::Unreadable(_) => tracing::warn!("closing a line from node {from}: {error}"),
        _ => tracing::debug!("a line from node {from} has ended: {error}"),
    }
}
