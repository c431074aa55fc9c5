//! One seed's story for a cluster: how it begins, and which faults come while the clients work.

use std::hash::Hash;
use std::time::Duration;

use super::clients::Crowd;
use super::strikes::STRIKES;
use super::{Cluster, millis};
use crate::run::{Concurrent, Run};
use crate::verdict::{Verdict, ensure};
use crate::{Folder, Reached};

const FAILOVER_WITHIN: Duration = Duration::from_secs(2);

pub struct Storm<'a, W: Concurrent> {
    pub cluster: Cluster<Crowd<'a, W>>,
    /// The longest wait between two clients' inputs.
    max_gap_millis: u64,
}

pub fn play<W: Concurrent>(run: &mut Run<W>) -> Verdict {
    let has_past = run.one_in(5);
    if has_past {
        run.live(|life| life.serve().and_then(|()| life.end()))?;
    }
    let (seed, size, is_calm) = (run.random.u64(..), run.pick(&[3, 3, 5]), run.one_in(10));
    let (machine, setup, bug, now) = (run.machine.clone(), run.setup.clone(), run.bug, run.now);
    let max_gap_millis = run.pick(&[30, 80, 200]);
    let mut cluster = Cluster { bug, ..Cluster::with_setup(seed, size, Crowd::new(run), setup) };
    if has_past {
        machine.remove_filling();
        cluster.set_machine(0, machine);
        cluster.nodes[0].set_wall_clock(now, Duration::ZERO);
    }

    let mut storm = Storm { cluster, max_gap_millis };
    if is_calm {
        storm.lose_leaders_in_calm()?
    } else {
        storm.rage()?
    }
    storm.cluster.calm_down()?;
    storm.work(Duration::from_millis(200))?;

    let mut cluster = storm.cluster;
    cluster.expect_agreement()?;
    let files: Vec<_> = cluster.nodes.iter().map(|it| it.machine.files(Folder::Journal)).collect();
    let run = cluster.clients.run;
    (files, cluster.now, cluster.network.count()).hash(&mut run.fingerprint);
    run.tally.merge(&cluster.tally);
    Ok(())
}

impl<'a, W: Concurrent> Storm<'a, W> {
    fn work(&mut self, duration: Duration) -> Verdict {
        self.work_until(duration, |_| false)
    }

    fn work_until(
        &mut self,
        duration: Duration,
        is_over: impl Fn(&Cluster<Crowd<'a, W>>) -> bool,
    ) -> Verdict {
        let (end, cluster) = (self.cluster.now + duration, &mut self.cluster);
        while cluster.now < end && !is_over(cluster) {
            // Bursts leave several batches in flight.
            let gap_millis = if cluster.random.bool() { 2 } else { self.max_gap_millis };
            let next = cluster.now + millis(&mut cluster.random, 0..gap_millis);
            while !is_over(cluster) && cluster.step_before(next)? {}
            cluster.visit(Crowd::act)?;
        }
        Ok(())
    }

    fn lose_leaders_in_calm(&mut self) -> Verdict {
        self.cluster.setup.capacity_bytes = 1 << 30;
        self.cluster.nodes.iter().for_each(|node| node.machine.set_capacity(1 << 30));
        for _ in 0..2 {
            self.cluster.run_until(
                5 * FAILOVER_WITHIN,
                "the cluster is not whole",
                Cluster::is_whole,
            )?;
            let term = self.cluster.history.latest_term();
            self.work(Duration::from_secs(2))?;
            let cluster = &mut self.cluster;
            let is_in_term = |n: usize| cluster.replica(n).is_some_and(|it| it.term() == term);
            ensure!(
                cluster.seated().into_iter().all(is_in_term),
                "there is an election without a fault"
            );

            let leader = cluster.serving().ok_or("the leader is gone without a fault")?;
            cluster.switch_off(leader);
            cluster
                .run_until(FAILOVER_WITHIN, "nobody has taken over", |it| it.serving().is_some())?;
            cluster.tally.add(Reached::Failover);
            cluster.switch_on(leader);
        }
        Ok(())
    }

    fn rage(&mut self) -> Verdict {
        self.cluster.hazard_percent = self.pick(&[0, 10, 35]);
        if self.cluster.random.u8(..4) > 0 {
            self.work(Duration::from_millis(1500))?;
        }
        // Each run has favourites, so that some see one kind of fault again and again.
        let favourites = [(); 4].map(|()| self.pick(&STRIKES));
        for _ in 0..self.cluster.random.u8(3..16) {
            let choices = if self.cluster.random.bool() { &STRIKES[..] } else { &favourites };
            let strike = self.pick(choices);
            self.strike(strike)?;
            let longest = self.pick(&[30, 1500, 3000]);
            let duration = millis(&mut self.cluster.random, 0..longest);
            if self.cluster.random.bool() {
                self.work(duration)?
            } else {
                self.lie_in_wait(duration)?
            }
        }
        Ok(())
    }

    /// Ends early, in the middle of whatever the last fault has set off.
    fn lie_in_wait(&mut self, duration: Duration) -> Verdict {
        use Reached::*;
        let moments = [Election, RegroupAppended, Regrouped, HandedOver, Truncation, CopyInstalled];
        let awaited: Vec<_> = moments.into_iter().filter(|_| self.cluster.random.bool()).collect();
        let count =
            |cluster: &Cluster<_>| awaited.iter().map(|&it| cluster.tally.count(it)).sum::<u64>();
        let before = count(&self.cluster);
        self.work_until(duration, |cluster| count(cluster) > before)?;
        let longest = self.pick(&[1, 5, 30]);
        let moment = millis(&mut self.cluster.random, 0..longest);
        self.work(moment)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.cluster.random.usize(..choices.len())]
    }
}
