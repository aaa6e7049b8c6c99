//! A PostgreSQL server of one test's own, with its default durability.

use std::io::Write;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
const PASSWORD: &str = "open-sesame";

pub struct Server {
    folder: tempfile::TempDir,
    port: u16,
}

impl Server {
    /// It speaks TLS too, with a certificate for `localhost` that is signed by `ca.crt` in its folder.
    pub fn start() -> Self {
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let server = Self {
            folder: tempfile::tempdir().unwrap(),
            port,
        };
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(server.folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let key = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1";
        server.shell(&format!(
            "echo {PASSWORD} >password && initdb --no-sync -U tester --pwfile password -A scram-sha-256 data
            {key} -subj /CN=ca -keyout ca.key -out ca.crt
            {key} -subj /CN=localhost -CA ca.crt -CAkey ca.key -keyout data/server.key -out data/server.crt \
                -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
        ));
        let mut settings = std::fs::File::options()
            .append(true)
            .open(server.file("data/postgresql.conf"))
            .unwrap();
        writeln!(
            settings,
            "port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\nssl = on"
        )
        .unwrap();
        server.shell("pg_ctl -D data -l log start");
        server
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn url(&self, parameters: &str) -> String {
        format!(
            "postgres://tester:{PASSWORD}@localhost:{}/postgres?{parameters}",
            self.port
        )
    }

    /// With no checkpoint, so that it has to recover from its log.
    pub fn crash_and_restart(&self) {
        self.shell("pg_ctl -D data -l log -m immediate restart");
    }

    pub fn sql(&self, sql: &str) -> String {
        self.shell(&format!("psql -XAt '{}' -c \"{sql}\"", self.url("")))
            .trim()
            .to_owned()
    }

    fn command(&self, code: &str) -> Command {
        let programs = std::env::var("GATEFOLD_TEST_POSTGRES")
            .expect("GATEFOLD_TEST_POSTGRES names the folder with initdb");
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-ec", code])
            .current_dir(self.folder.path())
            .env_clear()
            .env("PATH", format!("{programs}:/usr/bin:/bin"));
        if rustix::process::geteuid().is_root() {
            shell.uid(NOBODY).gid(NOBODY);
        }
        shell
    }

    pub fn shell(&self, code: &str) -> String {
        let output = self.command(code).output().unwrap();
        assert!(
            output.status.success(),
            "{code}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.command("pg_ctl -D data -m immediate stop").output();
    }
}
