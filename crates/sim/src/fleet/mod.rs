//! MQTT clients on the real connection and service, through lost links, takeovers and crashes. A
//! QoS 2 message must arrive exactly once and in order, and no retained message or will may be lost.

mod device;
mod link;
mod post;

use std::collections::BTreeMap;

use fastrand::Rng;
use waybill_host::Mail;
use waybill_model::{Command, ConnectionId, Formats};
use waybill_mqtt::MqttFormat;

use self::device::{Device, Job};
use self::link::Link;
use self::post::Post;
use crate::run::{Life, Progress, Recovered, Run, Server, Setup, Workload};
use crate::verdict::{Verdict, ensure};
use crate::{Reached, Step};

/// With this much room on the disk, no message is refused.
const AMPLE_ROOM_BYTES: u64 = 4 << 20;

/// A fleet that has not finished by then is stuck.
const MAX_CALM_ROUNDS: usize = 2000;

pub struct Fleet {
    devices: Vec<Device>,
    post: Post,
}

impl Workload for Fleet {
    /// Some are to devices that have given them up, and have yet to be noticed.
    type Clients = BTreeMap<ConnectionId, Link>;

    fn new(random: &mut Rng, setup: &mut Setup) -> Self {
        setup.formats = Formats(&[&MqttFormat]);
        setup.services = &[waybill_mqtt::new_service];
        let devices = Job::ALL.into_iter().enumerate().map(|(n, job)| Device::new(n, job, random));
        Self { devices: devices.collect(), post: Post::new(setup.max_stamps * 8) }
    }

    fn play(run: &mut Run<Self>) -> Verdict {
        run.live(|life| life.finish_work().map(|()| life.crash()))?;
        run.reference.post.is_open = true;
        for _ in 0..run.random.u8(2..6) {
            run.live(|life| life.serve().and_then(|()| life.serve()).and_then(|()| life.end()))?;
        }
        run.reference.post.is_open = false;
        run.live(|life| {
            life.finish_work()?;
            life.run.reference.post.expect_all_delivered()?;
            life.stop()
        })
        .map(drop)
    }

    /// The devices see all that matters. Their links have ended with the process.
    fn audit(run: &mut Run<Self>, _: &Recovered<'_>) -> Verdict {
        let Self { devices, post } = &mut run.reference;
        devices.iter_mut().for_each(|device| device.lose_link(post));
        Ok(())
    }

    fn act(life: &mut Life<'_, Self>) -> Progress {
        let Run { random, reference: Self { devices, post }, .. } = &mut *life.run;
        let number = random.usize(..devices.len());
        match (devices[number].link, random.u8(..100)) {
            (None, _) => return life.dial(number),
            (Some(_), 0 | 1) => devices[number].lose_link(post),
            (Some(_), 2..50) => devices[number].work(post, random),
            _ => {}
        }
        let ids = Vec::from_iter(life.clients.keys().copied());
        for _ in 0..3 {
            let (id, most_bytes) = (life.run.pick(&ids), life.run.pick(&[1, 7, 300, usize::MAX]));
            life.exchange(id, most_bytes)?;
        }
        Ok(())
    }

    fn hear(life: &mut Life<'_, Self>, mail: Vec<(ConnectionId, Mail)>) -> Verdict {
        for (id, mail) in mail {
            if let Some(link) = life.clients.get_mut(&id) {
                link.hear(mail.events, life.process.now);
            }
        }
        Ok(())
    }

    fn close_all(life: &mut Life<'_, Self>) -> Progress {
        Vec::from_iter(life.clients.keys().copied()).into_iter().try_for_each(|id| life.hang_up(id))
    }

    fn check(life: &mut Life<'_, Self, impl Server>) -> Verdict {
        life.run.reference.post.may_refuse |= life.process.least_room_bytes() < AMPLE_ROOM_BYTES;
        life.balanced_status(post::QUEUE).map(drop)
    }
}

impl Life<'_, Fleet> {
    fn dial(&mut self, number: usize) -> Progress {
        let id = self.new_connection();
        let config = self.run.setup.config(&mut self.run.random);
        self.clients.insert(id, Link::new(id, number, &config));
        let Fleet { devices, post } = &mut self.run.reference;
        devices[number].connect(id, post);
        Ok(())
    }

    /// Moves bytes both ways, and returns whether there were any.
    fn exchange(&mut self, id: ConnectionId, most_bytes: usize) -> Progress<bool> {
        let Some(link) = self.clients.get_mut(&id) else { return Ok(false) };
        let Run { random, tally, reference: Fleet { devices, post }, .. } = &mut *self.run;
        let device = &mut devices[link.device];
        let is_current = device.link == Some(id);
        if is_current {
            link.on_the_way.append(&mut device.output);
        }
        let has_written = link.write(most_bytes, self.process.now);
        let (commands, credit_bytes, answers) = link.read(most_bytes);
        if is_current {
            device.receive(&answers, post, tally)?;
        }
        let is_over = link.is_over() || (!is_current && random.u8(..8) == 0);
        if link.is_over() && is_current {
            device.see_close(post);
        }
        if link.is_over() && !is_current {
            tally.add(Reached::MqttLinkReplaced);
        }
        let is_busy =
            has_written || !answers.is_empty() || !commands.is_empty() || credit_bytes > 0;
        self.input(id, commands, credit_bytes)?;
        if is_over {
            self.hang_up(id)?;
        }
        Ok(is_busy || is_over)
    }

    fn hang_up(&mut self, id: ConnectionId) -> Progress {
        self.clients.remove(&id);
        self.input(id, vec![Command::Close], 0).map(drop)
    }

    /// With no more faults, everybody connects and finishes what is under way.
    fn finish_work(&mut self) -> Progress {
        self.run.machine.remove_filling();
        let mut quiet_rounds = 0;
        for _ in 0..MAX_CALM_ROUNDS {
            self.settle()?;
            let mut is_busy = false;
            for number in 0..self.run.reference.devices.len() {
                if self.run.reference.devices[number].link.is_none() {
                    self.dial(number)?;
                }
            }
            for id in Vec::from_iter(self.clients.keys().copied()) {
                let device = self.run.reference.devices[self.clients[&id].device].link;
                is_busy |= if device == Some(id) {
                    self.exchange(id, usize::MAX)?
                } else {
                    self.hang_up(id).map(|()| true)?
                };
            }
            quiet_rounds = if is_busy { 0 } else { quiet_rounds + 1 };
            if quiet_rounds == 4 {
                let stuck = self.run.reference.devices.iter().find(|device| !device.is_idle());
                ensure!(stuck.is_none(), "a device is stuck: {stuck:?}");
                return Ok(());
            }
            if quiet_rounds > 0 || self.process.least_room_bytes == 0 {
                self.step(Step::Tick)?;
            }
            self.step(Step::MeasureRoom)?;
        }
        Err(format!("the fleet is still busy after {MAX_CALM_ROUNDS} rounds").into())
    }
}
