"""Checks the books against the outbox, once the queue is empty."""

import sqlite3

from books import OPENING_BALANCE

# Each query finds what must not exist.
CHECKS = {
    "lost": """
        SELECT side || ' ' || transfer
        FROM outbox, (SELECT 'debit' AS side UNION SELECT 'credit')
        EXCEPT SELECT side || ' ' || transfer FROM entries
    """,
    # The workers ignore repeats, so the balances alone would hide these. One stored message
    # may come many times, but only once without the redelivered flag.
    "doubled": """
        SELECT side || ' ' || transfer FROM deliveries GROUP BY transfer, side
        HAVING count(DISTINCT message_id) > 1 OR sum(NOT redelivered) > 1
    """,
    # An account's debits have an order, and so have its credits from any one payer.
    "out of order": """
        SELECT side || ' ' || transfer FROM (
            SELECT side, transfer, lag(transfer) OVER (
                PARTITION BY side, payer, CASE side WHEN 'credit' THEN payee END ORDER BY position
            ) AS previous
            FROM entries JOIN outbox USING (transfer)
        ) WHERE previous > transfer
    """,
    "wrong balance": f"""
        SELECT 'account ' || id FROM accounts LEFT JOIN (
            SELECT id, sum(change) AS total FROM (
                SELECT payer AS id, -amount AS change FROM outbox
                UNION ALL SELECT payee, amount FROM outbox
            ) GROUP BY id
        ) USING (id) WHERE balance != {OPENING_BALANCE} + coalesce(total, 0)
    """,
}


def find_faults(database: sqlite3.Connection) -> list[str]:
    return [
        f"{fault}: {len(cases)}, such as {', '.join(cases[:3])}"
        for fault, query in CHECKS.items()
        if (cases := [case for (case,) in database.execute(query)])
    ]
