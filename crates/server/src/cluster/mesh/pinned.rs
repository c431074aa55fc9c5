//! The bytes of one frame of each kind. Nodes of two releases meet in a rolling upgrade, so a line of
//! `pinned.txt` never changes. What the frames carry is pinned where it is defined.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use waybill_cluster::CopyOrder;
use waybill_host::{Input, Mail};
use waybill_model::cluster::{Lineage, ReplicaId, Roster};
use waybill_model::{Client, ConnectionId, LogIndex, Rights, Time};

use super::{Beacon, Deed, Down, Greeting, Post, Purpose, Up};
use crate::cluster::{Amended, Call, JournalReport, NodeReport, Reply, Reseat};
use crate::{
    Answer, BridgeReport, ConnectionFilter, OutboxBacklog, OutboxReport, ParkedRow, Question,
};

const ID: ConnectionId = ConnectionId(7);
const INDEX: LogIndex = LogIndex(9);

fn lines<T: Serialize + DeserializeOwned>(
    name: &str,
    frames: impl IntoIterator<Item = T>,
) -> String {
    let mut lines = String::new();
    for frame in frames {
        let bytes = postcard::to_stdvec(&frame).unwrap();
        assert_eq!(
            postcard::to_stdvec(&postcard::from_bytes::<T>(&bytes).unwrap()).unwrap(),
            bytes
        );
        let hex = String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
        writeln!(lines, "{name} {hex}").unwrap();
    }
    lines
}

fn greetings() -> String {
    let order = CopyOrder {
        node: "b:2".into(),
        to: ReplicaId(3),
        lineage: Lineage(4),
        term: 5,
        is_dispensable: true,
    };
    let purposes = [Purpose::Posts, Purpose::Relay, Purpose::Copy { group: "g".into(), order }];
    lines(
        "Greeting",
        purposes.map(|purpose| Greeting { from: "a:1".into(), to: "b:2".into(), purpose }),
    )
}

fn posts() -> String {
    let beacon = Beacon {
        roster: Some((Lineage(4), Roster::of(["a:1".into()]))),
        takes_clients: true,
        host: "a".into(),
        ports: vec![("p".into(), 1883)],
        caught_up: vec![ReplicaId(2)],
        damaged: vec![ReplicaId(3)],
    };
    lines("Post", [Post::Beacon(Arc::new(beacon)), Post::Busy("g".into())])
}

fn ups() -> String {
    let input = Input { commands: Vec::new(), size_bytes: 1, credit_bytes: 2, arrived: Time(3) };
    let connect = Deed::Connect(Client::in_process("u"), Rights::ALL);
    let deeds = [connect, Deed::Rights(Rights::none()), Deed::Input(input), Deed::Gone];
    let (vhost, ids) = (Some("v".into()), Some(BTreeSet::from([ID])));
    let calls = [
        Call::Ask("g".into(), Question::Totals),
        Call::Flush("g".into()),
        Call::LatestEdition,
        Call::Amend { drafted_on: INDEX, entries: vec![(vec![1], Some(vec![2]))] },
        Call::Reseat(Reseat::Add("a:1".into())),
        Call::Reseat(Reseat::Remove("a:1".into())),
        Call::Reseat(Reseat::Drain("a:1".into(), true)),
        Call::AwaitEdition(INDEX),
        Call::Found("f".into()),
        Call::Report,
        Call::Connections(ConnectionFilter { vhost, user: Some("u".into()), name: None, ids }),
        Call::CountConnections(Some("u".into())),
        Call::CloseConnections(vec![ID], "why".into()),
        Call::Alerts(BTreeSet::from(["v".into()])),
        Call::Bridges,
        Call::Outbox,
    ];
    lines("Up", deeds.map(|deed| Up::Client("g".into(), ID, deed)))
        + &lines("Up", calls.map(|call| Up::Call(8, call)))
}

fn outbox() -> OutboxReport {
    let row = ParkedRow {
        id: 9,
        key: Some("k".into()),
        cause: "c".into(),
        since: Time(10),
        attempts: 11,
    };
    let backlog = OutboxBacklog {
        marker: Some("m".into()),
        is_notified: true,
        waiting: 6,
        lag_millis: 7,
        parked: 8,
        parked_rows: vec![row],
    };
    OutboxReport {
        vhost: "v".into(),
        database: "d".into(),
        table: "t".into(),
        node: None,
        is_standing_by: false,
        down_since: Some(Time(3)),
        problem: Some("p".into()),
        relayed: 4,
        errors: 5,
        backlog: Some(backlog),
    }
}

fn downs() -> String {
    let report = NodeReport {
        version: "1".into(),
        started_at: Time(2),
        process_id: 3,
        why_unready: Some("why".into()),
        connections: 4,
        free_bytes: Some(5),
        journals: vec![JournalReport { vhost: Some("v".into()), status: None }],
    };
    let replies = [
        Reply::Done,
        Reply::Answer(Answer::Exchange(None)),
        Reply::Index(INDEX),
        Reply::Amended(Amended::At(INDEX)),
        Reply::Amended(Amended::Behind(INDEX)),
        Reply::Amended(Amended::Refused("why".into())),
        Reply::Report(Box::new(report)),
        Reply::Connections(Vec::new()),
        Reply::Count(6),
        Reply::Alerts("[]".into()),
        Reply::Bridges(vec![BridgeReport {
            vhost: "v".into(),
            queue: "q".into(),
            pushes: true,
            url: "u".into(),
            node: None,
            is_standing_by: false,
            is_attached: true,
            is_exactly_once: false,
            messages: 3,
            problem: Some("p".into()),
        }]),
        Reply::Outbox(Some(Box::new(outbox()))),
    ];
    let mail = Mail { events: Vec::new(), absorbed_bytes: 1 };
    lines("Down", [Down::Mail("g".into(), ID, mail), Down::Cut("g".into(), ID, "why".into())])
        + &lines("Down", replies.map(|reply| Down::Reply(8, Some(reply))))
}

#[test]
fn frames_keep_their_bytes() {
    let found = [greetings(), posts(), ups(), downs()].concat();
    assert!(found == include_str!("pinned.txt"), "they are now:\n{found}");
}
