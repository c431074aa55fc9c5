//! Writes families of samples straight to the encoder, with no registry of metrics in between.

use std::fmt;

use prometheus_client::encoding::{
    DescriptorEncoder, EncodeCounterValue, EncodeGaugeValue, MetricEncoder, NoLabelSet,
};
use prometheus_client::metrics::MetricType;

pub type Labels<'a, const N: usize> = [(&'static str, &'a str); N];

pub struct Page<'a>(pub DescriptorEncoder<'a>);

impl Page<'_> {
    pub fn gauge<'a, const N: usize>(
        &mut self,
        (name, help): (&str, &str),
        samples: impl IntoIterator<Item = (Labels<'a, N>, impl EncodeGaugeValue)>,
    ) -> fmt::Result {
        let family = self.0.encode_descriptor(name, help, None, MetricType::Gauge)?;
        write(family, samples, |sample, value| sample.encode_gauge(value))
    }

    /// The encoder adds `_total` to the name.
    pub fn counter<'a, const N: usize>(
        &mut self,
        (name, help): (&str, &str),
        samples: impl IntoIterator<Item = (Labels<'a, N>, impl EncodeCounterValue)>,
    ) -> fmt::Result {
        let family = self.0.encode_descriptor(name, help, None, MetricType::Counter)?;
        write(family, samples, |sample, value| {
            sample.encode_counter::<NoLabelSet, _, u64>(value, None)
        })
    }
}

/// A sample without labels, if it has been measured.
pub fn alone<T>(value: Option<T>) -> Option<(Labels<'static, 0>, T)> {
    value.map(|value| ([], value))
}

fn write<'a, const N: usize, T>(
    mut family: MetricEncoder<'_>,
    samples: impl IntoIterator<Item = (Labels<'a, N>, T)>,
    encode: impl Fn(&mut MetricEncoder<'_>, &T) -> fmt::Result,
) -> fmt::Result {
    samples.into_iter().try_for_each(|(labels, value)| match N {
        0 => encode(&mut family, &value),
        _ => encode(&mut family.encode_family(&labels)?, &value),
    })
}
