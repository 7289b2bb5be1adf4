//! Signals, terminals and `exec` on Unix.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use rustix::fs::{Mode, OFlags};
use rustix::io::FdFlags;
use rustix::process::{Pid, Signal, WaitOptions};
use rustix::termios::OptionalActions;
use rustix::{pty, termios};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use tempfile::TempDir;

const TERMINATION_SIGNALS: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];

/// What must not outlive the process.
struct Resources {
    directory: Option<PathBuf>,
    child: Option<Pid>,
}

static RESOURCES: Mutex<Resources> = Mutex::new(Resources { directory: None, child: None });
/// The termination signal that has arrived, or 0. The handler sets it before the cleanup thread wakes.
static PENDING_SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

fn lock_resources() -> MutexGuard<'static, Resources> {
    RESOURCES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn decode_os_string(bytes: Vec<u8>) -> OsString {
    OsString::from_vec(bytes)
}

/// Creates a temporary directory, and the signal handlers that remove it.
pub fn create_guarded_directory() -> io::Result<TempDir> {
    let mut resources = lock_resources();
    // A signal that the parent ignores, as `nohup` does, must stay ignored here and in the compiler.
    let ignored_mask = read_ignored_signal_mask().unwrap_or(0);
    let handled: Vec<_> = TERMINATION_SIGNALS.into_iter().filter(|it| ignored_mask & (1 << (it - 1)) == 0).collect();
    let mut signals = Signals::new(&handled)?;
    std::thread::Builder::new().spawn(move || {
        if let Some(signal) = signals.forever().next() {
            terminate_process(signal);
        }
    })?;
    for signal in handled {
        signal_hook::flag::register_usize(signal, PENDING_SIGNAL.clone(), signal as usize)?;
    }
    let directory = tempfile::tempdir()?;
    resources.directory = Some(directory.path().into());
    Ok(directory)
}

fn read_ignored_signal_mask() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?.trim(), 16).ok()
}

/// Forwards `signal` to the child, removes the directory, and terminates by that signal.
fn terminate_process(signal: i32) -> ! {
    // The lock is never released, so no other job starts.
    let resources = lock_resources();
    if let Some((child, signal)) = resources.child.zip(Signal::from_named_raw(signal)) {
        let _ = rustix::process::kill_process(child, signal);
        let _ = rustix::process::waitpid(Some(child), WaitOptions::empty());
    }
    if let Some(directory) = &resources.directory {
        let _ = fs::remove_dir_all(directory);
    }
    let _ = signal_hook::low_level::emulate_default_handler(signal);
    std::process::exit(128 + signal)
}

fn terminate_if_signaled() {
    match PENDING_SIGNAL.load(Ordering::SeqCst) {
        0 => {}
        signal => terminate_process(signal as i32),
    }
}

/// Starts a child to which termination signals are forwarded until `release_child`.
pub fn spawn_guarded(command: &mut Command) -> io::Result<Child> {
    let mut resources = lock_resources();
    let child = command.spawn()?;
    resources.child = Some(Pid::from_child(&child));
    Ok(child)
}

/// Records that the child has exited with `status`. If it was interrupted, this process terminates likewise.
pub fn release_child(status: Option<ExitStatus>) {
    lock_resources().child = None;
    terminate_if_signaled();
    if let Some(signal) = status.and_then(|it| it.signal()).filter(|signal| TERMINATION_SIGNALS.contains(signal)) {
        terminate_process(signal);
    }
}

/// Replaces this process with `command`.
pub fn exec_command(command: &mut Command) -> io::Result<ExitStatus> {
    terminate_if_signaled();
    Err(command.exec())
}

/// The two ends of a channel for a child's standard error. Clang derives colours and line width from a terminal.
pub fn open_stderr_channel() -> io::Result<(File, Stdio)> {
    if io::stderr().is_terminal() {
        return open_pseudoterminal();
    }
    let (reader, writer) = io::pipe()?;
    Ok((OwnedFd::from(reader).into(), writer.into()))
}

fn open_pseudoterminal() -> io::Result<(File, Stdio)> {
    let master = pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&master, FdFlags::CLOEXEC)?;
    pty::grantpt(&master)?;
    pty::unlockpt(&master)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let slave = rustix::fs::open(pty::ptsname(&master, Vec::new())?, flags, Mode::empty())?;
    // The real terminal translates the line ends.
    let mut attributes = termios::tcgetattr(&slave)?;
    attributes.make_raw();
    termios::tcsetattr(&slave, OptionalActions::Now, &attributes)?;
    termios::tcsetwinsize(&slave, termios::tcgetwinsize(io::stderr())?)?;
    Ok((master.into(), slave.into()))
}
