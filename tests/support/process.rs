//! Commands, run apart from the developer's own cluster, cloud and proxy.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;

use rustix::fs::{Mode, OFlags, open};
use rustix::pty::{self, OpenptFlags};
use serde_json::Value;

use super::assert_has;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

static TOOLS: LazyLock<PathBuf> = LazyLock::new(|| {
    let installed = Command::new(repository().join("scripts/tools")).arg("tests").run();
    installed.ok().trim().into()
});

/// The binary under test, with `arguments` split at spaces.
pub fn kamus(arguments: &str) -> Command {
    let mut command = isolated(env!("CARGO_BIN_EXE_kamus").as_ref());
    command.args(arguments.split_whitespace());
    command
}

/// One of the programs that `scripts/tools` installs.
pub fn tool(name: &str) -> Command {
    isolated(&TOOLS.join(name))
}

/// One of `scripts/`, which finds the tools that are installed already.
pub fn script(name: &str) -> Command {
    let mut command = isolated(&repository().join("scripts").join(name));
    command.env("KAMUS_TOOLS_DIR", TOOLS.parent().unwrap());
    command
}

/// A path that doesn't exist. It is new at each call, since a tool may create its home folder.
pub fn absent(name: &str) -> String {
    format!("{}/absent-{:016x}-{name}", env!("CARGO_TARGET_TMPDIR"), fastrand::u64(..))
}

/// A pseudo-terminal: the side that a user types into, and the side that a program gets.
pub fn terminal() -> (File, File) {
    let user = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    pty::grantpt(&user).and_then(|()| pty::unlockpt(&user)).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let program = open(pty::ptsname(&user, vec![]).unwrap(), flags, Mode::empty()).unwrap();
    (user.into(), program.into())
}

pub(super) fn isolated(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs([
        ("PATH", "/usr/bin:/bin"),
        ("HOME", &absent("home")),
        ("KUBECONFIG", &absent("kubeconfig")),
        // As in the image.
        ("MALLOC_MMAP_THRESHOLD_", "131072"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
        ("GCE_METADATA_HOST", "127.0.0.1:1"),
        ("KAMUS_GCP_ENDPOINT", "http://127.0.0.1:1"),
        ("AZURE_AUTHORITY_HOST", "https://127.0.0.1:1"),
        ("AWS_ACCESS_KEY_ID", "dummy"),
        ("AWS_SECRET_ACCESS_KEY", "dummy"),
    ]);
    command
}

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub trait Runner {
    fn feed(&mut self, stdin: impl AsRef<[u8]>) -> Run;

    fn run(&mut self) -> Run {
        self.feed("")
    }
}

impl Runner for Command {
    fn feed(&mut self, stdin: impl AsRef<[u8]>) -> Run {
        self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.spawn().unwrap_or_else(|error| panic!("{self:?}: {error}"));
        let (mut pipe, stdin) = (child.stdin.take().unwrap(), stdin.as_ref());
        let output = std::thread::scope(|scope| {
            // A command that refuses its input stops reading it.
            scope.spawn(move || pipe.write_all(stdin).ok());
            child.wait_with_output().unwrap()
        });
        output.into()
    }
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }
}

impl Run {
    /// The output of a command that succeeded.
    #[track_caller]
    pub fn ok(&self) -> String {
        assert_eq!(self.code, Some(0), "{}\n{}", self.stdout, self.stderr);
        self.stdout.clone()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Checks that it failed for `cause`, and printed no result.
    #[track_caller]
    pub fn fails(&self, code: i32, cause: &str) -> &Self {
        assert_has(&self.stderr, cause);
        assert_eq!((self.code, self.stdout.as_str()), (Some(code), ""), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn never_says(&self, secret: &str) -> &Self {
        assert!(!self.stdout.contains(secret) && !self.stderr.contains(secret), "{self:?}");
        self
    }
}
