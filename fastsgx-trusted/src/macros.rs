//! The macro that turns a start routine into an enclave.

/// Names an enclave's start routine, a `fn(&mut Worker) -> Result<(), Error>`.
///
/// What it exports depends on how the crate is built:
///
/// | Build | It adds |
/// | --- | --- |
/// | Plain `cargo` | nothing, so a host can pass the same function to `Enclave::native` |
/// | `cargo fastsgx build` | the entry point, a panic handler and a heap: a whole enclave, with no EDL |
/// | `cargo fastsgx build --lib` | the same for a C enclave whose EDL imports `fastsgx.edl` |
///
/// An enclave whose code has a `cpuid` also gets a handler that answers it.
///
/// A Teaclave enclave has its own heap and panic handler. It imports `fastsgx.edl` in its EDL, has
/// `sgx_tstd` under the name `std`, and writes `enclave_main!(start_routine, teaclave)`.
#[macro_export]
macro_rules! enclave_main {
    ($start_routine:path) => {
        #[allow(unexpected_cfgs)]
        const _: () = {
            const MAIN: $crate::internal::Main = $start_routine;
            let _ = MAIN;

            #[cfg(target_vendor = "teaclave")]
            $crate::enclave_main!(MAIN, teaclave);

            #[cfg(fastsgx_enclave = "edl")]
            $crate::enclave_main!(@edl |worker| ::core::option::Option::Some(MAIN(worker)));
            #[cfg(fastsgx_enclave = "edl")]
            $crate::enclave_main!(@bare $crate::internal::edl::Edl);

            #[cfg(fastsgx_enclave = "standalone")]
            $crate::enclave_main!(@standalone MAIN);
            #[cfg(fastsgx_enclave = "standalone")]
            $crate::enclave_main!(@bare $crate::internal::standalone::Standalone);
        };
    };

    ($start_routine:path, teaclave) => {
        $crate::enclave_main!(@edl |worker| {
            let main: $crate::internal::Main = $start_routine;
            ::std::panic::catch_unwind(::core::panic::AssertUnwindSafe(|| main(worker))).ok()
        });
    };

    (@edl $run:expr) => {
        const _: () = {
            #[no_mangle]
            extern "C" fn fastsgx_ecall(a: u64, b: u64, c: u64, d: u64, e: u64) -> u64 {
                <$crate::internal::edl::Edl as $crate::internal::Edge>::serve([a, b, c, d, e], $run)
            }
        };
        $crate::enclave_main!(@cpuid $crate::internal::edl::Edl);
    };

    (@standalone $main:path) => {
        const _: () = {
            use $crate::internal::standalone::{bridge, EcallTable, OcallTable};

            extern "C" fn ecall(frame: usize) -> u32 {
                bridge(frame, $main)
            }
            #[no_mangle]
            static g_ecall_table: EcallTable = EcallTable::new(ecall);
            #[no_mangle]
            static g_dyn_entry_table: OcallTable = OcallTable::NO_NESTING;
            #[no_mangle]
            static fastsgx_standalone: u8 = 1;
        };
        $crate::enclave_main!(@cpuid $crate::internal::standalone::Standalone);
    };

    (@cpuid $edge:ty) => {
        const _: () = {
            // The linker sorts constructors by this number, so this one runs first.
            #[link_section = ".init_array.00000"]
            #[no_mangle]
            static fastsgx_cpuid: extern "C" fn() = $crate::internal::cpuid::install::<$edge>;
        };
    };

    (@bare $edge:ty) => {
        const _: () = {
            #[global_allocator]
            static HEAP: $crate::internal::bare::Heap = $crate::internal::bare::Heap;

            #[panic_handler]
            fn panic(info: &::core::panic::PanicInfo<'_>) -> ! {
                $crate::internal::bare::panic::<$edge>(info)
            }

            // The prebuilt `core` and `alloc` name these two, although nothing unwinds.
            #[no_mangle]
            extern "C" fn rust_eh_personality() {}
            #[cfg(fastsgx_enclave = "standalone")]
            #[no_mangle]
            extern "C" fn _Unwind_Resume() -> ! {
                <$edge as $crate::internal::Edge>::abandon()
            }
        };
    };
}
