//! Collections, numbers and clocks, and what an enclave does not have.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;
use std::io::{self, ErrorKind, IsTerminal};
use std::net::{TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::{Instant, UNIX_EPOCH};
use std::{env, fs, thread};

use fastsgx_trusted::{Eid, Mid, Worker};

crate::cases!(values facts unsupported);

fn values(_: &mut Worker) {
    let squares = HashMap::<_, _>::from_iter((0..10_000_u64).map(|n| (n.to_string(), n * n)));
    assert_eq!(BTreeMap::from_iter(squares).pop_last(), Some(("9999".into(), 99_980_001)));
    // A thread's stack has 2 MiB by default.
    black_box(&mut [0_u8; 1 << 19]);
    let x = black_box(2.5_f64);
    let numbers = [x.sqrt(), x.ln(), x.exp(), x.sin(), x.powf(x), x.atan2(1.0), x.cbrt(), x % 0.75];
    assert_eq!(
        numbers.map(|number| format!("{number:.9}")).join(" "),
        "1.581138830 0.916290732 12.182493961 0.598472144 9.882117688 1.190289950 1.357208808 0.250000000"
    );
    assert_eq!(format!("{:>8.2e}|{:#x}", "1250.0".parse::<f32>().unwrap(), 255), "  1.25e3|0xff");
    let times = Vec::from_iter((0..1000).map(|_| Instant::now()));
    assert!(times.is_sorted() && times[0] < times[999]);
}

/// Sends the time, the number of cores, and a number that depends on the random keys of hash maps.
fn facts(worker: &mut Worker) {
    let time = UNIX_EPOCH.elapsed().unwrap().as_micros() as u64;
    let cores = thread::available_parallelism().unwrap().get() as u64;
    for fact in [time, cores, RandomState::new().hash_one(0)] {
        worker.send(Eid::HOST, Mid(0), fact).unwrap();
    }
}

fn unsupported(_: &mut Worker) {
    let errors = [
        fs::read("file").err(),
        fs::write("file", "").err(),
        fs::metadata(".").err(),
        fs::read_dir(".").err(),
        fs::create_dir_all("folder/inner").err(),
        fs::canonicalize(".").err(),
        fs::remove_file("file").err(),
        fs::remove_dir_all("folder").err(),
        fs::rename("file", "other").err(),
        fs::copy("file", "other").err(),
        fs::exists(".").err(),
        env::current_dir().err(),
        env::current_exe().err(),
        io::stdin().read_line(&mut String::new()).err(),
        io::pipe().err(),
        TcpListener::bind("127.0.0.1:0").err(),
        TcpStream::connect("127.0.0.1:0").err(),
        UdpSocket::bind("127.0.0.1:0").err(),
        UnixStream::pair().err(),
        "localhost:0".to_socket_addrs().err(),
        Command::new("true").status().err(),
        Command::new("true").output().err(),
        thread::Builder::new().spawn(|| ()).err(),
    ];
    for (number, error) in errors.into_iter().enumerate() {
        let error = error.unwrap_or_else(|| panic!("operation {number} has succeeded"));
        assert_eq!(error.kind(), ErrorKind::Unsupported, "operation {number}");
        assert_eq!(error.to_string(), "Not supported in an enclave (os error 38)");
    }
    assert_eq!((env::vars_os().count(), env::args_os().count()), (0, 0));
    assert_eq!((env::var_os("PATH"), env::home_dir()), (None, None));
    assert!(!io::stdout().is_terminal());
    assert_eq!(Backtrace::force_capture().status(), BacktraceStatus::Unsupported);
}
