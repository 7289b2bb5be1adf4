//! The wrapper as one executable: alone, under ccache and under distcc.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use crate::support::{TestDirectory, assert_contains_in_order, get_lanefold_path};

const KERNEL: &str = "void add_offset(int *restrict out, const int *in, int count) {
  for (int i = 0; i < count; i++) if (in[i] > 0) out[i] = in[i] + 3;
}
";

/// A project with `lanefold-clang-22`, and the objects that `lanefold cc` makes by default and for a width of 2.
fn create_project() -> TestDirectory {
    let project = TestDirectory::new().with_file("kernel.c", KERNEL);
    let script = "set -e
        ln -s \"$(command -v lanefold)\" lanefold-clang-22
        clang-22 -O2 -c kernel.c -o clang.o
        lanefold cc clang-22 -O2 -c kernel.c -o default.o
        lanefold cc --with='--width 2' clang-22 -O2 -c kernel.c -o narrow.o";
    project.run_shell(script).assert_success();
    let [clang, default, narrow] =
        ["clang.o", "default.o", "narrow.o"].map(|name| fs::read(project.path(name)).unwrap());
    assert!(clang != default && clang != narrow && default != narrow);
    project
}

/// Checks that `compiler` makes the objects that `lanefold cc` does.
fn assert_same_objects(project: &TestDirectory, compiler: &str) {
    let script = format!(
        "set -e; PATH=$PWD:$PATH
        {compiler} -O2 -c kernel.c -o actual.o; cmp actual.o default.o >&2
        {compiler} -O2 '--lanefold-with=--width 2' -c kernel.c -o actual.o; cmp actual.o narrow.o >&2"
    );
    project.run_shell(&script).assert_success();
}

#[test]
fn the_name_of_the_executable_selects_the_compiler() {
    let project = create_project();
    assert_same_objects(&project, "lanefold-clang-22");
    let print_version =
        |name| project.run_shell(&format!("ln -s lanefold-clang-22 {name}; ./{name} --version")).assert_success();
    assert_eq!(print_version("lanefold-clang++-22"), project.run_shell("clang++-22 --version").assert_success());
    assert_eq!(print_version("lanefold-0.1"), project.run_shell("lanefold --version").assert_success());
}

#[test]
fn ccache_keeps_an_object_for_each_set_of_options() {
    let project = create_project();
    let ccache = "CCACHE_DIR=$PWD/cache CCACHE_COMPILERCHECK='%compiler% --version; lanefold --version' ccache";
    for expected_hits in ["\ndirect_cache_hit\t0\n", "\ndirect_cache_hit\t2\n"] {
        // ccache's direct mode skips a source that has just been written.
        assert_same_objects(
            &project,
            &format!("touch -t 200001010000 kernel.c; CCACHE_SLOPPINESS=include_file_ctime {ccache} lanefold-clang-22"),
        );
        let statistics = project.run_shell(&format!("{ccache} --print-stats")).assert_success();
        assert_contains_in_order(&statistics, &["cache_miss\t2\n", expected_hits]);
    }
}

/// A distcc server on a loopback port, which is stopped when this is dropped.
struct Daemon {
    process: Child,
    port: u16,
}

impl Daemon {
    fn start(server: &TestDirectory) -> Daemon {
        // As root, the daemon changes to another user, who must be able to run the executable.
        fs::set_permissions(server.path(""), Permissions::from_mode(0o755)).unwrap();
        let compiler = server.path("lanefold-clang-22");
        // `cp` keeps the writable descriptor out of the children of other tests, which would make the file busy.
        server.execute("cp", [get_lanefold_path(), "lanefold-clang-22"], "").assert_success();
        fs::write(server.path("compilers"), format!("{}\n", compiler.display())).unwrap();
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port();
        let process = Command::new("distccd")
            .args(
                "--daemon --no-detach --no-fork --log-stderr --verbose --listen 127.0.0.1 --allow 127.0.0.1".split(' '),
            )
            .arg(format!("--port={port}"))
            .env("DISTCC_CMDLIST", server.path("compilers"))
            .stderr(Stdio::piped())
            .spawn();
        let mut daemon = Daemon { process: process.unwrap(), port };
        let mut log = BufReader::new(daemon.process.stderr.take().unwrap()).lines().map_while(Result::ok);
        assert!(log.by_ref().inspect(|line| println!("{line}")).any(|line| line.contains("daemon started")));
        std::thread::spawn(|| log.for_each(|line| println!("{line}")));
        daemon
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn distcc_vectorizes_on_the_server() {
    let (project, server) = (create_project(), TestDirectory::new());
    let daemon = Daemon::start(&server);
    let environment = format!(
        "DISTCC_DIR=$PWD DISTCC_HOSTS=127.0.0.1:{} DISTCC_FALLBACK=0 DISTCC_VERBOSE=1 DISTCC_LOG=client.log",
        daemon.port
    );
    assert_same_objects(&project, &format!("{environment} distcc lanefold-clang-22"));
    assert_eq!(project.read("client.log").matches("compiled on 127.0.0.1").count(), 2);
}
