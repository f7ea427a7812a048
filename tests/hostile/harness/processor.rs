//! A model of SGX's local attestation, for sessions that run with no enclave. Its random bytes come
//! from a seed, so that every run repeats.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use fastsgx_common::internal::{
    Cpu, Platform, Report, ReportData, Reports, Sealing, TargetInfo, WorkerIndex,
};

/// What the processor knows of an enclave. A byte stands for a hash of 32 such bytes.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Image {
    /// Reports pass only between enclaves of one machine.
    pub machine: u8,
    pub mr_enclave: u8,
    pub mr_signer: u8,
    pub product: u16,
    pub version: u16,
    pub is_debug: bool,
    /// The other bits of the lowest byte of `ATTRIBUTES.FLAGS`.
    pub attributes: u8,
}

impl Image {
    /// Version 1 of product 1, by signer 1, with the attributes `INIT` and `MODE64BIT`.
    pub const fn new(mr_enclave: u8) -> Self {
        Image {
            machine: 0,
            mr_enclave,
            mr_signer: 1,
            product: 1,
            version: 1,
            is_debug: false,
            attributes: 0x05,
        }
    }

    fn flags(self) -> u8 {
        self.attributes | u8::from(self.is_debug) << 1
    }

    /// The `sgx_target_info_t` of this enclave. Each field that the report key depends on is set.
    pub fn target(self) -> TargetInfo {
        let mut target = [0; 512];
        target[..32].fill(self.mr_enclave);
        (target[32], target[40], target[48], target[50], target[52]) = (self.flags(), 3, 4, 5, 6);
        target[64..128].fill(7);
        target
    }

    fn mac(self, target: &TargetInfo, report: &Report) -> [u8; 16] {
        let word = |half: u8| hash((self.machine, half, target, &report[..384]));
        (u128::from(word(0)) << 64 | u128::from(word(1))).to_le_bytes()
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Reports for Image {
    fn create(&self, target: &TargetInfo, data: &ReportData) -> Option<Report> {
        let mut report = [0; 432];
        (report[48], report[56], report[20], report[260], report[16]) = (self.flags(), 3, 4, 5, 6);
        report[64..96].fill(self.mr_enclave);
        report[128..160].fill(self.mr_signer);
        report[192..256].fill(7);
        report[256..258].copy_from_slice(&self.product.to_le_bytes());
        report[258..260].copy_from_slice(&self.version.to_le_bytes());
        report[320..384].copy_from_slice(data);
        let mac = self.mac(target, &report);
        report[416..].copy_from_slice(&mac);
        Some(report)
    }

    fn verify(&self, report: &Report) -> bool {
        report[416..] == self.mac(&self.target(), report)
    }
}

/// The platform of an enclave, or of a native one if there is no image.
pub struct Processor {
    image: Option<Image>,
    seed: u64,
    drawn: AtomicU64,
}

impl Processor {
    pub fn new(image: Option<Image>, seed: u64) -> Self {
        Processor { image, seed, drawn: AtomicU64::new(0) }
    }
}

impl Platform for Processor {
    fn sleep(&self, _: WorkerIndex, _: Option<Duration>) -> Cpu {
        unreachable!("a session never waits")
    }

    fn wake(&self, _: WorkerIndex) {
        unreachable!("a session wakes nobody")
    }

    fn now(&self) -> Duration {
        unreachable!("a session has no clock")
    }

    fn yield_now(&self) {
        unreachable!("a session has no lock")
    }

    fn fill_random(&self, bytes: &mut [u8]) -> bool {
        bytes.fill_with(|| hash((self.seed, self.drawn.fetch_add(1, Relaxed))) as u8);
        true
    }

    fn reports(&self) -> Option<&dyn Reports> {
        self.image.as_ref().map(|image| image as &dyn Reports)
    }

    fn sealing(&self) -> Option<&dyn Sealing> {
        None
    }
}
