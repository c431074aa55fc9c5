//! What the kernel says of this process. Where there is no `/proc`, it says nothing.

use std::fs;

/// `USER_HZ`, which is part of Linux's interface.
const TICKS_PER_SECOND: f64 = 100.0;

pub fn resident_bytes() -> Option<u64> {
    number_after("/proc/self/status", "VmRSS:").map(|kibibytes| kibibytes << 10)
}

pub fn max_open_files() -> Option<u64> {
    number_after("/proc/self/limits", "Max open files")
}

pub fn open_files() -> Option<u64> {
    // Since Linux 6.2 the size is the count, which saves listing every connection.
    match fs::metadata("/proc/self/fd").ok()?.len() {
        0 => Some(fs::read_dir("/proc/self/fd").ok()?.count() as u64),
        count => Some(count),
    }
}

pub fn cpu_seconds() -> Option<f64> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    // The name is field 2, and may have spaces. `utime` and `stime` are fields 14 and 15.
    let ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    Some(ticks.map(|ticks| ticks.parse::<f64>().ok()).sum::<Option<f64>>()? / TICKS_PER_SECOND)
}

fn number_after(path: &str, label: &str) -> Option<u64> {
    let text = fs::read_to_string(path).ok()?;
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}
