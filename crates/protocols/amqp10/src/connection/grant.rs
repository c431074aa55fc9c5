//! What an attach asks for, and how much of that the broker grants (section 3.5).

use waybill_model::selector::Selector;
use waybill_model::{ChannelId, Limits, Outcome, Quoted, Table};

use crate::address::{Address, SHARED_TEMPORARY_QUEUE, TEMPORARY_QUEUE, TEMPORARY_TOPIC};
use crate::calls::{Lifetime, Node, Subscription, Terms};
use crate::codec::frames::{Attach, Role, SETTLES_SECOND};
use crate::codec::messaging::{Modified, NEVER, Source, State, Target, TargetOrCoordinator};
use crate::codec::{Item, Symbol, descriptors, values};
use crate::extensions::Extensions;
use crate::fault::Fault;

pub const COPY: Symbol<'_> = Symbol("copy");
pub const SHARED: &str = "shared";
pub const GLOBAL: &str = "global";
pub const TOPICS: [&str; 2] = ["topic", "temporary-topic"];
pub const QUEUES: [&str; 2] = ["queue", "temporary-queue"];
pub const LIFETIME_POLICY: &str = "lifetime-policy";
pub const LIFETIMES: [(Lifetime, u64); 4] = [
    (Lifetime::UntilClose, descriptors::DELETE_ON_CLOSE),
    (Lifetime::WhileLinks, descriptors::DELETE_ON_NO_LINKS),
    (Lifetime::WhileMessages, descriptors::DELETE_ON_NO_MESSAGES),
    (Lifetime::WhileLinksOrMessages, descriptors::DELETE_ON_NO_LINKS_OR_MESSAGES),
];
/// RabbitMQ's filters for a stream, and one more, with the consumer's argument that each is.
const STREAM_FILTERS: [(u64, &str); 4] = [
    (descriptors::STREAM_OFFSET, "x-stream-offset"),
    (descriptors::STREAM_FILTER, "x-stream-filter"),
    (descriptors::STREAM_UNFILTERED, "x-stream-match-unfiltered"),
    (descriptors::STREAM_PARTITION, "x-stream-partition"),
];

/// The broker's terminus of a link.
#[derive(Default)]
pub struct Grant {
    /// `None` for the anonymous relay, the coordinator, and a subscription that has yet to be looked up.
    pub address: Option<Address>,
    /// If the node is dynamic.
    pub lifetime: Option<Lifetime>,
    /// If the link can be resumed.
    pub kept_seconds: Option<u32>,
    pub extensions: Extensions,

    pub selector: Option<String>,
    pub no_local: bool,
    /// What its filters ask of a stream, as a consumer's arguments.
    pub reading: Table,
    pub browses: bool,
    /// A delivery that ends without an outcome is not counted as failed.
    pub releases: bool,
    /// Of a subscription.
    pub is_durable: bool,
    pub is_shared: bool,
    pub is_global: bool,
}

impl Grant {
    /// `nonce` and `channel` make the name of a dynamic node.
    pub fn of(
        attach: &Attach<'_>,
        limits: &Limits,
        nonce: u64,
        channel: ChannelId,
    ) -> Result<Self, Fault> {
        let mut grant = Self::default();
        let terminus = match (attach.role, &attach.source, &attach.target) {
            (Role::Sender, _, Some(TargetOrCoordinator::Target(target))) => target.clone(),
            (Role::Sender, ..) => return Ok(grant),
            (Role::Receiver, Some(source), _) => common_part(source),
            (Role::Receiver, None, _) => {
                (grant.is_durable, grant.is_global) =
                    (true, attach.desired_capabilities.has(GLOBAL));
                grant.extensions = Extensions::of(attach, false);
                return Ok(grant);
            }
        };

        let is_topic = TOPICS.iter().any(|kind| terminus.capabilities.has(kind));
        if terminus.dynamic {
            let (lifetime, name) =
                (lifetime_of(terminus.dynamic_node_properties)?, format!("{nonce:016x}-{channel}"));
            grant.lifetime = Some(lifetime);
            grant.address = Some(match lifetime {
                _ if is_topic => Address::topic(&[TEMPORARY_TOPIC, &name].concat()),
                Lifetime::UntilClose => Address::Queue([TEMPORARY_QUEUE, &name].concat()),
                _ => Address::Queue([SHARED_TEMPORARY_QUEUE, &name].concat()),
            });
        } else {
            let address = terminus.address.filter(|address| !address.is_empty());
            grant.address = address.map(|text| Address::parse(text, is_topic)).transpose()?;
        }

        grant.extensions = Extensions::of(attach, matches!(grant.address, Some(Address::Queue(_))));
        if attach.rcv_settle_mode == Some(SETTLES_SECOND)
            && !terminus.dynamic
            && grant.address.is_some()
        {
            let seconds = if terminus.expiry_policy == Some(NEVER) {
                u32::MAX
            } else {
                terminus.timeout.unwrap_or(0)
            };
            grant.kept_seconds =
                Some(seconds.min(limits.amqp_max_link_seconds.value as u32)).filter(|it| *it > 0);
        }
        if let (Role::Receiver, Some(source)) = (attach.role, &attach.source) {
            grant.read_source(source, limits)?;
        }
        Ok(grant)
    }

    fn read_source(&mut self, source: &Source<'_>, limits: &Limits) -> Result<(), Fault> {
        let address = self
            .address
            .as_ref()
            .ok_or(Fault::InvalidField("a source needs an address, unless it is dynamic"))?;
        let is_queue = matches!(address, Address::Queue(_));
        for (_, filter) in source.filter.entries() {
            match filter.described() {
                Some((descriptors::SELECTOR_FILTER, text)) if is_queue || address.is_topic() => {
                    let text = text.text().ok_or(Fault::InvalidField("a selector is a string"))?;
                    Selector::parse(text, limits.max_nesting_depth)?;
                    if self.selector.replace(text.into()).is_some() {
                        return Err(Fault::InvalidField("a source has at most one selector"));
                    }
                }
                Some((descriptors::NO_LOCAL_FILTER, _)) if !is_queue => self.no_local = true,
                Some((descriptor, value))
                    if is_queue && let Some(name) = stream_argument(descriptor) =>
                {
                    let value = values::Reader::of_headers(0)
                        .read(value)
                        .filter(|_| self.reading.get(name).is_none());
                    let value = value.ok_or(Fault::InvalidField(
                        "a stream's filter is too large, or comes twice",
                    ))?;
                    self.reading.0.push((name.into(), value));
                }
                _ => {}
            }
        }

        self.browses = is_queue && source.distribution_mode == Some(COPY);
        self.releases = matches!(
            source.default_outcome,
            Some(State::Released(_) | State::Modified(Modified { delivery_failed: false, .. }))
        );
        if !is_queue && !source.dynamic {
            self.is_durable = source.durable.is_some_and(|it| it > 0);
            self.is_shared = source.capabilities.has(SHARED);
            self.is_global = self.is_shared && source.capabilities.has(GLOBAL);
        }
        if self.is_shared && self.no_local {
            self.no_local = false;
        }
        self.kept_seconds.take_if(|_| {
            self.browses || !self.reading.0.is_empty() || !(is_queue || self.is_durable)
        });
        Ok(())
    }

    pub fn default_outcome(&self) -> Outcome {
        if self.releases { Outcome::Unseen } else { Outcome::Requeue }
    }

    /// The service's part in it.
    pub fn node(&self, link_name: &str) -> Node {
        match &self.address {
            Some(Address::Queue(name))
                if self.lifetime.is_some() || name.starts_with(SHARED_TEMPORARY_QUEUE) =>
            {
                Node::Dynamic(name.clone(), self.lifetime)
            }
            address if self.is_durable || self.is_shared => {
                // Qpid JMS tells the links of one subscription apart by what follows a bar.
                let first_part =
                    link_name.split('|').next().filter(|_| self.is_shared || self.is_global);
                let (selector, no_local, is_shared) =
                    (self.selector.clone(), self.no_local, self.is_shared);
                Node::Subscription(Subscription {
                    name: first_part.unwrap_or(link_name).into(),
                    is_global: self.is_global,
                    is_durable: self.is_durable,
                    terms: address.clone().map(|address| Terms {
                        address,
                        selector,
                        no_local,
                        is_shared,
                    }),
                })
            }
            _ => Node::Plain,
        }
    }

    pub fn adopt(&mut self, Terms { address, selector, no_local, is_shared }: Terms) {
        (self.address, self.selector, self.no_local, self.is_shared) =
            (Some(address), selector, no_local, is_shared);
    }
}

/// A target has no field that a source lacks.
pub fn common_part<'a>(source: &Source<'a>) -> Target<'a> {
    let Source {
        address, durable, expiry_policy, timeout, dynamic, dynamic_node_properties, ..
    } = *source;
    let capabilities = source.capabilities.clone();
    Target {
        address,
        durable,
        expiry_policy,
        timeout,
        dynamic,
        dynamic_node_properties,
        capabilities,
    }
}

fn lifetime_of(node_properties: Item<'_>) -> Result<Lifetime, Fault> {
    let Some(policy) = node_properties.get(LIFETIME_POLICY).filter(|it| !it.is_null()) else {
        return Ok(Lifetime::UntilClose);
    };
    let known =
        LIFETIMES.into_iter().find(|known| policy.described().is_some_and(|it| it.0 == known.1));
    known
        .map(|known| known.0)
        .ok_or_else(|| Fault::Unsupported(format!("this {}", Quoted(LIFETIME_POLICY))))
}

pub fn stream_argument(descriptor: u64) -> Option<&'static str> {
    STREAM_FILTERS.into_iter().find(|known| known.0 == descriptor).map(|known| known.1)
}
