//! A worker on a model of an SGX processor, whose host gives scripted answers.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastsgx_common::internal::{
    Control, Cpu, Domain, ExchangeError, KeyName, Layout, Limits, Platform, Reports, Sealing,
    WorkerIndex,
};
use fastsgx_untrusted::internal::map_region;
use hostile_harness::processor::{Image, Processor};
use test_support::Worker;

pub const IMAGE: Image = Image::new(1);

type Host = Box<dyn FnMut(&[u8]) -> Result<Vec<u8>, ExchangeError> + Send>;

pub struct Model {
    image: Image,
    processor: Processor,
    host: Mutex<Host>,
    pub has_sealing: bool,
    pub has_random: bool,
}

impl Model {
    pub fn new(image: Image) -> Self {
        let host = Mutex::new(Box::new(|_: &[u8]| Err(ExchangeError::BadAnswer)) as Host);
        let processor = Processor::new(Some(image), image.version.into());
        Model { image, processor, host, has_sealing: true, has_random: true }
    }

    /// Has `host` answer each storage request.
    pub fn hosted(
        self,
        host: impl FnMut(&[u8]) -> Result<Vec<u8>, ExchangeError> + Send + 'static,
    ) -> Self {
        Model { host: Mutex::new(Box::new(host)), ..self }
    }

    /// Has the host give these answers, in order.
    pub fn answering<const N: usize>(self, answers: [&[u8]; N]) -> Self {
        let mut answers = VecDeque::from(answers.map(Vec::from));
        self.hosted(move |_| Ok(answers.pop_front().unwrap()))
    }

    pub fn worker(self) -> Worker {
        let limits = Limits { enclaves: 0, max_clients: 0, ..Limits::DEFAULT };
        let layout = Layout::new(limits).unwrap();
        let control =
            Control::format(map_region(layout.bytes()).unwrap().0, layout, Arc::new(self));
        assert!(control.claim_worker_index(WorkerIndex(0)));
        Domain::new(control.0).unwrap().worker(WorkerIndex(0), Box::new(())).unwrap()
    }
}

impl Platform for Model {
    fn sleep(&self, _: WorkerIndex, _: Option<Duration>) -> Cpu {
        unreachable!("sealing never waits")
    }

    fn wake(&self, _: WorkerIndex) {}

    fn now(&self) -> Duration {
        unreachable!("sealing has no clock")
    }

    fn yield_now(&self) {}

    fn fill_random(&self, bytes: &mut [u8]) -> bool {
        self.has_random && self.processor.fill_random(bytes)
    }

    fn reports(&self) -> Option<&dyn Reports> {
        self.processor.reports()
    }

    fn sealing(&self) -> Option<&dyn Sealing> {
        self.has_sealing.then_some(self)
    }
}

impl Sealing for Model {
    fn is_insecure(&self) -> bool {
        false
    }

    fn versions(&self) -> Option<[u8; 20]> {
        [&self.image.version.to_le_bytes()[..], &[0; 18]].concat().try_into().ok()
    }

    fn derive_key(&self, name: &KeyName, is_of_build: bool, key: &mut [u8; 16]) -> bool {
        let (image, mut hasher) = (self.image, DefaultHasher::new());
        (name, image.mr_signer, is_of_build.then_some(image.mr_enclave)).hash(&mut hasher);
        *key = u128::from(hasher.finish()).to_le_bytes();
        u16::from_le_bytes([name[0], name[1]]) <= image.version
    }

    fn exchange(&self, request: &[u8]) -> Result<Vec<u8>, ExchangeError> {
        self.host.lock().unwrap()(request)
    }
}
