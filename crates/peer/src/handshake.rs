//! From a socket to a line.
//!
//! ```text
//! dialer                  listener
//! hello          ─▶
//!                ◀─       hello
//!        TLS, if both use it
//! proof          ─▶
//!                ◀─       verdict, and proof if the dialer's was right
//! ```
//!
//! A proof is an HMAC of its maker's role, both hellos, and a value that only the two ends of one TLS
//! session share. The dialer's comes first, so a stranger who calls gets nothing to try guesses against.

use tokio::io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::credentials::{PROOF_BYTES, Role};
use crate::hello::{Hello, read_array};
use crate::{Credentials, Error, Line};

/// What is read of a dialer before it has proved itself. With TLS it needs about half of this.
const MAX_UNPROVEN_DIALER_BYTES: u64 = 768;

/// The same of a listener, which sends its certificates.
const MAX_UNPROVEN_LISTENER_BYTES: u64 = 64 << 10;

const REFUSED: u8 = 0;
const ADMITTED: u8 = 1;

pub async fn perform(
    socket: TcpStream,
    credentials: &Credentials,
    role: Role,
) -> Result<Line, Error> {
    socket.set_nodelay(true)?;
    let (source, sink) = socket.into_split();
    let allowed_bytes = match role {
        Role::Dialer => MAX_UNPROVEN_LISTENER_BYTES,
        Role::Listener => MAX_UNPROVEN_DIALER_BYTES,
    };
    let mut socket = io::join(source.take(allowed_bytes), sink);
    let (version, mut transcript) = exchange_hellos(&mut socket, credentials, role).await?;

    let Some(tls) = &credentials.tls else {
        exchange_proofs(&mut socket, credentials, role, &transcript).await?;
        let (source, sink) = socket.into_inner();
        return Ok(Line::new(Box::new(source.into_inner()), Box::new(sink), version));
    };
    let (mut stream, binding) = tls.secure(socket, role).await.map_err(Error::Tls)?;
    transcript.extend(binding);
    exchange_proofs(&mut stream, credentials, role, &transcript).await?;
    stream.get_mut().0.reader_mut().set_limit(u64::MAX);
    let (source, sink) = io::split(stream);
    Ok(Line::new(Box::new(source), Box::new(sink), version))
}

/// Returns the version to speak, and the two hellos.
async fn exchange_hellos(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    credentials: &Credentials,
    role: Role,
) -> Result<(u16, Vec<u8>), Error> {
    let ours = Hello::new(credentials.tls.is_some())?;
    match role {
        Role::Dialer => {
            send(stream, &ours.encode()).await?;
            let theirs = Hello::read(stream).await?;
            Ok((ours.agree_with(&theirs)?, [ours.encode(), theirs.encode()].concat()))
        }
        Role::Listener => {
            let theirs = Hello::read(stream).await?;
            // Also to a node that does not fit, so that both can say why.
            send(stream, &ours.encode()).await?;
            Ok((ours.agree_with(&theirs)?, [theirs.encode(), ours.encode()].concat()))
        }
    }
}

async fn exchange_proofs(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    credentials: &Credentials,
    role: Role,
    transcript: &[u8],
) -> Result<(), Error> {
    let ours = credentials.prove(role, transcript);
    let is_proof =
        |of: Role, theirs: [u8; PROOF_BYTES]| credentials.is_proof(of, transcript, &theirs);
    match role {
        Role::Dialer => {
            send(stream, ours.as_ref()).await?;
            let is_admitted = stream.read_u8().await? == ADMITTED;
            if is_admitted && is_proof(Role::Listener, read_array(stream).await?) {
                return Ok(());
            }
        }
        Role::Listener => {
            if is_proof(Role::Dialer, read_array(stream).await?) {
                return Ok(send(stream, &[&[ADMITTED], ours.as_ref()].concat()).await?);
            }
            // The wrong proof is the thing to report, whether or not its sender is still there.
            let _ = send(stream, &[REFUSED]).await;
        }
    }
    Err(Error::WrongSecret)
}

async fn send(sink: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    sink.write_all(bytes).await?;
    sink.flush().await
}
