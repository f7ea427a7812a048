//! Streams: whole, and cut short in every way.

use crate::relay::{Relay, CALLER};
use crate::world::*;

impl End {
    /// Writes a stream's parts, and drops the writer.
    fn begin(&mut self, parts: &[&[u8]]) {
        let mut writer = self.channel.send_stream();
        parts.iter().for_each(|part| writer.write(&mut self.worker, part).unwrap());
    }

    pub fn stream(&mut self, bytes: &[u8]) {
        let mut writer = self.channel.send_stream();
        writer.write(&mut self.worker, bytes).unwrap();
        writer.finish(&mut self.worker).unwrap();
    }

    /// Returns a stream's bytes and how it ended, which a further read must say again.
    pub fn read(&mut self) -> (Vec<u8>, Result<(), Error>) {
        let (mut reader, mut bytes) = (self.channel.recv_stream(), Vec::new());
        loop {
            match reader.read_timeout(&mut self.worker, TIMEOUT) {
                Ok(Some(part)) => bytes.extend(part),
                other => {
                    let end = other.map(|_| None);
                    assert_eq!(reader.read_timeout(&mut self.worker, NOW), end);
                    return (bytes, end.map(drop));
                }
            }
        }
    }

    /// Reads one part, and drops the reader.
    pub fn peek(&mut self) -> Vec<u8> {
        self.channel.recv_stream().read(&mut self.worker).unwrap().unwrap().into()
    }
}

fn truncated(bytes: &[u8]) -> (Vec<u8>, Result<(), Error>) {
    (bytes.into(), failed(Fault::Truncated))
}

#[test]
fn whole_streams_arrive_whatever_their_length() {
    for (max_buffer_len, part) in [(512, 488), (1 << 20, 65_512)] {
        let (_world, mut a, mut b) =
            linked(config().max_buffer_len(max_buffer_len).queue_capacity(2));
        for len in [0, 1, part, part + 1, 3 * part + 7] {
            let bytes = payload(3, len);
            assert!(both(|| a.stream(&bytes), || b.read()).1 == (bytes, Ok(())), "{len} bytes");
        }
        assert_works(&mut a, &mut b);
    }
}

#[test]
fn a_dropped_writer_truncates_its_stream_and_what_follows_is_whole() {
    let (_world, mut a, mut b) = linked(config());
    for parts in [&[&b"one"[..], b"two"][..], &[b""], &[]] {
        a.begin(parts);
        a.send(b"a message").unwrap();
        assert_eq!((b.read(), b.recv()), (truncated(&parts.concat()), Ok(b"a message".into())));
        for next in [&b"the next"[..], b""] {
            a.begin(parts);
            a.stream(next);
            assert_eq!(b.read(), truncated(&parts.concat()));
            assert_eq!(b.read(), (next.into(), Ok(())));
        }
    }
}

#[test]
fn each_end_of_the_sender_truncates_its_stream() {
    let endings: [(fn(End), Error); 3] = [
        (|a| assert_eq!(a.close(NOW), Err(Error::TimedOut)), Fault::Closed.into()),
        (drop, Fault::Dropped.into()),
        (|a| a.worker.crash(), Error::PeerGone(E1)),
    ];
    for (end, cause) in endings {
        let (_world, mut a, mut b) = linked(config());
        a.begin(&[b"half"]);
        end(a);
        assert_eq!((b.read(), b.recv()), (truncated(b"half"), Err(cause)));
    }
}

#[test]
fn a_reset_by_the_sender_truncates_its_stream() {
    let (_world, mut a, mut b) = linked(config());
    a.begin(&[b"half"]);
    assert_eq!(both(|| a.reset(TIMEOUT), || b.read()), (Ok(()), truncated(b"half")));
    assert_works(&mut a, &mut b);
}

#[test]
fn after_a_reset_by_the_reader_the_writer_can_finish_nothing() {
    let (_world, mut a, mut b) = linked(config());
    let mut writer = a.channel.send_stream();
    writer.write(&mut a.worker, b"first").unwrap();
    assert_eq!((b.peek(), b.reset(NOW)), (b"first".into(), Err(Error::TimedOut)));
    let outcomes = both(|| b.reset(TIMEOUT), || writer.write(&mut a.worker, b"second"));
    assert_eq!(outcomes, (Ok(()), failed(Fault::Reset)));
    assert_eq!(writer.write(&mut a.worker, b"third"), failed(Fault::Reset));
    assert_eq!(writer.finish(&mut a.worker), failed(Fault::Reset));
    assert_works(&mut a, &mut b);
}

#[test]
fn a_stream_with_any_frame_withheld_is_never_whole() {
    for withheld in 0..3 {
        let world = World::new();
        let mut relay = Relay::on_pipes(&world);
        let (mut a, mut b) = relay.pair(&world);
        b.stream(&payload(4, 2 * 488));
        for index in 0..3 {
            drop(if index == withheld { relay.take(CALLER) } else { relay.pass(CALLER) });
        }
        let mut reader = a.channel.recv_stream();
        for _ in 0..withheld {
            assert_eq!(reader.read(&mut a.worker).unwrap().map(<[u8]>::len), Some(488));
        }
        if withheld == 2 {
            assert_eq!(reader.read_timeout(&mut a.worker, NOW), Err(Error::TimedOut));
            assert_eq!(b.close(NOW), Err(Error::TimedOut));
            relay.pass(CALLER);
        }
        assert_eq!(reader.read(&mut a.worker), failed(Fault::OutOfSequence));
    }
}

#[test]
fn the_rest_of_a_stream_is_discarded_when_its_reader_is_dropped() {
    let (_world, mut a, mut b) = linked(config());
    let long = payload(5, 70_000);
    for is_finished in [true, false] {
        match is_finished {
            true => a.stream(&long),
            false => a.begin(&[&long]),
        }
        a.stream(b"the next");
        assert!(long.starts_with(&b.peek()));
        assert_eq!(b.read(), (b"the next".into(), Ok(())));
        assert_works(&mut a, &mut b);
    }
}

#[test]
fn what_is_not_expected_stays_for_the_call_that_takes_it() {
    let (_world, mut a, mut b) = linked(config());
    a.send(b"a message").unwrap();
    a.stream(b"a stream");
    a.stream(b"");
    assert_eq!(b.read(), (vec![], failed(Fault::Unexpected)));
    assert_eq!(b.recv(), Ok(b"a message".into()));
    for bytes in [&b"a stream"[..], b""] {
        assert_eq!([b.recv(), b.recv()], [failed(Fault::Unexpected), failed(Fault::Unexpected)]);
        b.send(b"it can still send").unwrap();
        assert_eq!(b.read(), (bytes.into(), Ok(())));
    }
}
