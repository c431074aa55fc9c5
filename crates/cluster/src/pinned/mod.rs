//! The bytes of all that replicas send. Nodes of two releases meet in a rolling upgrade, so a line of
//! `bytes.txt` never changes. A new variant adds one.

use std::fmt::Debug;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use waybill_journal::LogEntry;
use waybill_journal::replica::{Keep, Piece};
use waybill_model::cluster::{Lineage, Member, Membership, ReplicaId, Roster};
use waybill_model::{Batch, Change, DiskRoom, LogIndex};

use crate::message::{Body, Echo, Pulse, Round, Sender, Step};
use crate::{CopyOrder, Envelope, MemberStatus, Standing, Status, Uptime};

fn line<T: Debug + Serialize + DeserializeOwned>(name: &str, example: &T) -> String {
    let bytes = postcard::to_stdvec(example).unwrap();
    let read: T = postcard::from_bytes(&bytes).unwrap();
    assert_eq!(format!("{read:?}"), format!("{example:?}"));
    format!("{name} {}\n", String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))))
}

/// The examples are one of each variant.
fn variants<T: Debug + Serialize + DeserializeOwned>(kind: &str, examples: &[T]) -> String {
    // A variant that exists would be read, or would lack its fields.
    let next = postcard::from_bytes::<T>(&[examples.len() as u8]).err();
    assert_eq!(next, Some(postcard::Error::SerdeDeCustom), "{kind} lacks an example");
    let named = |example: &T| {
        let shown = format!("{example:?}");
        line(&format!("{kind}::{}", shown.split([' ', '(']).next().unwrap()), example)
    };
    examples.iter().map(named).collect()
}

fn steps() -> [Step; 8] {
    let (committed, sent_at) = (LogIndex(4), Uptime::from_millis(1500));
    let entries = vec![LogEntry::new(3, &Batch::of(LogIndex(6), [Change::Started]))];
    let keep = Keep { for_absent: LogIndex(1), for_behind: LogIndex(2) };
    let room = Some(DiskRoom { new_bytes: 8, moved_bytes: 9 });
    [
        Step::Append { follows: (LogIndex(5), 2), committed, entries },
        Step::Appended { last: LogIndex(6), committed },
        Step::Rejected { follows: LogIndex(7), hint: (LogIndex(5), 2), committed },
        Step::Heartbeat { committed, pulse: Pulse { sent_at, keep } },
        Step::Alive { committed, echo: Echo { sent_at, room, is_stopping: true } },
        Step::Canvass { round: Round::Election, last: (LogIndex(6), 3), committed: (committed, 2) },
        Step::Vote { round: Round::Trial, is_granted: true, committed: (committed, 2) },
        Step::TakeOver,
    ]
}

fn status() -> Status {
    let (id, roster) = (ReplicaId(7), Roster::of(["a:1".into()]));
    let members = vec![Member { id, node: "a:1".into(), is_voter: true }];
    let member = MemberStatus {
        id,
        node: "a:1".into(),
        is_voter: true,
        is_live: false,
        is_caught_up: true,
        is_being_copied_to: false,
        synced: LogIndex(5),
    };
    Status {
        id,
        standing: Standing::Leader,
        term: 3,
        leader: Some("a:1".into()),
        committed: LogIndex(4),
        last: LogIndex(6),
        membership: Some(Arc::new(Membership { lineage: Lineage(9), roster, members })),
        members: vec![member],
        strangers: vec!["b:1".into()],
        room: Some(DiskRoom { new_bytes: 8, moved_bytes: 9 }),
    }
}

#[test]
fn what_travels_has_its_pinned_bytes() {
    use Standing::*;
    let (id, lineage) = (ReplicaId(7), Lineage(9));
    let from = Sender { id, lineage: Some(lineage), is_unshared: true, is_fresh: false };
    let file = Piece::File { name: "checkpoint".into(), size_bytes: 300 };
    let found = [
        line("Envelope", &Envelope { from, to: Some(ReplicaId(8)), body: Body::Here }),
        variants("Body", &[Body::Who, Body::Here, Body::Raft { term: 3, step: Step::TakeOver }]),
        variants("Step", &steps()),
        variants("Round", &[Round::Trial, Round::Election, Round::Handover]),
        line("Status", &status()),
        variants("Standing", &[Blank, Ruined, Unshared, Learner, Follower, Candidate, Leader]),
        line(
            "CopyOrder",
            &CopyOrder { node: "b:1".into(), to: id, lineage, term: 3, is_dispensable: true },
        ),
        variants("Piece", &[file, Piece::Bytes("abc".into()), Piece::End]),
    ]
    .concat();
    assert!(found == include_str!("bytes.txt"), "the bytes are now:\n{found}");
}
