//! The part of a definitions file that is about access, in RabbitMQ's shapes.

use std::collections::HashSet;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use waybill_server::{Edit, EditError};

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
    /// The hosts and users of the topic permissions that could not be read.
    lost_restrictions: HashSet<(Option<String>, String)>,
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

const TOPIC_PERMISSION: &str = "topic_permission";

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

/// Permissions come last, since one without its topic permissions would allow every topic.
pub async fn import(caller: &Caller, definitions: Definitions) -> Result<Imported> {
    caller.require(Role::Administrator)?;
    let (first, mut permissions) = blocking(move || Plan::of(definitions)).await?;
    let mut imported = Imported::default();
    imported.carry_out(caller, first).await?;
    permissions.leave_out(&imported.lost_restrictions);
    imported.carry_out(caller, permissions).await?;
    Ok(imported)
}

impl Imported {
    async fn carry_out(&mut self, caller: &Caller, plan: Plan) -> Result<()> {
        let Plan { edits, labels, skipped } = plan;
        skipped.iter().for_each(|label| self.note_unreadable(label));
        self.skipped.extend(skipped);
        for (outcome, label) in caller.broker.edit(edits).await?.into_iter().zip(labels) {
            match (outcome, label.kind) {
                (Err(error), _) => {
                    if matches!(error, EditError::Invalid { .. }) {
                        self.note_unreadable(&label);
                    }
                    self.skipped.push(Skipped { reason: error.to_string(), ..label });
                }
                (Ok(_), "vhost") => self.vhosts += 1,
                (Ok(_), "user") => self.users += 1,
                (Ok(_), "permission") => self.permissions += 1,
                (Ok(_), _) => self.topic_permissions += 1,
            }
        }
        Ok(())
    }

    fn note_unreadable(&mut self, label: &Skipped) {
        if label.kind == TOPIC_PERMISSION {
            self.lost_restrictions.insert((label.vhost.clone(), label.name.clone()));
        }
    }
}

impl Plan {
    /// The second has the permissions, and the first all else.
    fn of(
        Definitions { vhosts, users, permissions, topic_permissions }: Definitions,
    ) -> (Self, Self) {
        let (mut first, mut last, no_path) = (Self::default(), Self::default(), Subject::default());
        first.add("vhost", vhosts, |mut it: VhostDeclaration| (it.take_unmet(), it.edit(None)));
        first.add("user", users, |mut it: UserDeclaration| (it.take_unmet(), it.edit(None)));
        first.add(TOPIC_PERMISSION, topic_permissions, |it: TopicPermissionEntry| {
            (Vec::new(), it.edit(&no_path))
        });
        last.add("permission", permissions, |it: PermissionEntry| (Vec::new(), it.edit(&no_path)));
        (first, last)
    }

    fn leave_out(&mut self, hosts_and_users: &HashSet<(Option<String>, String)>) {
        let entries =
            std::mem::take(&mut self.edits).into_iter().zip(std::mem::take(&mut self.labels));
        for (edit, label) in entries {
            if hosts_and_users.contains(&(label.vhost.clone(), label.name.clone())) {
                let reason = "without its topic permission it would allow every topic".into();
                self.skipped.push(Skipped { reason, ..label });
            } else {
                self.edits.push(edit);
                self.labels.push(label);
            }
        }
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
