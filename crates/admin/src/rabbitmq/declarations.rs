//! Queues, exchanges, bindings and policies as they are declared: in a request's body, or in a file
//! of definitions.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use waybill_model::{
    AppliesTo, BindingSpec, Destination, ExchangeKind, ExchangeSpec, MAX_NAME_BYTES, Pattern,
    Policy, QueueSpec, Quoted, Request, Table, text_of_bytes,
};
use waybill_server::json::{names_fit, table_of};

use crate::error::{ApiError, Result};
use crate::lenient;
use crate::values::{Object, object_of};

const QUEUE_TYPE: &str = "x-queue-type";

#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct QueueDeclaration {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vhost: Option<String>,
    pub name: Option<String>,
    #[serde(deserialize_with = "lenient::scalar")]
    pub durable: bool,
    #[serde(deserialize_with = "lenient::scalar")]
    pub auto_delete: bool,
    #[serde(deserialize_with = "lenient::object")]
    #[schema(value_type = Object)]
    pub arguments: Object,
    /// The same as the argument `x-queue-type`.
    #[serde(rename = "type", alias = "queue_type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// Only false: an exclusive queue would end with the request.
    #[serde(deserialize_with = "lenient::scalar", skip_serializing_if = "is_false")]
    pub exclusive: bool,
    /// Only this node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// Whom to tell about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
}

#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ExchangeDeclaration {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vhost: Option<String>,
    pub name: Option<String>,
    /// `direct` unless told.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    #[serde(deserialize_with = "lenient::scalar")]
    pub durable: bool,
    #[serde(deserialize_with = "lenient::scalar")]
    pub auto_delete: bool,
    #[serde(deserialize_with = "lenient::scalar")]
    pub internal: bool,
    #[serde(deserialize_with = "lenient::object")]
    #[schema(value_type = Object)]
    pub arguments: Object,
}

#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BindingDeclaration {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vhost: Option<String>,
    pub source: Option<String>,
    pub destination: Option<String>,
    /// `queue` or `exchange`, or the first letter of that.
    pub destination_type: Option<String>,
    pub routing_key: String,
    #[serde(deserialize_with = "lenient::object")]
    #[schema(value_type = Object)]
    pub arguments: Object,
    /// As in a binding that was read. It follows from the other fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub properties_key: Option<String>,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Policy)]
pub struct PolicyDeclaration {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vhost: Option<String>,
    pub name: Option<String>,
    /// A regular expression, which matches anywhere in a name unless it is anchored.
    pub pattern: String,
    /// `all` unless told, or `queues`, `classic_queues`, `quorum_queues`, `streams` or `exchanges`.
    #[serde(rename = "apply-to")]
    pub apply_to: Option<String>,
    #[serde(default, deserialize_with = "lenient::scalar")]
    pub priority: i64,
    #[serde(deserialize_with = "lenient::object")]
    #[schema(value_type = Object)]
    pub definition: Object,
}

/// A queue's declaration, once it has been checked.
pub struct QueuePlan {
    pub spec: QueueSpec,
    owner: Option<String>,
    paused: Option<bool>,
}

impl QueuePlan {
    /// What follows the declaration itself.
    pub fn settings(&self) -> impl Iterator<Item = Request> + use<> {
        let queue = || self.spec.name.clone();
        let owner = self
            .owner
            .clone()
            .map(|owner| Request::SetOwner { queue: queue(), owner: Some(owner) });
        owner
            .into_iter()
            .chain(self.paused.map(|paused| Request::SetPaused { queue: queue(), paused }))
    }
}

impl QueueDeclaration {
    pub fn plan(&self, nodes: &[String]) -> Result<QueuePlan> {
        self.check_node(nodes)?;
        let owner = self.owner.is_some().then(|| name("owner", &self.owner)).transpose()?;
        Ok(QueuePlan { spec: self.spec()?, owner, paused: self.paused })
    }

    /// Any of the nodes will do, as each has every durable queue.
    fn check_node(&self, nodes: &[String]) -> Result<()> {
        match self.node.as_ref().filter(|name| !name.is_empty() && !nodes.contains(name)) {
            Some(_) => {
                Err(ApiError::bad_field("node", format_args!("expected {}", nodes.join(" or "))))
            }
            None => Ok(()),
        }
    }

    fn spec(&self) -> Result<QueueSpec> {
        if self.exclusive {
            return Err(ApiError::bad_field(
                "exclusive",
                "only a connection can have such a queue",
            ));
        }
        let mut arguments = arguments("arguments", &self.arguments)?;
        match (self.kind.as_deref(), arguments.get(QUEUE_TYPE)) {
            (None | Some("" | "classic"), None) | (None | Some(""), Some(_)) => {}
            (Some(kind), None) => arguments.0.push((QUEUE_TYPE.into(), kind.into())),
            (Some(kind), Some(argument)) if argument.as_text() == Some(kind) => {}
            _ => return Err(ApiError::bad_field("type", "it differs from x-queue-type")),
        }
        let Self { durable, auto_delete, .. } = *self;
        let name = name("name", &self.name)?;
        Ok(QueueSpec { name, durable, exclusive: false, auto_delete, arguments })
    }
}

impl ExchangeDeclaration {
    pub fn spec(&self) -> Result<ExchangeSpec> {
        let kind = self.kind.as_deref().unwrap_or("direct");
        let kind = ExchangeKind::from_name(kind).ok_or_else(|| {
            ApiError::bad_field("type", format_args!("unknown exchange type {}", Quoted(kind)))
        })?;
        let Self { durable, auto_delete, internal, .. } = *self;
        let (name, arguments) =
            (name("name", &self.name)?, arguments("arguments", &self.arguments)?);
        Ok(ExchangeSpec { name, kind, durable, auto_delete, internal, arguments })
    }
}

impl BindingDeclaration {
    pub fn of(vhost: Option<&str>, spec: &BindingSpec) -> Self {
        let (kind, destination) = parts_of(&spec.destination);
        Self {
            vhost: vhost.map(Into::into),
            source: Some(spec.exchange.clone()),
            destination: Some(destination.into()),
            destination_type: Some(kind.into()),
            routing_key: text_of_bytes(&spec.key),
            arguments: object_of(&spec.arguments),
            properties_key: None,
        }
    }

    pub fn spec(&self) -> Result<BindingSpec> {
        let kind = self.destination_type.as_deref().unwrap_or_default();
        let source = self.source.as_deref();
        let source = source.ok_or_else(|| ApiError::bad_field("source", "expected a name"))?;
        Ok(BindingSpec {
            exchange: exchange_name(short("source", source)?).into(),
            destination: destination(kind, name("destination", &self.destination)?)?,
            key: short("routing_key", &self.routing_key)?.into(),
            arguments: arguments("arguments", &self.arguments)?,
        })
    }
}

impl PolicyDeclaration {
    pub fn of(vhost: Option<&str>, policy: &Policy) -> Self {
        Self {
            vhost: vhost.map(Into::into),
            name: Some(policy.name.clone()),
            pattern: policy.pattern.as_str().into(),
            apply_to: Some(policy.applies_to.name().into()),
            priority: policy.priority,
            definition: object_of(&policy.definition),
        }
    }

    /// It compiles the pattern, which may be slow.
    pub fn spec(&self) -> Result<Policy> {
        let applies_to = AppliesTo::from_name(self.apply_to.as_deref().unwrap_or("all"));
        let applies_to = applies_to.ok_or_else(|| {
            let names = AppliesTo::NAMES.map(|(_, name)| name).join(", ");
            ApiError::bad_field("apply-to", format_args!("expected one of {names}"))
        })?;
        Ok(Policy {
            name: name("name", &self.name)?,
            pattern: Pattern::new(&self.pattern)
                .map_err(|it| ApiError::bad_field("pattern", it))?,
            applies_to,
            priority: self.priority,
            definition: arguments("definition", &self.definition)?,
        })
    }
}

/// Clients repeat parts of the path in the body. Where they do, the two must agree.
pub fn fill(field: &str, in_body: &mut Option<String>, in_path: &str) -> Result<()> {
    match in_body.replace(in_path.into()) {
        Some(other) if !other.is_empty() && other != in_path => {
            Err(ApiError::bad_field(field, format_args!("the path says {}", Quoted(in_path))))
        }
        _ => Ok(()),
    }
}

/// A path cannot well have an empty part, so it spells the default exchange `amq.default`.
pub fn exchange_name(in_path: &str) -> &str {
    if in_path == "amq.default" { "" } else { in_path }
}

pub fn destination(kind: &str, name: String) -> Result<Destination> {
    match kind {
        "q" | "queue" => Ok(Destination::Queue(name)),
        "e" | "exchange" => Ok(Destination::Exchange(exchange_name(&name).into())),
        _ => Err(ApiError::bad_field("destination_type", "expected q, queue, e or exchange")),
    }
}

/// Its kind and its name.
pub fn parts_of(destination: &Destination) -> (&'static str, &str) {
    match destination {
        Destination::Queue(name) => ("queue", name),
        Destination::Exchange(name) => ("exchange", name),
    }
}

pub fn short<'a>(field: &str, text: &'a str) -> Result<&'a str> {
    let refusal =
        || ApiError::bad_field(field, format_args!("expected at most {MAX_NAME_BYTES} bytes"));
    Some(text).filter(|text| text.len() <= MAX_NAME_BYTES).ok_or_else(refusal)
}

/// Every name in it, at any depth, is one that AMQP 0-9-1 can spell.
pub fn arguments(field: &str, object: &Object) -> Result<Table> {
    let reason = format_args!("a name in it has over {MAX_NAME_BYTES} bytes");
    if names_fit(object) { Ok(table_of(object)) } else { Err(ApiError::bad_field(field, reason)) }
}

fn name(field: &str, name: &Option<String>) -> Result<String> {
    match name.as_deref() {
        None | Some("") => Err(ApiError::bad_field(field, "expected a name")),
        Some(name) => short(field, name).map(Into::into),
    }
}

fn is_false(flag: &bool) -> bool {
    !flag
}
