"""Finds broken promises in a history whose queues have been emptied, each by one consumer."""

import bisect
import math
from collections import Counter, defaultdict
from operator import attrgetter


def anomalies(history):
    """The findings by the name of each check that has some."""
    findings = {check.__name__: list(check(history)) for check in CHECKS}
    return {name: found for name, found in findings.items() if found}


def lost(history):
    delivered = {(each.queue, each.message) for each in history.deliveries}
    for attempt in history.attempts:
        if attempt.is_confirmed and (attempt.queue, attempt.message) not in delivered:
            yield f"never delivered: {attempt}"


def never_sent(history):
    first_sent = {(each.queue, each.message): each.at for each in reversed(history.attempts)}
    for delivery in history.deliveries:
        if first_sent.get((delivery.queue, delivery.message), math.inf) > delivery.at:
            yield f"nobody sent {delivery}"


def unflagged_redelivery(history):
    """Each copy of a message may come without the flag only before it has come with it."""
    attempts = _grouped(history.attempts, "message")
    for message, deliveries in _grouped(history.deliveries, "message").items():
        sent = attempts.get(message)
        if sent and not sent[0].is_stored_once and _copies_seen(deliveries) > len(sent):
            yield f"sent {len(sent)} times, and came as {deliveries}"


def duplicate(history):
    attempts = _grouped(history.attempts, "message")
    for message, deliveries in _grouped(history.deliveries, "message").items():
        if message in attempts and attempts[message][0].is_stored_once:
            copies = len(deliveries) if deliveries[0].is_exactly_once else _copies_seen(deliveries)
            if copies > 1:
                yield f"was to be stored once, and came as {deliveries}"


def miscounted(history):
    """A failover flags all that is queued, so only the ledger tells a copy from a redelivery."""
    attempts = _grouped(history.attempts, "message")
    deliveries = _grouped(history.deliveries, "queue")
    for queue, entered in history.entered.items():
        sent = [attempts.get(name) for name in {each.message for each in deliveries[queue]}]
        most = sum(len(each) if each and not each[0].is_stored_once else 1 for each in sent)
        if not len(sent) <= entered <= most:
            yield f"{entered} entered {queue}, and its deliveries explain {len(sent)} to {most}"


def back_after_acknowledgement(history):
    attempt_counts = Counter(each.message for each in history.attempts if not each.is_stored_once)
    for message, deliveries in _grouped(history.deliveries, "message").items():
        settled_at = min(each.settled_at for each in deliveries)
        if attempt_counts[message] <= 1 and deliveries[-1].at > settled_at:
            yield f"came again after the receipt for its acknowledgement: {deliveries}"


def half_transaction(history):
    delivered = {each.message for each in history.deliveries}
    for transaction, attempts in _grouped(history.attempts, "transaction").items():
        missing = [each.message for each in attempts if each.message not in delivered]
        if transaction and 0 < len(missing) < len(attempts):
            yield f"{transaction} came without {missing}"


def reordered(history):
    """Of a message that was sent twice, nobody can tell which attempt gave it its place."""
    attempts = _grouped(history.attempts, "message")
    places = {each.message: place for place, each in enumerate(history.attempts)}
    seen, latest = set(), {}
    for delivery in history.deliveries:
        message, sent = delivery.message, attempts.get(delivery.message, [])
        if message not in seen and len(sent) == 1 and sent[0].is_confirmed:
            stream = (sent[0].publisher, sent[0].connection, delivery.queue)
            if places[latest.setdefault(stream, message)] > places[message]:
                yield f"{latest[stream]} overtook {delivery}"
            else:
                latest[stream] = message
        seen.add(message)


def confirmed_without_majority(history):
    """A node that is cut off may still know that an earlier attempt has been stored."""
    attempts = _grouped(history.attempts, "message")
    for cut in history.cuts:
        for attempt in sent_into(history, cut):
            if attempt.confirmed_at < cut.until and attempts[attempt.message][0].at >= cut.since:
                yield f"{attempt} during {cut}"


def no_progress(history):
    for demand in history.demands:
        if idle := stalled(history, demand):
            yield f"{demand.occasion}: {', '.join(sorted(idle))}"


def stalled(history, demand):
    """The publishers and queues that have not met the demand."""
    attempts, deliveries = _during(history.attempts, demand), _during(history.deliveries, demand)
    confirmed = {each.publisher for each in attempts if each.confirmed_at < demand.until}
    return (demand.publishers - confirmed) | (demand.queues - {each.queue for each in deliveries})


def sent_into(history, cut):
    return [each for each in _during(history.attempts, cut) if each.node == cut.node]


def _copies_seen(deliveries):
    return 1 + sum(not each.is_redelivered for each in deliveries[1:])


def _during(events, period):
    start = bisect.bisect_left(events, period.since, key=attrgetter("at"))
    return events[start : bisect.bisect_left(events, period.until, key=attrgetter("at"))]


def _grouped(events, attribute):
    groups = defaultdict(list)
    for event in events:
        groups[getattr(event, attribute)].append(event)
    return groups


CHECKS = [
    lost,
    never_sent,
    unflagged_redelivery,
    duplicate,
    miscounted,
    back_after_acknowledgement,
    half_transaction,
    reordered,
    confirmed_without_majority,
    no_progress,
]
