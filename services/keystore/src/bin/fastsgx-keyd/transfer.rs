//! The commands `send` and `receive`, which carry the messages of two enclaves over a pipe.
//!
//! Each message follows [`MARK`] and its length in four little-endian bytes.

use std::io::{self, ErrorKind, Read, Write};
use std::process::{Command, Stdio};

use fastsgx_daemon::log;
use fastsgx_keystore::socket;
use fastsgx_keystore_protocol::{Answer, Refusal, Request, Role, MAX_LEN};

use crate::audit::quote;
use crate::client::{given_pin, Client};
use crate::error::Result;
use crate::options::{Send, Server};

/// It holds the version of these messages.
const MARK: [u8; 8] = *b"FSGXCPY1";

fn write_message(pipe: &mut impl Write, message: &[u8]) -> io::Result<()> {
    pipe.write_all(&[&MARK[..], &(message.len() as u32).to_le_bytes(), message].concat())?;
    pipe.flush()
}

fn read_message(pipe: &mut impl Read) -> Result<Vec<u8>> {
    let mut read = |len| {
        let mut bytes = vec![0; len];
        pipe.read_exact(&mut bytes).map(|()| bytes).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => "the other side has stopped".into(),
            _ => error.to_string(),
        })
    };
    let header = read(MARK.len() + 4)?;
    let len =
        header.strip_prefix(&MARK).and_then(|len| len.try_into().ok()).map(u32::from_le_bytes);
    let len = len.filter(|&len| len as usize <= MAX_LEN).ok_or_else(|| {
        format!("the other side wrote {}, so it is not only fastsgx-keyd", quote(&header))
    })?;
    Ok(read(len as usize)?)
}

pub fn send(options: &Send) -> Result<()> {
    let mut client = Client::new(&options.server)?;
    client.log_in(Role::Officer, given_pin(Role::Officer, options.so_pin_file.as_deref())?)?;
    let program = &options.command[0];
    let mut child = Command::new(program)
        .args(&options.command[1..])
        .env_remove("FASTSGX_KEYD_SO_PIN")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .map_err(|error| format!("cannot run {program:?}: {error}"))?;
    let pipes = child.stdout.take().zip(child.stdin.take()).expect("both are pipes");
    let sent = send_parts(&client, pipes);
    child.wait()?;
    sent.map_err(|cause| format!("the copy is not confirmed: {cause}").into())
}

fn send_parts(client: &Client, (mut from, mut to): (impl Read, impl Write)) -> Result<()> {
    let mut answer = client.ask(Request::BeginSend(&read_message(&mut from)?))?;
    while let Answer::Bytes(part) = answer {
        write_message(&mut to, &part).map_err(|_| "the other side has stopped")?;
        answer = client.ask(Request::Send)?;
    }
    // An empty message says that the store is saved.
    read_message(&mut from).map(drop)
}

pub fn receive(server: &Server) -> Result<()> {
    let label =
        receive_parts(server).map_err(|cause| format!("cannot receive a store: {cause}"))?;
    log!("received the token {}", quote(label.trim_ascii_end()));
    Ok(write_message(&mut io::stdout(), &[])?)
}

/// Returns the token's label.
fn receive_parts(server: &Server) -> Result<[u8; 32]> {
    let client = Client::new(server)?;
    let owner = socket::read(&server.socket(), socket::OWNER)
        .map_err(|error| format!("that needs root or the server's own user: {error}"))?;
    let Answer::Bytes(offer) = client.ask(Request::BeginReceive(owner))? else {
        return Err(Refusal::Malformed.into());
    };
    write_message(&mut io::stdout(), &offer)?;
    loop {
        let part = read_message(&mut io::stdin())?;
        if let Answer::Token(Some(token)) = client.ask(Request::Receive(owner, &part))? {
            return Ok(token.label);
        }
    }
}
