//! Replicas without a host, as those of the users' directory are.

use waybill_model::service::ServiceId;
use waybill_model::{Batch, Change};
use waybill_sim::Cluster;

use super::{Clerk, MOMENT, Story};

const TABLE: ServiceId = ServiceId::POLICIES;

fn leader_of(cluster: &Cluster<Clerk>) -> Option<usize> {
    (0..4).find(|&node| cluster.replica(node).is_some_and(|replica| replica.reign().is_some()))
}

fn add_user(story: &mut Story, name: &str) {
    story.wait_for("no replica leads", |it| leader_of(it).is_some());
    let (leader, entries) = (leader_of(story).unwrap(), vec![(name.into(), Some(Vec::new()))]);
    let change = Change::Entries { service: TABLE, entries };
    story.drive(leader, |it| it.propose(&[Batch::of(it.last().next(), [change])])).unwrap();
    story.pass(MOMENT);
}

fn users_on(story: &mut Story, node: usize) -> Vec<String> {
    story.drive(node, |replica| replica.request_state()).unwrap();
    story.pass(MOMENT);
    story.state(node).unwrap().tables[&TABLE].keys().map(|name| super::text_of(name)).collect()
}

#[test]
fn every_node_has_the_table_through_a_failover_and_a_replacement() {
    let mut story = Story(Cluster::new(0, 3, Clerk::default()).without_hosts());
    story.heal();
    add_user(&mut story, "ann");
    (0..3).for_each(|node| assert_eq!(users_on(&mut story, node), ["ann"]));

    let lost = leader_of(&story).unwrap();
    story.switch_off(lost);
    add_user(&mut story, "bob");
    let nodes: Vec<_> = (0..4).filter(|&node| node != lost).collect();
    story.set_roster(&nodes, &[]);
    story.heal();
    nodes.iter().for_each(|&node| assert_eq!(users_on(&mut story, node), ["ann", "bob"]));
}
