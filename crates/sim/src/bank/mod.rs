//! Concurrent transactions, groups and dead letters. Nothing is predicted: each message must be in
//! exactly one place, each transaction whole, and each group in order and with one owner.

mod audit;
mod books;
mod calm;
mod teller;
mod workload;

use std::collections::BTreeMap;

use fastrand::Rng;
use waybill_host::Mail;
use waybill_model::{ConnectionId, Delivery, Time};

pub use self::books::Books;
use self::books::{Fate, Name};
use self::teller::Teller;
use self::workload::Actor;
use crate::Reached;
use crate::body::STAMP_BYTES;
use crate::rules::{Overflow, Rules};
use crate::run::{Concurrent, Life, Progress, Recovered, Run, Server, Setup, Workload};
use crate::subscription::Subscription;
use crate::verdict::{Verdict, ensure};

const WORK: [Name; 2] = ["payments", "refunds"];
const DEAD: Name = "dead";
const FALLBACK: Name = "DLQ";
const DESKS: u64 = 6;

impl Workload for Books {
    type Clients = BTreeMap<ConnectionId, Teller>;

    fn new(random: &mut Rng, setup: &mut Setup) -> Self {
        let plain = Rules { durable: true, ..Rules::default() };
        let dead = Rules {
            max_length: random.bool().then_some(5),
            overflow: Overflow::Refuse,
            ..plain.clone()
        };
        let mut queues = BTreeMap::from([(DEAD, dead), (FALLBACK, plain)]);
        for name in WORK {
            let addresses =
                [("", Some(DEAD)), ("", Some(DEAD)), ("", Some(name)), ("missing", None)];
            let address = addresses[random.usize(..4)];
            let rules = Rules {
                dead_letters: Some(address),
                dead_letters_wait: address.1 == Some(DEAD) && random.bool(),
                duplicate_window: None,
                ..Rules::choose(random, 4, (setup.max_stamps * STAMP_BYTES / 2) as u64)
            };
            queues.insert(name, rules);
        }
        Self {
            queues,
            has_large_transaction: setup.has_staged_messages && random.bool(),
            ..Self::default()
        }
    }

    fn play(run: &mut Run<Self>) -> Verdict {
        for _ in 0..run.random.u8(2..6) {
            run.live(|life| life.serve().and_then(|()| life.end()))?;
        }
        run.live(|life| life.serve().and_then(|()| life.calm_down())).map(drop)
    }

    fn audit(run: &mut Run<Self>, recovered: &Recovered<'_>) -> Verdict {
        run.reference.audit(recovered, &run.ending, &mut run.tally)
    }

    fn act(life: &mut Life<'_, Self>) -> Progress {
        Self::act_on(life)
    }

    fn hear(life: &mut Life<'_, Self>, mail: Vec<(ConnectionId, Mail)>) -> Verdict {
        Self::hear_from(life, mail)
    }

    fn close_all(life: &mut Life<'_, Self>) -> Progress {
        let open: Vec<_> =
            life.clients.iter().filter(|(_, t)| !t.is_closing).map(|(&id, _)| id).collect();
        open.into_iter().try_for_each(|id| life.with_teller(id, |actor| actor.teller.close()))
    }

    fn check(life: &mut Life<'_, Self, impl Server>) -> Verdict {
        let books = &mut life.run.reference;
        books.latest_time = books.latest_time.max(life.process.now());
        life.run
            .reference
            .queues
            .keys()
            .try_for_each(|name| life.balanced_status(name).map(drop))?;
        // Each transaction has a queue too.
        life.expect_memory_within_budget(life.run.reference.queues.len() + DESKS as usize)
    }
}

impl Concurrent for Books {
    fn act_on(life: &mut Life<'_, Self, impl Server>) -> Progress {
        life.move_clock();
        let desk = life.run.random.u64(..DESKS);
        if let Some((&id, _)) = life.clients.iter().find(|(_, t)| t.desk == desk && !t.is_closing) {
            return life.with_teller(id, |actor| actor.work());
        }
        let opened = life.with_new_teller(desk, |actor| {
            let (prefetch, queue) = (
                actor.run.pick(&[0, 1, 3, 10]),
                actor.run.pick(&[WORK, WORK, [DEAD, FALLBACK]].concat()),
            );
            let subscription = match actor.run.one_in(10) {
                true => Subscription::BROWSER,
                false => Subscription::choose(&mut actor.run.random),
            };
            actor.open(prefetch);
            actor.consume(queue, subscription);
        });
        opened.map(drop)
    }

    fn hear_from(
        life: &mut Life<'_, Self, impl Server>,
        mail: Vec<(ConnectionId, Mail)>,
    ) -> Verdict {
        let books = &mut life.run.reference;
        books.latest_time = books.latest_time.max(life.process.now());
        for (id, mail) in mail {
            for event in mail.events {
                let teller = life.clients.get_mut(&id).ok_or("an event comes after a close")?;
                let deliveries =
                    teller.receive(event, &mut life.run.reference, &mut life.run.tally)?;
                deliveries.iter().try_for_each(|delivery| life.hold(id, delivery))?;
            }
        }
        // One whose channel has failed closes its connection.
        for (&id, teller) in life.clients.iter_mut().filter(|(_, t)| !t.commands.is_empty()) {
            let (commands, arrived) = (std::mem::take(&mut teller.commands), life.process.now());
            life.process.input(id, waybill_host::Input { commands, arrived, ..Default::default() });
        }
        life.clients.retain(|_, teller| !teller.is_closed);
        Ok(())
    }
}

impl<S: Server> Life<'_, Books, S> {
    fn move_clock(&mut self) {
        let (run, now) = (&mut *self.run, self.process.now());
        run.now = match run.random.u16(..400) {
            0 => {
                run.tally.add(Reached::ClockJump);
                now.plus_millis(run.random.u64(..200_000))
            }
            1 => {
                run.tally.add(Reached::ClockSetBack);
                Time(now.0 - run.random.u64(..20_000))
            }
            _ => now.plus_millis(run.random.u64(..10)),
        };
        self.process.set_clock(run.now);
    }

    fn with_new_teller(
        &mut self,
        desk: u64,
        act: impl FnOnce(&mut Actor<'_>),
    ) -> Progress<ConnectionId> {
        let id = self.new_connection();
        self.clients.entry(id).or_default().desk = desk;
        self.with_teller(id, act).map(|()| id)
    }

    fn with_teller(&mut self, id: ConnectionId, act: impl FnOnce(&mut Actor<'_>)) -> Progress {
        let teller = self.clients.get_mut(&id).expect("only open clients act");
        act(&mut Actor { run: self.run, teller });
        let (commands, credit_bytes) =
            (std::mem::take(&mut teller.commands), std::mem::take(&mut teller.credit_bytes));
        self.input(id, commands, credit_bytes).map(drop)
    }

    /// A teller has a delivery that it is sure of, so nobody else can have it, or its group.
    fn hold(&mut self, id: ConnectionId, delivery: &Delivery) -> Verdict {
        let (books, queue) = (&mut self.run.reference, self.clients[&id].queue);
        let (serial, deaths) = books.identify(&delivery.message)?;
        books.advance(serial, (deaths, delivery.returns))?;
        let transfer = &mut books.transfers[serial];
        let is_in_order = transfer.is_in_order && deaths == 0;
        if let Some(take) = transfer.take.take() {
            // Nothing has to be on disk before a transient message comes back.
            let may_be_undone_later =
                !transfer.message.is_persistent() && books.actions[take].fate == Fate::RollingBack;
            if !may_be_undone_later {
                books.learn_undone(take, || format!("message {serial} is delivered again"))?;
            }
        }

        let (group, limit) =
            (delivery.message.envelope().group, books.queues[queue].group_max_in_flight);
        let mut in_flight = 1;
        for (&other, teller) in self.clients.iter().filter(|(_, teller)| !teller.is_in_doubt()) {
            for &(held, its_group) in teller.held.values() {
                ensure!(held != serial, "message {serial} is doubled: it is delivered while held");
                if group.is_some()
                    && its_group == group
                    && teller.queue == queue
                    && teller.deletions == self.clients[&id].deletions
                {
                    ensure!(
                        other == id,
                        "the group of messages {held} and {serial} has two owners"
                    );
                    in_flight += 1;
                }
            }
        }
        ensure!(
            limit.is_none_or(|limit| in_flight <= limit),
            "the group of message {serial} has {in_flight} in flight"
        );
        if let Some(group) = group.filter(|_| is_in_order) {
            let latest =
                books.latest.entry((queue, self.clients[&id].deletions, group)).or_default();
            let may_be_late = delivery.redelivered && limit != Some(1);
            ensure!(
                serial >= *latest || may_be_late,
                "message {serial} is reordered: it comes after {latest}"
            );
            *latest = serial.max(*latest);
        }
        self.clients.entry(id).or_default().held.insert(delivery.tag, (serial, group));
        Ok(())
    }
}
