//! Connection handles: which thread may use one, and the thread that keeps an idle one alive.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, LockResult, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::abi::*;
use crate::endpoint::{Endpoint, Wishes};
use crate::manager::Manager;
use crate::reason::{Reason, Result, Warning};
use crate::{ffi, properties};

/// How soon it is noticed that a thread has ended without an MQDISC.
const OWNER_CHECK: Duration = Duration::from_secs(1);

static ALL: Mutex<All> = Mutex::new(All { by_handle: BTreeMap::new(), last: 0 });

#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    /// Only the thread that has connected uses it.
    None,
    /// A call waits for another thread's.
    Block,
    NoBlock,
}

struct All {
    by_handle: BTreeMap<i32, (Arc<Connection>, JoinHandle<()>)>,
    last: i32,
}

struct Connection {
    /// `None` after MQDISC.
    manager: Mutex<Option<Manager>>,
    has_ended: Condvar,
    is_in_call: AtomicBool,
    sharing: Sharing,
    queue_manager: String,
    /// A child process has the socket too, and must leave it alone.
    process: u32,
    thread: u64,
}

/// With `Sharing::NoBlock`, the right to make a call.
struct Turn<'a>(&'a AtomicBool);

pub fn connect(wishes: &Wishes, sharing: Sharing) -> Result<(i32, Warning)> {
    if let Some(handle) =
        own_connection_to(&wishes.queue_manager).filter(|_| sharing == Sharing::None)
    {
        return Ok((handle, Some(reason!(MQRC_ALREADY_CONNECTED, "this thread has a connection"))));
    }
    let connection = Arc::new(Connection {
        manager: Mutex::new(Some(Manager::connect(Endpoint::of(wishes)?)?)),
        has_ended: Condvar::new(),
        is_in_call: AtomicBool::new(false),
        sharing,
        queue_manager: wishes.queue_manager.clone(),
        process: std::process::id(),
        thread: this_thread(),
    });
    let (kept, builder) =
        (connection.clone(), std::thread::Builder::new().name("waybill-mqi".into()));
    let owner = (sharing == Sharing::None).then(ffi::Thread::current);
    let keeper = ffi::without_signals(|| builder.spawn(move || kept.keep(owner)))
        .map_err(|error| reason!(MQRC_RESOURCE_PROBLEM, "cannot start a thread: {error}"))?;

    let mut all = all();
    all.last = next_handle(all.last, &all.by_handle);
    let handle = all.last;
    all.by_handle.insert(handle, (connection, keeper));
    Ok((handle, None))
}

pub fn check(handle: i32) -> Result<()> {
    find(handle).map(drop)
}

pub fn with<T>(handle: i32, work: impl FnOnce(&mut Manager) -> Result<T>) -> Result<T> {
    let connection = find(handle)?;
    let _turn = connection.take_turn()?;
    let mut manager = recovered(connection.manager.lock());
    let manager = manager.as_mut().ok_or_else(|| unknown(handle))?;
    manager.check_connection()?;
    work(manager)
}

pub fn remove(handle: i32) -> Result<Manager> {
    let connection = find(handle)?;
    let _turn = connection.take_turn()?;
    let manager = recovered(connection.manager.lock()).take().ok_or_else(|| unknown(handle))?;
    connection.has_ended.notify_one();
    let entry = all().by_handle.remove(&handle);
    entry.map(|(_, keeper)| keeper.join());
    properties::delete_all_of(handle);
    Ok(manager)
}

/// Handles count up, so that one that is used after its end is noticed.
pub fn next_handle<T>(mut last: i32, in_use: &BTreeMap<i32, T>) -> i32 {
    loop {
        last = last.checked_add(1).unwrap_or(1);
        if !in_use.contains_key(&last) {
            return last;
        }
    }
}

fn all() -> MutexGuard<'static, All> {
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

fn find(handle: i32) -> Result<Arc<Connection>> {
    let connection = all().by_handle.get(&handle).ok_or_else(|| unknown(handle))?.0.clone();
    ensure!(
        connection.process == std::process::id(),
        MQRC_HCONN_ERROR,
        "the connection is the parent process's"
    );
    ensure!(
        connection.sharing != Sharing::None || connection.thread == this_thread(),
        MQRC_HCONN_ERROR,
        "the connection is another thread's; share it with MQCNO_HANDLE_SHARE_BLOCK"
    );
    Ok(connection)
}

fn unknown(handle: i32) -> Reason {
    reason!(MQRC_HCONN_ERROR, "there is no connection {handle}")
}

/// One that is broken is ended here, since programs often connect again without an MQDISC.
fn own_connection_to(queue_manager: &str) -> Option<i32> {
    let own = (Sharing::None, std::process::id(), this_thread(), queue_manager);
    let is_own = |it: &Connection| (it.sharing, it.process, it.thread, &*it.queue_manager) == own;
    let handle = *all().by_handle.iter().find(|(_, entry)| is_own(&entry.0))?.0;
    with(handle, Manager::look_for_news).inspect_err(|_| drop(remove(handle))).ok().map(|()| handle)
}

/// `std::thread::current` would allocate for a C thread, which leak checkers report.
fn this_thread() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    thread_local! {
        static OWN: Cell<u64> = Cell::new(LAST.fetch_add(1, Ordering::Relaxed));
    }
    OWN.get()
}

/// After a panic nothing is known of the connection, so it is broken off, and its work backed out.
fn recovered(lock: LockResult<MutexGuard<'_, Option<Manager>>>) -> MutexGuard<'_, Option<Manager>> {
    lock.unwrap_or_else(|poisoned| {
        let mut manager = poisoned.into_inner();
        manager
            .iter_mut()
            .for_each(|it| it.break_off("an earlier call has met a bug in the library"));
        manager
    })
}

impl Connection {
    fn take_turn(&self) -> Result<Option<Turn<'_>>> {
        if self.sharing != Sharing::NoBlock {
            return Ok(None);
        }
        let was_in_call = self.is_in_call.swap(true, Ordering::Acquire);
        ensure!(!was_in_call, MQRC_CALL_IN_PROGRESS, "another thread is using the connection");
        Ok(Some(Turn(&self.is_in_call)))
    }

    /// Between calls. A call that waits sends its own heartbeats.
    fn keep(&self, owner: Option<ffi::Thread>) {
        let mut manager = recovered(self.manager.lock());
        while !owner.is_some_and(ffi::Thread::has_ended) {
            let pause = match (manager.as_mut().map(Manager::keep_alive), owner) {
                (None, _) | (Some(Err(_)), None) => return,
                (Some(Ok(pause)), None) => pause,
                (Some(pause), Some(_)) => pause.unwrap_or(OWNER_CHECK).min(OWNER_CHECK),
            };
            let Ok((woken, _)) = self.has_ended.wait_timeout(manager, pause) else { return };
            manager = woken;
        }
        // Nobody could ever end its unit of work, or close its handles.
        manager.take().iter_mut().for_each(|it| it.break_off("its thread has ended"));
        drop(manager);
        let own = all().by_handle.extract_if(.., |_, it| std::ptr::eq(&*it.0, self)).next();
        own.into_iter().for_each(|(handle, _)| properties::delete_all_of(handle));
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Release);
    }
}
