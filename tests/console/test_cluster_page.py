"""The Cluster page, on a real cluster."""

import pytest
from playwright.sync_api import expect

from support.api import Api
from support.cluster import Cluster
from support.console import PHONE


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path / "cluster") as cluster:
        yield cluster.start()


def address_of(node):
    return f"http://{node.host}:{node.http_port}/"


def test_single_node_says_how_to_become_a_cluster(console):
    console.follow("Cluster", console.page.get_by_role("navigation"))
    expect(console.main).to_contain_text("This is a single node")
    expect(console.main.get_by_role("button")).to_have_count(0)


def test_administrator_drains_a_node_and_replaces_a_dead_one(cluster, new_console):
    leader, (here, doomed) = cluster.leader(), cluster.followers()
    console = new_console(address_of(here)).log_in()
    console.visit("cluster")
    expect(console.main).to_contain_text("Any one node can fail")
    expect(console.card(here.node)).to_contain_text("This node")
    expect(console.card(leader.node).locator("code")).to_have_text(["/"])

    console.press("Drain", console.card(leader.node))
    console.submit("Drain")
    expect(console.card(leader.node)).to_contain_text("Drained")
    expect(console.card(leader.node)).to_contain_text("Nothing")
    console.press("Undrain", console.card(leader.node))
    console.submit("Undrain")
    expect(console.card(leader.node)).to_contain_text("Ready")

    doomed.kill()
    expect(console.card(doomed.node)).to_contain_text("Unreachable")
    expect(console.rows("Journals", "Missing")).to_have_count(2)
    expect(console.main).to_contain_text("No further node can fail")
    console.press("Remove", console.card(leader.node))
    console.fill(Type_its_address_to_confirm=leader.node)
    console.press("Remove", console.dialog)
    expect(console.dialog).to_contain_text("no majority")
    console.press("Cancel", console.dialog)

    new = cluster.new_node().start(wait=False)
    console.press("Add node")
    console.submit("Add", Peer_address=new.node)
    expect(console.card(new.node)).to_contain_text("Ready")
    console.press("Remove", console.card(doomed.node))
    console.submit("Remove", Type_its_address_to_confirm=doomed.node)
    expect(console.card("Journals")).not_to_contain_text(doomed.node)
    expect(console.main).to_contain_text("Any one node can fail")


def test_monitor_on_a_phone_sees_names_as_text_and_a_lost_quorum(cluster, new_console):
    here, *others = cluster.nodes
    markup = "<img src=x onerror=alert(1)>"
    Api(here).put("vhosts", markup)
    Api(here).put("users", "ann", password="a-secret", tags="monitoring")
    console = new_console(address_of(here), **PHONE).log_in("ann", "a-secret")
    console.visit("cluster")

    expect(console.rows("Journals", markup)).to_contain_text("Leader")
    expect(console.main.get_by_role("button")).to_have_count(0)
    assert console.page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    for node in others:
        node.kill()
    expect(console.main.get_by_role("alert")).to_contain_text("There is no quorum")
