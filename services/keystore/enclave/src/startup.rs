//! What the host may ask before the first client, and never after.

use alloc::vec::Vec;

use fastsgx_keystore_protocol::encode;
use fastsgx_keystore_protocol::host::{HANDSHAKE, LOAD, READY};
use fastsgx_trusted::{Mid, Worker};
use p256::ecdsa::SigningKey;
use rsa::Generate;

use crate::random::Random;
use crate::state::Service;

impl Service {
    pub(crate) fn start_up(
        &self,
        worker: &mut Worker,
        mid: Mid,
        bytes: &mut [u8],
    ) -> Option<Vec<u8>> {
        let mut store = self.store.lock(worker);
        match mid {
            _ if store.has_started => None,
            HANDSHAKE => self.log.handshake(worker, bytes),
            LOAD => {
                let name = core::str::from_utf8(bytes).ok()?;
                Some(encode(&self.load(worker, &mut store, name)).to_vec())
            }
            READY => {
                store.has_started = true;
                self.repair_token(worker, &mut store);
                let identity = SigningKey::try_generate_from_rng(&mut Random(worker)).ok()?;
                let public = identity.verifying_key().to_sec1_point(false).as_bytes().into();
                *self.identity.lock(worker) = Some(identity);
                Some(public)
            }
            _ => None,
        }
    }
}
