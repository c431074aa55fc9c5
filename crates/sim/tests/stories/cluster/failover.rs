//! Leaders that die, are cut off, are slow or hand over.

use waybill_cluster::Standing;
use waybill_sim::Reached;

use super::{SECOND, Story};

#[test]
fn a_confirmed_message_outlives_its_leader() {
    let mut story = Story::of(3);
    let leader = story.leader();
    assert!(story.publish("resize"));
    story.switch_off(leader);

    story.wait_for_successor(leader);
    assert_eq!(story.consume(), ["resize again"]);
}

#[test]
fn a_leader_that_is_alone_confirms_nothing_and_its_tail_is_cut_off() {
    let mut story = Story::of(3);
    let leader = story.leader();
    story.isolate(&[leader], 3 * SECOND);
    assert!(!story.publish("unheard"));

    story.wait_for_successor(leader);
    assert!(story.publish("heard"));
    story.heal();
    assert_eq!(story.tally.count(Reached::Truncation), 1);
    assert_eq!(story.agreed(), ["heard"]);
}

#[test]
fn five_nodes_confirm_with_three_and_not_with_two() {
    let mut story = Story::of(5);
    let others: Vec<_> = (0..5).filter(|&node| node != story.leader()).collect();
    story.switch_off(others[0]);
    story.switch_off(others[1]);
    assert!(story.publish("three"));

    story.switch_off(others[2]);
    assert!(!story.publish("two"));
}

#[test]
fn a_follower_that_was_cut_off_comes_back_without_an_election() {
    let mut story = Story::of(3);
    let [_, follower, _] = story.cast();
    story.isolate(&[follower], 5 * SECOND);
    story.pass(4 * SECOND);
    assert_eq!(story.standing(follower), Standing::Candidate);

    story.pass(3 * SECOND);
    assert_eq!(story.standing(follower), Standing::Follower);
    assert_eq!(story.tally.count(Reached::Election), 1);
}

#[test]
fn a_handover_flags_only_what_was_delivered() {
    let mut story = Story::of(3);
    let [leader, next, last] = story.cast();
    story.publish("resize");
    story.hand_over(leader, Some(next)).unwrap();
    story.wait_for_successor(leader);
    assert_eq!((story.leader(), story.consume()), (next, vec!["resize".into()]));

    story.hand_over(next, Some(last)).unwrap();
    story.wait_for_successor(next);
    assert_eq!((story.leader(), story.consume()), (last, vec!["resize again".into()]));
}

#[test]
fn a_leader_whose_disk_is_stuck_hands_over() {
    let mut story = Story::of(3);
    let leader = story.leader();
    story.slow_down_disk(leader, 60 * SECOND);
    assert!(!story.publish("stuck"));

    story.wait_for_successor(leader);
    assert_eq!(story.tally.count(Reached::HandedOver), 1);
    assert!(story.publish("moving"));
}

#[test]
fn slow_disks_at_the_followers_delay_a_confirm_and_cause_no_election() {
    let mut story = Story::of(3);
    let [_, one, other] = story.cast();
    story.slow_down_disk(one, 5 * SECOND);
    story.slow_down_disk(other, 5 * SECOND);
    assert!(!story.publish("resize"));

    story.pass(6 * SECOND);
    assert_eq!((story.clients.confirmed, story.tally.count(Reached::Election)), (1, 1));
}

#[test]
fn a_follower_catches_up_from_the_leaders_logs_or_else_with_a_copy() {
    for (missed, copies) in [(5, 0), (60, 1)] {
        let mut story = Story::of(3);
        let ([_, follower, _], before) = (story.cast(), story.tally.count(Reached::CopyInstalled));
        story.switch_off(follower);
        story.pass(2 * SECOND);
        (0..missed).for_each(|number| assert!(story.publish(&number.to_string())));

        story.switch_on(follower);
        story.heal();
        assert_eq!(story.tally.count(Reached::CopyInstalled) - before, copies);
        assert_eq!(story.agreed().len(), missed);
    }
}
