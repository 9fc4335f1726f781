//! Another project's server, on loopback.

use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command, Stdio};

use super::wait_for;

pub struct Daemon {
    child: Child,
    pub address: String,
}

/// A port that refuses connections until a server listens there. The socket stays bound, so the kernel
/// gives the port to nobody else, and a server that sets `SO_REUSEADDR` can still take it.
pub fn reserve_port(host: &str) -> SocketAddr {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(SocketAddr::new(host.parse().unwrap(), 0)).unwrap();
    Box::leak(Box::new(socket)).local_addr().unwrap()
}

impl Daemon {
    /// `flag` is the one that takes its address.
    pub fn start(command: &mut Command, flag: &str) -> Self {
        let address = reserve_port("127.0.0.1").to_string();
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
