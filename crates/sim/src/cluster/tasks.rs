//! What each thread of a node does with its turn.

use std::time::Duration;

use waybill_host::Host;
use waybill_journal::replica::Written;
use waybill_model::ColdRequest;

use super::process::{Process, Report, Task, Timing};
use super::{Clients, Cluster, micros};
use crate::run::{Interruption, Progress};
use crate::verdict::Verdict;
use crate::{PlantedBug, Reached, Step};

/// How soon a writer tries again on a full disk.
const RETRY_AFTER: Duration = Duration::from_millis(100);

impl<C: Clients> Cluster<C> {
    pub(super) fn step_node(&mut self, number: usize) -> Verdict {
        let (node, now) = (&mut self.nodes[number], self.now);
        if node.full_until.take_if(|until| now >= *until).is_some() {
            node.machine.remove_filling();
        }
        let Some((_, task)) = node.process.as_ref().map(|process| process.next) else {
            node.booted_at = now;
            return self.attempt(number, |cluster| cluster.open(number));
        };
        let is_held_up = node.is_held_up(task, now);
        let due = if is_held_up { node.slow_until } else { Duration::MAX };
        node.running().set_due(task, due);
        self.attempt(number, |cluster| {
            if is_held_up {
                return Ok(());
            }
            let result = cluster.carry_out(number, task);
            let step = match task {
                Task::Write => Step::Append,
                Task::Keep => Step::Keep,
                _ => Step::Tick,
            };
            cluster.tally.count_activity(&cluster.nodes[number].machine, step, result.is_err());
            if result? { cluster.poll_soon(number) } else { Ok(()) }
        })
    }

    pub(super) fn deliver(&mut self) -> Verdict {
        let parcel = self.network.take();
        let (sender, number) = (self.nodes[parcel.from].name.clone(), parcel.to);
        let node = &mut self.nodes[number];
        if self.now < node.paused_until {
            let arrival = node.paused_until + micros(&mut self.random, 0..2000);
            self.network.hold(parcel, arrival);
            return Ok(());
        }
        let uptime = node.uptime(self.now);
        let Some(process) = &mut node.process else { return Ok(()) };
        process.core.replica.handle_message(&sender, parcel.envelope, uptime);
        self.attempt(number, |cluster| cluster.poll_soon(number))
    }

    pub(super) fn plan(&mut self, number: usize) {
        let node = &mut self.nodes[number];
        let Some(next_tick) = node.process.as_ref().map(Process::next_tick) else { return };
        let timing = Timing {
            now: self.now,
            next_tick: node.moment_of(next_tick),
            wall_clock: node.wall_clock(self.now),
            max_write_micros: node.max_write_micros,
        };
        node.running().plan(&timing, &mut self.random);
    }

    pub(super) fn poll_soon(&mut self, number: usize) -> Progress {
        if self.random.u8(..4) > 0 {
            return self.poll(number);
        }
        self.nodes[number].running().queues.is_poll_owed = true;
        Ok(())
    }

    /// Returns whether the replica or its host was given anything.
    fn carry_out(&mut self, number: usize, task: Task) -> Progress<bool> {
        let node = &mut self.nodes[number];
        let (uptime, wall_clock) = (node.uptime(self.now), node.wall_clock(self.now));
        let process = node.running();
        let Process { core, queues, .. } = process;
        match task {
            Task::Tick => {
                if process.stops_by.is_some_and(|by| {
                    self.now >= by || process.core.replica.status().members.is_empty()
                }) {
                    return self.finish_stop(number).map(|()| false);
                }
                process.core.replica.handle_roster(&self.roster);
                process.core.handle_tick(uptime);
                self.probe_if_stale(number);
            }
            Task::Poll => return self.poll(number).map(|()| false),
            Task::Write | Task::Seal | Task::Second => {
                return self.write(number, task).map(|()| false);
            }
            Task::HearWriter => match queues.reports.pop_front().expect("it was planned for one") {
                Report::Written(written) => {
                    self.history.note_written(&mut process.witness, written.ticket)?;
                    process.core.replica.handle_written(written);
                }
                Report::Room(room) => core.handle_disk_room(room),
            },
            Task::Keep => return self.keep(number).map(|()| false),
            Task::Read => {
                let first = queues.reads.pop_front().expect("it was planned for one");
                let entries =
                    process.workers().archive.entries(first, 1 << self.random.u8(8..21))?;
                self.tally.extend(entries.first().map(|_| Reached::EntriesRead));
                process.queues.entries.push_back((first, entries));
                return Ok(false);
            }
            Task::HearRead => {
                let (first, entries) = queues.entries.pop_front().expect("it was planned for one");
                core.replica.handle_read(first, entries);
            }
            Task::StartHost => {
                let Some((term, state, last)) = queues.elected.take() else { return Ok(false) };
                let host =
                    Host::start(self.setup.config(&mut self.random), *state, last, wall_clock);
                if core.handle_host(term, host).is_ok() {
                    self.tally.add(Reached::HostStarted);
                }
            }
            Task::Flush => core.host().into_iter().for_each(Host::flush),
            Task::Resume => core.host().into_iter().for_each(|host| host.resume(wall_clock)),
            Task::Ring => core.host().into_iter().for_each(|host| host.handle_time(wall_clock)),
            Task::ServeCold => {
                let Some(request) = queues.cold_requests.pop_front() else { return Ok(false) };
                match request {
                    ColdRequest::Load { .. } => self.tally.add(Reached::ColdLoad),
                    ColdRequest::Spill { .. } => self.tally.add(Reached::Spill),
                    _ => {}
                }
                let result = process.workers().cold_store.handle(request)?;
                process.queues.cold_results.extend(result);
                return Ok(false);
            }
            Task::HearCold => {
                if let Some((result, host)) = queues.cold_results.pop_front().zip(core.host()) {
                    let heard = host.handle_cold_result(result, wall_clock);
                    heard.map_err(|lost| Interruption::Exit(lost.into()))?;
                }
            }
        }
        Ok(true)
    }

    fn write(&mut self, number: usize, task: Task) -> Progress {
        let node = &mut self.nodes[number];
        let (max_write_micros, process) = (node.max_write_micros, node.running());
        let Process { writer, queues, .. } = process;
        match task {
            Task::Write => {
                for order in queues.orders.drain(..) {
                    queues.committed = order.committed;
                    writer.handle_order(order);
                }
                if writer.has_work() {
                    let (written, delay) = match writer.step()? {
                        Some(written) => {
                            (Some(written), micros(&mut self.random, 50..max_write_micros))
                        }
                        None => (None, RETRY_AFTER),
                    };
                    self.tally.extend(written.is_none().then_some(Reached::AppendMetFullDisk));
                    let is_honest = self.bug != Some(PlantedBug::AcknowledgeBeforeSync);
                    let report = |written: Written| match is_honest {
                        true => written,
                        false => Written { ticket: process.witness.last_ticket(), ..written },
                    };
                    process.queues.reports.extend(written.map(report).map(Report::Written));
                    process.set_due(Task::Write, self.now + delay);
                    process.set_due(Task::Seal, Duration::MAX);
                }
            }
            Task::Seal => writer.seal()?,
            _ => {
                writer.tick();
                queues.reports.extend(writer.room()?.map(Report::Room));
            }
        }
        while let Some(chore) = process.writer.poll_chore()? {
            process.queues.chores.push_back(chore);
        }
        if !process.writer.has_work() && !process.writer.is_unsealed() {
            let committed = process.queues.committed;
            node.marked = node.marked.max(committed);
        }
        Ok(())
    }

    fn keep(&mut self, number: usize) -> Progress {
        if self.random.u8(..50) == 0 {
            self.tempt_fate(number, 8);
        }
        let process = self.nodes[number].running();
        for chore in std::mem::take(&mut process.queues.chores) {
            process.workers().keeper.handle_chore(chore);
        }
        process.queues.is_keeper_busy = process.workers().keeper.step()?;
        Ok(())
    }
}
