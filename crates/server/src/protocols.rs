//! Every protocol that the broker speaks: its connection, its format and its service.

use std::pin::Pin;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};
use waybill_amqp091::{AmqpConnection, AmqpFormat};
use waybill_host::NewService;
use waybill_model::{Formats, Setup};
use waybill_mqtt::{MqttConnection, MqttFormat};
use waybill_resp::{RespConnection, RespFormat};
use waybill_stomp::{StompConnection, StompFormat};

use crate::{Shared, driver};

pub const FORMATS: Formats = Formats(&[&AmqpFormat, &MqttFormat, &StompFormat, &RespFormat]);

pub const SERVICES: &[NewService] = &[waybill_mqtt::new_service, waybill_resp::new_service];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Amqp,
    Mqtt,
    Stomp,
    Redis,
}

impl Protocol {
    /// Boxed, so that a connection takes the memory of its own protocol and not of the largest.
    pub(crate) fn serve(
        self,
        reader: impl AsyncRead + Unpin + Send + 'static,
        writer: impl AsyncWrite + Unpin + Send + 'static,
        setup: Setup,
        shared: Arc<Shared>,
    ) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        let (id, peer) = (setup.id, setup.peer);
        match self {
            Self::Amqp => {
                let Setup { limits, formats, nonce, .. } = setup;
                let amqp = AmqpConnection::new(limits, formats, shared.heartbeat_seconds, nonce);
                Box::pin(driver::run(amqp, reader, writer, id, peer, shared))
            }
            Self::Mqtt => {
                Box::pin(driver::run(MqttConnection::new(setup), reader, writer, id, peer, shared))
            }
            Self::Stomp => {
                Box::pin(driver::run(StompConnection::new(setup), reader, writer, id, peer, shared))
            }
            Self::Redis => {
                Box::pin(driver::run(RespConnection::new(setup), reader, writer, id, peer, shared))
            }
        }
    }
}
