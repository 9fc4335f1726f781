//! Another project's server, on loopback.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use super::wait_for;

pub struct Daemon {
    child: Child,
    pub address: String,
}

impl Daemon {
    /// `flag` is the one that takes its address.
    pub fn start(command: &mut Command, flag: &str) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        command.args([flag, &address]).stdout(Stdio::null()).stderr(Stdio::null());
        let daemon = Self { child: command.spawn().unwrap(), address };
        wait_for("the server", || TcpStream::connect(&daemon.address));
        daemon
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}
