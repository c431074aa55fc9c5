//! Declaring, inspecting, purging and deleting exchanges and queues.

mod exchange;
mod queue;

use std::fmt::Display;

use waybill_model::{Error, QueueSpec, Resource, is_reserved};

use crate::arguments::Conflict;

const GENERATED_PREFIX: &str = "amq.gen-";

/// No client can declare a queue of such a name.
pub fn is_made_by_service(queue: &str) -> bool {
    is_reserved(queue) && !queue.starts_with(GENERATED_PREFIX)
}

/// Nobody expects such a queue to outlast a restart.
pub fn is_temporary(queue: &QueueSpec) -> bool {
    queue.exclusive || queue.auto_delete || is_reserved(&queue.name)
}

fn same<T: PartialEq + Display>(
    resource: &Resource,
    name: &str,
    received: T,
    current: T,
) -> Result<(), Error> {
    let conflict = (received != current).then(|| Conflict {
        name,
        received: format!("'{received}'"),
        current: format!("'{current}'"),
    });
    refuse_conflict(resource, conflict)
}

fn refuse_conflict(resource: &Resource, conflict: Option<Conflict<'_>>) -> Result<(), Error> {
    let Some(Conflict { name, received, current }) = conflict else { return Ok(()) };
    let (resource, property) = (resource.clone().into(), name.to_owned());
    Err(Error::Inequivalent { resource, property, received, current })
}
