//! Serving enclaves' requests for quotes.

use std::io;

use fastsgx_trusted::service::Dispatcher;
use fastsgx_untrusted::{HostError, Runtime, WorkerHandle};

use super::development::DevelopmentAuthority;
use super::intel;
use crate::collateral::Collateral;
use crate::quoting::{Quoting, QuotingClient, QuotingDispatcher};

/// Makes quotes for the enclaves of a runtime.
#[derive(Debug)]
pub struct Quoter(Source);

#[derive(Debug)]
enum Source {
    Intel,
    Development(Box<DevelopmentAuthority>),
}

impl Quoter {
    /// Gets quotes from Intel's `libsgx_dcap_ql`, and collateral from `libsgx_dcap_quoteverify`. Each is
    /// loaded when it is first needed. This works only for enclaves on hardware.
    pub fn intel() -> Self {
        Quoter(Source::Intel)
    }

    /// Gets both from a new [`DevelopmentAuthority`], for native and simulated enclaves. **Its quotes
    /// prove nothing.**
    ///
    /// # Errors
    ///
    /// Those of [`DevelopmentAuthority::insecure`].
    pub fn insecure_development() -> io::Result<Self> {
        DevelopmentAuthority::insecure().map(Self::from)
    }

    /// Serves on a new host worker, which takes no other service's requests.
    ///
    /// A host that calls [`Dispatcher::serve`] takes every request. It must serve the pair of its own
    /// dispatcher and `QuotingDispatcher(quoter)` instead.
    ///
    /// # Errors
    ///
    /// Those of [`Runtime::spawn_host_worker`].
    pub fn spawn(self, runtime: &Runtime) -> Result<WorkerHandle, HostError> {
        let mut dispatcher = QuotingDispatcher(self);
        runtime.spawn_host_worker(move |worker| dispatcher.serve_only(worker, QuotingClient::MID))
    }
}

impl From<DevelopmentAuthority> for Quoter {
    fn from(authority: DevelopmentAuthority) -> Self {
        Quoter(Source::Development(authority.into()))
    }
}

impl Quoting for Quoter {
    fn target(&mut self) -> Result<Vec<u8>, String> {
        match self.0 {
            Source::Intel => intel::target().map(Vec::from),
            Source::Development(_) => Ok(vec![0; 512]),
        }
    }

    fn quote(&mut self, report: &[u8]) -> Result<Vec<u8>, String> {
        let report = report.try_into().map_err(|_| "a report has 432 bytes")?;
        match &self.0 {
            Source::Intel => intel::quote(report),
            Source::Development(authority) => authority.quote(&report).map_err(|it| it.to_string()),
        }
    }

    fn collateral(&mut self, quote: &[u8]) -> Result<Collateral, String> {
        match &self.0 {
            Source::Intel => intel::collateral(quote),
            Source::Development(authority) => authority.collateral().map_err(|it| it.to_string()),
        }
    }
}
