//! The counterpart of `unix.rs` for systems without signals, pseudoterminals or `exec`.

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter};
use std::process::{Child, Command, ExitStatus};

use tempfile::TempDir;

pub fn decode_os_string(bytes: Vec<u8>) -> OsString {
    String::from_utf8_lossy(&bytes).into_owned().into()
}

pub fn create_guarded_directory() -> io::Result<TempDir> {
    tempfile::tempdir()
}

pub fn spawn_guarded(command: &mut Command) -> io::Result<Child> {
    command.spawn()
}

pub fn release_child(_status: Option<ExitStatus>) {}

pub fn exec_command(command: &mut Command) -> io::Result<ExitStatus> {
    command.status()
}

pub fn open_stderr_channel() -> io::Result<(PipeReader, PipeWriter)> {
    io::pipe()
}
