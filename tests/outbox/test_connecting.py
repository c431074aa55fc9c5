"""The URL, logins and TLS."""

import socket

import psycopg
import pytest

from outbox.database import Database, await_problem, await_running, report
from support.broker import run_waybill
from support.postgresql import PostgreSQL
from transports.certificates import make_authority

PASSWORD = "hunter2"
RULES = """
    host all test 127.0.0.1/32 trust
    hostssl all by_certificate 127.0.0.1/32 cert
    hostssl all by_password 127.0.0.1/32 scram-sha-256
"""


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return make_authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def secured(authority):
    """Gives the URL for a login. Only TLS gets in, and the server's name is `localhost` alone."""
    server = PostgreSQL(ssl="on", ssl_ca_file="ca.crt")
    identity = authority.sign_server()
    files = {"server.crt": identity.cert, "server.key": identity.key, "ca.crt": authority.cert}
    for name, path in files.items():
        server.put(name, path.read_text())
    server.put("pg_hba.conf", RULES)
    with server:
        database = Database(server)
        database.init()
        database.run(f"CREATE ROLE by_password LOGIN SUPERUSER PASSWORD '{PASSWORD}@/'")
        database.run("CREATE ROLE by_certificate LOGIN SUPERUSER")
        yield lambda login=f"by_password:{PASSWORD}%40%2F": server.url(database.name, login)


def outcome(url):
    result = run_waybill("outbox", "init", outbox_url=url)
    assert PASSWORD not in result.stdout + result.stderr
    return result.stderr or "connects"


def under_another_name(url):
    return url.replace("@127.0.0.1", "@db.invalid") + "&hostaddr=127.0.0.1"


@pytest.mark.parametrize(
    ("options", "expected", "expected_under_another_name"),
    [
        ("sslmode=prefer", "connects", "connects"),
        ("sslmode=require&channel_binding=require", "connects", "connects"),
        ("sslmode=disable", "no encryption", "no encryption"),
        ("sslmode=verify-ca&sslrootcert={ours}", "connects", "connects"),
        ("sslmode=verify-full&sslrootcert={ours}", "connects", "not valid for name"),
        ("sslmode=verify-full", "UnknownIssuer", "UnknownIssuer"),
        ("sslmode=verify-ca&sslrootcert={other}", "UnknownIssuer", "UnknownIssuer"),
        ("sslmode=require&sslrootcert={other}", "UnknownIssuer", "UnknownIssuer"),
    ],
)
def test_sslmode_means_what_it_does_in_libpq(
    secured, authority, tmp_path, options, expected, expected_under_another_name
):
    url = f"{secured()}?" + options.format(ours=authority.cert, other=make_authority(tmp_path).cert)

    assert expected in outcome(url)
    assert expected_under_another_name in outcome(under_another_name(url))


def test_tls_that_is_required_is_not_done_without(database):
    assert "server does not support TLS" in outcome(f"{database.url}?sslmode=require")


def test_a_host_that_accepts_and_is_silent_is_passed_over(database):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = database.url.replace("@", f"@127.0.0.1:{silent.getsockname()[1]},")

        assert outcome(f"{url}?connect_timeout=2") == "connects"


def test_an_encoding_that_may_not_convert_is_refused(server):
    with psycopg.connect(server.url(), autocommit=True) as admin:
        admin.execute("CREATE DATABASE legacy ENCODING SQL_ASCII TEMPLATE template0")

    assert "encoding is SQL_ASCII" in outcome(server.url("legacy"))


def test_the_relay_logs_in_with_a_certificate(new_broker, secured, authority):
    ours = authority.sign("by_certificate")
    options = f"sslrootcert={authority.cert}&sslcert={ours.cert}&sslkey={ours.key}"

    broker = new_broker(outbox_url=f"{secured('by_certificate')}?{options}").start()

    assert await_running(broker)["errors"] == 0


def test_the_password_is_never_shown(new_broker, secured):
    broker = new_broker(outbox_url=secured(f"by_password:{PASSWORD}"), log_level="debug").start()

    await_problem(broker, "password authentication failed")

    shown = [broker.stdout, broker.stderr, str(report(broker)), broker.http_get("/metrics")[1]]
    assert "the outbox relay is down" in broker.stderr
    assert PASSWORD not in "".join(shown)


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("mysql://u:{}@localhost/d", "does not begin with postgres://"),
        ("postgres://u:a@{}@localhost/d", "needs percent-encoding"),
        ("postgres://u:a/{}@localhost/d", "needs percent-encoding"),
        ("postgres://u:{}@/d", "names no host"),
        ("postgres://u:{}@localhost:x/d", "invalid value for option `port`"),
        ("postgres://u:{}@localhost/d?gssencmode=require", "unknown option `gssencmode`"),
        ("postgres://u:{}@localhost/d?sslmode=allow", "its sslmode is none of"),
        ("postgres://u:{}@localhost/d?sslmode=verify-ca", "needs an sslrootcert"),
        ("postgres://u:{}@localhost/d?sslrootcert=missing.pem", "cannot read missing.pem"),
    ],
)
def test_a_bad_url_stops_the_start(new_broker, url, complaint):
    said = new_broker(outbox_url=url.format(PASSWORD)).start_and_fail()

    assert complaint in said
    assert PASSWORD not in said


def test_its_other_settings_need_the_url(new_broker):
    assert "`outbox_table` needs `outbox_url`" in new_broker(outbox_table="t").start_and_fail()
