//! A TCP relay to the API server, which can drop connections or leave them hanging.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;

use super::Tenant;

#[derive(Clone)]
pub struct Relay {
    url: String,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    clients: Mutex<Vec<TcpStream>>,
    /// Connections with a lower number pass nothing on.
    first_live: AtomicUsize,
}

impl Relay {
    pub fn to(tenant: &Tenant) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self {
            url: format!("https://{}", listener.local_addr().unwrap()),
            state: Arc::default(),
        };
        let (state, server) = (relay.state.clone(), tenant.plane.url.replace("https://", ""));
        std::thread::spawn(move || {
            for (number, client) in listener.incoming().flatten().enumerate() {
                state.clients.lock().push(client.try_clone().unwrap());
                let Ok(server) = TcpStream::connect(&server) else { continue };
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (from, to, state) =
                        (from.try_clone().unwrap(), to.try_clone().unwrap(), state.clone());
                    std::thread::spawn(move || {
                        pass_on(from, to, || number >= state.first_live.load(SeqCst))
                    });
                }
            }
        });
        relay
    }

    /// Makes a kubeconfig's text go through it.
    pub fn route(&self, tenant: &Tenant, kubeconfig: &str) -> String {
        kubeconfig.replace(&tenant.plane.url, &self.url)
    }

    /// The open connections go silent for good. New ones work.
    pub fn hang(&self) {
        self.state.first_live.store(self.state.clients.lock().len(), SeqCst);
    }

    /// Nothing gets through.
    pub fn cut(&self) {
        self.state.first_live.store(usize::MAX, SeqCst);
    }

    pub fn heal(&self) {
        let clients = self.state.clients.lock();
        self.state.first_live.store(clients.len(), SeqCst);
        clients.iter().for_each(|client| drop(client.shutdown(Shutdown::Both)));
    }
}

fn pass_on(mut from: TcpStream, mut to: TcpStream, is_live: impl Fn() -> bool) {
    let mut buffer = [0; 16 * 1024];
    to.set_nodelay(true).ok();
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if is_live() && to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    if is_live() {
        to.shutdown(Shutdown::Both).ok();
    }
}
