//! A vault whose workers each add a file to one tree, which a semaphore guards.

#![no_std]

use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use fastsgx_semaphore_trusted::{Binding, SemaphoreError, Semaphores};
use fastsgx_trusted::channel::{own_identity, Policy};
use fastsgx_trusted::{Error, Identity, Mid, Worker};

/// To the vault: a file to store. The second asks it to use the host's semaphore, and is there only to
/// show what goes wrong.
pub const STORE: Mid = Mid(1);
/// See [`STORE`].
pub const STORE_UNGUARDED: Mid = Mid(2);
/// To the vault, and back: a bit for each file in the tree.
pub const LIST: Mid = Mid(3);

/// To the host, which answers: take its semaphore, post it, and write a file's ciphertext.
pub const WAIT: Mid = Mid(4);
/// See [`WAIT`].
pub const POST: Mid = Mid(5);
/// See [`WAIT`].
pub const WRITE: Mid = Mid(6);

/// The name of the semaphore.
pub const NAME: &[u8] = b"file-tree";
/// The product of `fastsgx-semaphore-enclave`.
const SERVER: u16 = 21317;

#[derive(Default)]
struct Tree {
    nodes: [AtomicU64; 8],
    len: AtomicUsize,
}

impl Tree {
    /// Only one worker at a time may be here: it finds a node first, and links it once the file is written.
    fn add(&self, file: u64, write: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
        let place = self.len.load(Relaxed);
        write()?;
        self.nodes.get(place).ok_or(Error::Full)?.store(file, Relaxed);
        self.len.store(place + 1, Relaxed);
        Ok(())
    }

    fn list(&self) -> u64 {
        self.nodes
            .iter()
            .take(self.len.load(Relaxed))
            .fold(0, |all, node| all | 1 << (node.load(Relaxed) % 64))
    }
}

fn policy(worker: &Worker) -> Result<Policy, Error> {
    Ok(match own_identity(worker)? {
        Identity::InsecureNative => Policy::new().allow_insecure_native(),
        _ => Policy::new().own_signer(SERVER, 1),
    })
}

fn serve_one(worker: &mut Worker) -> Result<(), SemaphoreError> {
    let tree = worker.shared(Tree::default);
    let order = worker.recv(None, None)?;
    let ask_host = |worker: &mut Worker, mid| worker.call(order.from, mid, &[]).map(drop);
    match order.mid {
        STORE => {
            let mut server = Semaphores::connect(worker, &policy(worker)?)?;
            let lock = server.open_or_create(worker, Binding::Enclave, NAME, 1)?;
            server.wait(worker, lock)?;
            tree.add(order.value, || ask_host(worker, WRITE))?;
            server.post(worker, lock)?;
            server.disconnect(worker)?;
        }
        STORE_UNGUARDED => {
            ask_host(worker, WAIT)?;
            tree.add(order.value, || ask_host(worker, WRITE))?;
            ask_host(worker, POST)?;
        }
        _ => {}
    }
    Ok(worker.send(order.from, order.mid, tree.list())?)
}

/// Serves orders.
pub fn start_routine(worker: &mut Worker) -> Result<(), Error> {
    loop {
        serve_one(worker).map_err(|error| match error {
            SemaphoreError::Runtime(error) => error,
            _ => Error::App(1),
        })?;
    }
}
fastsgx_trusted::enclave_main!(start_routine);
