//! One connection's TLS. It uses rustls without its buffers, so that an idle connection holds none and
//! the server can count every byte that the others hold.

use std::sync::Arc;

use rustls::server::UnbufferedServerConnection;
use rustls::unbuffered::{ConnectionState, EncodeError, EncryptError, UnbufferedStatus};
use rustls::ServerConfig;

use crate::batch::{Batch, Id, Kind};

/// What to send once all that has come is processed.
#[derive(Clone, Copy)]
pub(super) enum Output<'a> {
    Nothing,
    Bytes(&'a [u8]),
    CloseNotify,
}

pub(super) struct Stream {
    pub(super) id: Id,
    pub(super) tls: UnbufferedServerConnection,
    /// The start of a record or of a handshake message.
    pub(super) ciphertext: Vec<u8>,
    pub(super) plaintext: Vec<u8>,
    pub(super) has_input_ended: bool,
    pub(super) has_output_ended: bool,
    /// Whether the server is to forget it.
    pub(super) is_finished: bool,
}

impl Stream {
    pub(super) fn new(id: Id, config: Arc<ServerConfig>) -> Option<Self> {
        Some(Stream {
            id,
            tls: UnbufferedServerConnection::new(config).ok()?,
            ciphertext: Vec::new(),
            plaintext: Vec::new(),
            has_input_ended: false,
            has_output_ended: false,
            is_finished: false,
        })
    }

    /// Decrypts the whole records that have come, and writes what TLS answers and then `output`.
    pub(super) fn advance(&mut self, out: &mut Batch, output: Output<'_>) {
        let (mut used, id) = (0, self.id);
        if self.is_finished {
            return;
        }
        loop {
            let UnbufferedStatus { discard, state } =
                self.tls.process_tls_records(&mut self.ciphertext[used..]);
            used += discard;
            match state {
                Ok(ConnectionState::EncodeTlsData(mut data)) => {
                    write(out, id, |room| data.encode(room).map_err(needed_to_encode));
                }
                Ok(ConnectionState::TransmitTlsData(data)) => data.done(),
                Ok(ConnectionState::ReadTraffic(mut records)) => {
                    while let Some(Ok(record)) = records.next_record() {
                        used += record.discard;
                        self.plaintext.extend_from_slice(record.payload);
                    }
                }
                Ok(ConnectionState::PeerClosed) => self.has_input_ended = true,
                Ok(ConnectionState::WriteTraffic(mut traffic)) if !self.has_output_ended => {
                    self.is_finished = !match output {
                        Output::Nothing => true,
                        Output::Bytes(bytes) => write(out, id, |room| {
                            traffic.encrypt(bytes, room).map_err(needed_to_encrypt)
                        }),
                        Output::CloseNotify => write(out, id, |room| {
                            traffic.queue_close_notify(room).map_err(needed_to_encrypt)
                        }),
                    };
                    self.has_output_ended = matches!(output, Output::CloseNotify);
                    break;
                }
                Ok(_) => break,
                Err(error) => {
                    log::debug!("connection {id} has failed: {error}");
                    self.is_finished = true;
                }
            }
            // After an error, only its alert is left to send.
            if self.is_finished && !self.tls.wants_write() {
                break;
            }
        }
        self.ciphertext.drain(..used);
    }

    /// Frees most of the spare room of its buffers, and returns the bytes of heap that they still take.
    pub(super) fn trim(&mut self) -> usize {
        let trim = |buffer: &mut Vec<u8>| {
            buffer.shrink_to(buffer.len() + buffer.len() / 8);
            buffer.capacity()
        };
        trim(&mut self.ciphertext) + trim(&mut self.plaintext)
    }
}

/// Adds the ciphertext that `fill` writes, and returns whether it did. If the room is too small,
/// `fill` returns how much it needs.
fn write(
    out: &mut Batch,
    id: Id,
    mut fill: impl FnMut(&mut [u8]) -> Result<usize, Option<usize>>,
) -> bool {
    let written = fill(out.room(0)).or_else(|needed| fill(out.room(needed.ok_or(None)?)));
    written.map(|len| out.commit(id, Kind::Client, len)).is_ok()
}

fn needed_to_encode(error: EncodeError) -> Option<usize> {
    match error {
        EncodeError::InsufficientSize(size) => Some(size.required_size),
        EncodeError::AlreadyEncoded => None,
    }
}

fn needed_to_encrypt(error: EncryptError) -> Option<usize> {
    match error {
        EncryptError::InsufficientSize(size) => Some(size.required_size),
        EncryptError::EncryptExhausted => None,
    }
}
