//! Streaming a journal's files from its leader to a node that needs them. Both go on with their
//! other work meanwhile.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use waybill_cluster::CopyOrder;
use waybill_journal::Archive;
use waybill_journal::replica::{Incoming, Piece};
use waybill_model::cluster::Node;
use waybill_peer::{Line, Reader};

use super::group::{Event, Group, Groups};
use super::mesh::{self, Dialler, GroupName, LineError, Purpose};
use crate::off_runtime;
use crate::virtual_host::post;

/// For one piece, which may have to wait until a whole segment has been verified.
const PATIENCE: Duration = Duration::from_secs(20);

/// For the receiver to read through the copy's newest logs, and then its own.
const INSTALL_PATIENCE: Duration = Duration::from_secs(300);

#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error(transparent)]
    Line(#[from] LineError),
    #[error(transparent)]
    Journal(#[from] waybill_journal::Error),
    #[error("the node does not want it now")]
    Unwanted,
}

pub async fn send(
    dialler: &Dialler,
    group: &Group,
    archive: Archive,
    order: &CopyOrder,
) -> Result<(), CopyError> {
    let purpose = Purpose::Copy { group: group.name.clone(), order: order.clone() };
    let (mut reader, mut writer) = dialler.dial(&order.node, purpose).await?.split();
    if !mesh::receive(&mut reader, PATIENCE).await? {
        return Err(CopyError::Unwanted);
    }
    let mut original = loop {
        let archive = archive.clone();
        match off_runtime(move || archive.original()).await? {
            Some(original) => break original,
            None => sleep(Duration::from_millis(5)).await,
        }
    };
    tracing::info!(
        "sending {} to node {}: up to {} bytes",
        group.title(),
        order.node,
        original.size_bytes()
    );
    loop {
        let piece;
        (piece, original) = off_runtime(move || (original.next_piece(), original)).await;
        let piece = piece?;
        let sending = timeout(PATIENCE, mesh::send(&mut writer, &piece));
        sending.await.map_err(|_| LineError::Silent(PATIENCE))??;
        if matches!(piece, Piece::End) {
            let is_installed: bool = mesh::receive(&mut reader, INSTALL_PATIENCE).await?;
            return is_installed.then_some(()).ok_or(CopyError::Unwanted);
        }
    }
}

pub async fn receive(line: Line, groups: &Groups, from: &Node, name: &GroupName, order: CopyOrder) {
    let Some(group) = groups.get(name) else { return };
    match receive_into(&group, line, order).await {
        Ok(()) => tracing::info!("has a copy of {} from node {from}", group.title()),
        Err(CopyError::Unwanted) => {}
        Err(error) => {
            tracing::warn!("cannot take a copy of {} from node {from}: {error}", group.title())
        }
    }
}

async fn receive_into(group: &Arc<Group>, line: Line, order: CopyOrder) -> Result<(), CopyError> {
    let (mut reader, mut writer) = line.split();
    let turn = group.copy_turn.try_lock();
    let is_wanted =
        turn.is_ok() && ask(group, |answer| Event::CopyOffered(order.clone(), answer)).await;
    mesh::send(&mut writer, &is_wanted).await?;
    if !is_wanted {
        return Err(CopyError::Unwanted);
    }
    let disk = group.disk.clone();
    let mut incoming = Some(off_runtime(move || Incoming::begin(disk)).await?);
    if let Err(error) = receive_pieces(&mut reader, &mut incoming).await {
        off_runtime(move || incoming.map(Incoming::discard)).await.transpose()?;
        if matches!(&error, CopyError::Journal(error) if error.is_disk_full()) {
            post(&group.events, Event::CopyWithoutRoom(order));
        }
        return Err(error);
    }
    let is_installed = ask(group, |answer| Event::CopyArrived(order, answer)).await;
    mesh::send(&mut writer, &is_installed).await?;
    is_installed.then_some(()).ok_or(CopyError::Unwanted)
}

async fn receive_pieces(reader: &mut Reader, slot: &mut Option<Incoming>) -> Result<(), CopyError> {
    loop {
        let piece: Piece = mesh::receive(reader, PATIENCE).await?;
        let mut incoming = slot.take().expect("it is put back below");
        let is_whole;
        (is_whole, *slot) = off_runtime(move || (incoming.add(&piece), Some(incoming))).await;
        if is_whole? {
            return Ok(());
        }
    }
}

async fn ask(group: &Group, event: impl FnOnce(oneshot::Sender<bool>) -> Event) -> bool {
    let (answer, answered) = oneshot::channel();
    post(&group.events, event(answer));
    answered.await.unwrap_or(false)
}
