//! The broker's definitions, in RabbitMQ's form. What belongs to one connection is left out.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;
use waybill_model::survey::{ExchangeSurvey, QueueSurvey};
use waybill_model::{BindingSpec, Destination, Policy, is_reserved};

use crate::access;
use crate::auth::Caller;
use crate::blocking::blocking;
use crate::error::Result;
use crate::rabbitmq::bindings::in_order;
use crate::rabbitmq::declarations::{
    BindingDeclaration, ExchangeDeclaration, PolicyDeclaration, QueueDeclaration,
};
use crate::rabbitmq::overview::{PRODUCT, RABBITMQ_VERSION};
use crate::values::object_of;

/// An import may leave out any part.
#[derive(Default, Serialize, ToSchema)]
#[serde(default)]
pub struct Definitions {
    rabbit_version: &'static str,
    rabbitmq_version: &'static str,
    product_name: &'static str,
    product_version: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    users: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    vhosts: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    permissions: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    topic_permissions: Option<Vec<Value>>,
    /// Empty in an export. An import reports each.
    parameters: Vec<Value>,
    policies: Vec<PolicyDeclaration>,
    exchanges: Vec<ExchangeDeclaration>,
    queues: Vec<QueueDeclaration>,
    bindings: Vec<BindingDeclaration>,
}

struct Survey {
    policies: Vec<Arc<Policy>>,
    exchanges: Vec<ExchangeSurvey>,
    queues: Vec<QueueSurvey>,
    bindings: Vec<BindingSpec>,
}

impl Definitions {
    pub async fn of(caller: &Caller, only: Option<&str>) -> Result<Self> {
        let mut all = Self {
            rabbit_version: RABBITMQ_VERSION,
            rabbitmq_version: RABBITMQ_VERSION,
            product_name: PRODUCT,
            product_version: env!("CARGO_PKG_VERSION"),
            ..Self::default()
        };
        if only.is_none() {
            let access = access::export(caller).await?;
            (all.users, all.vhosts) = (Some(access.users), Some(access.vhosts));
            all.permissions = Some(access.permissions);
            all.topic_permissions = Some(access.topic_permissions);
        }
        for host in caller.hosts_named(only)? {
            // Bindings first, so that none leads to something that was declared meanwhile.
            let survey = Survey {
                bindings: host.bindings(None).await?,
                policies: host.policies().await?,
                exchanges: host.exchanges().await?,
                queues: host.queues(None).await?,
            };
            let vhost = only.is_none().then(|| host.name().to_owned());
            all = blocking(move || all.with(vhost.as_deref(), survey)).await?;
        }
        Ok(all)
    }

    /// In the order of names, so that two exports can be compared.
    fn with(mut self, vhost: Option<&str>, survey: Survey) -> Self {
        let Survey { mut policies, mut exchanges, mut queues, mut bindings } = survey;
        exchanges.retain(|it| !is_reserved(&it.spec.name));
        queues
            .retain(|it| !it.spec.exclusive && !it.is_subscription && !is_reserved(&it.spec.name));
        let kept: HashSet<_> = queues.iter().map(|it| &it.spec.name).collect();
        bindings.retain(
            |it| !matches!(&it.destination, Destination::Queue(name) if !kept.contains(name)),
        );

        policies.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        exchanges.sort_unstable_by(|a, b| a.spec.name.cmp(&b.spec.name));
        queues.sort_unstable_by(|a, b| a.spec.name.cmp(&b.spec.name));
        bindings.sort_unstable_by(in_order);
        self.policies.extend(policies.iter().map(|it| PolicyDeclaration::of(vhost, it)));
        self.exchanges.extend(exchanges.iter().map(|it| exchange(vhost, it)));
        self.queues.extend(queues.iter().map(|it| queue(vhost, it)));
        self.bindings.extend(bindings.iter().map(|it| BindingDeclaration::of(vhost, it)));
        self
    }
}

fn exchange(
    vhost: Option<&str>,
    ExchangeSurvey { spec, .. }: &ExchangeSurvey,
) -> ExchangeDeclaration {
    ExchangeDeclaration {
        vhost: vhost.map(Into::into),
        name: Some(spec.name.clone()),
        kind: Some(spec.kind.name().into()),
        durable: spec.durable,
        auto_delete: spec.auto_delete,
        internal: spec.internal,
        arguments: object_of(&spec.arguments),
    }
}

fn queue(vhost: Option<&str>, queue: &QueueSurvey) -> QueueDeclaration {
    let (spec, paused) = (&queue.spec, queue.status.paused);
    // An owner that comes from the policy must go on following it.
    let by_policy = || queue.policy.as_ref()?.definition.get("owner");
    let implied = spec.arguments.get("x-owner").or_else(by_policy).and_then(|it| it.as_text());
    QueueDeclaration {
        vhost: vhost.map(Into::into),
        name: Some(spec.name.clone()),
        durable: spec.durable,
        auto_delete: spec.auto_delete,
        arguments: object_of(&spec.arguments),
        owner: queue.owner.clone().filter(|owner| Some(owner.as_str()) != implied),
        paused: (paused || spec.arguments.get("x-paused").is_some()).then_some(paused),
        ..QueueDeclaration::default()
    }
}
