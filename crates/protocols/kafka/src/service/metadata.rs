//! What there is, and where. Every node has every partition, and the node that runs the virtual host
//! leads them all and coordinates every group.

use base64::prelude::*;
use waybill_model::service::{Desk, StreamView};
use waybill_model::{Access, QueueId, Site, Sites, fingerprint};

use super::Kafka;
use super::stored::Key;
use super::topic_configs::Settings;
use super::visit::{Visit, distinct, put};
use crate::code::{Code, Outcome};
use crate::names;
use crate::wire::{NO_LEADER_EPOCH, NO_TEXT, NOT_THROTTLED, Parsed, Reader, Uuid, Writer};

pub const OPERATIONS_NOT_ASKED: i32 = i32::MIN;
/// The bits of Kafka's ACL operations.
pub const READ: i32 = 1 << 3;
const WRITE: i32 = 1 << 4;
pub const DELETE: i32 = 1 << 6;
/// Create, delete, alter, and alter configs.
const CONFIGURE: i32 = 1 << 5 | DELETE | 1 << 7 | 1 << 11;
pub const DESCRIBE: i32 = 1 << 8;
const DESCRIBE_CONFIGS: i32 = 1 << 10;
const IDEMPOTENT_WRITE: i32 = 1 << 12;

const NO_NODE: i32 = -1;
const BROKER_ENDPOINTS: i8 = 1;
const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

/// The same for every partition.
pub struct Replicas {
    pub leader: Option<u32>,
    pub all: Vec<u32>,
    up: Vec<u32>,
    down: Vec<u32>,
}

impl Replicas {
    pub fn of(sites: &Sites) -> Self {
        let mut nodes: Vec<_> = sites.nodes.iter().collect();
        // Kafka's tools take the first for the preferred leader.
        nodes.sort_by_key(|site| Some(site.id) != sites.leader);
        let ids = |is_meant: fn(&Site) -> bool| {
            nodes.iter().filter(|it| is_meant(it)).map(|it| it.id).collect()
        };
        Self {
            leader: sites.leader,
            all: ids(|_| true),
            up: ids(|it| it.is_up),
            down: ids(|it| !it.is_up),
        }
    }

    pub fn leader_id(&self) -> i32 {
        self.leader.map_or(NO_NODE, |id| id as i32)
    }

    fn code(&self) -> Code {
        self.leader.map_or(Code::LEADER_NOT_AVAILABLE, |_| Code::NONE)
    }
}

impl Kafka {
    pub(super) fn metadata<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let wanted = request.each_or_null(|it| {
            Ok((it.since::<Uuid>(10)?.unwrap_or_default(), it.get::<Option<&str>>()?))
        })?;
        let may_create =
            request.since(4)?.unwrap_or(true) && self.limits.kafka_creates_topics.value != 0;
        let has_cluster_operations = (8..=10).contains(&request.version);
        let wants_cluster_operations = request.when(has_cluster_operations)? == Some(true);
        let wants_operations = request.since(8)? == Some(true);

        let cluster_id = self.cluster_id(visit);
        let wanted = wanted
            .filter(|topics| request.version > 0 || !topics.is_empty())
            .map(|it| distinct(it, |it| *it));
        let made: Vec<_> = (wanted.iter().flatten())
            .map(|(_, name)| {
                name.filter(|_| may_create)
                    .map_or(Ok(()), |name| self.create_if_missing(visit, name))
            })
            .collect();
        let visit = &*visit;
        let topics: Vec<_> = match wanted {
            None => {
                visit.topics().into_iter().map(|topic| (Uuid::default(), None, Ok(topic))).collect()
            }
            Some(wanted) => (wanted.into_iter().zip(made))
                .map(|((id, name), made)| {
                    (id, name, made.and_then(|()| self.find_topic(visit, id, name)))
                })
                .collect(),
        };

        let replicas = Replicas::of(&visit.asked.sites);
        put_brokers(response.since(3, NOT_THROTTLED), visit, |response| {
            _ = response.since(1, NO_TEXT)
        });
        response.since(2, &*cluster_id).since(1, replicas.leader_id());
        response.each(topics, |response, (id, name, found)| {
            let topic = found.as_ref().ok();
            let name = topic
                .map(|topic| &*topic.spec.name)
                .or(name)
                .or((response.version < 12).then_some(""));
            response
                .code(&found)
                .put(name)
                .since(10, topic.map_or(id, |it| self.topic_id(it.id)))
                .since(1, false);
            response.each(
                0..topic.map_or(0, |topic| topic.partitions.len() as u32),
                |response, partition| {
                    response
                        .put(replicas.code())
                        .put(partition)
                        .put(replicas.leader_id())
                        .since(7, NO_LEADER_EPOCH);
                    response.put(&replicas.all).put(&replicas.up).since(5, &replicas.down);
                },
            );
            response.since(
                8,
                topic
                    .filter(|_| wants_operations)
                    .map_or(OPERATIONS_NOT_ASKED, |it| visit.operations_on(it)),
            );
        });
        response
            .when(has_cluster_operations, cluster_operations(wants_cluster_operations))
            .since(13, Code::NONE);
        Ok(())
    }

    pub(super) fn describe_topic_partitions<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let (names, limit) = (request.each(Reader::get::<&str>)?, request.get::<i32>()?);
        let (first_name, first_partition) = match request.get::<i8>()? {
            ..0 => ("", 0),
            _ => (request.get::<&str>()?, request.get::<i32>()?.max(0) as u32),
        };

        self.cluster_id(visit);
        let mut topics: Vec<_> = match names.is_empty() {
            true => {
                visit.topics().into_iter().map(|topic| (&*topic.spec.name, Ok(topic))).collect()
            }
            false => distinct(names, |name| *name)
                .into_iter()
                .map(|name| (name, visit.topic(name)))
                .collect(),
        };
        topics.sort_by_key(|topic| topic.0);
        let (mut page, mut cursor, mut left) = (Vec::new(), None, limit.max(1) as u32);
        for (name, found) in topics.into_iter().filter(|topic| topic.0 >= first_name) {
            let count = found.as_ref().map_or(0, |topic| topic.partitions.len() as u32);
            let first = if name == first_name { first_partition.min(count) } else { 0 };
            let end = count.min(first.saturating_add(left));
            page.extend((left > 0).then_some((name, found, first..end)));
            if left == 0 || end < count {
                cursor = Some((name, end));
                break;
            }
            left -= end - first;
        }

        let replicas = Replicas::of(&visit.asked.sites);
        response.put(NOT_THROTTLED).each(page, |response, (name, found, partitions)| {
            let topic = found.as_ref().ok();
            response
                .code(&found)
                .put(name)
                .put(topic.map_or(Uuid::default(), |it| self.topic_id(it.id)))
                .put(false);
            response.each(partitions, |response, partition| {
                response
                    .put(replicas.code())
                    .put(partition)
                    .put(replicas.leader_id())
                    .put(NO_LEADER_EPOCH);
                response.put(&replicas.all).put(&replicas.up).empty().empty().put(&replicas.down);
            });
            response.put(topic.map_or(OPERATIONS_NOT_ASKED, |it| visit.operations_on(it)));
        });
        match cursor {
            Some((name, partition)) => response.put(1_i8).put(name).put(partition).end_structure(),
            None => response.put(-1_i8),
        };
        Ok(())
    }

    pub(super) fn describe_cluster<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let (wants_operations, endpoints): (bool, Option<i8>) = (request.get()?, request.since(1)?);
        let outcome: Outcome = match endpoints.unwrap_or(BROKER_ENDPOINTS) {
            BROKER_ENDPOINTS => Ok(()),
            _ => Err(Code::MISMATCHED_ENDPOINT_TYPE
                .because("there are no controllers apart from the brokers")),
        };
        response.put(NOT_THROTTLED).code(&outcome).cause(0, &outcome).since(1, BROKER_ENDPOINTS);
        response.put(&*self.cluster_id(visit)).put(Replicas::of(&visit.asked.sites).leader_id());
        put_brokers(response, visit, |response| _ = response.put(NO_TEXT).since(2, false));
        response.put(cluster_operations(wants_operations));
        Ok(())
    }

    pub(super) fn find_coordinator<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let (key, kind) =
            (request.when::<&str>(request.version < 4)?, request.since(1)?.unwrap_or(GROUP));
        let keys: Vec<&str> = request.since(4)?.unwrap_or_default();

        let sites = &visit.asked.sites;
        let find = |key: &str| -> Outcome<&Site> {
            match kind {
                GROUP => visit
                    .check_group(Access::Read, key)
                    .or_else(|_| visit.check_group(Access::Configure, key))?,
                TRANSACTION => visit.check_transactional_id(key)?,
                _ => {
                    return Err(Code::INVALID_REQUEST
                        .because("only groups and transactions have coordinators"));
                }
            }
            Ok(sites
                .nodes
                .iter()
                .find(|site| Some(site.id) == sites.leader)
                .ok_or(Code::COORDINATOR_NOT_AVAILABLE)?)
        };
        let put_site = |response: &mut Writer, found: &Outcome<&Site>| match found {
            Ok(site) => _ = response.put(site.id).put(&*site.host).put(u32::from(site.port)),
            Err(_) => _ = response.put(NO_NODE).put("").put(NO_NODE),
        };
        response.since(1, NOT_THROTTLED);
        match key.map(find) {
            Some(found) => put_site(response.code(&found).cause(1, &found), &found),
            None => {
                response.each(keys, |response, key| {
                    let found = find(key);
                    put_site(response.put(key), &found);
                    response.code(&found).cause(0, &found);
                });
            }
        }
        Ok(())
    }

    /// The first call draws it.
    pub(super) fn identity(&mut self, nonce: u64, desk: &mut dyn Desk) -> u64 {
        *self.identity.get_or_insert_with(|| {
            // Kafka's tools would take an id that begins with a dash for an option.
            let identity = nonce >> 1 | 1;
            put(desk, &Key::Identity, &identity);
            identity
        })
    }

    pub(super) fn cluster_id(&mut self, visit: &mut Visit<'_>) -> String {
        let identity = self.identity(visit.asked.nonce, visit.desk);
        let halves = [identity, fingerprint(&identity.to_be_bytes())];
        BASE64_URL_SAFE_NO_PAD.encode(halves.map(u64::to_be_bytes).as_flattened())
    }

    /// Call `cluster_id` first.
    pub(super) fn topic_id(&self, stream: QueueId) -> Uuid {
        Uuid(u128::from(self.identity.unwrap_or_default()) << 64 | u128::from(stream.0))
    }

    pub(super) fn find_topic<'v>(
        &self,
        visit: &'v Visit<'_>,
        id: Uuid,
        name: Option<&str>,
    ) -> Outcome<StreamView<'v>> {
        let by_id = || {
            visit.desk.stream_with_id(QueueId(id.0 as u64)).filter(|it| self.topic_id(it.id) == id)
        };
        match name.filter(|name| !name.is_empty() || id == Uuid::default()) {
            Some(name) => visit.topic(name),
            None => visit.topic(&by_id().ok_or(Code::UNKNOWN_TOPIC_ID)?.spec.name),
        }
    }

    fn create_if_missing(&self, visit: &mut Visit<'_>, name: &str) -> Outcome {
        if visit.topic(name).is_err_and(|failure| failure.code == Code::UNKNOWN_TOPIC_OR_PARTITION)
        {
            let spec = Settings::default().new_topic(
                name,
                self.limits.kafka_partitions.value as u32,
                &self.limits,
            );
            visit.desk.put_stream(visit.caller, spec)?;
        }
        Ok(())
    }
}

impl Visit<'_> {
    /// The streams that the caller may know of, and that Kafka can name.
    pub(super) fn topics(&self) -> Vec<StreamView<'_>> {
        let mut streams = self.desk.streams();
        streams.retain(|it| {
            names::check_topic(&it.spec.name).is_ok()
                && self.desk.stream(self.caller, &it.spec.name).is_ok()
        });
        streams
    }

    fn operations_on(&self, topic: &StreamView<'_>) -> i32 {
        let rights = [(Access::Read, READ), (Access::Write, WRITE), (Access::Configure, CONFIGURE)]
            .into_iter();
        let granted =
            rights.filter(|(access, _)| self.desk.may_use(self.caller, *access, &topic.spec.name));
        granted.fold(DESCRIBE | DESCRIBE_CONFIGS, |all, (_, bits)| all | bits)
    }
}

fn cluster_operations(are_wanted: bool) -> i32 {
    if are_wanted { DESCRIBE | DESCRIBE_CONFIGS | IDEMPOTENT_WRITE } else { OPERATIONS_NOT_ASKED }
}

fn put_brokers(response: &mut Writer, visit: &Visit<'_>, put_rest: impl Fn(&mut Writer)) {
    let up: Vec<_> = visit.asked.sites.nodes.iter().filter(|site| site.is_up).collect();
    response.each(up, |response, site| {
        put_rest(response.put(site.id).put(&*site.host).put(u32::from(site.port)))
    });
}
