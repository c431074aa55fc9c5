//! Carrying out what a replica and its host want done.

use waybill_cluster::{Ending, HostWork, Turn, Work};
use waybill_host::{Host, Mail};
use waybill_model::{Batch, ConnectionId, LogIndex, StoredState};

use super::clients::Counter;
use super::network::Parcel;
use super::node::number_of;
use super::{Clients, Cluster};
use crate::Reached;
use crate::run::{Progress, Recovered, read_live};
use crate::verdict::ensure;

impl<C: Clients> Cluster<C> {
    pub(super) fn poll(&mut self, number: usize) -> Progress {
        let node = &mut self.nodes[number];
        let uptime = node.uptime(self.now);
        let process = node.running();
        process.queues.is_poll_owed = false;
        let HostWork { replica: work, mail, cold_requests, mut turns } = if self.is_bare {
            let replica = &mut process.core.replica;
            if let Some(change) = replica.poll_regroup() {
                replica.propose(&[Batch::of(replica.last().next(), [change])]);
            }
            HostWork { replica: replica.poll(uptime), ..HostWork::default() }
        } else {
            process.core.poll(uptime)
        };
        process.queues.cold_requests.extend(cold_requests);
        self.watch_for_leader(number)?;

        let ended = turns.iter_mut().find_map(|turn| match turn {
            Turn::Ended { host, .. } => Some(&mut **host),
            _ => None,
        });
        self.pass_on(number, mail, ended)?;
        for turn in turns {
            self.follow_turn(number, turn)?;
        }
        self.hand_out(number, work)
    }

    fn watch_for_leader(&mut self, number: usize) -> Progress {
        let node = &self.nodes[number];
        let replica = self.replica(number).expect("it was polled");
        if replica.leader() == Some(&node.name)
            && !node.is_stranger
            && !self.history.knows_leader(replica.term(), number)
        {
            let (term, last) = (replica.term(), replica.last());
            ensure!(node.holder.is_some(), "node {number} has won term {term} with empty state");
            self.history.note_leader(term, number, last)?;
            self.tally.add(Reached::Election);
        }
        Ok(())
    }

    /// `ended` is the host that the mail is from, if that is gone by now.
    fn pass_on(
        &mut self,
        number: usize,
        mail: Vec<(ConnectionId, Mail)>,
        ended: Option<&mut Host>,
    ) -> Progress {
        let node = &mut self.nodes[number];
        let (uptime, now) = (node.uptime(self.now), node.wall_clock(self.now));
        let process = node.running();
        let Some(term) = process.host_term else { return Ok(()) };
        let latest = self.history.latest_term();
        ensure!(
            mail.is_empty() || term >= latest,
            "the stale leader of term {term} releases mail, though term {latest} has a leader: {mail:?}"
        );
        if self.reign != Some((number, term)) {
            return Ok(());
        }
        let has_lease = !mail.is_empty() || process.core.replica.has_lease(uptime);
        let is_open = process.core.serving_host().is_some();
        process.is_serving &= is_open;
        let Some(host) = ended.or(process.core.host()) else { return Ok(()) };
        let mut counter = Counter { host, now, is_open };
        self.clients.watch(&mut counter)?;
        if has_lease {
            process.queues.is_poll_owed |= !mail.is_empty();
            self.clients.hear(&mut counter, mail)?;
        } else {
            self.tally.extend(is_open.then_some(Reached::ServedWithoutLease));
        }
        Ok(())
    }

    fn follow_turn(&mut self, number: usize, turn: Turn) -> Progress {
        let process = self.nodes[number].running();
        match turn {
            Turn::Elected { term, state, last } => {
                return self.take_office(number, term, state, last);
            }
            Turn::Serving { .. } => process.is_serving = process.core.serving_host().is_some(),
            Turn::Ended { why, .. } => {
                (process.host_term, process.is_serving) = (None, false);
                self.tally.add(match why {
                    Ending::Deposed => Reached::Deposed,
                    Ending::HandedOver => Reached::HandedOver,
                });
            }
        }
        Ok(())
    }

    /// What the new leader has decides all that the last one left open.
    fn take_office(
        &mut self,
        number: usize,
        term: u64,
        state: Box<StoredState>,
        last: LogIndex,
    ) -> Progress {
        let process = self.nodes[number].running();
        process.queues.cold_requests.clear();
        process.queues.cold_results.clear();
        let cold_store = &mut process.workers().cold_store;
        cold_store.reset()?;
        if self.reign.is_none_or(|reign| reign.1 < term) {
            let recovered = Recovered { messages: read_live(&state, cold_store)?, state: &state };
            recovered.expect_balance()?;
            self.clients.audit(&recovered)?;
            self.reign = Some((number, term));
        }
        (process.host_term, process.queues.elected) = (Some(term), Some((term, state, last)));
        Ok(())
    }

    fn hand_out(&mut self, number: usize, work: Work) -> Progress {
        let Work { orders, messages, reads, copies, state, rebirth } = work;
        let process = self.nodes[number].running();
        let mut is_cutting = false;
        for order in orders {
            is_cutting |= self.history.note_order(&mut process.witness, &order, &mut self.tally)?;
            process.queues.orders.push_back(order);
        }
        process.queues.reads.extend(reads);
        process.state = state.map(|(_, state)| state).or(process.state.take());
        if is_cutting {
            self.tempt_fate(number, 14);
        }
        for (to, envelope) in messages {
            let parcel = Parcel { from: number, to: number_of(&to), envelope };
            self.network.send(parcel, self.now, &mut self.tally);
        }
        copies.into_iter().for_each(|order| self.begin_transfer(number, order));
        rebirth.map_or(Ok(()), |rebirth| self.be_reborn(number, rebirth))
    }
}
