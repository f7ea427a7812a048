//! Apache's event module under ab, which shares the machine with it and with the key server.

use std::thread;
use std::time::Duration;

use bench_support::rounds::{alternate, Contender, Plan, Turn};
use test_support::keystore::installed::{Need, APACHE, ENGINE};
use test_support::keystore::web::{KeysIn, Program, Web, CLIENTS, PAGE_BYTES};
use test_support::keystore::{Backend, Key, Process, Token};
use test_support::number_after;

use crate::compare;
use crate::timing::REST;

const AB: Need = Need::Program("ab");

pub const NEEDS: &[Need] = &[APACHE, ENGINE, AB];

struct Load<'a> {
    web: &'a Web,
    key: Key,
    keeps_alive: bool,
    requests: usize,
}

impl Contender for Load<'_> {
    /// ab resumes no session, so each of its connections is a full handshake. With keep-alive, that is
    /// one for each client and turn.
    fn turn(&mut self, _: u64) -> Turn {
        let &mut Load { web, key, keeps_alive, requests } = self;
        let option = if keeps_alive { "-k" } else { "" };
        let arguments = format!("-q {option} -c {CLIENTS} -n {requests} {}", web.url(key));
        let report = Process::run(&mut web.token.command(AB, &arguments));
        let mut expected = vec![
            ("Complete requests:", requests),
            ("Failed requests:", 0),
            ("HTML transferred:", requests * PAGE_BYTES),
        ];
        expected.extend(keeps_alive.then_some(("Keep-Alive requests:", requests)));
        for (label, count) in expected {
            assert_eq!(number_after(&report, label), count as f64, "{label}\n{report}");
        }
        assert!(report.contains(" TLSv1.3,") && !report.contains("Non-2xx"), "{report}");
        thread::sleep(REST);
        let rate = number_after(&report, "Requests per second:");
        Turn::new(requests as u64, Duration::from_secs_f64(requests as f64 / rate))
    }
}

pub fn run(backend: &Backend, is_quick: bool) {
    let plan = if is_quick { Plan::QUICK } else { Plan { rounds: 61, ..Plan::FULL } };
    let servers = [KeysIn::Token, KeysIn::Files]
        .map(|keys| Web::start(Token::with(backend, &Key::BOTH), Program::Apache("event"), keys));

    for key in Key::BOTH {
        for (work, keeps_alive, full) in
            [("full handshakes", false, 80), ("keep-alive", true, 2000)]
        {
            let requests = if is_quick { 8.max(full / 50) } else { full };
            let [mut store, mut file] =
                servers.each_ref().map(|web| Load { web, key, keeps_alive, requests });
            let series = alternate(&plan, &mut [&mut store, &mut file]);
            let title = format!(
                "Apache, {key}, {work}: TLS 1.3, {requests} requests from {CLIENTS} clients"
            );
            compare(&title, &["the store", "a key in a file"], &series);
        }
    }
    servers.iter().for_each(Web::check_and_stop);
}
