"""`waybill backup` and `waybill restore`, with good archives and bad ones."""

import hashlib
import http.server
import io
import json
import socket
import stat
import subprocess
import tarfile
import threading

import pytest

from support import KIB, MIB, xmpp
from support.api import Api
from support.broker import BINARY, LOOPBACK, environment, run_waybill
from support.client import confirming_channel, declare_queue, drain, get, texts
from support.features import declare_with, store
from support.kafka_wire import EARLIEST, Wire, checked
from support.traces import story, traced
from support.waiting import wait_until


def back_up(broker, file, *flags):
    return run_waybill("backup", file, "--url", Api(broker).base, *flags)


def restore(file, data_dir, *flags):
    return run_waybill("restore", file, "--data-dir", data_dir, *flags)


def assert_refused(result, phrase):
    assert (result.returncode > 0, phrase in result.stderr) == (True, True), result


@pytest.fixture(scope="module")
def archive(shared_broker):
    with confirming_channel(shared_broker.url) as channel:
        declare_with(channel, "orders")
        store(channel, "orders", "first order", "second order")
    return Api(shared_broker).send("GET", "/api/backup").content


def members_of(archive):
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def repacked(archive, changes):
    """A well-formed archive, with checksums that are right. `None` leaves a file out."""
    members = members_of(archive) | changes | {"SHA256SUMS": None}
    members = {name: data for name, data in members.items() if data is not None}
    sums = "".join(
        f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in members.items()
    )
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for name, data in (members | {"SHA256SUMS": sums.encode()}).items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def test_hosts_users_and_the_audit_log_come_back(broker, api, new_broker, tmp_path):
    api.put("vhosts", "billing")
    api.put("users", "ann", password="secret", tags="administrator")
    api.put("permissions", "billing", "ann", configure=".*", write=".*", read=".*")

    def as_ann(broker):
        return confirming_channel(f"amqp://ann:secret@{LOOPBACK}:{broker.amqp_port}/billing")

    with as_ann(broker) as channel:
        queue = declare_queue(channel)
        store(channel, queue, "paid", "due")
        get(channel, queue, auto_ack=True)
    file, copy = tmp_path / "backup.tar", new_broker()
    assert json.loads(back_up(broker, file, "--json").stdout)["file"] == str(file)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    [record] = api.get("audit", action="backup.take")
    assert (record["outcome"], record["details"]["bytes"]) == ("done", file.stat().st_size)

    restored = json.loads(restore(file, copy.data_dir, "--json").stdout)
    assert (restored["vhosts"], restored["queues"], restored["messages"]) == (2, 1, 1)
    with as_ann(copy.start()) as channel:
        assert texts(drain(channel, queue)) == ["due"]
    assert "ann" in [each["target"] for each in Api(copy).get("audit")]


def test_history_comes_only_if_asked_for(broker, channel, queue, new_broker, tmp_path):
    store(channel, queue, "done", message_id="finished")
    store(channel, queue, *[bytes(512 * KIB)] * 4)
    drain(channel, queue)
    wait_until(lambda: (broker.journal_dir / "0000000001.history").exists(), "there is history")

    def copy_with(*flags):
        copy = new_broker()
        back_up(broker, tmp_path / "backup.tar", *flags)
        assert restore(tmp_path / "backup.tar", copy.data_dir).returncode == 0
        return Api(copy.start())

    assert traced(copy_with(), "finished") == []
    assert story(copy_with("--history"), "finished")[1] == "acknowledged"


def test_a_streams_offsets_and_a_groups_are_restored(broker, api, new_broker, tmp_path):
    with Wire(broker) as kafka:
        topic = kafka.new_topic(partitions=2)
        kafka.append(topic, b"a", b"b", b"c", b"d")
        kafka.append(topic, b"e", partition=1)
        checked(kafka.delete_records(topic, 1))
        checked(kafka.commit_offset("billing", topic, 3))
    copy = new_broker()

    assert back_up(broker, tmp_path / "backup.tar").returncode == 0
    assert restore(tmp_path / "backup.tar", copy.data_dir).returncode == 0

    assert Api(copy.start()).get("streams", "/", topic) == api.get("streams", "/", topic)
    with Wire(copy) as kafka:
        assert (kafka.offset(topic, EARLIEST), kafka.values(topic)) == (1, [b"b", b"c", b"d"])
        assert kafka.committed("billing", topic).committed_offset == 3
        assert kafka.append(topic, b"f") == 4


def test_an_xmpp_accounts_roster_and_offline_message_are_restored(broker, new_broker, tmp_path):
    roster, copy = "<query xmlns='jabber:iq:roster'>{}</query>", new_broker()
    with xmpp.session(broker) as client:
        client.send("<message to='guest@localhost'><body>for later</body></message>")
        client.ask("set", roster.format("<item jid='bob@localhost'/>"))

        assert back_up(broker, tmp_path / "backup.tar").returncode == 0
    assert restore(tmp_path / "backup.tar", copy.data_dir).returncode == 0

    with xmpp.session(copy.start()) as client:
        assert client.ask("get", roster.format("")).find(".//{*}item").get("jid") == "bob@localhost"
        client.send("<presence/>")
        assert xmpp.body_of(client.message()) == "for later"


def test_only_an_administrator_gets_one(broker, api, tmp_path):
    api.put("users", "watcher", password="secret", tags="monitoring")
    url = f"http://watcher:secret@{LOOPBACK}:{broker.http_port}"
    assert run_waybill("backup", tmp_path / "backup.tar", "--url", url).returncode == 4
    assert list(tmp_path.glob("backup*")) == []


def test_stalled_download_is_ended_and_lets_the_next_begin(new_broker):
    broker = new_broker(login_timeout="1s").start()
    api = Api(broker)
    with confirming_channel(broker.url) as channel:
        store(channel, declare_queue(channel), *[bytes(MIB)] * 10)
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * KIB)
        stalled.connect((LOOPBACK, broker.http_port))
        login = "Authorization: Basic Z3Vlc3Q6Z3Vlc3Q="
        stalled.sendall(f"GET /api/backup HTTP/1.1\r\nHost: localhost\r\n{login}\r\n\r\n".encode())
        assert stalled.recv(12) == b"HTTP/1.1 200"
        assert api.send("GET", "/api/backup").status_code == 409
        wait_until(lambda: "stalled" in str(api.get("audit")), "the first is given up")
        assert api.send("GET", "/api/backup").status_code == 200


def test_ordinary_tools_can_read_and_write_one(archive, tmp_path):
    (tmp_path / "backup.tar").write_bytes(repacked(archive, {}))
    assert members_of(repacked(archive, {})) == members_of(archive)
    assert restore(tmp_path / "backup.tar", tmp_path / "data").returncode == 0


LOG = "hosts/default/0000000001.log"
HARM = {
    "empty": (lambda _: b"", "not a Waybill backup"),
    "foreign": (lambda _: b"hello\n" * 1000, "not a Waybill backup"),
    "cut in a file": (lambda good: good[: len(good) // 2], "incomplete"),
    "cut between files": (lambda good: good[: good.index(b"SHA256SUMS")], "incomplete"),
    "cut at the end": (lambda good: good[:-1], "incomplete"),
    "flipped": (lambda good: good.replace(b"first order", b"first ordes"), f"{LOG} fails"),
    "renamed": (lambda good: good.replace(b"0000000001.log", b"0000000002.log", 1), "header"),
    "newer": (lambda good: good.replace(b'"format": 1', b'"format": 9'), "newer Waybill"),
    "climbing": (lambda good: repacked(good, {"hosts/../../escaped": b"x"}), "no place"),
}


@pytest.mark.parametrize("harm", HARM)
def test_bad_archive_is_refused_by_both_commands(archive, tmp_path, harm):
    spoil, phrase = HARM[harm]
    bad, file = spoil(archive), tmp_path / "backup.tar"
    file.write_bytes(bad)
    assert_refused(restore(file, tmp_path / "data"), phrase)

    class Sender(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(bad)

    file.write_bytes(b"yesterday's")
    with http.server.HTTPServer((LOOPBACK, 0), Sender) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://{LOOPBACK}:{server.server_port}"
        assert_refused(run_waybill("backup", file, "--url", url), phrase)
    assert (list(tmp_path.iterdir()), file.read_bytes()) == ([file], b"yesterday's")


def test_restore_checks_paths_and_the_journal_itself(archive, tmp_path):
    damaged = members_of(archive)[LOG].replace(b"first order", b"first ordes")
    for changes, phrase in [
        ({LOG: damaged}, "is damaged at offset"),
        ({LOG: None}, "the file is missing"),
        ({"format": None}, "no file `format`"),
        ({"/" + "hosts/default/x": b"x"}, "no place"),
    ]:
        (tmp_path / "backup.tar").write_bytes(repacked(archive, changes))
        assert_refused(restore(tmp_path / "backup.tar", tmp_path / "data"), phrase)
        assert not (tmp_path / "data").exists()


def test_directory_must_be_empty_and_unused(archive, shared_broker, tmp_path):
    file = tmp_path / "backup.tar"
    file.write_bytes(archive)
    assert_refused(restore(file, shared_broker.data_dir), "in use")
    assert_refused(restore(file, tmp_path), "not empty")
    assert list(tmp_path.iterdir()) == [file]


def test_killed_restore_is_not_served_and_can_be_run_again(archive, new_broker):
    copy = new_broker()
    command = [BINARY, "restore", "-", "--data-dir", copy.data_dir]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment({})) as first:
        first.stdin.write(archive[: len(archive) // 2])
        first.stdin.flush()
        wait_until((copy.data_dir / LOG).exists, "it is under way")
        first.kill()
    assert "was interrupted" in copy.start_and_fail()

    subprocess.run(command, input=archive, env=environment({}), check=True)
    with confirming_channel(copy.start().url) as channel:
        assert texts(drain(channel, "orders")) == ["first order", "second order"]
