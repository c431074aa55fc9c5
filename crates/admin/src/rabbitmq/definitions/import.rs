//! Declaring what a file defines. One entry that fails does not affect the others.

use std::collections::HashMap;

use waybill_model::{BindingSpec, Error, ExchangeSpec, Policy, Request, Table};
use waybill_server::Operator;

use super::file::{File, Topology};
use super::report::{ImportCounts, ImportReport, SkippedEntry};
use crate::access;
use crate::auth::Caller;
use crate::error::Result;
use crate::rabbitmq::declarations::QueuePlan;

/// How many entries share a sync. The host serves nobody else while it declares them.
const BATCH: usize = 256;

/// An entry with more options that cannot be used is left out.
const MAX_DROPPED_OPTIONS: usize = 32;

trait Entry {
    fn request(&self) -> Request;

    /// Takes out the option that the error is about, if the rest is of use without it.
    fn drop_option(&mut self, _error: &Error) -> bool {
        false
    }
}

struct Importer<'a> {
    operator: Operator,
    skipped: &'a mut Vec<SkippedEntry>,
}

pub async fn carry_out(caller: &Caller, file: File) -> Result<ImportReport> {
    let mut report = import_access(caller, file.access).await?;
    report.skipped.extend(file.skipped);
    for (vhost, topology) in file.hosts {
        match caller.host(&vhost) {
            Ok(_) => import_into(caller, &vhost, topology, &mut report).await?,
            Err(error) => {
                report.skipped.extend(topology.labels().map(|it| it.because(&error.reason)))
            }
        }
    }
    Ok(report)
}

async fn import_access(caller: &Caller, definitions: access::Definitions) -> Result<ImportReport> {
    let done = access::import(caller, definitions).await?;
    let imported = ImportCounts {
        vhosts: done.vhosts,
        users: done.users,
        permissions: done.permissions,
        topic_permissions: done.topic_permissions,
        ..ImportCounts::default()
    };
    let skipped = done.skipped.into_iter().map(|it| SkippedEntry {
        kind: it.kind.into(),
        vhost: it.vhost,
        name: it.name,
        reason: it.reason,
    });
    Ok(ImportReport { imported, skipped: skipped.collect() })
}

async fn import_into(
    caller: &Caller,
    vhost: &str,
    topology: Topology,
    report: &mut ImportReport,
) -> Result<()> {
    let Topology { mut policies, exchanges, queues, bindings } = topology;
    let ImportReport { imported, skipped } = report;
    let mut importer = Importer { operator: caller.operator_for_role(vhost)?, skipped };

    // Setting a policy goes through every queue, so these come first, and only if they are new.
    let present = caller.host(vhost)?.policies().await?;
    let present: HashMap<_, _> = present.iter().map(|policy| (&policy.name, &**policy)).collect();
    imported.policies += policies
        .extract_if(.., |(_, it)| present.get(&it.name).is_some_and(|same| **same == *it))
        .count();
    imported.policies += importer.declare(policies).await?.len();
    imported.exchanges += importer.declare(exchanges).await?.len();
    let queues = importer.declare(queues).await?;
    imported.queues += queues.len();
    imported.bindings += importer.declare(bindings).await?.len();

    let mut settings = Vec::new();
    for (label, queue) in &queues {
        settings.extend(queue.settings().map(|request| (label, request)));
    }
    while !settings.is_empty() {
        let (labels, requests): (Vec<_>, _) = settings.drain(..settings.len().min(BATCH)).unzip();
        let answers = labels.into_iter().zip(importer.operator.request_each(requests).await?);
        importer
            .skipped
            .extend(answers.filter_map(|(label, answer)| Some(without(label, &answer.err()?))));
    }
    Ok(())
}

impl Importer<'_> {
    /// Returns those that are now there.
    async fn declare<T: Entry>(
        &mut self,
        mut entries: Vec<(SkippedEntry, T)>,
    ) -> Result<Vec<(SkippedEntry, T)>> {
        let mut declared = Vec::new();
        for round in 0..=MAX_DROPPED_OPTIONS {
            let mut answers = Vec::new();
            for batch in entries.chunks(BATCH) {
                let requests = batch.iter().map(|(_, entry)| entry.request()).collect();
                answers.extend(self.operator.request_each(requests).await?);
            }
            for ((label, mut entry), answer) in
                std::mem::take(&mut entries).into_iter().zip(answers)
            {
                match answer {
                    Ok(_) => declared.push((label, entry)),
                    Err(error) if round < MAX_DROPPED_OPTIONS && entry.drop_option(&error) => {
                        self.skipped.push(without(&label, &error));
                        entries.push((label, entry));
                    }
                    Err(error) => self.skipped.push(label.because(error)),
                }
            }
        }
        Ok(declared)
    }
}

impl Topology {
    fn labels(&self) -> impl Iterator<Item = &SkippedEntry> {
        (self.policies.iter().map(|it| &it.0))
            .chain(self.exchanges.iter().map(|it| &it.0))
            .chain(self.queues.iter().map(|it| &it.0))
            .chain(self.bindings.iter().map(|it| &it.0))
    }
}

/// One that is left with no keys is kept, as it still hides those of lower priority.
impl Entry for Policy {
    fn request(&self) -> Request {
        Request::SetPolicy(self.clone())
    }

    fn drop_option(&mut self, error: &Error) -> bool {
        matches!(error, Error::Unsupported { name, .. } | Error::InvalidArgument { name, .. } if remove(&mut self.definition, name))
    }
}

impl Entry for ExchangeSpec {
    fn request(&self) -> Request {
        Request::DeclareExchange(self.clone())
    }

    fn drop_option(&mut self, error: &Error) -> bool {
        matches!(error, Error::Unsupported { name, .. } if remove(&mut self.arguments, name))
    }
}

/// Without the queue, its messages would have nowhere to go.
impl Entry for QueuePlan {
    fn request(&self) -> Request {
        Request::DeclareQueue(self.spec.clone())
    }

    fn drop_option(&mut self, error: &Error) -> bool {
        matches!(error, Error::Unsupported { name, .. } if remove(&mut self.spec.arguments, name))
    }
}

/// Without one of its arguments, it would match other messages.
impl Entry for BindingSpec {
    fn request(&self) -> Request {
        Request::Bind(self.clone())
    }
}

fn without(label: &SkippedEntry, error: &Error) -> SkippedEntry {
    label.because(format_args!("{error}, so it is imported without that"))
}

fn remove(table: &mut Table, name: &str) -> bool {
    let was_there = table.get(name).is_some();
    table.remove(name);
    was_there
}
