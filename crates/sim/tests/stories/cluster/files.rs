//! A replica's files, without any Raft. Their format is public.

use std::sync::Arc;

use waybill_journal::replica::{self, Ballot, Contents, Incoming, Opened, Order};
use waybill_journal::{Error, LogEntry};
use waybill_model::cluster::{Lineage, Member, Membership, ReplicaId, Roster};
use waybill_model::{Batch, Change, LogIndex};
use waybill_sim::{Fault, Folder, Machine};

use crate::format::dump;
use crate::scenario::options;

const LINEAGE: Lineage = Lineage(0x1122);

fn open(machine: &Machine) -> Opened {
    replica::open(machine.disk(Folder::Journal), machine.disk(Folder::Spill), &options(1)).unwrap()
}

/// It has a batch of `term` after its first, which is not committed.
fn founder(term: u64) -> (Machine, Opened) {
    let mut roster = Roster::of(["a:1".into(), "b:1".into()]);
    roster.seats[1].is_drained = true;
    let member =
        |id, node: &str| Member { id: ReplicaId(id), node: node.into(), is_voter: id == 7 };
    let membership =
        Membership { lineage: LINEAGE, roster, members: vec![member(7, "a:1"), member(8, "b:1")] };
    let machine = Machine::new(0, 1 << 30);
    replica::found(machine.disk(Folder::Journal), &options(0), ReplicaId(7), Arc::new(membership))
        .unwrap();
    let mut opened = open(&machine);
    write(&mut opened, term, true).unwrap();
    (machine, opened)
}

fn write(replica: &mut Opened, term: u64, has_batch: bool) -> Result<(), Error> {
    let ballot =
        Ballot { term, lineage: Some(LINEAGE), vote: Some(ReplicaId(7)), ..replica.ballot };
    let entry = LogEntry::new(term, &Batch::of(LogIndex(2), [Change::Started]));
    let entries = has_batch.then_some(entry).into_iter().collect();
    replica.writer.handle_order(Order {
        ticket: term,
        ballot: Some(ballot),
        entries,
        ..Order::default()
    });
    replica.writer.step().map(drop)
}

/// A machine in term 2, with a whole copy that is ready to be installed.
fn receiver_from(sender: &Opened) -> Machine {
    let machine = Machine::new(0, 1 << 30);
    write(&mut open(&machine), 2, false).unwrap();
    let mut original = sender.workers.as_ref().unwrap().archive.original().unwrap().unwrap();
    let mut incoming = Incoming::begin(machine.disk(Folder::Journal)).unwrap();
    while !incoming.add(&original.next_piece().unwrap()).unwrap() {}
    machine
}

fn install(machine: &Machine) -> Result<bool, Error> {
    replica::install(machine.disk(Folder::Journal), LINEAGE, 2, 0)
}

/// Kills it one operation later each time, until that leaves the note.
fn interrupted(note: &str, attempt: impl Fn(u64) -> Machine) -> Machine {
    let has_note = |machine: &Machine| machine.read_file(Folder::Journal, note).is_some();
    let machine = (0..30).map(attempt).find(has_note).unwrap();
    machine.restart_after(Fault::Kill);
    machine
}

fn interrupted_truncation() -> Machine {
    interrupted("truncating", |operations| {
        let (machine, mut opened) = founder(2);
        machine.plan(Fault::Kill, operations);
        write(&mut opened, 3, true).unwrap_err();
        machine
    })
}

fn interrupted_install() -> Machine {
    interrupted("installing", |operations| {
        let machine = receiver_from(&founder(2).1);
        machine.plan(Fault::Kill, operations);
        install(&machine).unwrap_err();
        machine
    })
}

fn tail_length(machine: &Machine) -> Option<usize> {
    match open(machine).contents {
        Contents::Shared(position) => Some(position.tail.len()),
        Contents::Blank | Contents::Unshared => None,
    }
}

#[test]
fn a_start_finishes_a_truncation_or_an_install() {
    assert_eq!(tail_length(&interrupted_truncation()), Some(0));
    assert_eq!(tail_length(&interrupted_install()), Some(1));
}

#[test]
fn a_copy_with_batches_of_a_later_term_than_its_sender_led_is_declined() {
    let machine = receiver_from(&founder(3).1);
    assert!(!install(&machine).unwrap());
    assert_eq!(tail_length(&machine), None);
}

#[test]
fn a_replica_is_stored_as_in_the_fixture() {
    let (machine, mut opened) = founder(2);
    let keeper = &mut opened.workers.as_mut().unwrap().keeper;
    while let Some(chore) = opened.writer.poll_chore().unwrap() {
        keeper.handle_chore(chore);
    }
    keeper.finish().unwrap();

    let mut stored =
        ["ballot", "0000000001.log", "checkpoint"].map(|name| dump(&machine, name)).concat();
    stored += &dump(&interrupted_truncation(), "truncating");
    stored += &dump(&interrupted_install(), "installing");
    assert!(stored == include_str!("format_1_replica.txt"), "the files are now:\n{stored}");
}
