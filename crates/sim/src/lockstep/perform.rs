//! Taking the broker and the model through one operation, and comparing the two.

use waybill_model::{Command, ConnectionId, QueueStatus};

use super::Lockstep;
use super::choose::{QUEUES, clearing};
use super::heard::Heard;
use super::model::{Model, Moves, is_same};
use super::operation::{Answer, Operation};
use crate::run::{Interruption, Life, Progress};
use crate::subscription::Subscription;
use crate::verdict::{Verdict, ensure};
use crate::{Reached, Step};

const CLIENTS: usize = 3;

/// For an operation that is no client's.
const NOBODY: ConnectionId = ConnectionId(0);

impl Life<'_, Lockstep> {
    pub(super) fn operate(&mut self) -> Progress {
        self.perform(NOBODY, &Operation::Wait)?;
        let faulty_operations = self.run.pick(&[0, 30, 30]);
        for left in (0..self.run.random.u32(20..140) + faulty_operations).rev() {
            if left < faulty_operations {
                self.run.plan_fault(6);
            }
            self.act()?;
            self.run.machine.cancel_plan();
        }
        if self.run.random.bool() {
            self.crash();
            return Ok(());
        }
        let this = &mut self.run.reference;
        let before = this.model.clone();
        this.model.stop();
        this.outcomes = vec![
            (this.model.clone(), Reached::CrashAfterOperation),
            (before, Reached::CrashBeforeOperation),
        ];
        if self.run.one_in(4) {
            self.run.plan_fault(12);
        }
        self.stop()?;
        self.run.reference.outcomes.clear();
        Ok(())
    }

    pub(super) fn act(&mut self) -> Progress {
        if self.run.reference.is_astray {
            return self.begin_anew();
        }
        let clients: Vec<_> = self.run.reference.model.channels.keys().copied().collect();
        let (client, operation) = if clients.len() < CLIENTS {
            (self.new_connection(), Operation::Open { prefetch: self.run.pick(&[0, 1, 2, 5]) })
        } else {
            let client = self.run.pick(&clients);
            (client, self.run.choose_operation(client))
        };
        if let Operation::Wait = operation {
            let millis = self.run.choose_wait_millis();
            self.run.tally.extend((millis > 10_000).then_some(Reached::ClockJump));
            let now = self.process.now.plus_millis(millis);
            // The journal's seconds have a clock of their own.
            self.step(Step::Tick)?;
            self.process.now = now;
        }
        self.perform(client, &operation)
    }

    /// Empties the broker, so that it is again in a state that the model knows.
    fn begin_anew(&mut self) -> Progress {
        self.run.machine.cancel_plan();
        let model = std::mem::take(&mut self.run.reference.model);
        self.run.tally.merge(&model.tally);
        for &client in model.channels.keys() {
            self.input(client, vec![Command::Close], 0)?;
        }
        // Each on its own connection, as it fails where there is nothing to clear.
        for operation in clearing() {
            let (client, open) = (self.new_connection(), Operation::Open { prefetch: 0 });
            let commands = [open, operation, Operation::Close].map(|step| step.to_commands());
            self.input(client, commands.into_iter().flatten().collect(), 0)?;
            self.settle()?;
        }
        (self.run.reference.is_astray, self.run.reference.model.now) = (false, self.process.now);
        Ok(())
    }

    fn perform(&mut self, client: ConnectionId, operation: &Operation) -> Progress {
        self.clients = Heard::default();
        if let Operation::Consume { consumer, subscription, .. } = *operation {
            self.clients.browser = subscription.browses.then_some(consumer);
        }
        let meets_full_disk = self.run.one_in(25);
        let ended = self.run_until_quiet(client, operation, meets_full_disk);
        let (heard, this) = (std::mem::take(&mut self.clients), &mut self.run.reference);
        if this.is_astray {
            return ended;
        }
        (this.model.now, this.model.moves) = (self.process.now, Moves::default());
        if let Err(Interruption::Exit(_)) = ended {
            self.run.tally.extend(
                matches!(operation, Operation::Commit).then_some(Reached::CrashDuringCommit),
            );
            this.foresee_outcomes(client, operation, heard);
            return ended;
        }
        let explain = |cause| {
            Interruption::Broken(format!("{cause}\n  after {:.600}", format!("{operation:?}")))
        };
        ended.map_err(|ended| {
            if let Interruption::Broken(cause) = ended { explain(cause) } else { ended }
        })?;

        let compared = self.compare(client, operation, heard, meets_full_disk);
        let Moves { is_race, sources, .. } = self.run.reference.model.moves.clone();
        match compared {
            Ok(()) if self.run.reference.model.has_hidden_order() => self.go_astray(),
            Ok(()) => self.run.tally.add(Reached::Predicted),
            Err(cause) if !is_race => return Err(explain(cause)),
            Err(_) => self.go_astray(),
        }
        // The figures agree, but only a look into the queues shows the order.
        for queue in sources.into_keys().filter(|_| is_race) {
            if !self.run.reference.is_astray && self.run.reference.model.queues.contains_key(queue)
            {
                self.look_into(queue)?;
            }
        }
        Ok(())
    }

    fn look_into(&mut self, queue: &'static str) -> Progress {
        self.run.machine.cancel_plan();
        let (client, browse) =
            (self.new_connection(), self.run.consume(queue, Subscription::BROWSER));
        self.perform(client, &Operation::Open { prefetch: 0 })?;
        match self.perform(client, &browse) {
            Err(Interruption::Broken(_)) => self.go_astray(),
            other => other?,
        }
        self.perform(client, &Operation::Close)
    }

    fn go_astray(&mut self) {
        self.run.tally.add(Reached::Raced);
        self.run.reference.is_astray = true;
    }

    fn run_until_quiet(
        &mut self,
        client: ConnectionId,
        operation: &Operation,
        meets_full_disk: bool,
    ) -> Progress {
        // The last process may have ended on a full disk.
        self.run.machine.remove_filling();
        if meets_full_disk {
            self.run.tally.add(Reached::OperationOnFullDisk);
            self.run.machine.fill(0);
        }
        self.step(Step::MeasureRoom)?;
        self.step(Step::HearWriter)?;
        self.input(client, operation.to_commands(), 0)?;
        self.serve_clients()?;
        if meets_full_disk {
            self.run.machine.remove_filling();
            // The first finds that spills work again, and the second that publishers may go on.
            for _ in 0..2 {
                self.step(Step::MeasureRoom)?;
                self.serve_clients()?;
            }
        }
        Ok(())
    }

    fn serve_clients(&mut self) -> Progress {
        self.settle()?;
        while !self.clients.credit_bytes.is_empty() {
            for (client, credit_bytes) in std::mem::take(&mut self.clients.credit_bytes) {
                self.input(client, Vec::new(), credit_bytes)?;
            }
            self.settle()?;
        }
        Ok(())
    }

    fn compare(
        &mut self,
        client: ConnectionId,
        operation: &Operation,
        mut heard: Heard,
        meets_full_disk: bool,
    ) -> Verdict {
        let model = &mut self.run.reference.model;
        ensure!(meets_full_disk || !heard.is_blocked, "the disk is said to be full");
        apply(model, client, operation, &mut heard);
        model.cascade(heard.deliveries)?;

        let mut expected = std::mem::take(&mut model.answers);
        // A cancellation is not an answer, and may come before or after one.
        for answers in [&mut expected, &mut heard.answers] {
            answers.sort_by_key(|(client, answer)| match answer {
                Answer::Cancelled(consumer) => (*client, Some(*consumer)),
                _ => (*client, None),
            });
        }
        ensure!(
            heard.answers == expected,
            "the clients hear {:?}, not {expected:?}",
            heard.answers
        );
        self.compare_figures()
    }

    fn compare_figures(&self) -> Verdict {
        let model = &self.run.reference.model;
        for name in QUEUES {
            let (found, queue) = match (self.balanced_status(name)?, model.queues.get(name)) {
                (Some(found), Some(queue)) => (found, queue),
                (None, None) => continue,
                (found, _) => return Err(format!("queue {name} should not be {found:?}")),
            };
            let expected = queue.status(model.consumers_of(name).len() as u64);
            let (oldest_age_millis, ledger) = (found.oldest_age_millis, found.ledger.clone());
            ensure!(
                is_same(&ledger, &expected.ledger)
                    && found == QueueStatus { oldest_age_millis, ledger, ..expected.clone() },
                "queue {name} reports {found:?}, not {expected:?}, with {:?}",
                queue.rules
            );
            let age = queue.oldest_arrival().map(|at| model.now.millis_since(at));
            let highest = age.map(|age| age + (age / 50).max(100));
            ensure!(
                (age..=highest).contains(&oldest_age_millis),
                "queue {name} reports the age {oldest_age_millis:?}, not {age:?}"
            );
        }
        Ok(())
    }
}

impl Lockstep {
    /// An operation that was cut short has happened whole or, unless it was answered, not at all.
    fn foresee_outcomes(&mut self, client: ConnectionId, operation: &Operation, mut heard: Heard) {
        let (before, mut applied) = (self.model.clone(), self.model.clone());
        apply(&mut applied, client, operation, &mut heard);
        let mut settled = applied.clone();
        // Deliveries may be missing, as the clients never heard of them.
        settled.moves.is_one_publish = false;
        let _ = settled.cascade(heard.deliveries);
        self.may_be_between =
            settled.moves.has_changed_disk || settled.moves.is_race || settled.may_lose_delivery();
        self.outcomes =
            [settled, applied].map(|model| (model, Reached::CrashAfterOperation)).into();
        if !heard.answers.iter().any(|(_, answer)| answer.is_binding()) {
            // A commit makes the fallback queue when it first needs it, ahead of its decision.
            let mut begun = before.clone();
            if let Operation::CommitPrepared(_) = operation {
                begun.fallback_queue();
            }
            self.outcomes
                .extend([before, begun].map(|model| (model, Reached::CrashBeforeOperation)));
        }
    }
}

fn apply(model: &mut Model, client: ConnectionId, operation: &Operation, heard: &mut Heard) {
    if heard.is_blocked {
        // It is not known how far a commit had got with its returns.
        heard.answers.retain(|(_, answer)| !matches!(answer, Answer::Returned(_)));
        return model.refuse_for_space(client, operation);
    }
    model.apply(client, operation);
}
