//! A proxy that speaks HTTP's CONNECT and SOCKS5, and leads every connection to one address.

use std::io::{Read, Result, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;

pub struct Tunnel {
    pub address: String,
    /// What each client sent before its connection was let through.
    greetings: Arc<Mutex<Vec<String>>>,
}

impl Tunnel {
    pub fn to(target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let tunnel =
            Self { address: listener.local_addr().unwrap().to_string(), greetings: Arc::default() };
        let (target, greetings) = (target.to_owned(), tunnel.greetings.clone());
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let Ok(greeting) = greet(&mut client) else { continue };
                greetings.lock().push(String::from_utf8_lossy(&greeting).into());
                let server = TcpStream::connect(&target).unwrap();
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    std::thread::spawn(move || {
                        std::io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Both))
                    });
                }
            }
        });
        tunnel
    }

    pub fn take_greetings(&self) -> Vec<String> {
        std::mem::take(&mut self.greetings.lock())
    }
}

fn greet(client: &mut TcpStream) -> Result<Vec<u8>> {
    let mut heard = take(client, 1)?;
    if heard != [5] {
        while !heard.ends_with(b"\r\n\r\n") {
            heard.extend(take(client, 1)?);
        }
        return client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").map(|()| heard);
    }
    if field(client)?.contains(&2) {
        client.write_all(&[5, 2])?;
        take(client, 1)?;
        heard = [field(client)?, b":".into(), field(client)?].concat();
        client.write_all(&[1, 0])?;
    } else {
        client.write_all(&[5, 0])?;
    }
    heard.extend(if take(client, 4)?[3] == 3 { field(client)? } else { take(client, 4)? });
    take(client, 2)?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).map(|()| heard)
}

fn take(client: &mut TcpStream, count: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    client.read_exact(&mut bytes).map(|()| bytes)
}

/// Its first byte is its length.
fn field(client: &mut TcpStream) -> Result<Vec<u8>> {
    let length = take(client, 1)?[0];
    take(client, length.into())
}
