//! Progress bars. They draw on standard error, only if that is a terminal, and go when dropped.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub fn of_messages(doing: &'static str, total: Option<u64>) -> ProgressBar {
    match total {
        Some(_) => bar(doing, total, "{msg} {wide_bar} {human_pos} of {human_len}, {eta} left"),
        None => bar(doing, total, "{spinner} {msg} {human_pos}"),
    }
}

pub fn of_bytes(doing: &'static str, total: Option<u64>) -> ProgressBar {
    match total {
        Some(_) => bar(doing, total, "{msg} {wide_bar} {bytes} of {total_bytes}, {eta} left"),
        None => bar(doing, total, "{spinner} {msg} {bytes}"),
    }
}

pub fn spinner(doing: &'static str) -> ProgressBar {
    bar(doing, None, "{spinner} {msg} {elapsed}")
}

fn bar(doing: &'static str, total: Option<u64>, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar.with_style(style).with_message(doing).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}
