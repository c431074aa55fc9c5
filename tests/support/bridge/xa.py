"""The coordinator's side of XA."""

from support.bridge.jms import Jms, url_of, xa_factory

TMNOFLAGS, TMSTARTRSCAN, TMSUCCESS = 0, 1 << 24, 1 << 26
_QUALIFIER = b"branch"


def as_listed(name):
    """The Xid as an operator sees it."""
    return f"0.{name.encode().hex()}.{_QUALIFIER.hex()}"


def leave_in_doubt(broker, name, queue, *, taking_from=None):
    with Jms(url_of(broker), factory=xa_factory) as client:
        Branches(client).prepare_send(name, queue, taking_from=taking_from)


class Branches:
    """The XA resource of one connection. A branch is named by its global id."""

    def __init__(self, client):
        self._client = client
        self._session = client.connection.createXASession()
        self._resource = self._session.getXAResource()

    def prepare_send(self, name, queue, *, taking_from=None):
        xid = self._xid(name)
        self._resource.start(xid, TMNOFLAGS)
        if taking_from:
            self._session.createConsumer(self._session.createQueue(taking_from)).receive()
        producer = self._session.createProducer(self._session.createQueue(queue))
        producer.send(self._client.message(name))
        self._resource.end(xid, TMSUCCESS)
        self._resource.prepare(xid)

    def recover(self):
        return [
            xid.getGlobalTransactionId().decode() for xid in self._resource.recover(TMSTARTRSCAN)
        ]

    def commit(self, name):
        self._resource.commit(self._xid(name), False)

    def roll_back(self, name):
        self._resource.rollback(self._xid(name))

    def forget(self, name):
        self._resource.forget(self._xid(name))

    def _xid(self, name):
        xid = self._client.java.new("org.apache.activemq.command.XATransactionId")
        xid.setGlobalTransactionId(name.encode())
        xid.setBranchQualifier(_QUALIFIER)
        return xid
