"""Every version that is advertised works, and no other is taken for one that does."""

import pytest

from kafka_protocol.samples import REQUESTS, Samples
from support.kafka_wire import checked, encode, error_of, framed, message_class
from support.waiting import wait_until

# Kafka's codes for what these ask of a single node without ACLs.
REFUSALS = {
    "DescribeAcls": 54,
    "CreateAcls": 54,
    "DeleteAcls": 54,
    "AlterReplicaLogDirs": 57,
    "ElectLeaders": 84,
    "AlterPartitionReassignments": 85,
}


def advertised(wire):
    keys = wire.call("ApiVersions").api_keys
    return {it.api_key: range(it.min_version, it.max_version + 1) for it in keys}


def key_of(api):
    return message_class(f"{api}Request").API_KEY


def codes_in(value):
    if isinstance(value, dict):
        own = {it for name, it in value.items() if name.endswith("error_code")}
        return own | codes_in(list(value.values()))
    return set().union(*map(codes_in, value)) if isinstance(value, list) else set()


def test_each_request_that_is_advertised_has_a_sample(wire):
    assert set(advertised(wire)) == set(map(key_of, REQUESTS))


@pytest.mark.parametrize("api", REQUESTS)
def test_every_version_is_answered_to_the_last_byte(wire, new_wire, api):
    for version in advertised(wire)[key_of(api)]:
        fields = getattr(Samples(wire), api)()
        asker = new_wire() if api.startswith("Sasl") else wire
        if api == "SaslAuthenticate":
            checked(asker.call("SaslHandshake", mechanism="PLAIN"))

        response = asker.call(api, version, **fields)

        assert response.encode(header=True) == asker.last_frame, (version, response)
        assert codes_in(response.to_dict(json=False)) - {0} == {REFUSALS.get(api, 0)} - {0}, (
            response
        )


def test_api_versions_from_the_future_is_told_which_to_use(wire):
    request = encode("ApiVersions")
    wire.socket.sendall(framed(request[:2] + (99).to_bytes(2) + request[4:]))

    response = message_class("ApiVersionsResponse")[0].decode(wire.read_frame(), header=True)

    assert error_of(response) == "UNSUPPORTED_VERSION"
    assert {it.api_key for it in response.api_keys} == set(advertised(wire))


def test_transactions_have_epochs_of_their_own(wire):
    features = wire.call("ApiVersions").finalized_features

    assert [(it.name, it.max_version_level) for it in features] == [("transaction.version", 2)]


@pytest.mark.parametrize(
    ("key", "version", "complaint"),
    [(1, 3, "version 3 of Fetch"), (3, 99, "version 99 of Metadata"), (68, 0, "request 68")],
)
def test_what_is_not_advertised_closes_the_connection(broker, wire, key, version, complaint):
    wire.socket.sendall(framed(key.to_bytes(2) + version.to_bytes(2) + bytes(20)))

    assert wire.is_closed()
    wait_until(lambda: f"{complaint} is not supported" in broker.stderr, "the log says why")
