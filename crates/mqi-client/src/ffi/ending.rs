//! From a call's result, or its panic, to its two codes and the text of its cause.

use std::cell::Cell;
use std::ffi::c_char;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::SystemTime;

use super::memory::Pointer;
use super::threads::without_cancellation;
use crate::abi::*;
use crate::reason::{Reason, Result, Warning};

const LOG_VARIABLE: &str = "MQI_LOG";
const CAUSE_BYTES: usize = 1024;

thread_local! {
    /// With a zero at its end. It has no destructor, so calls work while a thread or a program ends.
    static LAST_CAUSE: Cell<[u8; CAUSE_BYTES]> = const { Cell::new([0; CAUSE_BYTES]) };
    static IS_IN_CALL: Cell<bool> = const { Cell::new(false) };
}

#[unsafe(no_mangle)]
extern "C" fn WaybillLastCause() -> *const c_char {
    LAST_CAUSE.with(|cause| cause.as_ptr().cast_const().cast())
}

/// Every export is one of these. A call is not made if there is nowhere to say how it went.
pub fn call(
    name: &str,
    completion: Pointer<i32>,
    reason: Pointer<i32>,
    work: impl FnOnce() -> Result<Warning>,
) {
    let (completion, reason) =
        (completion.one("CompCode", MQRC_NONE), reason.one("Reason", MQRC_NONE));
    let was_in_call = IS_IN_CALL.replace(true);
    let checked = || {
        ensure!(
            completion.is_ok() && reason.is_ok(),
            MQRC_UNEXPECTED_ERROR,
            "CompCode or Reason is null"
        );
        // It would wait for ever for a lock that its own thread holds.
        ensure!(!was_in_call, MQRC_CALL_IN_PROGRESS, "a signal has interrupted this thread's call");
        work()
    };
    let codes = without_cancellation(|| conclude(name, checked));
    IS_IN_CALL.set(was_in_call);
    completion.iter().for_each(|it| it.set(codes.0));
    reason.iter().for_each(|it| it.set(codes.1));
}

fn conclude(name: &str, work: impl FnOnce() -> Result<Warning>) -> (i32, i32) {
    // A panic poisons its connection's lock, so nobody goes on with what it has left half done.
    let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let words = panic.downcast_ref::<String>().map(String::as_str);
        let words = words.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        Err(reason!(MQRC_UNEXPECTED_ERROR, "a bug in the library: {words}"))
    });
    let (completion, reason) = match result {
        Ok(None) => (MQCC_OK, None),
        Ok(warning) => (MQCC_WARNING, warning),
        Err(failure) => (MQCC_FAILED, Some(failure)),
    };
    let _ = catch_unwind(|| explain(name, reason.as_ref()));
    (completion, reason.map_or(MQRC_NONE, |reason| reason.code))
}

fn explain(name: &str, reason: Option<&Reason>) {
    let text = reason.map(|it| format!("{name}: {it}").replace(char::is_control, " "));
    let text = text.unwrap_or_default();
    let mut cause = [0; CAUSE_BYTES];
    fill(&mut cause, &text[..text.floor_char_boundary(CAUSE_BYTES - 1)], 0);
    LAST_CAUSE.set(cause);

    if reason.is_some_and(|reason| reason.code != MQRC_NO_MSG_AVAILABLE)
        && let Some(path) = std::env::var_os(LOG_VARIABLE)
    {
        let now = humantime::format_rfc3339_millis(SystemTime::now());
        let line = format!("{now} [{}] {text}\n", std::process::id());
        // A log that cannot be written changes nothing about the call.
        let _ = match path.to_str() {
            Some("stderr") => std::io::stderr().write_all(line.as_bytes()),
            _ => (std::fs::File::options().create(true).append(true).open(path))
                .and_then(|mut file| file.write_all(line.as_bytes())),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_reason_code() {
        let codes = conclude("MQGET", || panic!("line\none"));

        assert_eq!(codes, (MQCC_FAILED, MQRC_UNEXPECTED_ERROR));
        assert_eq!(
            trimmed(&LAST_CAUSE.get()),
            b"MQGET: 2195 MQRC_UNEXPECTED_ERROR: a bug in the library: line one"
        );
    }
}
