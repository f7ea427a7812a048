//! Finding the one private key among the blocks of a PEM file.

use fastsgx_keystore_protocol::Secret;

use crate::error::Result;

/// Returns `None` if the text has no block at all.
pub fn private_key(text: &[u8]) -> Result<Option<pem::Pem>> {
    // Each line alone, since a key may have been indented, or saved with a Mac's line ends.
    let lines = text
        .split(|byte| b"\r\n".contains(byte))
        .map(<[u8]>::trim_ascii)
        .filter(|line| !line.is_empty());
    let mut clean = Secret::new(Vec::with_capacity(2 * text.len()));
    for line in lines {
        // An empty line ends the headers of an encrypted key.
        clean.extend(
            [line, if line.starts_with(b"DEK-Info:") { b"\n\n" } else { b"\n" }]
                .into_iter()
                .flatten(),
        );
    }
    let is_key = |block: &pem::Pem| block.tag().ends_with("PRIVATE KEY") || block.tag() == "PKCS12";
    let (mut keys, others): (Vec<_>, Vec<_>) = blocks(&clean)?.into_iter().partition(is_key);
    match (keys.len(), others.first()) {
        (0, _) if clean.windows(16).any(|window| window == b"PRIVATE KEY-----") => {
            Err("the key is cut short: its BEGIN or END line is missing".into())
        }
        (0, Some(other)) => {
            Err(format!("it holds no private key, but a block of {:?}", other.tag()).into())
        }
        (0 | 1, _) => Ok(keys.pop()),
        (count, _) => {
            Err(format!("it holds {count} private keys; put each in a file of its own").into())
        }
    }
}

/// Reads each block by itself, so that only a private key's own damage counts.
fn blocks(text: &[u8]) -> Result<Vec<pem::Pem>> {
    let starts = (0..text.len()).filter(|&at| text[at..].starts_with(b"-----BEGIN "));
    let bounds = Vec::from_iter(starts.chain([text.len()]));
    let mut blocks = Vec::new();
    for block in bounds.windows(2).map(|bounds| &text[bounds[0]..bounds[1]]) {
        let label = block[5..].split(|byte| b"-\n".contains(byte)).next().unwrap_or_default();
        match pem::parse_many(block) {
            Ok(found) => blocks.extend(found),
            Err(_) if label.ends_with(b"PRIVATE KEY") => {
                return Err(
                    "its PEM is damaged: the key is not Base64, or ends with another name".into()
                )
            }
            Err(_) => {}
        }
    }
    Ok(blocks)
}
