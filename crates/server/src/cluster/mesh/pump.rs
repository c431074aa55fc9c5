//! Moving frames over a line in both directions, and noticing when it is dead.
//!
//! TCP would take minutes to notice a partition, and then minutes to notice its end. So each side
//! sends empty frames when it has nothing else, and a line that is silent is given up.

use std::convert::Infallible;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{MissedTickBehavior, interval, timeout};
use waybill_peer::{Line, Reader, Writer};

const KEEPALIVE: Duration = Duration::from_millis(250);
const WRITE_BYTES: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum LineError {
    #[error(transparent)]
    Peer(#[from] waybill_peer::Error),
    #[error("it has closed the connection")]
    Closed,
    #[error("it has not answered for {0:?}")]
    Silent(Duration),
    #[error("it has sent something that this release cannot read: {0}")]
    Unreadable(#[from] postcard::Error),
}

impl LineError {
    /// Whether somebody has to do something about it, unlike a node that is merely down.
    pub fn is_refusal(&self) -> bool {
        use waybill_peer::Error::{Stranger, Tls, TlsOnOneSide, Version, WrongSecret};
        matches!(
            self,
            Self::Peer(Stranger | Version { .. } | TlsOnOneSide { .. } | Tls(_) | WrongSecret)
        )
    }
}

/// Returns why the line ended. `sent` is shown each frame as it leaves the queue.
pub async fn pump<Out: Serialize, In: DeserializeOwned>(
    line: Line,
    patience: Duration,
    outgoing: &mut UnboundedReceiver<Out>,
    sent: impl Fn(&Out),
    mut received: impl FnMut(In),
) -> LineError {
    let (mut reader, mut writer) = line.split();
    let receiving = async {
        loop {
            match receive(&mut reader, patience).await {
                Ok(frame) => received(frame),
                Err(error) => return error,
            }
        }
    };
    tokio::select! {
        error = receiving => error,
        Err(error) = send_all(&mut writer, outgoing, sent) => error,
    }
}

/// A large frame may take as long as it likes, so long as it grows.
pub async fn receive<In: DeserializeOwned>(
    reader: &mut Reader,
    patience: Duration,
) -> Result<In, LineError> {
    loop {
        let frame = match reader.buffered()? {
            Some(frame) => frame,
            None => {
                let before_bytes = reader.unfinished_bytes();
                match timeout(patience, reader.next()).await {
                    Ok(frame) => frame?.ok_or(LineError::Closed)?,
                    Err(_) if reader.unfinished_bytes() > before_bytes => continue,
                    Err(_) => return Err(LineError::Silent(patience)),
                }
            }
        };
        if !frame.is_empty() {
            return Ok(postcard::from_bytes(&frame)?);
        }
    }
}

pub async fn send(writer: &mut Writer, frame: &impl Serialize) -> Result<(), LineError> {
    push(writer, frame)?;
    Ok(writer.flush().await?)
}

fn push(writer: &mut Writer, frame: &impl Serialize) -> Result<(), waybill_peer::Error> {
    writer.push(|out| _ = postcard::to_io(frame, out).expect("writing to memory cannot fail"))
}

async fn send_all<Out: Serialize>(
    writer: &mut Writer,
    outgoing: &mut UnboundedReceiver<Out>,
    sent: impl Fn(&Out),
) -> Result<Infallible, LineError> {
    let mut keepalive = interval(KEEPALIVE);
    keepalive.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let mut next = tokio::select! {
            frame = outgoing.recv() => Some(frame.ok_or(LineError::Closed)?),
            _ = keepalive.tick() => writer.push(|_| ()).map(|()| None)?,
        };
        while let Some(frame) = next {
            sent(&frame);
            push(writer, &frame)?;
            next =
                (writer.unsent_bytes() < WRITE_BYTES).then(|| outgoing.try_recv().ok()).flatten();
        }
        writer.flush().await?;
    }
}
