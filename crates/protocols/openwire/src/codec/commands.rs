//! Every command, field by field.

use super::identifiers::{
    BrokerId, ConnectionId, ConsumerId, Destination, MessageId, ObjectId, ProducerId, SessionId,
    TransactionId, Xid,
};
use super::structure::{Absent, one_of, structures};
use super::{
    Array, Blob, Cached, Code, DecodeError, Field, Nested, Reader, Text, Throwable, Writer,
};

structures! {
    /// The first frame in each direction, and the only one without a header.
    WireFormatInfo<'a> = 1 {
        magic: u64,
        version: i32,
        options: Blob<'a>,
    }

    BrokerInfo<'a> = 2 {
        header: Header,
        broker: Cached<BrokerId>,
        url: Text<'a>,
        peers: Array<Absent>,
        name: Text<'a>,
        is_slave: bool,
        is_master: bool,
        is_fault_tolerant: bool,
        is_duplex: bool,
        is_network: bool,
        connection: i64,
        upload_url: Text<'a>,
        network_properties: Text<'a>,
    }

    ConnectionInfo<'a> = 3 {
        header: Header,
        connection: Cached<ConnectionId>,
        client_id: String,
        password: Text<'a>,
        user: String,
        broker_path: Array<BrokerId>,
        is_master_connector: bool,
        is_manageable: bool,
        is_client_master: bool,
        /// It has a `failover:` transport.
        is_fault_tolerant: bool,
        is_reconnect: bool,
        client_ip since 8: Text<'a>,
    }

    SessionInfo = 4 {
        header: Header,
        session: Cached<SessionId>,
    }

    ConsumerInfo<'a> = 5 {
        header: Header,
        consumer: Cached<ConsumerId>,
        is_browser: bool,
        destination: Cached<Destination>,
        prefetch: i32,
        max_pending: i32,
        dispatches_async: bool,
        selector: Text<'a>,
        client_id since 10: Text<'a>,
        subscription: Text<'a>,
        no_local: bool,
        is_exclusive: bool,
        is_retroactive: bool,
        priority: i8,
        broker_path: Array<BrokerId>,
        predicate: Nested<Absent>,
        is_network: bool,
        optimizes_acks: bool,
        no_range_acks: bool,
        network_path: Array<ConsumerId>,
    }

    ProducerInfo = 6 {
        header: Header,
        producer: Cached<ProducerId>,
        destination: Cached<Destination>,
        broker_path: Array<BrokerId>,
        dispatches_async: bool,
        window_bytes: i32,
    }

    TransactionInfo = 7 {
        header: Header,
        connection: Cached<ConnectionId>,
        transaction: Cached<TransactionId>,
        verb: u8,
    }

    DestinationInfo = 8 {
        header: Header,
        connection: Cached<ConnectionId>,
        destination: Cached<Destination>,
        operation: u8,
        timeout: i64,
        broker_path: Array<BrokerId>,
    }

    RemoveSubscriptionInfo<'a> = 9 {
        header: Header,
        connection: Cached<ConnectionId>,
        subscription: Text<'a>,
        client_id: Text<'a>,
    }

    KeepAliveInfo = 10 {
        header: Header,
    }

    ShutdownInfo = 11 {
        header: Header,
    }

    RemoveInfo = 12 {
        header: Header,
        object: Cached<ObjectId>,
        /// The `broker_sequence` of the last message that the application has seen.
        last_delivered: i64,
    }

    FlushCommand = 15 {
        header: Header,
    }

    ConnectionError<'a> = 16 {
        header: Header,
        exception: Option<Throwable<'a>>,
        connection: Nested<ConnectionId>,
    }

    ConsumerControl = 17 {
        header: Header,
        destination: Nested<Destination>,
        closes: bool,
        consumer: Nested<ConsumerId>,
        prefetch: i32,
        flushes: bool,
        starts: bool,
        stops: bool,
    }

    ConnectionControl<'a> = 18 {
        header: Header,
        closes: bool,
        exits: bool,
        is_fault_tolerant: bool,
        resumes: bool,
        suspends: bool,
        connected_brokers: Text<'a>,
        reconnect_to: Text<'a>,
        rebalances: bool,
        token since 8: Blob<'a>,
    }

    ProducerAck = 19 {
        header: Header,
        producer: Nested<ProducerId>,
        size_bytes: i32,
    }

    MessagePull<'a> = 20 {
        header: Header,
        consumer: Cached<ConsumerId>,
        destination: Cached<Destination>,
        /// 0 is for ever, and a negative one is not at all.
        timeout_millis: i64,
        correlation_id: Text<'a>,
        message: Nested<MessageId<'a>>,
    }

    MessageDispatch<'a> = 21 {
        header: Header,
        consumer: Cached<ConsumerId>,
        destination: Cached<Destination>,
        /// Null ends a pull or a browse.
        message: Nested<Message<'a>>,
        redeliveries: i32,
    }

    MessageAck<'a> = 22 {
        header: Header,
        destination: Cached<Destination>,
        transaction: Cached<TransactionId>,
        consumer: Cached<ConsumerId>,
        kind: u8,
        first: Nested<MessageId<'a>>,
        last: Nested<MessageId<'a>>,
        count: i32,
        poison_cause since 7: Option<Throwable<'a>>,
    }

    /// The code is the type of its body.
    Message<'a> = 23..=29 {
        code: Code,
        header: Header,
        producer: Cached<ProducerId>,
        destination: Cached<Destination>,
        transaction: Cached<TransactionId>,
        original_destination: Cached<Destination>,
        id: Nested<MessageId<'a>>,
        original_transaction: Cached<TransactionId>,
        group: Text<'a>,
        group_sequence: i32,
        correlation_id: Text<'a>,
        is_persistent: bool,
        expiration: i64,
        priority: u8,
        reply_to: Nested<Destination>,
        timestamp: i64,
        kind: Text<'a>,
        content: Blob<'a>,
        properties: Blob<'a>,
        advice: Nested<DestinationInfo>,
        target_consumer: Cached<ConsumerId>,
        is_compressed: bool,
        redeliveries: i32,
        broker_path: Array<BrokerId>,
        arrival: i64,
        user_id: Text<'a>,
        came_by_bridge: bool,
        is_droppable: bool,
        cluster: Array<BrokerId>,
        broker_in_time: i64,
        broker_out_time: i64,
        is_first_of_group since 10: bool,
    }

    Response = 30 {
        header: Header,
        request: i32,
    }

    ExceptionResponse<'a> = 31 {
        header: Header,
        request: i32,
        exception: Option<Throwable<'a>>,
    }

    DataArrayResponse = 33 {
        header: Header,
        request: i32,
        data: Array<Xid>,
    }

    IntegerResponse = 34 {
        header: Header,
        request: i32,
        result: i32,
    }
}

one_of! {
    /// What a client may send once it has greeted. The most frequent come first.
    #[expect(clippy::large_enum_variant, reason = "one lasts no longer than its frame")]
    FromClient<'a> {
        Message(Message<'a>),
        Ack(MessageAck<'a>),
        Transaction(TransactionInfo),
        Pull(MessagePull<'a>),
        Connection(ConnectionInfo<'a>),
        Session(SessionInfo),
        Consumer(ConsumerInfo<'a>),
        Producer(ProducerInfo),
        Destination(DestinationInfo),
        Unsubscribe(RemoveSubscriptionInfo<'a>),
        Remove(RemoveInfo),
        ConsumerControl(ConsumerControl),
        ConnectionControl(ConnectionControl<'a>),
        KeepAlive(KeepAliveInfo),
        Flush(FlushCommand),
        Shutdown(ShutdownInfo),
Response(Response),
    }
}

one_of! {
    /// What the broker sends once it has greeted.
    #[expect(clippy::large_enum_variant, reason = "one lasts no longer than its frame")]
    FromBroker<'a> {
        Dispatch(MessageDispatch<'a>),
        Response(Response),
        Exception(ExceptionResponse<'a>),
        Xids(DataArrayResponse),
        Integer(IntegerResponse),
        ProducerAck(ProducerAck),
        Broker(BrokerInfo<'a>),
        Error(ConnectionError<'a>),
        ConsumerControl(ConsumerControl),
        ConnectionControl(ConnectionControl<'a>),
        KeepAlive(KeepAliveInfo),
    }
}

impl WireFormatInfo<'_> {
    pub const MAGIC: u64 = u64::from_be_bytes(*b"ActiveMQ");
}

impl TransactionInfo {
    pub const BEGIN: u8 = 0;
    pub const PREPARE: u8 = 1;
    pub const COMMIT_ONE_PHASE: u8 = 2;
    pub const COMMIT_TWO_PHASE: u8 = 3;
    pub const ROLLBACK: u8 = 4;
    pub const RECOVER: u8 = 5;
    pub const FORGET: u8 = 6;
    pub const END: u8 = 7;
}

impl DestinationInfo {
    pub const ADD: u8 = 0;
    pub const REMOVE: u8 = 1;
}

impl RemoveInfo {
    pub const NONE_DELIVERED: i64 = -1;
}

impl MessageAck<'_> {
    pub const DELIVERED: u8 = 0;
    pub const POISON: u8 = 1;
    pub const STANDARD: u8 = 2;
    pub const REDELIVERED: u8 = 3;
    pub const INDIVIDUAL: u8 = 4;
    pub const EXPIRED: u8 = 6;
}

impl Message<'_> {
    pub const NO_BODY: Code = Code(23);
    pub const BYTES: Code = Code(24);
    pub const MAP: Code = Code(25);
    pub const OBJECT: Code = Code(26);
    pub const STREAM: Code = Code(27);
    pub const TEXT: Code = Code(28);
    /// Its body is on some other server.
    pub const BLOB: Code = Code(29);
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Header {
    /// Rises by one with each command of a connection, also across a failover.
    pub id: i32,
    pub wants_response: bool,
}

impl Field<'_> for Header {
    #[inline]
    fn read(from: &mut Reader<'_, '_>) -> Result<Self, DecodeError> {
        Ok(Self { id: Field::read(from)?, wants_response: Field::read(from)? })
    }

    #[inline]
    fn write(&self, to: &mut Writer<'_>) {
        self.id.write(to);
        self.wants_response.write(to);
    }
}
