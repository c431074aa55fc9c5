//! STOMP 1.0, 1.1 and 1.2. Internal to Waybill: it changes without notice.

use waybill_model::*;

pub struct StompConnection;

impl StompConnection {
    pub fn new(_: Setup) -> Self {
        Self
    }
}

impl Connection for StompConnection {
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

pub struct StompFormat;

impl Format for StompFormat {
    fn id(&self) -> FormatId {
        FormatId::STOMP
    }
    fn read<'a>(&self, _: &'a Message) -> Result<View<'a>, ConversionError> {
        Err(ConversionError::UnknownFormat(self.id().0))
    }
    fn write(&self, source: &Message, view: &View<'_>, builder: &mut MessageBuilder) {
        builder.head(source.envelope(), &[]).body(view.payload.as_bytes());
    }
}
