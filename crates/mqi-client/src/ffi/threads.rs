//! What a C program may do to its threads while they have a connection.

use std::ffi::c_int;
use std::io;

const PTHREAD_CANCEL_DISABLE: c_int = 1;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, before: *mut c_int) -> c_int;
}

/// As the kernel knows it.
#[derive(Clone, Copy)]
pub struct Thread(libc::c_long);

impl Thread {
    pub fn current() -> Self {
        // SAFETY: it takes no arguments, and only returns a number.
        Self(unsafe { libc::syscall(libc::SYS_gettid) })
    }

    /// False if that cannot be told.
    pub fn has_ended(self) -> bool {
        let (process, no_signal) = (std::process::id() as libc::c_long, 0 as libc::c_long);
        // SAFETY: it takes three numbers, and with the signal 0 it only looks.
        let result = unsafe { libc::syscall(libc::SYS_tgkill, process, self.0, no_signal) };
        result != 0 && io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
    }
}

/// Puts `pthread_cancel` off, since its unwinding through Rust would end the process.
pub fn without_cancellation<T>(work: impl FnOnce() -> T) -> T {
    let mut before = 0;
    // SAFETY: the state is a valid one, and there is room for the earlier.
    unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &raw mut before) };
    let result = work();
    // SAFETY: the same. A deferred cancellation waits for the caller's next cancellation point.
    unsafe { pthread_setcancelstate(before, &raw mut before) };
    result
}
