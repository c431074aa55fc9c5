//! The simulator's own message format, so that selectors and exchanges have headers to read.

use waybill_model::{
    ConversionError, Format, FormatId, Formats, Message, MessageBuilder, Payload, Properties,
    Table, View,
};

pub const FORMAT: FormatId = FormatId(255);
pub const FORMATS: Formats = Formats(&[&Colored]);

/// The one header that a message can have. Its value is the whole head.
pub const COLOR: &str = "color";

struct Colored;

impl Format for Colored {
    fn id(&self) -> FormatId {
        FORMAT
    }

    fn read<'a>(&self, message: &'a Message) -> Result<View<'a>, ConversionError> {
        let headers = match &*String::from_utf8_lossy(message.head()) {
            "" => Table::default(),
            color => [(COLOR, color.into())].into(),
        };
        let payload = Payload::Bytes(message.body().into());
        Ok(View { properties: Properties::default(), headers, payload })
    }

    fn write(&self, _: &Message, _: &View<'_>, _: &mut MessageBuilder) {
        unreachable!("only protocols convert messages")
    }
}
