"""The Streams page, a stream's own page and a group's."""

from playwright.sync_api import expect

from support.kafka_wire import Record, Wire, checked

GROUP = "<img src=x onerror=alert(1)>/billing"


def test_leads_from_a_stream_to_its_groups_lag_and_its_records(broker, console):
    with Wire(broker) as kafka:
        checked(kafka.create("readings", partitions=2))
        kafka.append("readings", b"cold", b"mild", Record(b"warm", b"attic"))
        checked(kafka.commit_offset(GROUP, "readings", 1))

    console.visit("streams")
    expect(console.rows("Streams").locator("td")).to_contain_text(["readings", "2", "3", "1", "2"])
    console.follow("Consumer groups")
    expect(console.rows("Consumer groups").locator("td")).to_have_text([GROUP, "Empty", "0", "2"])
    console.follow(GROUP)
    expect(console.heading).to_have_text(GROUP)
    expect(console.rows("Offsets").locator("td")).to_have_text(["readings", "0", "1", "3", "2"])

    console.follow("readings")
    expect(console.tile("Records")).to_have_text("3")
    expect(console.rows("Partitions")).to_have_count(2)
    expect(console.rows("Consumer groups")).to_contain_text(GROUP)
    console.follow("Messages")
    console.press("Record 0:2")
    expect(console.dialog.get_by_role("region", name="Body")).to_have_text("warm")
    for refused in ("Purge", "Move"):
        expect(console.page.locator("button", has_text=refused)).to_have_count(0)
    console.follow("Trace", console.dialog)
    expect(console.main).to_contain_text("at offset 2 of partition 0")
