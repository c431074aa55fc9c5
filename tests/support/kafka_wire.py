"""Kafka request by request, in kafka-python's encoding."""

import functools
import importlib
import itertools
import socket
import time
from typing import NamedTuple

from kafka import errors
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatchBuilder

from support import GIB, MIB
from support.client import unique
from support.waiting import PATIENCE_SECONDS

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
LATEST, EARLIEST, HIGHEST_TIMESTAMP = -1, -2, -3
TOPIC_RESOURCE = 2
OK = "NONE"
PATIENCE_MILLIS = 1000 * PATIENCE_SECONDS
# Unless a test names one: the newest that is served, and that names a topic by its name.
VERSIONS = {
    "Produce": 12,
    "Fetch": 12,
    "ListOffsets": 10,
    "OffsetCommit": 9,
    "OffsetFetch": 7,
    "FindCoordinator": 3,
    "InitProducerId": 5,
    "AddPartitionsToTxn": 3,
    "DescribeLogDirs": 4,
    "ListTransactions": 1,
}
_PACKAGES = ["admin", "consumer", "metadata", "producer", "sasl"]


class Record(NamedTuple):
    value: bytes | None
    key: bytes | None = None
    headers: tuple = ()
    timestamp: int | None = None


class Writer(NamedTuple):
    """A producer as the broker has numbered it."""

    id: int
    epoch: int
    transactional_id: str | None = None

    @property
    def fields(self):
        names = ["producer_id", "producer_epoch", "transactional_id"]
        return dict(zip(names, self, strict=True))


NO_WRITER = Writer(-1, -1)


def error_of(answer):
    """kafka-python's name for the answer's error code."""
    code = answer.error_code if hasattr(answer, "error_code") else answer.partition_error_code
    return errors.for_code(code).message if code else OK


def checked(answer):
    assert error_of(answer) == OK, answer
    return answer


@functools.cache
def message_class(name):
    packages = (importlib.import_module(f"kafka.protocol.{it}") for it in _PACKAGES)
    return next(getattr(package, name) for package in packages if hasattr(package, name))


def encode(api, version=None, **fields):
    """A request with its header. A structure is a dict, and what the version lacks is left out."""
    kind = message_class(f"{api}Request")
    request = kind(version=version_of(api, version), **_structured(kind, fields))
    request.with_header(client_id="tests")
    return bytes(request.encode(header=True))


def version_of(api, version):
    newest = message_class(f"{api}Request").max_version
    return VERSIONS.get(api, newest) if version is None else version


def _structured(kind, fields):
    def convert(field, value):
        if isinstance(value, dict):
            return field.data_class(**_structured(field, value))
        return [convert(field, it) for it in value] if isinstance(value, list) else value

    return {name: convert(kind.fields[name], value) for name, value in fields.items()}


def framed(data):
    return len(data).to_bytes(4) + data


def batch(*records, codec="none", writer=NO_WRITER, sequence=0):
    """Each record may be just its value."""
    builder = DefaultRecordBatchBuilder(
        magic=2,
        compression_type=CODECS.index(codec),
        is_transactional=writer.transactional_id is not None,
        producer_id=writer.id,
        producer_epoch=writer.epoch,
        base_sequence=-1 if writer == NO_WRITER else sequence,
        batch_size=GIB,
    )
    for number, record in enumerate(records):
        value, key, headers, timestamp = record if isinstance(record, Record) else Record(record)
        builder.append(number, timestamp, key, value, list(headers))
    return bytes(builder.build())


def batches_in(partition):
    """Of a partition in a Fetch response."""
    return list(iter(MemoryRecords(bytes(partition.records or b"")).next_batch, None))


def records_in(partition):
    """Without the markers that stand for gaps."""
    batches = [each for each in batches_in(partition) if not each.is_control_batch]
    return [record for each in batches for record in each]


def produce_fields(topic, records, *, partition=0, acks=-1, transactional_id=None):
    topics = [{"name": topic, "partition_data": [{"index": partition, "records": records}]}]
    return {"transactional_id": transactional_id, "acks": acks, "topic_data": topics}


def fetch_fields(topic, offset=0, *, partition=0, committed=False, limit=MIB, **fields):
    wanted = {"partition": partition, "fetch_offset": offset, "partition_max_bytes": limit}
    topics = [{"topic": topic, "partitions": [wanted]}]
    return {"topics": topics, "isolation_level": int(committed)} | fields


def offsets_field(topic, offset, metadata=""):
    committed = {"partition_index": 0, "committed_offset": offset, "committed_metadata": metadata}
    return [{"name": topic, "partitions": [committed]}]


class Wire:
    """One connection, to a `Broker` or over a socket. A word returns the answer for its topic."""

    def __init__(self, to):
        if not isinstance(to, socket.socket):
            to = socket.create_connection((to.host, to.kafka_port), PATIENCE_SECONDS)
        to.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = to
        self._input = to.makefile("rb")
        self._awaited = []
        self._correlations = itertools.count(1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._input.close()
        self.socket.close()

    def send(self, api, version=None, **fields):
        request, correlation = encode(api, version, **fields), next(self._correlations)
        self.socket.sendall(framed(request[:4] + correlation.to_bytes(4) + request[8:]))
        if fields.get("acks") != 0:
            self._awaited.append((api, version_of(api, version), correlation))

    def read_frame(self):
        size = self._input.read(4)
        self.last_frame = self._input.read(int.from_bytes(size))
        if len(size) < 4 or len(self.last_frame) < int.from_bytes(size):
            raise ConnectionError("the broker has closed the connection")
        return self.last_frame

    def read(self):
        api, version, correlation = self._awaited.pop(0)
        kind = message_class(f"{api}Response")[version]
        response = kind.decode(self.read_frame(), version=version, header=True)
        assert response.header.correlation_id == correlation
        return response

    def call(self, api, version=None, **fields):
        self.send(api, version, **fields)
        return self.read()

    def is_closed(self):
        """Whether the end comes next, in place of a response."""
        try:
            self.read_frame()
        except ConnectionError:
            return True
        return False

    def log_in(self, user, password):
        checked(self.call("SaslHandshake", mechanism="PLAIN"))
        return self.call("SaslAuthenticate", auth_bytes=f"\0{user}\0{password}".encode())

    def create(self, topic, configs=None, *, partitions=1, replicas=-1, **fields):
        configs = [{"name": name, "value": str(it)} for name, it in (configs or {}).items()]
        numbers = {"num_partitions": partitions, "replication_factor": replicas}
        topics = [{"name": topic, "configs": configs, **numbers}]
        return self.call("CreateTopics", topics=topics, **fields).topics[0]

    def new_topic(self, configs=None, **options):
        return checked(self.create(unique("topic"), configs, **options)).name

    def alter(self, topic, configs):
        changes = [{"name": name, "value": str(value)} for name, value in configs.items()]
        resource = {"resource_type": TOPIC_RESOURCE, "resource_name": topic, "configs": changes}
        return self.call("IncrementalAlterConfigs", resources=[resource]).responses[0]

    def describe(self, topic, *, creating=False):
        wanted = {"topics": [{"name": topic}], "allow_auto_topic_creation": creating}
        return self.call("Metadata", **wanted).topics[0]

    def offer(self, topic, records, version=None, **options):
        """Produces bytes that should be a batch."""
        response = self.call("Produce", version, **produce_fields(topic, records, **options))
        return response.responses[0].partition_responses[0]

    def produce(self, topic, *records, version=None, partition=0, writer=NO_WRITER, **options):
        encoded, named = batch(*records, writer=writer, **options), writer.transactional_id
        return self.offer(topic, encoded, version, partition=partition, transactional_id=named)

    def append(self, topic, *records, **options):
        """Insists on success, and returns the first offset."""
        return checked(self.produce(topic, *records, **options)).base_offset

    def fetch(self, topic, offset=0, **options):
        return (
            self.call("Fetch", **fetch_fields(topic, offset, **options)).responses[0].partitions[0]
        )

    def records(self, topic, *, partition=0, committed=False):
        """All that a consumer would be given now."""
        options, found = {"partition": partition, "committed": committed}, []
        offset = self.offset(topic, EARLIEST, **options)
        while batches := batches_in(fetched := checked(self.fetch(topic, offset, **options))):
            found += [record for record in records_in(fetched) if record.offset >= offset]
            offset = batches[-1].next_offset
        return found

    def values(self, topic, **options):
        return [record.value for record in self.records(topic, **options)]

    def look_up(self, topic, timestamp, *, partition=0, committed=False):
        wanted = [{"partition_index": partition, "timestamp": timestamp}]
        fields = {"topics": [{"name": topic, "partitions": wanted}], "replica_id": -1}
        response = self.call("ListOffsets", isolation_level=int(committed), **fields)
        return response.topics[0].partitions[0]

    def offset(self, topic, timestamp=LATEST, **options):
        return checked(self.look_up(topic, timestamp, **options)).offset

    def delete_records(self, topic, offset):
        topics = [{"name": topic, "partitions": [{"partition_index": 0, "offset": offset}]}]
        return self.call("DeleteRecords", topics=topics).topics[0].partitions[0]

    def invitation(self, **fields):
        """The fields of a JoinGroup, with the id that a new member is told to come back with."""
        answer = self.call("JoinGroup", **fields)
        assert error_of(answer) == "MEMBER_ID_REQUIRED", answer
        return fields | {"member_id": answer.member_id}

    def commit_offset(self, group, topic, offset, metadata="", **fields):
        topics = offsets_field(topic, offset, metadata)
        response = self.call("OffsetCommit", group_id=group, topics=topics, **fields)
        return response.topics[0].partitions[0]

    def committed(self, group, topic, **fields):
        topics = [{"name": topic, "partition_indexes": [0]}]
        response = self.call("OffsetFetch", group_id=group, topics=topics, **fields)
        return response.topics[0].partitions[0] if response.topics else response

    def init(self, transactional_id=None, timeout_millis=600_000):
        fields = {"transactional_id": transactional_id, "transaction_timeout_ms": timeout_millis}
        return self.call("InitProducerId", **fields)

    def new_writer(self, transactional_id=None, **options):
        answer = checked(self.init(transactional_id, **options))
        return Writer(answer.producer_id, answer.producer_epoch, transactional_id)

    def enlist(self, writer, topic, version=None):
        fields = writer.fields | {"topics": [{"name": topic, "partitions": [0]}]}
        fields = {f"v3_and_below_{name}": value for name, value in fields.items()}
        response = self.call("AddPartitionsToTxn", version, **fields)
        return response.results_by_topic_v3_and_below[0].results_by_partition[0]

    def commit_offset_in(self, writer, group, topic, offset, **fields):
        fields |= {"group_id": group, "topics": offsets_field(topic, offset)}
        return self.call("TxnOffsetCommit", **writer.fields, **fields).topics[0].partitions[0]

    def end(self, writer, *, commit, version=None):
        return self.call("EndTxn", version, committed=commit, **writer.fields)

    def conclude(self, writer, *, commit):
        """Insists on success, and returns the writer of the next transaction."""
        answer = checked(self.end(writer, commit=commit))
        return writer._replace(id=answer.producer_id, epoch=answer.producer_epoch)


def now_millis():
    return time.time_ns() // 1_000_000
