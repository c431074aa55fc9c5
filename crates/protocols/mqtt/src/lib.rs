//! MQTT 3.1, 3.1.1 and 5. Internal to Waybill: it changes without notice.

use waybill_model::*;

pub struct MqttConnection;

impl MqttConnection {
    pub fn new(_: Setup) -> Self {
        Self
    }
}

impl Connection for MqttConnection {
    fn handle_bytes(&mut self, input: &[u8], _: Time, effects: &mut Effects) -> usize {
        effects.actions.push(Action::Failed { cause: "this protocol is not supported yet".into() });
        effects.actions.push(Action::Close);
        input.len()
    }
    fn handle_event(&mut self, _: Event, _: Time, _: &mut Effects) {}
    fn handle_login(&mut self, _: Result<&str, Refusal>, _: &mut Effects) {}
    fn handle_open(&mut self, _: Result<(), Refusal>, _: &mut Effects) {}
    fn handle_interruption(&mut self, _: Interruption, effects: &mut Effects) {
        effects.actions.push(Action::Close);
    }
    fn write_keepalive(&mut self, _: &mut Output) {}
    fn is_waiting(&self) -> bool {
        false
    }
    fn unfinished_bytes(&self) -> usize {
        0
    }
}

pub struct MqttFormat;

impl Format for MqttFormat {
    fn id(&self) -> FormatId {
        FormatId::MQTT
    }
    fn read<'a>(&self, _: &'a Message) -> Result<View<'a>, ConversionError> {
        Err(ConversionError::UnknownFormat(self.id().0))
    }
    fn write(&self, source: &Message, view: &View<'_>, builder: &mut MessageBuilder) {
        builder.head(source.envelope(), &[]).body(view.payload.as_bytes());
    }
}

struct Idle;

pub fn new_service(_: std::sync::Arc<Limits>) -> Box<dyn service::Service> {
    Box::new(Idle)
}

impl service::Service for Idle {
    fn id(&self) -> service::ServiceId {
        service::ServiceId::MQTT
    }
    fn start(&mut self, _: service::Entries, _: &mut dyn service::Desk) {}
    fn handle_call(
        &mut self,
        _: service::Caller,
        _: service::Call,
        _: &mut dyn service::Desk,
    ) -> Result<(), Error> {
        Ok(())
    }
    fn handle_departure(&mut self, _: service::Caller, _: &mut dyn service::Desk) {}
}
