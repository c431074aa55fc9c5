//! The part of a definitions file that is about access, in RabbitMQ's shapes.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use waybill_server::Edit;

use super::permissions::{PermissionEntry, Subject, TopicPermissionEntry};
use super::users::{UserDeclaration, UserView};
use super::vhosts::{VhostDeclaration, VhostView};
use crate::auth::{Caller, Role};
use crate::blocking::blocking;
use crate::error::{ApiError, Result};
use crate::extract::name_the_field;

#[derive(Default)]
pub struct Definitions {
    pub vhosts: Vec<Value>,
    pub users: Vec<Value>,
    pub permissions: Vec<Value>,
    pub topic_permissions: Vec<Value>,
}

#[derive(Default)]
pub struct Imported {
    pub vhosts: usize,
    pub users: usize,
    pub permissions: usize,
    pub topic_permissions: usize,
    pub skipped: Vec<Skipped>,
}

/// An entry, or an option of one, that could not be used.
#[derive(Clone)]
pub struct Skipped {
    pub kind: &'static str,
    pub vhost: Option<String>,
    pub name: String,
    pub reason: String,
}

#[derive(Default)]
struct Plan {
    edits: Vec<Edit>,
    /// For each edit, what to report if it fails.
    labels: Vec<Skipped>,
    skipped: Vec<Skipped>,
}

/// The users from the settings are no part of it.
pub async fn export(caller: &Caller) -> Result<Definitions> {
    caller.require(Role::Administrator)?;
    let directory = caller.broker.directory();
    blocking(move || {
        let is_stored = |entry: &Value| {
            entry["user"].as_str().is_some_and(|user| !directory.is_from_settings(user))
        };
        let (everybody, users) = (Subject::default(), directory.stored_users());
        Definitions {
            vhosts: directory
                .hosts()
                .map(|(name, host)| json!(VhostView::of(name, host)))
                .collect(),
            users: users.map(|(name, user)| json!(UserView::of(name, Some(user)))).collect(),
            permissions: everybody
                .permissions(&directory)
                .iter()
                .map(|it| json!(it))
                .filter(is_stored)
                .collect(),
            topic_permissions: everybody
                .topic_permissions(&directory)
                .iter()
                .map(|it| json!(it))
                .collect(),
        }
    })
    .await
}

/// In one write.
pub async fn import(caller: &Caller, definitions: Definitions) -> Result<Imported> {
    caller.require(Role::Administrator)?;
    let Plan { edits, labels, skipped } = blocking(move || Plan::of(definitions)).await?;
    let mut imported = Imported { skipped, ..Imported::default() };
    for (outcome, label) in caller.broker.edit(edits).await?.into_iter().zip(labels) {
        match (outcome, label.kind) {
            (Err(error), _) => {
                imported.skipped.push(Skipped { reason: error.to_string(), ..label })
            }
            (Ok(_), "vhost") => imported.vhosts += 1,
            (Ok(_), "user") => imported.users += 1,
            (Ok(_), "permission") => imported.permissions += 1,
            (Ok(_), _) => imported.topic_permissions += 1,
        }
    }
    Ok(imported)
}

impl Plan {
    fn of(Definitions { vhosts, users, permissions, topic_permissions }: Definitions) -> Self {
        let (mut plan, no_path) = (Self::default(), Subject::default());
        plan.add("vhost", vhosts, |mut it: VhostDeclaration| (it.take_unmet(), it.edit(None)));
        plan.add("user", users, |mut it: UserDeclaration| (it.take_unmet(), it.edit(None)));
        plan.add("topic_permission", topic_permissions, |it: TopicPermissionEntry| {
            (Vec::new(), it.edit(&no_path))
        });
        plan.add("permission", permissions, |it: PermissionEntry| (Vec::new(), it.edit(&no_path)));
        plan
    }

    /// `read` also gives the options that the entry has to do without.
    fn add<T: DeserializeOwned>(
        &mut self,
        kind: &'static str,
        entries: Vec<Value>,
        read: impl Fn(T) -> (Vec<ApiError>, Result<Edit>),
    ) {
        for entry in entries {
            let text = |field| entry.get(field).and_then(Value::as_str).map(str::to_owned);
            let name = text("name").or_else(|| text("user")).unwrap_or_default();
            let label = Skipped { kind, vhost: text("vhost"), name, reason: String::new() };
            let parsed = serde_path_to_error::deserialize(entry).map_err(name_the_field);
            let (unmet, edit) = parsed.map_or_else(|error| (Vec::new(), Err(error)), &read);
            match edit {
                Ok(edit) => {
                    self.skipped.extend(unmet.into_iter().map(|error| Skipped {
                        reason: format!("{}, so it is imported without that", error.reason),
                        ..label.clone()
                    }));
                    self.edits.push(edit);
                    self.labels.push(label);
                }
                Err(error) => self.skipped.push(Skipped { reason: error.reason, ..label }),
            }
        }
    }
}
