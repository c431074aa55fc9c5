//! What a line carries, and what it makes of damage.

mod support;

use support::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy};
use tokio::task::yield_now;
use tokio::{join, select};
use waybill_peer::{Credentials, Error, Line, Reader, Writer};

/// The dialer's hello, proof and greeting.
const HANDSHAKE_BYTES: usize = HELLO_BYTES + 32 + 12 + 7;

async fn one_way(credentials: Credentials) -> (Writer, Reader) {
    let [dialer, listener] = meet(&credentials, &credentials).await.map(Result::unwrap);
    (dialer.split().1, listener.split().0)
}

fn push(writer: &mut Writer, payload: &[u8]) {
    writer.push(|out| out.extend_from_slice(payload)).unwrap();
}

/// What arrives of one frame, through a relay that changes its 12 + 7 bytes and then closes.
async fn tampered(change: impl FnOnce(&mut Vec<u8>)) -> Result<Option<bytes::Bytes>, Error> {
    let (relay, node, ours) = (Port::open().await, Port::open().await, plain(SECRET));
    let relaying = async {
        let (mut near, mut far) = (relay.socket().await, node.connect().await);
        let ((mut from_near, mut to_near), (mut from_far, mut to_far)) =
            (near.split(), far.split());
        let onwards = async {
            let mut handshake = (&mut from_near).take(HANDSHAKE_BYTES as u64);
            copy(&mut handshake, &mut to_far).await.unwrap();
            let mut frame = vec![0; 12 + 7];
            from_near.read_exact(&mut frame).await.unwrap();
            change(&mut frame);
            to_far.write_all(&frame).await.unwrap();
            to_far.shutdown().await.unwrap();
        };
        let _ = join!(onwards, copy(&mut from_far, &mut to_near));
    };
    let sending = async {
        let (_, mut writer) = relay.dial(&ours).await.unwrap().split();
        push(&mut writer, b"payload");
        writer.flush().await.unwrap();
    };
    let receiving = async { node.accept(&ours).await.unwrap().split().0.next().await };
    join!(receiving, sending, relaying).0
}

#[tokio::test]
async fn frames_of_any_size_arrive_in_order_in_both_directions() {
    let payloads = [0, 1, 300 << 10, 5, 9 << 20, 0, 70_000]
        .map(|size_bytes| Vec::from_iter((0..size_bytes).map(|at: usize| (at % 251) as u8)));
    let converse = async |line: Result<Line, Error>| {
        let (mut reader, mut writer) = line.unwrap().split();
        payloads.iter().for_each(|payload| push(&mut writer, payload));
        let (closed, ()) = join!(writer.close(), async {
            for payload in &payloads {
                assert!(reader.next().await.unwrap().unwrap() == payload);
            }
            assert_eq!(reader.next().await.unwrap(), None);
        });
        closed.unwrap();
    };
    for credentials in [plain(SECRET), with_tls(SECRET)] {
        let [dialer, listener] = meet(&credentials, &credentials).await;
        join!(converse(dialer), converse(listener));
    }
}

#[tokio::test]
async fn frames_that_came_together_are_slices_of_one_read() {
    let (mut writer, mut reader) = one_way(plain(SECRET)).await;
    push(&mut writer, b"one");
    push(&mut writer, b"two");
    assert_eq!((writer.unsent_bytes(), reader.buffered().unwrap()), (30, None));
    writer.flush().await.unwrap();

    let one = reader.next().await.unwrap().unwrap();
    let two = reader.buffered().unwrap().unwrap();
    assert_eq!([&one[..], &two[..]], [b"one", b"two"]);
    assert_eq!(two.as_ptr().addr() - one.as_ptr().addr(), 15);
    assert_eq!(reader.buffered().unwrap(), None);
}

#[tokio::test]
async fn cancelling_a_read_or_a_flush_loses_nothing() {
    for credentials in [plain(SECRET), with_tls(SECRET)] {
        let (mut writer, mut reader) = one_way(credentials).await;
        let (payload, mut cancellations) = (vec![7; 32 << 20], 0);
        push(&mut writer, &payload);
        let frame = loop {
            select! {
                biased;
                frame = reader.next() => break frame.unwrap().unwrap(),
                Err(error) = writer.flush() => panic!("{error}"),
                () = yield_now() => cancellations += 1,
            }
        };
        assert!(frame == payload && cancellations > 1);
    }
}

#[tokio::test]
async fn a_node_that_is_gone_ends_the_line() {
    for credentials in [plain(SECRET), with_tls(SECRET)] {
        let (writer, mut reader) = one_way(credentials).await;
        drop(writer);
        assert_eq!(reader.next().await.unwrap(), None);
    }
}

#[tokio::test]
async fn a_frame_that_is_damaged_or_cut_anywhere_is_an_error() {
    assert_eq!(tampered(|_| {}).await.unwrap().unwrap(), "payload");
    for at in 0..12 + 7 {
        assert!(matches!(tampered(|frame| frame[at] ^= 0x10).await, Err(Error::Damaged)), "{at}");
    }
    for at in 1..12 + 7 {
        assert!(matches!(tampered(|frame| frame.truncate(at)).await, Err(Error::Closed)), "{at}");
    }
}

#[tokio::test]
async fn an_oversized_length_is_refused_before_its_payload_comes() {
    let checksum = crc32c::crc32c(&[0xFF; 4]).to_le_bytes();
    let arrived = tampered(|frame| *frame = [[0xFF; 4], checksum, [0; 4]].concat()).await;
    assert!(matches!(arrived, Err(Error::FrameTooLarge { size_bytes: 0xFFFF_FFFF, .. })));
}

#[tokio::test]
async fn each_end_keeps_to_its_own_bound() {
    let [dialer, listener] = meet(&plain(SECRET), &plain(SECRET)).await.map(Result::unwrap);
    let (_, mut writer) = dialer.with_max_frame_bytes(5).split();
    let (mut reader, _) = listener.with_max_frame_bytes(4).split();
    let refusal = failure(writer.push(|out| out.extend([0; 6])));
    assert_eq!(refusal.to_string(), "a frame of 6 bytes is too large: the limit is 5");

    push(&mut writer, b"four");
    push(&mut writer, b"five!");
    writer.flush().await.unwrap();
    assert_eq!(reader.next().await.unwrap().unwrap(), "four");
    assert!(matches!(
        reader.next().await,
        Err(Error::FrameTooLarge { size_bytes: 5, limit_bytes: 4 })
    ));
}
