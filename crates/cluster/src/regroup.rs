//! The next step from the members that there are towards the nodes that are wanted.
//!
//! No step changes more than one voter, so any majority before it meets any majority after it.

use waybill_model::cluster::{Member, Membership, ReplicaId, Roster};

/// What the leader knows of the others.
pub trait View {
    fn leader(&self) -> ReplicaId;
    /// The replica that has lately answered from this node, if it could be a member.
    fn replica_on(&self, node: &str) -> Option<ReplicaId>;
    fn is_live(&self, id: ReplicaId) -> bool;
    fn is_caught_up(&self, id: ReplicaId) -> bool;
}

pub fn next_step(current: &Membership, wanted: &Roster, view: &impl View) -> Option<Membership> {
    if wanted.version > current.roster.version {
        return Some(Membership { roster: wanted.clone(), ..current.clone() });
    }
    let members = with_new_learners(current, view)
        .or_else(|| with_a_learner_advanced(current, view))
        .or_else(|| without_a_leaver(current, view))?;
    Some(Membership { members, ..current.clone() })
}

fn with_new_learners(current: &Membership, view: &impl View) -> Option<Vec<Member>> {
    let mut members = current.members.clone();
    members.retain(|member| {
        let is_replaced = view.replica_on(&member.node).is_some_and(|id| id != member.id);
        member.is_voter || current.roster.seat(&member.node).is_some() && !is_replaced
    });
    for node in current.roster.nodes() {
        let is_new = |id: &ReplicaId| members.iter().all(|member| member.id != *id);
        if let Some(id) = view.replica_on(node).filter(is_new) {
            members.push(Member { id, node: node.clone(), is_voter: false });
        }
    }
    (members != current.members).then_some(members)
}

/// A node never has two votes, so the replica that it has lost goes first.
fn with_a_learner_advanced(current: &Membership, view: &impl View) -> Option<Vec<Member>> {
    let learner = current.members.iter().find(|it| !it.is_voter && view.is_caught_up(it.id))?;
    if let Some(lost) = current.voters().find(|voter| voter.node == learner.node) {
        return without(current, lost.id, view);
    }
    let promote =
        |it: &Member| Member { is_voter: it.is_voter || it.id == learner.id, ..it.clone() };
    Some(current.members.iter().map(promote).collect())
}

/// Only after whoever replaces it has a vote, or fewer failures would be survived in between.
fn without_a_leaver(current: &Membership, view: &impl View) -> Option<Vec<Member>> {
    if current.voters().count() <= current.roster.seats.len() {
        return None;
    }
    let is_replacement_due = current.members.iter().any(|it| !it.is_voter && view.is_live(it.id));
    let leavers = current.voters().filter(|voter| current.roster.seat(&voter.node).is_none());
    let mut leavers = leavers.filter(|voter| !(is_replacement_due && view.is_live(voter.id)));
    leavers.find_map(|voter| without(current, voter.id, view))
}

/// `None` if the others could not go on. A leader hands over before it goes.
fn without(current: &Membership, id: ReplicaId, view: &impl View) -> Option<Vec<Member>> {
    let mut rest = current.clone();
    rest.members.retain(|member| member.id != id);
    let live = rest.voters().filter(|voter| view.is_live(voter.id)).count();
    (id != view.leader() && live >= rest.quorum()).then_some(rest.members)
}

#[cfg(test)]
mod tests {
    use waybill_model::cluster::Lineage;

    use super::*;

    /// Replica 12 is the second that node `1` has had. Replica 11 leads.
    struct Answering(&'static [u64]);

    impl View for Answering {
        fn leader(&self) -> ReplicaId {
            ReplicaId(11)
        }

        fn replica_on(&self, node: &str) -> Option<ReplicaId> {
            self.0.iter().copied().find(|id| (id / 10).to_string() == node).map(ReplicaId)
        }

        fn is_live(&self, id: ReplicaId) -> bool {
            self.0.contains(&id.0)
        }

        fn is_caught_up(&self, id: ReplicaId) -> bool {
            self.is_live(id)
        }
    }

    /// The members after each step, with learners in brackets.
    fn steps(voters: &[u64], wanted: &[u64], answering: &'static [u64]) -> Vec<String> {
        let roster = Roster::of(wanted.iter().map(|node| node.to_string().into()));
        let voter = |id: &u64| Member {
            id: ReplicaId(*id),
            node: (id / 10).to_string().into(),
            is_voter: true,
        };
        let members = voters.iter().map(voter).collect();
        let first = Membership { lineage: Lineage(1), roster: roster.clone(), members };
        let next = |current: &Membership| next_step(current, &roster, &Answering(answering));
        let show =
            |it: &Member| if it.is_voter { it.id.0.to_string() } else { format!("({})", it.id.0) };
        let all = std::iter::successors(next(&first), next);
        all.map(|it| it.members.iter().map(show).collect::<Vec<_>>().join(" ")).collect()
    }

    #[test]
    fn a_wiped_node_catches_up_before_it_takes_its_old_seat() {
        let expected = ["11 21 31 (32)", "11 21 (32)", "11 21 32"];
        assert_eq!(steps(&[11, 21, 31], &[1, 2, 3], &[11, 21, 32]), expected);
    }

    #[test]
    fn a_node_leaves_after_its_replacement_has_joined() {
        let expected = ["11 21 31 (41)", "11 21 31 41", "11 21 41"];
        assert_eq!(steps(&[11, 21, 31], &[1, 2, 4], &[11, 21, 31, 41]), expected);
    }

    #[test]
    fn a_node_stays_while_its_replacement_is_away() {
        assert!(steps(&[11, 21, 31], &[1, 2, 4], &[11, 21, 31]).is_empty());
    }

    #[test]
    fn a_node_stays_while_the_majority_depends_on_it() {
        assert!(steps(&[11, 21, 31], &[1, 2], &[11, 31]).is_empty());
    }

    #[test]
    fn a_leader_does_not_remove_itself() {
        assert!(steps(&[11, 21, 31], &[2, 3], &[11, 21, 31]).is_empty());
    }
}
