//! Reading a file of definitions. Only a fault in its syntax or its outline refuses it whole.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde_json::Value;
use waybill_model::{BindingSpec, ExchangeSpec, Policy, Quoted};

use super::report::SkippedEntry;
use crate::access;
use crate::error::{ApiError, Result};
use crate::extract::{name_the_field, parse};
use crate::rabbitmq::declarations::{
    BindingDeclaration, ExchangeDeclaration, PolicyDeclaration, QueueDeclaration, QueuePlan,
};
use crate::values::Object;

const MAX_ENTRIES: usize = 500_000;

/// They say where the file comes from, and ask for nothing.
const REMARKS: [&str; 9] = [
    "rabbit_version",
    "rabbitmq_version",
    "rabbitmq_definition_format",
    "product_name",
    "product_version",
    "original_cluster_name",
    "original_vhost_name",
    "explanation",
    "description",
];

#[derive(Default)]
pub struct File {
    pub access: access::Definitions,
    pub hosts: BTreeMap<String, Topology>,
    pub skipped: Vec<SkippedEntry>,
}

/// Each comes with what to call it in the report.
#[derive(Default)]
pub struct Topology {
    pub policies: Vec<(SkippedEntry, Policy)>,
    pub exchanges: Vec<(SkippedEntry, ExchangeSpec)>,
    pub queues: Vec<(SkippedEntry, QueuePlan)>,
    pub bindings: Vec<(SkippedEntry, BindingSpec)>,
}

impl File {
    /// With `into`, all that is in it goes into that virtual host.
    pub fn read(bytes: Vec<u8>, into: Option<&str>, nodes: &[String]) -> Result<Self> {
        let mut sections: Object = parse(&utf8_of(bytes)?)?;
        check_outline(&sections, into)?;
        let mut take = |name: &str| match sections.remove(name) {
            None | Some(Value::Null) => Ok(Vec::new()),
            Some(Value::Array(entries)) => Ok(entries),
            Some(_) => Err(ApiError::bad_field(name, "expected an array")),
        };

        let mut file = Self::default();
        for entry in take("policies")? {
            file.add("policy", entry, into, PolicyDeclaration::spec, |it| &mut it.policies);
        }
        for entry in take("exchanges")? {
            file.add("exchange", entry, into, ExchangeDeclaration::spec, |it| &mut it.exchanges);
        }
        for entry in take("queues")? {
            let plan = |queue: &QueueDeclaration| queue.plan(nodes);
            file.add("queue", entry, into, plan, |it| &mut it.queues);
        }
        for entry in take("bindings")? {
            file.add("binding", entry, into, BindingDeclaration::spec, |it| &mut it.bindings);
        }
        file.skipped.extend(take("parameters")?.iter().map(|entry| parameter(entry, into)));
        file.skipped.extend(take("global_parameters")?.iter().map(|entry| {
            label("global_parameter", entry, None).because("Waybill has no runtime parameters")
        }));
        if into.is_none() {
            file.access = access::Definitions {
                vhosts: take("vhosts")?,
                users: take("users")?,
                permissions: take("permissions")?,
                topic_permissions: take("topic_permissions")?,
            };
        }
        let rest = sections
            .iter()
            .filter(|(name, value)| !REMARKS.contains(&name.as_str()) && !is_empty(value));
        file.skipped.extend(rest.map(|(name, _)| other_section(name, into)));
        Ok(file)
    }

    fn add<D: DeserializeOwned, T>(
        &mut self,
        kind: &str,
        entry: Value,
        into: Option<&str>,
        check: impl Fn(&D) -> Result<T>,
        list: fn(&mut Topology) -> &mut Vec<(SkippedEntry, T)>,
    ) {
        let label = label(kind, &entry, into);
        let declared = serde_path_to_error::deserialize(entry).map_err(name_the_field);
        match (declared.and_then(|declared| check(&declared)), label.vhost.clone()) {
            (Ok(item), Some(vhost)) => {
                list(self.hosts.entry(vhost).or_default()).push((label, item))
            }
            (Ok(_), None) => self
                .skipped
                .push(label.because("it names no vhost, so the file has to be imported into one")),
            (Err(error), _) => self.skipped.push(label.because(error.reason)),
        }
    }
}

/// Windows PowerShell's `>` writes UTF-16, with a mark that says so.
fn utf8_of(bytes: Vec<u8>) -> Result<Vec<u8>> {
    let unit_of = match bytes.first_chunk() {
        Some([0xff, 0xfe]) => u16::from_le_bytes,
        Some([0xfe, 0xff]) => u16::from_be_bytes,
        _ => return Ok(bytes),
    };
    let units: Vec<_> = bytes.as_chunks().0.iter().copied().map(unit_of).collect();
    let text =
        String::from_utf16(&units).map_err(|_| ApiError::bad_request("the file is damaged UTF-16"));
    text.map(String::into_bytes)
}

fn check_outline(sections: &Object, into: Option<&str>) -> Result<()> {
    if !sections.values().any(Value::is_array) {
        return Err(ApiError::bad_request(
            "expected definitions, with lists such as queues or users",
        ));
    }
    let entries = || sections.values().filter_map(Value::as_array).flatten();
    if entries().count() > MAX_ENTRIES {
        return Err(ApiError::bad_request(format_args!(
            "the file has over {MAX_ENTRIES} entries, so import it in parts"
        )));
    }
    let hosts: BTreeSet<_> = entries().filter_map(|entry| entry["vhost"].as_str()).collect();
    if into.is_some() && hosts.len() > 1 {
        return Err(ApiError::bad_field(
            "vhost",
            "the file has several, so it cannot be imported into one",
        ));
    }
    Ok(())
}

fn label(kind: &str, entry: &Value, into: Option<&str>) -> SkippedEntry {
    let text = |field: &str| entry[field].as_str().unwrap_or_default();
    let name = match kind {
        "binding" => {
            format!("{} -> {} ({})", text("source"), text("destination"), text("routing_key"))
        }
        _ => text("name").into(),
    };
    let vhost = into.or(entry["vhost"].as_str()).map(Into::into);
    SkippedEntry { kind: kind.into(), vhost, name, reason: String::new() }
}

/// Its value stays out of the report, as a shovel's has passwords.
fn parameter(entry: &Value, into: Option<&str>) -> SkippedEntry {
    let (kind, reason) = match entry["component"].as_str().unwrap_or_default() {
        "shovel" => ("shovel", "Waybill has no shovels".into()),
        "federation-upstream" | "federation-upstream-set" => {
            ("federation", "Waybill has no federation".into())
        }
        "operator_policy" => (
            "operator_policy",
            "Waybill has no operator policies: put its keys into a policy".into(),
        ),
        "vhost-limits" => {
            ("vhost_limits", "Waybill's limits are settings, for all hosts alike".into())
        }
        other => ("parameter", format!("Waybill has no component {}", Quoted(other))),
    };
    label(kind, entry, into).because(reason)
}

fn other_section(name: &str, into: Option<&str>) -> SkippedEntry {
    let reason = match name {
        "vhosts" | "users" | "permissions" | "topic_permissions" => {
            "it is no part of one virtual host"
        }
        "metadata" => "an import into a virtual host does not change the host's own settings",
        "limits" => "Waybill's limits are settings, for all hosts alike",
        _ => "Waybill knows no section of this name",
    };
    SkippedEntry {
        kind: "section".into(),
        vhost: into.map(Into::into),
        name: name.into(),
        reason: reason.into(),
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(entries) => entries.is_empty(),
        Value::Object(fields) => fields.values().all(is_empty),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
