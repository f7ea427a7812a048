//! The SDK's status codes, from its `sgx_error.h`.

pub(super) const SUCCESS: u32 = 0;
pub(super) const OUT_OF_TCS: u32 = 0x1003;

/// The cause and the cure.
pub(super) fn explain(status: u32) -> String {
    let text = match status {
        0x1 => "the SGX runtime failed; if it asks for the correct uRTS library, take the SDK's lib64 off LD_LIBRARY_PATH",
        0x3 => "the SGX runtime ran out of memory",
        0x4 => "the enclave was lost, as happens when the machine is suspended; its memory is gone, so start a new runtime",
        0x1001 => "the enclave lacks the entry point; import fastsgx.edl in its EDL, and generate both sides' stubs from that",
        OUT_OF_TCS => "every TCS of the enclave is taken; join a worker, or raise TCSNum (with cargo fastsgx, `threads` in [package.metadata.fastsgx])",
        0x1006 => "the enclave has crashed; start a new runtime",
        0x1009 => "a worker overran its stack; raise StackMaxSize (with cargo fastsgx, `stack` in [package.metadata.fastsgx])",
        0x2001 | 0x2009 => "the image is damaged; build it again",
        0x2002 => "no enclave has that id; create it before Enclave::adopt, and destroy it only after shutdown",
        0x2003 => "the signature does not match the image; sign it again",
        0x2004 => "the image forbids debugging; load it without Enclave::debug, or sign it with a development key",
        0x2005 => "the processor's enclave memory is used up; lower HeapMaxSize (with cargo fastsgx, `heap` in [package.metadata.fastsgx])",
        0x2006 => "the processor has no SGX, or the firmware has turned it off",
        0x200d => "the image was signed by a newer SDK than the runtime knows; update the SGX runtime",
        0x200f => "the image cannot be opened",
        _ => "see sgx_error.h in the SDK",
    };
    format!("{text} (SGX status {status:#06x})")
}
