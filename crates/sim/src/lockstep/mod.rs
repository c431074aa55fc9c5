//! One operation at a time, each followed by quiet, so that a sequential model can say exactly what
//! every client hears, what every queue reports, and what a restart finds.

mod choose;
mod heard;
mod model;
mod note;
mod operation;
mod perform;

use fastrand::Rng;
use waybill_host::Mail;
use waybill_model::{Change, ConnectionId};

use self::heard::Heard;
use self::model::Model;
use crate::Reached;
use crate::run::{Ending, Life, Progress, Recovered, Run, Server, Setup, Workload};
use crate::verdict::{Verdict, ensure};

#[derive(Default)]
pub struct Lockstep {
    model: Model,
    /// If the process ended within an operation, the states that this may have left.
    outcomes: Vec<(Model, Reached)>,
    /// The process ended while messages were moving, so the state may also be between those.
    may_be_between: bool,
    /// A race went another way than in the model, which can say no more about this broker.
    is_astray: bool,
    has_large_transaction: bool,
    last_id: u64,
}

impl Workload for Lockstep {
    type Clients = Heard;

    fn new(random: &mut Rng, setup: &mut Setup) -> Self {
        // The disk is full only when an operation is to meet that.
        setup.capacity_bytes = 1 << 30;
        Self { has_large_transaction: random.u8(..4) == 0, ..Self::default() }
    }

    fn play(run: &mut Run<Self>) -> Verdict {
        for _ in 0..run.random.u8(4..12) {
            run.live(|life| life.operate())?;
            if run.one_in(3) {
                let millis = run.choose_wait_millis();
                run.now = run.now.plus_millis(millis);
            }
        }
        Ok(())
    }

    fn audit(run: &mut Run<Self>, recovered: &Recovered<'_>) -> Verdict {
        let (this, after_crash) = (&mut run.reference, recovered.state.serving);
        ensure!(!after_crash || run.ending == Ending::Crash, "a clean stop is taken for a crash");
        let mut started = recovered.state.clone();
        started.apply(&Change::Started).map_err(|error| error.to_string())?;
        run.tally.merge(&std::mem::take(&mut this.model.tally));

        let mut outcomes: Vec<_> =
            this.outcomes.drain(..).map(|(model, how)| (model, Some(how))).collect();
        if outcomes.is_empty() {
            outcomes.push((this.model.clone(), None));
        }
        let (may_be_between, mut causes) = (std::mem::take(&mut this.may_be_between), Vec::new());
        for (mut model, how) in outcomes.into_iter().filter(|_| !this.is_astray) {
            model.tally = Default::default();
            model.restart(after_crash, run.now);
            match model.expect_stored(&started, recovered) {
                Ok(()) => {
                    run.tally.extend(how);
                    run.reference.model = model;
                    return Ok(());
                }
                Err(cause) => causes.push(cause),
            }
        }
        ensure!(
            this.is_astray || may_be_between,
            "after a {:?}, {}",
            run.ending,
            causes.join("; or else ")
        );
        run.tally.extend((!this.is_astray).then_some(Reached::CrashAmidMoves));
        this.is_astray = true;
        Ok(())
    }

    fn act(life: &mut Life<'_, Self>) -> Progress {
        life.act()
    }

    fn hear(life: &mut Life<'_, Self>, mail: Vec<(ConnectionId, Mail)>) -> Verdict {
        for (client, mail) in mail {
            mail.events.into_iter().try_for_each(|event| life.clients.add(client, event))?;
        }
        Ok(())
    }

    /// The stop itself closes them.
    fn close_all(_: &mut Life<'_, Self>) -> Progress {
        Ok(())
    }

    fn check(life: &mut Life<'_, Self, impl Server>) -> Verdict {
        let names = life.run.reference.model.queues.keys();
        { names }.try_for_each(|name| life.balanced_status(name).map(drop))
    }
}
