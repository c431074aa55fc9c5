//! Nodes that come back without what they had.

use waybill_cluster::Standing;
use waybill_sim::{Fault, Folder, Machine, Reached};

use super::{MOMENT, SECOND, Story};
use crate::scenario::padded;

fn flip_a_bit_of(text: &str, machine: &Machine) {
    for (name, _) in machine.files(Folder::Journal) {
        let mut bytes = machine.read_file(Folder::Journal, &name).unwrap();
        if let Some(offset) = bytes.windows(text.len()).position(|found| found == text.as_bytes()) {
            bytes[offset] ^= 1;
            return machine.write_file(Folder::Journal, &name, bytes);
        }
    }
    panic!("no file has {text}");
}

#[test]
fn a_wiped_node_takes_its_seat_again_under_a_new_id() {
    let mut story = Story::of(3);
    let (leader, id) = (story.leader(), story.id(story.leader()));
    story.publish("resize");
    story.wipe(leader);

    story.heal();
    assert_ne!(story.id(leader), id);
    assert_eq!(story.agreed(), ["resize"]);
}

#[test]
fn two_wiped_nodes_wait_until_the_operator_starts_over_from_the_third() {
    let mut story = Story::of(3);
    story.publish("resize");
    story.wipe(0);
    story.wipe(1);
    story.pass(10 * SECOND);
    assert_eq!([story.standing(0), story.standing(1)], [Standing::Blank; 2]);
    assert_eq!(story.serving(), None);

    story.start_over_from(2, None).unwrap();
    assert_eq!(story.agreed(), ["resize"]);
}

#[test]
fn a_copy_from_before_the_start_over_is_left_alone() {
    let mut story = Story::of(3);
    story.start_over_from(0, Some(2)).unwrap();
    story.wait_for("no node serves", |it| it.serving().is_some());
    assert!(story.publish("resize"));

    let leader = story.leader();
    story.wait_for("no stranger is seen", |it| it.status(leader).unwrap().strangers.len() == 1);
    let lineage = |node| story.status(node).unwrap().membership.unwrap().lineage;
    assert_ne!(lineage(2), lineage(leader));
}

#[test]
fn a_node_without_its_ballot_gives_up_its_journal() {
    let mut story = Story::of(3);
    let [_, follower, _] = story.cast();
    let id = story.id(follower);
    story.publish("resize");
    story.tamper(follower, |machine| machine.remove_file(Folder::Journal, "ballot"));

    story.heal();
    assert_ne!(story.id(follower), id);
    assert_eq!(story.agreed(), ["resize"]);
}

#[test]
fn a_disk_that_went_back_in_time_is_disowned() {
    let mut story = Story::of(3);
    let [_, follower, _] = story.cast();
    let (id, machine) = (story.id(follower), story.machine(follower).clone());
    let read = |(name, _): (String, _)| (machine.read_file(Folder::Journal, &name).unwrap(), name);
    let earlier: Vec<_> = machine.files(Folder::Journal).into_iter().map(read).collect();
    story.publish("resize");
    story.tamper(follower, |machine| {
        machine
            .files(Folder::Journal)
            .iter()
            .for_each(|it| machine.remove_file(Folder::Journal, &it.0));
        earlier
            .into_iter()
            .for_each(|(bytes, name)| machine.write_file(Folder::Journal, &name, bytes));
    });

    story.heal();
    assert_eq!(story.tally.count(Reached::RuinedAtStart), 0);
    assert_ne!(story.id(follower), id);
    assert_eq!(story.agreed(), ["resize"]);
}

/// Returns the leader, a follower that is up to date, and one with no room for the copy that it needs.
fn cramp_a_follower(story: &mut Story) -> [usize; 3] {
    let cast @ [_, _, behind] = story.cast();
    (0..40).for_each(|number| assert!(story.publish(&padded(number, 20_000))));
    story.switch_off(behind);
    story.pass(2 * SECOND);
    (40..100).for_each(|number| assert!(story.publish(&number.to_string())));
    story.pass(5 * SECOND);
    story.fill_disk(behind, 900 << 10, 600 * SECOND);
    cast
}

#[test]
fn a_journal_that_is_in_the_way_of_its_copy_is_given_up() {
    let mut story = Story::of(3);
    let [_, _, behind] = cramp_a_follower(&mut story);
    story.switch_on(behind);
    story.pass(5 * SECOND);
    let id = story.id(behind);
    assert!(story.tally.count(Reached::CopyMetFullDisk) > 0 && !story.is_whole());

    story.heal();
    assert_ne!(story.id(behind), id);
    assert_eq!(story.agreed().len(), 100);
}

#[test]
fn a_journal_in_the_way_of_its_copy_stays_while_the_majority_needs_its_vote() {
    let mut story = Story::of(3);
    let [_, other, behind] = cramp_a_follower(&mut story);
    story.switch_on(behind);
    story.pass(SECOND);
    story.switch_off(other);

    story.pass(30 * SECOND);
    assert!(story.tally.count(Reached::CopyMetFullDisk) > 15);
    assert_eq!(story.standing(behind), Standing::Follower);
}

#[test]
fn damage_to_the_last_batch_before_a_crash_is_no_torn_tail_after_the_next_start() {
    let mut story = Story::of(3);
    let [leader, follower, other] = story.cast();
    // Nothing is committed, so neither a commit mark nor a checkpoint vouches for the batch.
    story.switch_off(other);
    story.cut_link(follower, leader, 10 * SECOND);
    story.send_message("resize");
    story.pass(MOMENT / 5);
    story.crash(follower, Fault::Kill);
    story.pass(MOMENT);

    story.tamper(follower, |machine| flip_a_bit_of("resize", machine));
    story.pass(MOMENT);
    assert_eq!(story.standing(follower), Standing::Ruined);
}
