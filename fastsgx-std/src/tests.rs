//! The layer against a host that lies. Each test gives the host's answers itself, so none needs an SDK.

use std::cell::RefCell;
use std::ffi::c_void;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{array, ptr};

use fastsgx_trusted::internal::{output, LogBuffer, Ocall, Words};
use fastsgx_untrusted::{initialize, Eid, Enclave};
use log::Level;
use test_support::{alone, eventually};

use crate::clock::Clock;
use crate::{futex, host::Host, locks, memory, streams, system, thread};

thread_local! {
    static HOST: RefCell<Box<dyn FnMut(Ocall) -> u64>> = RefCell::new(Box::new(|_| 0));
}

fn answer_with(host: impl FnMut(Ocall) -> u64 + 'static) {
    HOST.set(Box::new(host));
}

#[no_mangle]
fn fastsgx_std_ocall(words: Words) -> u64 {
    HOST.with_borrow_mut(|host| host(Ocall::decode(words).unwrap()))
}

/// The enclave is said to lie here, where nothing is mapped, so that any access to it faults.
const ENCLAVE: std::ops::Range<u64> = 1 << 47..1 << 48;

#[no_mangle]
extern "C" fn sgx_is_outside_enclave(address: u64, len: u64) -> i32 {
    address
        .checked_add(len)
        .is_some_and(|end| end <= ENCLAVE.start || ENCLAVE.end <= address)
        .into()
}

/// No report, and so no debug mode.
#[no_mangle]
extern "C" fn sgx_self_report() -> usize {
    0
}

/// A processor whose generator has failed.
#[no_mangle]
extern "C" fn sgx_read_rand() -> u32 {
    1
}

fn errno() -> i32 {
    std::io::Error::last_os_error().raw_os_error().unwrap()
}

fn print(text: &[u8]) -> isize {
    streams::write(libc::STDOUT_FILENO, text.as_ptr(), text.len())
}

const MILLISECOND: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 };

#[test]
fn the_monotonic_clock_never_goes_back_on_any_thread() {
    alone(&[], || {
        for (told, expected) in
            [(5, 5), (3, 5), (0, 5), (9, 9), (u64::MAX, u64::MAX), (1, u64::MAX)]
        {
            let read = std::thread::spawn(move || {
                answer_with(move |_| told);
                Clock::Monotonic.now()
            });
            assert_eq!(read.join().unwrap(), Duration::from_nanos(expected));
        }
    });
}

/// `std` panics on a `timespec` that is not valid.
#[test]
fn any_time_is_a_valid_time_and_any_timeout_can_be_added_to_it() {
    alone(&[], || {
        for told in [0, 999_999_999, 1 << 63, u64::MAX] {
            answer_with(move |_| told);
            for id in [libc::CLOCK_REALTIME, libc::CLOCK_MONOTONIC] {
                let mut time = MILLISECOND;
                assert_eq!(crate::clock::clock_gettime(id, &mut time), 0);
                assert!(time.tv_sec >= 0 && (0..1_000_000_000).contains(&time.tv_nsec));
                let longest = libc::timespec { tv_sec: i64::MAX, tv_nsec: 999_999_999 };
                let deadline = Clock::with_id(id).unwrap().deadline(&longest, false).unwrap();
                assert_eq!(deadline.time_left().as_secs(), i64::MAX as u64);
            }
        }
    });
}

#[test]
fn a_sleep_lasts_until_the_clock_has_passed_its_end() {
    alone(&[], || {
        let mut times = [2_000_000, 1, 2_999_999, 0, 3_000_000].into_iter();
        answer_with(move |call| if call == Ocall::Now { times.next().unwrap() } else { 0 });
        assert_eq!(futex::clock_nanosleep(libc::CLOCK_MONOTONIC, 0, &MILLISECOND), 0);
        answer_with(|_| 0);
        assert_eq!(Clock::Monotonic.now(), Duration::from_millis(3));
    });
}

#[test]
fn the_number_of_cores_is_bounded_and_asked_for_once() {
    alone(&[], || {
        for (told, expected) in [(0, 1), (6, 6), (u64::MAX, 1024)] {
            test_support::Fork::run(|| {
                for told in [told, 3] {
                    answer_with(move |_| told);
                    assert_eq!(system::sysconf(libc::_SC_NPROCESSORS_ONLN), expected);
                }
            })
            .succeed();
        }
    });
}

#[test]
fn random_bytes_never_come_from_the_host() {
    answer_with(|call| panic!("{call:?}"));
    let mut bytes = [0_u8; 16];
    let result = system::syscall(libc::SYS_getrandom, bytes.as_mut_ptr() as usize, 16, 0, 0, 0, 0);
    assert_eq!((result, errno()), (-1, libc::EIO));
}

#[test]
fn a_log_buffer_is_used_only_if_it_lies_outside() {
    alone(&[], || {
        let (start, len) = (ENCLAVE.start, size_of::<LogBuffer>() as u64);
        for address in [0, 4097, start, start - len + 8, ENCLAVE.end - 8, u64::MAX - 7] {
            answer_with(move |_| address);
            assert_eq!((print(b"text"), errno()), (-1, libc::EBADF), "{address:#x}");
        }
    });
}

/// Gives the enclave a buffer between two zeroed words. `drain` is what the host does when it is asked to.
fn log_buffer(drain: fn(&LogBuffer)) -> &'static (AtomicU64, LogBuffer, AtomicU64) {
    let ([written, read, level], words) = (Default::default(), array::from_fn(|_| 0.into()));
    let guarded =
        &*Box::leak(Box::new((0.into(), LogBuffer { written, read, level, words }, 0.into())));
    answer_with(move |call| {
        drain(&guarded.1);
        if call == Ocall::OpenLog {
            &raw const guarded.1 as u64
        } else {
            u64::MAX
        }
    });
    guarded
}

#[test]
fn false_counts_in_the_log_buffer_cause_no_overrun_and_no_endless_wait() {
    alone(&[], || {
        let (before, buffer, after) = log_buffer(|buffer| buffer.written.store(u64::MAX, SeqCst));
        for (read, len) in [0, 1, 1 << 63, u64::MAX].into_iter().zip([1, 300_000].repeat(2)) {
            buffer.read.store(read, SeqCst);
            assert_eq!(print(&vec![0xff; len]), len as isize);
        }
        assert_eq!([before, after].map(|guard| guard.load(SeqCst)), [0, 0]);
        // Only headers and the text itself were written, with zeros after its end.
        let expected = [u64::MAX, 0xff, 1 << 8 | 1, 300_000 << 8 | 1];
        assert!(buffer.words.iter().all(|word| expected.contains(&word.load(SeqCst))));
    });
}

#[test]
fn the_host_cannot_ask_for_the_fine_levels() {
    alone(&[], || {
        let (_, buffer, _) = log_buffer(|_| ());
        output::install_logger::<Host>();
        let levels = [Level::Error, Level::Info, Level::Debug];
        for (wanted, expected) in
            [(0, [false; 3]), (5, [true, true, false]), (u64::MAX, [true, true, false])]
        {
            buffer.level.store(wanted, SeqCst);
            let metadata = |level| log::Metadata::builder().level(level).build();
            assert_eq!(levels.map(|level| log::logger().enabled(&metadata(level))), expected);
        }
    });
}

#[test]
fn nothing_is_printed_or_logged_from_a_panic_on() {
    struct Prints;
    impl Drop for Prints {
        fn drop(&mut self) {
            print(b"secret");
            log::error!("secret");
        }
    }
    alone(&[], || {
        let (_, buffer, _) = log_buffer(|_| ());
        output::install_logger::<Host>();
        buffer.level.store(5, SeqCst);
        drop(Prints);
        let before = buffer.written.load(SeqCst);
        let unwound = std::panic::catch_unwind(|| {
            let _prints = Prints;
            panic!();
        });
        assert!(unwound.is_err());
        drop(Prints);
        assert!(before > 2 && buffer.written.load(SeqCst) == before);
    });
}

/// Runs `main` as a thread of `std` on each of four native workers, and `meanwhile` until they end.
fn on_workers(
    main: fastsgx_trusted::internal::Main,
    meanwhile: impl Fn(&fastsgx_untrusted::Runtime),
) {
    let enclave = Enclave::native(move |worker| thread::run_with_destructors(worker, main));
    let (runtime, _) = initialize([enclave]).unwrap();
    let workers = [Eid(1); 4].map(|eid| runtime.new_worker(eid).unwrap());
    meanwhile(&runtime);
    workers.into_iter().for_each(|worker| worker.join().unwrap());
}

#[test]
fn a_waiter_that_the_host_wakes_goes_back_to_sleep() {
    static LOCK: AtomicU32 = AtomicU32::new(0);
    static SLEEPERS: Mutex<Vec<Arc<fastsgx_common::internal::Sleeper>>> = Mutex::new(Vec::new());
    static ENDED: AtomicUsize = AtomicUsize::new(0);
    let main = |_: &mut _| {
        SLEEPERS.lock().unwrap().extend(thread::sleeper());
        assert_eq!(futex::wait(&LOCK, 0, None), Ok(()));
        ENDED.fetch_add(1, SeqCst);
        Ok(())
    };
    on_workers(main, |runtime| {
        eventually("each waiter has slept again and again", || {
            let sleepers = SLEEPERS.lock().unwrap();
            sleepers.iter().for_each(|sleeper| sleeper.wake());
            runtime.counters(Eid(1)).unwrap().sleeps > 100
        });
        assert_eq!(ENDED.load(SeqCst), 0);
        for woken in 1..=4 {
            eventually("a waiter is there", || futex::wake(LOCK.as_ptr() as usize, 1) == 1);
            eventually("it has ended", || ENDED.load(SeqCst) == woken);
        }
    });
}

#[test]
fn the_locks_and_keys_of_c_code_work() {
    static LOCK: AtomicU32 = AtomicU32::new(0);
    static ONCE: AtomicU32 = AtomicU32::new(0);
    static KEY: AtomicU32 = AtomicU32::new(0);
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn add(value: *mut c_void) {
        locks::lock_to_write(&LOCK);
        let before = COUNT.load(SeqCst);
        std::thread::yield_now();
        COUNT.store(before + value as usize, SeqCst);
        locks::release(&LOCK);
    }
    extern "C" fn start() {
        std::thread::sleep(Duration::from_millis(5));
        assert_eq!(thread::create_key(KEY.as_ptr(), Some(add)), 0);
        add(ptr::without_provenance_mut(1_000_000));
    }
    let main = |_: &mut _| {
        locks::once(&ONCE, start);
        assert_eq!(thread::set_value(KEY.load(SeqCst), ptr::without_provenance_mut(10_000)), 0);
        thread::at_thread_exit(add, ptr::without_provenance_mut(1000));
        for _ in 0..200 {
            add(ptr::without_provenance_mut(1));
            locks::lock_to_read(&LOCK);
            let seen = COUNT.load(SeqCst);
            std::thread::yield_now();
            assert_eq!(COUNT.load(SeqCst), seen);
            locks::release(&LOCK);
        }
        Ok(())
    };
    on_workers(main, |_| ());
    assert_eq!(COUNT.load(SeqCst), 1_000_000 + 4 * 11_200);
    assert_eq!(locks::release(&LOCK), libc::EPERM);
}

#[test]
fn only_whole_anonymous_mappings_are_made_and_removed() {
    let (both, private) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE);
    let anonymous = private | libc::MAP_ANONYMOUS;
    for (protection, flags) in
        [(both, private), (both | libc::PROT_EXEC, anonymous), (both, anonymous | libc::MAP_FIXED)]
    {
        assert_eq!((memory::mmap(0, 1, protection, flags), errno()), (-1, libc::ENOSYS));
    }
    let address = memory::mmap(0, 5000, both, anonymous) as usize;
    assert_eq!(address % memory::PAGE, 0);
    assert_eq!([4096, 8192, 8192].map(|len| memory::munmap(address, len)), [-1, 0, -1]);
}

#[test]
fn a_condition_variable_of_c_code_wakes_its_waiters_or_times_out() {
    static LOCK: locks::Mutex = locks::Mutex { owner: AtomicU32::new(0), depth: AtomicU32::new(0) };
    const CHANGED: usize = 8;
    static ARRIVED: AtomicUsize = AtomicUsize::new(0);
    let main = |_: &mut _| {
        assert_eq!([locks::lock, locks::lock, locks::unlock].map(|step| step(&LOCK)), [0; 3]);
        answer_with(|_| u64::MAX);
        ARRIVED.fetch_add(1, SeqCst);
        locks::signal(CHANGED);
        while ARRIVED.load(SeqCst) < 4 {
            assert_eq!(locks::wait_until(CHANGED, &LOCK, None), 0);
        }
        assert_eq!(locks::wait_until(CHANGED + 8, &LOCK, Some(&MILLISECOND)), libc::ETIMEDOUT);
        assert_eq!([locks::unlock(&LOCK), locks::unlock(&LOCK)], [0, libc::EPERM]);
        Ok(())
    };
    on_workers(main, |_| ());
}

#[test]
fn memset_fills_exactly_its_bytes() {
    for (start, len) in (0..9).flat_map(|start| (0..300).map(move |len| (start, len))) {
        let (mut bytes, mut expected) = ([1_u8; 320], [1; 320]);
        expected[start..start + len].fill(0xab);
        let at = bytes[start..].as_mut_ptr();
        assert_eq!((memory::memset(at, 0x1ab, len), bytes), (at, expected));
    }
}
