"""A request of each kind that should succeed, with what it needs made beforehand."""

import functools

from support.client import unique
from support.kafka_wire import (
    TOPIC_RESOURCE,
    batch,
    checked,
    fetch_fields,
    offsets_field,
    produce_fields,
)

ACL = {"pattern_type_filter": 1, "resource_type_filter": 1, "operation": 1, "permission_type": 1}
GROUP_TYPE = {"protocol_type": "tests", "protocols": [{"name": "one", "metadata": b"about me"}]}


def join_fields(group, **fields):
    timeouts = {"session_timeout_ms": 60_000, "rebalance_timeout_ms": 60_000}
    return {"group_id": group} | timeouts | GROUP_TYPE | fields


class Samples:
    """Each method with a request's name returns its fields, for every version at once."""

    def __init__(self, wire):
        self.wire = wire
        self.group = unique("group")

    @functools.cached_property
    def topic(self):
        topic = self.wire.new_topic()
        self.wire.append(topic, b"first")
        return topic

    @functools.cached_property
    def member(self):
        joined = checked(self.wire.call("JoinGroup", **self.JoinGroup()))
        claim = {"member_id": joined.member_id, "generation_id": joined.generation_id}
        return claim | {"group_id": self.group}

    @functools.cached_property
    def writer(self):
        writer = self.wire.new_writer(unique("transactor"))
        self.wire.append(self.topic, b"undecided", writer=writer)
        return writer

    def group_with_an_offset(self):
        checked(self.wire.commit_offset(self.group, self.topic, 1, "note"))
        return self.group

    def resource(self, **fields):
        return [{"resource_type": TOPIC_RESOURCE, "resource_name": self.topic, **fields}]

    def partitions(self, **fields):
        return [{"name": self.topic, "partitions": [{"partition_index": 0, **fields}]}]

    def Produce(self):
        return produce_fields(self.topic, batch(b"second"))

    def Fetch(self):
        fields = fetch_fields(self.topic, committed=True)
        fields["topics"][0]["topic_id"] = self.wire.describe(self.topic).topic_id
        return fields

    def ListOffsets(self):
        return {"replica_id": -1, "topics": self.partitions(timestamp=0)}

    def Metadata(self):
        return {"topics": [{"name": self.topic}], "include_topic_authorized_operations": True}

    def OffsetCommit(self):
        return {"group_id": self.group, "topics": offsets_field(self.topic, 1)}

    def OffsetFetch(self):
        topics = [{"name": self.topic, "partition_indexes": [0]}]
        asked = {"group_id": self.group_with_an_offset(), "topics": topics}
        return asked | {"groups": [asked]}

    def FindCoordinator(self):
        return {"key": self.group, "coordinator_keys": [self.group]}

    def JoinGroup(self):
        return self.wire.invitation(**join_fields(self.group))

    def Heartbeat(self):
        return self.member

    def LeaveGroup(self):
        named = {"member_id": self.member["member_id"]}
        return named | {"group_id": self.group, "members": [named]}

    def SyncGroup(self):
        assignment = {"member_id": self.member["member_id"], "assignment": b"all"}
        return self.member | {"assignments": [assignment]}

    def DescribeGroups(self):
        checked(self.wire.call("SyncGroup", **self.SyncGroup()))
        return {"groups": [self.group], "include_authorized_operations": True}

    def ListGroups(self):
        self.group_with_an_offset()
        return {}

    def SaslHandshake(self):
        return {"mechanism": "PLAIN"}

    def ApiVersions(self):
        return {"client_software_name": "tests", "client_software_version": "1"}

    def CreateTopics(self):
        configs = [{"name": "retention.ms", "value": "60000"}]
        numbers = {"num_partitions": 2, "replication_factor": 1}
        return {"topics": [{"name": unique("topic"), "configs": configs, **numbers}]}

    def DeleteTopics(self):
        return {"topics": [{"name": self.topic}], "topic_names": [self.topic]}

    def DeleteRecords(self):
        return {"topics": self.partitions(offset=1)}

    def InitProducerId(self):
        return {"transactional_id": unique("transactor"), "transaction_timeout_ms": 60_000}

    def AddPartitionsToTxn(self):
        fields = self.writer.fields | {"topics": [{"name": self.topic, "partitions": [0]}]}
        return {f"v3_and_below_{name}": value for name, value in fields.items()}

    def AddOffsetsToTxn(self):
        return self.writer.fields | {"group_id": self.group}

    def EndTxn(self):
        return self.writer.fields | {"committed": True}

    def TxnOffsetCommit(self):
        checked(self.wire.call("AddOffsetsToTxn", **self.AddOffsetsToTxn()))
        return self.AddOffsetsToTxn() | {"topics": offsets_field(self.topic, 1)}

    def DescribeAcls(self):
        return ACL

    def CreateAcls(self):
        acl = {"resource_type": TOPIC_RESOURCE, "resource_name": "t", "principal": "User:ann"}
        return {"creations": [acl | {"host": "*", "operation": 3, "permission_type": 3}]}

    def DeleteAcls(self):
        return {"filters": [ACL]}

    def DescribeConfigs(self):
        return {"resources": self.resource(configuration_keys=None), "include_synonyms": True}

    def AlterConfigs(self):
        return {"resources": self.resource(configs=[{"name": "retention.ms", "value": "60000"}])}

    IncrementalAlterConfigs = AlterConfigs

    def AlterReplicaLogDirs(self):
        return {"dirs": [{"path": "/other", "topics": [{"name": self.topic, "partitions": [0]}]}]}

    def DescribeLogDirs(self):
        return {"topics": [{"topic": self.topic, "partitions": [0]}]}

    def SaslAuthenticate(self):
        return {"auth_bytes": b"\0guest\0guest"}

    def CreatePartitions(self):
        return {"topics": [{"name": self.topic, "count": 2, "assignments": None}]}

    def DeleteGroups(self):
        return {"groups_names": [self.group_with_an_offset()]}

    def ElectLeaders(self):
        return {"topic_partitions": [{"topic": self.topic, "partitions": [0]}]}

    def AlterPartitionReassignments(self):
        return {"topics": self.partitions(replicas=None)}

    def ListPartitionReassignments(self):
        return {"topics": None}

    def OffsetDelete(self):
        return {"group_id": self.group_with_an_offset(), "topics": self.partitions()}

    def DescribeQuorum(self):
        partitions = [{"partition_index": 0}]
        return {"topics": [{"topic_name": "__cluster_metadata", "partitions": partitions}]}

    def DescribeCluster(self):
        return {"include_cluster_authorized_operations": True}

    def DescribeProducers(self):
        assert self.writer
        return {"topics": [{"name": self.topic, "partition_indexes": [0]}]}

    def DescribeTransactions(self):
        return {"transactional_ids": [self.writer.transactional_id]}

    def ListTransactions(self):
        return {"producer_id_filters": [self.writer.id]}

    def DescribeTopicPartitions(self):
        return {"topics": [{"name": self.topic}], "cursor": None}


REQUESTS = [name for name in vars(Samples) if name[0].isupper()]
