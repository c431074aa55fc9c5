//! How a cluster comes to be, grows and shrinks.

use waybill_cluster::Standing;
use waybill_journal::Error;
use waybill_sim::{Cluster, Reached};

use super::{Clerk, SECOND, Story};
use crate::scenario::{Scenario, open};

fn voters(story: &Story) -> usize {
    story.status(story.leader()).unwrap().membership.unwrap().voters().count()
}

#[test]
fn a_new_cluster_waits_for_all_its_nodes() {
    let mut story = Story(Cluster::new(0, 3, Clerk::default()));
    story.switch_off(2);
    story.pass(5 * SECOND);
    assert_eq!([story.standing(0), story.standing(1)], [Standing::Blank; 2]);

    story.switch_on(2);
    story.heal();
    assert_eq!(voters(&story), 3);
}

#[test]
fn a_single_node_grows_into_a_cluster_and_no_longer_starts_alone() {
    let mut single = Scenario::with_queue("jobs");
    single.publish("jobs", "resize");
    single.stop();
    let mut story = Story(Cluster::new(0, 3, Clerk::default()));
    story.set_machine(1, single.machine.clone());

    assert_eq!(story.agreed(), ["resize"]);
    assert!(matches!(open(&single.machine, 9), Err(Error::Shared { .. })));
}

#[test]
fn a_cluster_of_one_grows_to_five_and_ends_on_three_other_nodes() {
    let mut story = Story::of(1);
    for nodes in [&[0, 1, 2][..], &[0, 1, 2, 3, 4], &[3, 4, 5]] {
        assert!(story.publish(&nodes.len().to_string()));
        story.set_roster(nodes, &[]);
        story.heal();
        assert_eq!(voters(&story), nodes.len());
    }
    assert_eq!(story.agreed(), ["3", "5", "3"]);
}

#[test]
fn a_drained_leader_hands_over_and_keeps_its_vote() {
    let mut story = Story::of(3);
    let leader = story.leader();
    story.set_roster(&[0, 1, 2], &[leader]);

    story.wait_for_successor(leader);
    assert_eq!(story.tally.count(Reached::HandedOver), 1);
    assert_eq!(story.standing(leader), Standing::Follower);
}

#[test]
fn a_node_that_is_elected_with_its_own_removal_in_its_log_steps_down() {
    let mut story = Story::of(4);
    let [leader, leaver, one, other] = [0, 1, 2, 3].map(|offset| (story.leader() + offset) % 4);
    let last = |cluster: &Cluster<Clerk>, node| cluster.replica(node).unwrap().last().0;
    let before = last(&story, leader);
    // The first batch brings the roster, and the second the removal.
    story.set_roster(&[leader, one, other], &[]);
    story.wait_for("no roster arrives", |it| last(it, one) > before && last(it, other) > before);
    story.cut_link(leader, one, SECOND);
    story.cut_link(leader, other, SECOND);
    story.wait_for("no removal arrives", |it| last(it, leaver) == before + 2);
    story.switch_off(leader);

    story.wait_for("it never leads", |it| it.status(leaver).unwrap().standing == Standing::Leader);
    let members =
        |it: &Cluster<Clerk>| it.status(leaver).unwrap().membership.unwrap().members.len();
    story.wait_for("it is never removed", |it| members(it) == 3);
    assert_eq!(story.standing(leaver), Standing::Learner);

    story.wait_for_successor(leader);
    assert_eq!(voters(&story), 3);
}
