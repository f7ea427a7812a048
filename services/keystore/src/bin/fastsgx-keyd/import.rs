//! The command `import`.

use fastsgx_keystore_protocol::attribute::*;
use fastsgx_keystore_protocol::{Answer, Handle, KeyType, Refusal, Request, Role, Source};
use x509_cert::der::{Decode, Encode};
use x509_cert::Certificate;

use crate::client::{given_pin, Client};
use crate::error::Result;
use crate::files::{first_line, prompt, read_file};
use crate::key_file::{self, KeyFile};
use crate::list::print;
use crate::options::Import;

pub fn import(options: Import) -> Result<()> {
    let path = &options.key_file;
    let explain = |cause| format!("cannot import {path:?}: {cause}");
    let passphrase = || match &options.passphrase_file {
        Some(file) => first_line(file),
        None => prompt("the key's passphrase", "--passphrase-file"),
    };
    let key = key_file::read(&read_file(path)?, &passphrase).map_err(explain)?;
    let label = options
        .label
        .unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into());
    let id = options.id.unwrap_or_else(|| label.as_bytes().into());
    let names = Attributes::default().with(TOKEN, [1]).with(LABEL, label).with(ID, id);

    let mut client = Client::new(&options.access.server)?;
    client.log_in(Role::User, given_pin(Role::User, options.access.pin_file.as_deref())?)?;
    check_unused(&client, &names, !key.certificates.is_empty()).map_err(explain)?;
    let mut made = Vec::new();
    if let Err(cause) = add(&client, &key, &names, &mut made) {
        // The same command must work once the cause is mended.
        made.into_iter().for_each(|handle| _ = client.ask(Request::Destroy(handle)));
        return Err(explain(cause).into());
    }
    print(&client, &made)
}

/// Programs pair a private key with its public one and its certificate by these names, and would pick either of two.
fn check_unused(client: &Client, names: &Attributes, has_certificate: bool) -> Result<()> {
    let classes = [(PRIVATE_KEY, "privkey"), (PUBLIC_KEY, "pubkey"), (CERTIFICATE, "cert")];
    for (kind, option) in [(LABEL, "--label"), (ID, "--id")] {
        for (class, name) in classes.into_iter().filter(|it| has_certificate || it.0 != CERTIFICATE)
        {
            let same = Attributes::default()
                .with(CLASS, class.to_le_bytes())
                .with(kind, names.get(kind).unwrap_or_default());
            if !client.handles(Request::Find(same))?.is_empty() {
                let cure = format!(
                    "give another, or delete it with `pkcs11-tool --delete-object --type {name}`"
                );
                return Err(format!("a {name} has that {option} already; {cure}").into());
            }
        }
    }
    Ok(())
}

fn add(client: &Client, key: &KeyFile, names: &Attributes, made: &mut Vec<Handle>) -> Result<()> {
    let mut private = names.clone();
    private.set_flag(DERIVE, matches!(key.key_type, KeyType::P256 | KeyType::P384));
    let (source, public) = (Source::Pkcs8(&key.pkcs8), Some(names.clone()));
    made.extend(client.handles(Request::AddKey { source, private, public })?);

    let Answer::Attributes(added) = client.ask(Request::Attributes(made[0]))? else {
        return Err(Refusal::Malformed.into());
    };
    for der in &key.certificates {
        let mut certificate = certificate(der)?.or(names.clone());
        // Programs find a key's own certificate by its names, and the rest of the chain by subject.
        if certificate.get(PUBLIC_KEY_INFO) != added.get(PUBLIC_KEY_INFO) {
            if !client
                .handles(Request::Find(Attributes::default().with(VALUE, &der[..])))?
                .is_empty()
            {
                continue;
            }
            certificate = certificate.with(ID, []).with(LABEL, [names.label(), b" chain"].concat());
        }
        made.extend(client.handles(Request::Create(certificate))?);
    }
    Ok(())
}

fn certificate(der: &[u8]) -> Result<Attributes> {
    let parsed = Certificate::from_der(der).map_err(|_| "one of its certificates is damaged")?;
    let fields = parsed.tbs_certificate();
    Ok(Attributes::default()
        .with(CLASS, CERTIFICATE.to_le_bytes())
        .with(CERTIFICATE_TYPE, X_509)
        .with(VALUE, der)
        .with(SUBJECT, fields.subject().to_der()?)
        .with(ISSUER, fields.issuer().to_der()?)
        .with(SERIAL_NUMBER, fields.serial_number().to_der()?)
        .with(PUBLIC_KEY_INFO, fields.subject_public_key_info().to_der()?))
}
