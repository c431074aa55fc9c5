//! Progress on stderr: a bar on a terminal, and otherwise a line each second.

use std::io::{IsTerminal, Write, stderr};
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

use crate::workload::Length;

const BAR_STEPS: u64 = 1_000;

pub struct Progress {
    bar: Option<ProgressBar>,
    length: Length,
    shown_at: Duration,
    shown_messages: u64,
}

impl Progress {
    pub fn new(length: Length) -> Self {
        let bar = stderr().is_terminal().then(|| {
            let style = ProgressStyle::with_template("{bar:30} {percent:>3}% {msg}")
                .expect("the template is valid");
            ProgressBar::new(BAR_STEPS).with_style(style).with_finish(ProgressFinish::AndClear)
        });
        Self { bar, length, shown_at: Duration::ZERO, shown_messages: 0 }
    }

    pub fn update(&mut self, elapsed: Duration, messages: u64) {
        let interval = elapsed - self.shown_at;
        if interval < Duration::from_millis(if self.bar.is_some() { 250 } else { 1_000 }) {
            return;
        }
        let rate = (messages - self.shown_messages) as f64 / interval.as_secs_f64();
        (self.shown_at, self.shown_messages) = (elapsed, messages);
        let text = format!("{} messages, {}/s", HumanCount(messages), HumanCount(rate as u64));
        let Some(bar) = &self.bar else {
            // A closed stderr is no reason to spoil the run.
            let _ = writeln!(stderr(), "{:4} s: {text}", elapsed.as_secs());
            return;
        };
        let fraction = match self.length {
            Length::Time(duration) => elapsed.div_duration_f64(duration),
            Length::Messages(count) => messages as f64 / count as f64,
        };
        bar.set_position((fraction.min(1.0) * BAR_STEPS as f64) as u64);
        bar.set_message(text);
    }
}
