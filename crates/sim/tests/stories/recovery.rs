//! One story for each row of the recovery table, in its order, and then salvage.

use waybill_host::Input;
use waybill_journal::{check, salvage};
use waybill_model::{Command, Confirm, Envelope, FormatId, IfUnroutable, MessageBuilder};
use waybill_sim::{Fault, Folder, Machine, Step};

use crate::scenario::{CHANNEL, Scenario, open, options, padded};

const FIRST_LOG: &str = "0000000001.log";
const SECOND_LOG: &str = "0000000002.log";
const BLOCK_BYTES: usize = 4096;

/// The first log has "early" and is sealed. The second has "late". Recovery reads both.
fn two_logs() -> Scenario {
    let mut broker = Scenario::with_queue("jobs");
    broker.paused.push(Step::Keep);
    broker.publish("jobs", "early");
    broker.publish("jobs", &padded("late", 14_000));
    assert_eq!(broker.files(".log"), [FIRST_LOG, SECOND_LOG]);
    broker
}

fn refusal(broker: &Scenario) -> String {
    let refusal = open(&broker.machine, 99).err().expect("the journal is refused").to_string();
    assert!(refusal.contains("waybill check --salvage"), "{refusal}");
    refusal
}

fn erase_from(broker: &Scenario, name: &str, offset: usize) {
    broker.edit_file(name, |bytes| bytes[offset..].fill(0));
}

#[test]
fn a_broken_write_in_a_sealed_log_is_damage() {
    let broker = two_logs();
    broker.damage(FIRST_LOG, "early");
    assert!(refusal(&broker).contains("a write in a sealed log cannot be read"));
}

#[test]
fn a_broken_write_before_a_later_one_is_damage() {
    let mut broker = Scenario::with_queue("jobs");
    broker.publish("jobs", "pay");
    broker.step(Step::Seal);
    broker.damage(FIRST_LOG, "pay");
    assert!(refusal(&broker).contains("later ones show that it was synced"));
}

#[test]
fn a_sealed_log_without_a_next_one_is_damage() {
    let broker = two_logs();
    broker.machine.remove_file(Folder::Journal, SECOND_LOG);
    assert!(
        refusal(&broker).contains("0000000002.log is damaged at offset 0: the file is missing")
    );
}

#[test]
fn a_sealed_log_continues_in_the_next() {
    let mut broker = two_logs();
    broker.crash(Fault::PowerCut);
    assert_eq!(broker.contents("jobs"), ["early again", "late again"]);
}

#[test]
fn an_unsealed_log_before_a_used_one_is_damage() {
    let broker = two_logs();
    erase_from(&broker, FIRST_LOG, 7 * BLOCK_BYTES);
    assert!(refusal(&broker).contains("the next is in use"));
}

#[test]
fn a_log_that_ends_before_the_checkpoint_is_damage() {
    let mut broker = two_logs();
    broker.resume();
    erase_from(&broker, SECOND_LOG, BLOCK_BYTES);
    assert!(refusal(&broker).contains("the log ends before the checkpoint"));
}

#[test]
fn a_broken_last_write_is_a_torn_tail_and_is_set_aside() {
    let mut broker = Scenario::with_queue("jobs");
    ["whole", "broken"].iter().for_each(|body| broker.publish("jobs", body));
    broker.damage(FIRST_LOG, "broken");

    let torn = open(&broker.machine, 99).unwrap().torn_tail.unwrap();
    assert_eq!(torn.copy_path.unwrap(), format!("journal/torn-0000000001-{}", torn.offset));
    broker.crash(Fault::PowerCut);
    assert_eq!(broker.contents("jobs"), ["whole again"]);
}

#[test]
fn a_log_ends_where_no_write_was_begun() {
    let mut broker = Scenario::with_queue("jobs");
    broker.publish("jobs", "pay");
    let journal = open(&broker.machine, 99).unwrap();
    assert_eq!((journal.torn_tail, journal.state.live_messages().len()), (None, 1));
}

#[test]
fn damage_in_an_old_log_ends_the_process_and_salvage_keeps_the_rest() {
    let mut broker = two_logs();
    broker.resume();
    broker.stop();
    broker.damage(FIRST_LOG, "early");
    broker.crash(Fault::PowerCut);
    assert_eq!(broker.contents("jobs"), [""; 0]);
    assert!(broker.exit.as_ref().unwrap().to_string().contains("0000000001.log is damaged"));

    let disk = broker.machine.disk(Folder::Journal);
    assert_eq!(check(disk.clone(), |_, _| {}).unwrap().damage.len(), 1);
    assert_eq!(salvage(disk, &options(99)).unwrap().lost, [("jobs".into(), 1)]);
    broker.crash(Fault::PowerCut);
    assert_eq!(broker.contents("jobs"), ["late again"]);
}

#[test]
fn salvage_keeps_the_queues_whichever_byte_of_the_checkpoints_header_is_flipped() {
    for offset in 0..53 {
        let mut broker = two_logs();
        broker.resume();
        broker.stop();
        broker.edit_file("checkpoint", |bytes| bytes[offset] ^= 4);
        broker.machine.remove_file(Folder::Journal, FIRST_LOG);

        salvage(broker.machine.disk(Folder::Journal), &options(99)).unwrap();
        broker.crash(Fault::PowerCut);
        assert_eq!(broker.contents("jobs"), ["late again"], "at offset {offset}");
    }
}

#[test]
fn zeros_over_the_last_writes_and_their_seal_are_damage_after_a_stop_or_a_quiet_second() {
    for settle in [Scenario::stop, |broker: &mut Scenario| broker.pass_seconds(1)] {
        let mut broker = Scenario::with_queue("jobs");
        broker.publish("jobs", "pay");
        settle(&mut broker);
        erase_from(&broker, FIRST_LOG, 3 * BLOCK_BYTES);
        assert!(refusal(&broker).contains("the log ends before the checkpoint"));
    }
}

#[test]
fn salvage_keeps_the_intact_messages_of_a_write_whose_start_is_gone() {
    let mut broker = Scenario::with_queue("jobs");
    let publish = |body: &str| {
        let mut builder = MessageBuilder::default();
        builder.begin(FormatId::AMQP_0_9_1, b"", b"jobs");
        builder.head(Envelope { persistent: true, ..Envelope::default() }, b"");
        let message = builder.body(padded(body, 5000).as_bytes()).finish();
        Command::Publish {
            channel: CHANNEL,
            message,
            if_unroutable: IfUnroutable::Discard,
            confirm: Confirm::Yes,
            transaction: None,
        }
    };
    broker.pass_seconds(1);
    let commands = vec![publish("hit"), publish("spared")];
    broker.input(broker.producer, Input { commands, ..Input::default() });
    broker.step(Step::Seal);
    broker.edit_file(FIRST_LOG, |bytes| bytes[3 * BLOCK_BYTES..4 * BLOCK_BYTES].fill(0));

    salvage(broker.machine.disk(Folder::Journal), &options(99)).unwrap();
    broker.crash(Fault::PowerCut);
    assert_eq!(broker.contents("jobs"), ["spared again"]);
}

#[test]
fn a_salvage_without_space_for_its_copy_leaves_the_files_as_they_were() {
    let mut broker = Scenario::with_queue("jobs");
    (0..20).for_each(|n| broker.publish("jobs", &padded(n, 10_000)));
    broker.stop();
    broker.machine.fill(100_000);
    let files = broker.machine.files(Folder::Journal);

    assert!(salvage(broker.machine.disk(Folder::Journal), &options(99)).is_err());
    assert!(broker.machine.files(Folder::Journal).iter().all(|file| files.contains(file)));
    broker.machine.remove_filling();
    broker.crash(Fault::PowerCut);
    assert_eq!(broker.contents("jobs").len(), 20);
}

#[test]
fn a_salvage_that_is_killed_and_then_loses_power_still_keeps_everything() {
    let mut source = Scenario::with_queue("jobs");
    (0..3).for_each(|number| source.publish("jobs", &padded(number, 3000)));
    source.stop();
    for operations in 0.. {
        // Each seed has a power cut keep other changes to the directory.
        for seed in 0..12 {
            let machine = Machine::new(seed, 1 << 30);
            for (name, _) in source.machine.files(Folder::Journal) {
                let bytes = source.machine.read_file(Folder::Journal, &name).unwrap();
                machine.write_file(Folder::Journal, &name, bytes);
            }
            let salvage = |seed| salvage(machine.disk(Folder::Journal), &options(seed));
            machine.plan(Fault::Kill, operations);
            if salvage(1).is_ok() {
                return;
            }
            machine.restart_after(Fault::Kill);
            machine.plan(Fault::PowerCut, 3);
            assert!(salvage(2).is_err());
            machine.restart_after(Fault::PowerCut);
            assert_eq!(salvage(3).unwrap().lost, [], "killed after {operations} operations");
        }
    }
}
