//! Describing and altering configs. A topic's can be altered; a broker's follow from the settings.

use waybill_model::Access;

use super::Kafka;
use super::topic_configs::{CLEANUP, Settings};
use super::visit::{Visit, distinct};
use crate::code::{Code, Outcome};
use crate::wire::{NO_TEXT, NOT_THROTTLED, Parsed, Reader, Writer};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;

/// Where a value is from.
pub const SET_FOR_TOPIC: i8 = 1;
const SET_FOR_BROKER: i8 = 4;
pub const UNSET: i8 = 5;

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

pub struct Described {
    pub name: &'static str,
    pub value: Option<String>,
    pub source: i8,
    pub kind: Kind,
    pub is_read_only: bool,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Boolean = 1,
    String = 2,
    Int = 3,
    Long = 5,
    Double = 6,
    List = 7,
}

/// A config's name, what to do, and with which value.
type Edit<'a> = (&'a str, i8, Option<&'a str>);

impl Kafka {
    pub(super) fn describe_configs<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let resources = request
            .each(|it| Ok((it.get::<i8>()?, it.get::<&str>()?, it.get::<Option<Vec<&str>>>()?)))?;
        let wants_synonyms: bool = request.get()?;

        response.put(NOT_THROTTLED).each(
            distinct(resources, |it| (it.0, it.1)),
            |response, (kind, name, wanted)| {
                let described = match kind {
                    TOPIC => visit
                        .topic(name)
                        .map(|topic| Settings::of(topic.spec, &self.limits).describe(&self.limits)),
                    BROKER => self.describe_broker(visit, name),
                    _ => Err(Code::INVALID_REQUEST.because("only topics and brokers have configs")),
                };
                response.code(&described).cause(0, &described).put(kind).put(name);
                let mut configs = described.unwrap_or_default();
                configs.retain(|config| {
                    wanted
                        .as_ref()
                        .is_none_or(|names| names.is_empty() || names.contains(&config.name))
                });
                response.each(configs, |response, config| {
                    let Described { name, source, .. } = config;
                    response
                        .put(name)
                        .put(config.value.as_deref())
                        .put(config.is_read_only)
                        .put(source)
                        .put(false);
                    response
                        .each(wants_synonyms.then_some(config.value.as_deref()), |it, value| {
                            _ = it.put(name).put(value).put(source)
                        });
                    response.since(3, config.kind as i8).since(3, NO_TEXT);
                });
            },
        );
        Ok(())
    }

    fn describe_broker(&self, visit: &Visit<'_>, id: &str) -> Outcome<Vec<Described>> {
        let nodes = &visit.asked.sites.nodes;
        let Some(site) = nodes.iter().find(|site| site.id.to_string() == id) else {
            // The empty name stands for what has been altered for all brokers.
            return id
                .is_empty()
                .then(Vec::new)
                .ok_or(Code::INVALID_REQUEST.because("there is no such broker"));
        };
        let limits = &self.limits;
        let retention_millis =
            Some(1000 * limits.kafka_retention_seconds.value as i64).filter(|it| *it > 0);
        let configs = [
            ("advertised.listeners", Kind::String, format!("KAFKA://{}:{}", site.host, site.port)),
            (
                "auto.create.topics.enable",
                Kind::Boolean,
                (limits.kafka_creates_topics.value != 0).to_string(),
            ),
            ("broker.id", Kind::Int, id.into()),
            ("default.replication.factor", Kind::Int, nodes.len().to_string()),
            ("delete.topic.enable", Kind::Boolean, true.to_string()),
            ("log.cleanup.policy", Kind::List, "delete".into()),
            ("log.retention.ms", Kind::Long, retention_millis.unwrap_or(-1).to_string()),
            ("message.max.bytes", Kind::Int, limits.max_message_bytes.value.to_string()),
            ("min.insync.replicas", Kind::Int, (nodes.len() / 2 + 1).to_string()),
            ("node.id", Kind::Int, id.into()),
            ("num.partitions", Kind::Int, limits.kafka_partitions.value.to_string()),
            (
                "transaction.max.timeout.ms",
                Kind::Int,
                (1000 * limits.kafka_max_transaction_seconds.value).to_string(),
            ),
        ];
        let describe = |(name, kind, value)| Described {
            name,
            value: Some(value),
            source: SET_FOR_BROKER,
            kind,
            is_read_only: true,
        };
        Ok(configs.map(describe).into())
    }

    pub(super) fn alter_configs<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let resources = request.each(|it| {
            Ok((it.get()?, it.get()?, it.each(|it| Ok((it.get()?, SET, it.get()?)))?))
        })?;
        self.alter_each(visit, resources, (false, request.get()?), response);
        Ok(())
    }

    pub(super) fn incremental_alter_configs<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let resources = request.each(|it| {
            Ok((it.get()?, it.get()?, it.each(|it| Ok((it.get()?, it.get()?, it.get()?)))?))
        })?;
        self.alter_each(visit, resources, (true, request.get()?), response);
        Ok(())
    }

    fn alter_each(
        &self,
        visit: &mut Visit<'_>,
        resources: Vec<(i8, &str, Vec<Edit<'_>>)>,
        (keeps_others, only_validates): (bool, bool),
        response: &mut Writer,
    ) {
        response.put(NOT_THROTTLED).each(resources, |response, (kind, name, edits)| {
            let topic = match kind {
                TOPIC => visit.topic_for(Access::Configure, name),
                _ => Err(Code::INVALID_REQUEST
                    .because("only a topic's configs can be altered; the rest are settings")),
            };
            let spec = topic.and_then(|topic| {
                let mut settings = if keeps_others {
                    Settings::of(topic.spec, &self.limits)
                } else {
                    Settings::default()
                };
                edits.into_iter().try_for_each(|edit| self.edit(&mut settings, edit, visit))?;
                Ok(settings.applied_to(topic.spec.clone(), &self.limits))
            });
            let outcome = spec.and_then(|spec| visit.put_topic(spec, only_validates));
            response.code(&outcome).cause(0, &outcome).put(kind).put(name);
        });
    }

    fn edit(
        &self,
        settings: &mut Settings,
        (name, operation, value): Edit<'_>,
        visit: &Visit<'_>,
    ) -> Outcome {
        let value = match operation {
            SET => value.map(str::to_owned),
            DELETE => None,
            APPEND | SUBTRACT if name == CLEANUP => {
                let given = || value.unwrap_or_default().split(',').map(str::trim);
                let mut policies = distinct(settings.policies().chain(given()).collect(), |it| *it);
                if operation == SUBTRACT {
                    policies = settings
                        .policies()
                        .filter(|&it| given().all(|other| other != it))
                        .collect();
                }
                Some(policies.join(","))
            }
            _ => {
                return Err(Code::INVALID_CONFIG
                    .because("only a list can be appended to or subtracted from"));
            }
        };
        settings.set(name, value.as_deref(), &visit.asked.sites, &self.limits)
    }
}
