//! Prepared branches as an operator sees and decides them. XA calls such a decision heuristic: it
//! may differ from the coordinator's, so it is kept until the coordinator has learned of it.

use std::collections::BTreeMap;

use waybill_model::service::{self, Entries, ServiceId};
use waybill_model::survey::{BranchSurvey, Verdict};
use waybill_model::{BranchProblem, Error, Reply};

use super::Goal;
use crate::{ChannelKey, ConnectionKey, Engine};

impl Engine {
    pub fn survey_branches(&self) -> Vec<BranchSurvey> {
        let prepared = self.prepared.keys().filter_map(|name| self.survey_branch(name));
        prepared.chain(self.overruled.values().cloned()).collect()
    }

    /// `None` while it is being prepared.
    fn survey_branch(&self, name: &[u8]) -> Option<BranchSurvey> {
        let (branch, mut locks) = (self.prepared.get(name)?, BTreeMap::<&str, u64>::new());
        for delivery in self.transactions.get(branch.queue)?.deliveries() {
            if let Some(queue) = self.queues.get(delivery.queue) {
                *locks.entry(&queue.spec.name).or_default() += 1;
            }
        }
        Some(BranchSurvey {
            name: name.to_vec(),
            user: self.user_of(branch).to_owned(),
            prepared_at: branch.at?,
            sends: self.queues[branch.queue].backlog.len(),
            locks: locks.into_iter().map(|(queue, count)| (queue.to_owned(), count)).collect(),
            verdict: None,
        })
    }

    /// Answers by itself.
    pub(super) fn overrule(
        &mut self,
        channel: ChannelKey,
        name: Vec<u8>,
        commits: bool,
    ) -> Result<(), Error> {
        let who = self.channels[channel].connection;
        let key = self.undecided(who, &name)?;
        let verdict =
            Verdict { commits, by: self.connections[who].client.user.to_string(), at: self.cx.now };
        let branch = self.survey_branch(&name).expect("it has been prepared");
        let branch = BranchSurvey { verdict: Some(verdict), ..branch };
        if commits {
            self.begin_commit(
                channel,
                key,
                Goal::CommitPrepared { name, overruled: Some(branch.into()) },
            );
        } else {
            self.rollback_prepared(who, &name)?;
            self.record_verdict(&branch);
            self.reply_once_stored(channel, Reply::Done);
        }
        Ok(())
    }

    /// Call in the batch that ends the branch.
    pub(super) fn record_verdict(&mut self, branch: &BranchSurvey) {
        self.cx.log.set_entry(
            ServiceId::VERDICTS,
            branch.name.clone(),
            Some(service::encode(branch)),
        );
        self.overruled.insert(branch.name.clone(), branch.clone());
    }

    pub(crate) fn restore_verdicts(&mut self, entries: Entries) {
        let decode = |(name, value): (_, Vec<u8>)| Some((name, service::decode(&value)?));
        self.overruled = entries.into_iter().filter_map(decode).collect();
    }

    /// Answers by itself.
    pub(super) fn forget_verdict(
        &mut self,
        channel: ChannelKey,
        name: Vec<u8>,
    ) -> Result<(), Error> {
        let problem = match self.verdict_on(self.channels[channel].connection, &name) {
            BranchProblem::Committed | BranchProblem::RolledBack => {
                self.overruled.remove(&name);
                let after = self.cx.log.set_entry(ServiceId::VERDICTS, name, None);
                self.outbox.reply(&mut self.channels[channel].address, after, Reply::Done);
                return Ok(());
            }
            _ if self.prepared.contains_key(&name) => BranchProblem::Exists,
            problem => problem,
        };
        Err(Error::Branch { name, problem })
    }

    /// Why a branch that is not prepared cannot be decided.
    pub(super) fn verdict_on(&self, who: ConnectionKey, name: &[u8]) -> BranchProblem {
        match self.overruled.get(name) {
            None => BranchProblem::Unknown,
            Some(branch) if !self.may_act_for(who, &branch.user) => BranchProblem::Foreign,
            Some(BranchSurvey { verdict: Some(Verdict { commits: true, .. }), .. }) => {
                BranchProblem::Committed
            }
            Some(_) => BranchProblem::RolledBack,
        }
    }
}
