//! The command `list`.

use std::io::{self, Write};

use fastsgx_keystore_protocol::attribute::*;
use fastsgx_keystore_protocol::{Answer, Handle, KeyType, Request, Role};

use crate::audit::quote;
use crate::client::{given_pin, Client};
use crate::error::Result;
use crate::options::Access;

pub fn list(access: &Access) -> Result<()> {
    let mut client = Client::new(&access.server)?;
    if let Some(pin) = given_pin(Role::User, access.pin_file.as_deref())? {
        client.log_in(Role::User, Some(pin))?;
    }
    print(&client, &client.handles(Request::Find(Attributes::default()))?)
}

pub fn print(client: &Client, handles: &[Handle]) -> Result<()> {
    let mut objects = Vec::new();
    for &handle in handles {
        // One that is missing has just been destroyed.
        if let Ok(Answer::Attributes(attributes)) = client.ask(Request::Attributes(handle)) {
            objects.push((attributes.label().to_vec(), describe(&attributes)));
        }
    }
    objects.sort();
    match objects.iter().try_for_each(|(_, line)| writeln!(io::stdout(), "{line}")) {
        // The reader has closed the pipe, as `head` does.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

fn describe(object: &Attributes) -> String {
    let class = match object.number(CLASS) {
        Some(PRIVATE_KEY) => "private key",
        Some(PUBLIC_KEY) => "public key",
        Some(CERTIFICATE) => "certificate",
        _ => "data",
    };
    let kind = match object.key_type() {
        Ok(KeyType::Rsa) => format!("RSA-{}", object.number(MODULUS_BITS).unwrap_or_default()),
        Ok(KeyType::P256) => "P-256".into(),
        Ok(KeyType::P384) => "P-384".into(),
        Ok(KeyType::Ed25519) => "Ed25519".into(),
        Err(_) => String::new(),
    };
    let (label, id) = (quote(object.label()), hex::encode(object.get(ID).unwrap_or_default()));
    format!("{class:<11}  {kind:<8}  label={label}  id={id}")
}
