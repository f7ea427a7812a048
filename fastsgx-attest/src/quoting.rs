//! How an enclave gets a quote and its collateral from the host.

use std::time::Duration;

use fastsgx_trusted::report::{self, ReportError};
use fastsgx_trusted::{service, Eid, Error, Flaw, Worker};

use crate::collateral::Collateral;
use crate::quote::REPORT_BODY;
use crate::refusal::printable;

/// Intel's libraries may have to ask a server, and try that several times.
const TIMEOUT: Duration = Duration::from_secs(120);
const HOST: QuotingClient = QuotingClient(Eid::HOST);

/// The `CPUSVN` of every report in Intel's simulator: `DEFAULT_CPUSVN` in its `rts_sim.h`.
const SIMULATED_CPUSVN: [u8; 16] = 0x4820_f337_6ae6_b2f2_034d_3b7a_4b48_a778_u128.to_be_bytes();

/// The host's service for quotes, which `Quoter` implements. An error is a text for a log.
#[service(name = "FastSGX quoting")]
pub trait Quoting {
    /// Returns the `sgx_target_info_t` of the quoting enclave.
    fn target(&mut self) -> Result<Vec<u8>, String>;
    /// Turns an `sgx_report_t` for that target into a quote.
    fn quote(&mut self, report: &[u8]) -> Result<Vec<u8>, String>;
    /// Returns the current collateral for a quote.
    fn collateral(&mut self, quote: &[u8]) -> Result<Collateral, String>;
}

/// Why an enclave got no quote or no collateral.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum QuoteError {
    /// No worker of the host serves [`Quoting`].
    #[error("the host runs no Quoter, or it has not answered for two minutes")]
    NoQuoter,
    /// The call to the host failed in another way.
    #[error("cannot call the host's Quoter: {0}")]
    Call(Error),
    /// The host gave this reason, or a wrong answer.
    #[error("the host cannot attest this enclave: {0}")]
    Host(String),
    /// The enclave made no report.
    #[error(transparent)]
    Report(#[from] ReportError),
}

/// Returns a quote in which this enclave vouches for `data`. Anyone can read `data` in it.
///
/// **Never quote bytes that someone else has chosen.** They could be the hash that binds that
/// person's key to this enclave's identity. Quote the hash of a label of your own and those bytes.
///
/// # Errors
///
/// Any [`QuoteError`].
pub fn quote(worker: &mut Worker, data: &[u8; 64]) -> Result<Vec<u8>, QuoteError> {
    let target = answer(HOST.target().call_timeout(worker, TIMEOUT))?;
    let target =
        target.try_into().map_err(|_| QuoteError::Host("its target is malformed".into()))?;
    let report = report::create(worker, &target, data)?;
    let quote = answer(HOST.quote(&report).call_timeout(worker, TIMEOUT))?;
    match quote.get(REPORT_BODY).is_some_and(|body| report.starts_with(body)) {
        true => Ok(quote),
        false => Err(QuoteError::Host("its quote is of another report".into())),
    }
}

/// Returns the host's current collateral for `quote`. Only a [`Verifier`](crate::Verifier) shows that
/// it is genuine.
///
/// # Errors
///
/// Any [`QuoteError`] but `Report`.
pub fn collateral(worker: &mut Worker, quote: &[u8]) -> Result<Collateral, QuoteError> {
    answer(HOST.collateral(quote).call_timeout(worker, TIMEOUT))
}

/// Returns whether this enclave runs in Intel's simulator. The answer comes from the enclave's own
/// report, so on hardware the host cannot make it `true`.
pub fn is_simulated(worker: &Worker) -> bool {
    report::create(worker, &[0; 512], &[0; 64]).is_ok_and(|own| own.starts_with(&SIMULATED_CPUSVN))
}

fn answer<T>(result: Result<Result<T, String>, Error>) -> Result<T, QuoteError> {
    match result {
        Ok(answer) => answer.map_err(|reason| QuoteError::Host(printable(reason))),
        Err(Error::TimedOut | Error::BadRequest { flaw: Flaw::UnknownService, .. }) => {
            Err(QuoteError::NoQuoter)
        }
        Err(error) => Err(QuoteError::Call(error)),
    }
}
