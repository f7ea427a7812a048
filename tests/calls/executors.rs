//! An async worker under real executors.

use std::future::Future;
use std::time::Duration;

use futures::future::join_all;
use tokio::runtime::Builder;

use crate::fixtures::*;

#[derive(Clone, Copy, Debug)]
enum Executor {
    TokioOneThread,
    TokioThreads,
    Futures,
}

const EXECUTORS: [Executor; 3] =
    [Executor::TokioOneThread, Executor::TokioThreads, Executor::Futures];

impl Executor {
    /// Runs `count` tasks at once. Its bound also checks that their futures are `Send`.
    fn run<F>(self, count: u32, task: impl Fn(u32) -> F) -> Vec<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let tasks = (0..count).map(task);
        let tokio = match self {
            Executor::TokioOneThread => Builder::new_current_thread().enable_time().build(),
            Executor::TokioThreads => {
                Builder::new_multi_thread().worker_threads(3).enable_time().build()
            }
            Executor::Futures => return futures::executor::block_on(join_all(tasks)),
        };
        let joined = tokio.unwrap().block_on(async { join_all(tasks.map(tokio::spawn)).await });
        joined.into_iter().map(Result::unwrap).collect()
    }
}

#[on_every_enclave]
fn hundreds_of_tasks_each_get_their_own_results() {
    for (executor, capacity) in EXECUTORS.into_iter().flat_map(|it| [(it, 1024), (it, 16)]) {
        let config = config().queue_capacity(capacity).buffer_quota(capacity * 128);
        let (rig, _) = running::<2>(config, Op::Dispatch);
        let worker = rig.runtime.async_worker().unwrap();
        executor.run(300, |task| {
            let worker = worker.clone();
            async move {
                let (word, bytes) = (u64::from(task), body(task as usize));
                assert_eq!(worker.invoke(ValuesClient(E1).add(word, 1)).await, Ok(word + 1));
                assert_eq!(
                    worker.invoke(GuardedClient(E2).take_bytes(&bytes)).await,
                    Ok(bytes.len())
                );
                assert_eq!(worker.invoke(BrokerClient(E1).relay(&[2])).await, Ok((2, 0)));
                worker.invoke_notify(BrokerClient(E2).post(word)).await.unwrap();
                assert_eq!(worker.recv(E2, POST).await.unwrap().from, E2);
            }
        });
    }
}

#[on_every_enclave]
fn tasks_work_beside_blocking_host_workers() {
    for executor in EXECUTORS {
        let mut rig = launch(config(), [ECHO, script([Op::Answer])]);
        rig.runtime.new_worker(E1).unwrap();
        rig.start(E2);
        let caller = rig.start_on_host([Op::CallMany(E2, 0, 300)]);
        let (worker, mut blocking) =
            (rig.runtime.async_worker().unwrap(), rig.runtime.host_worker().unwrap());
        let thread = std::thread::spawn(move || {
            for value in 0..300 {
                blocking.send(E1, Mid(1000), value).unwrap();
                assert_eq!(blocking.recv(E1, Mid(1000)).unwrap().value, value + 1);
            }
        });
        executor.run(20, |task| {
            let (worker, mid) = (worker.clone(), Mid(task));
            async move {
                for value in 0..15 {
                    let request = payload(value << 8 | u64::from(task), 57 + value as usize);
                    worker.send(E1, mid, value).await.unwrap();
                    worker.send_bytes(E1, mid, value, &request).await.unwrap();
                    worker.notify(E2, route(&[]), &request).await.unwrap();
                    assert_eq!(
                        bytes(worker.call(E2, route(&[]), &request).await),
                        Ok(reversed(&request))
                    );
                    assert_eq!(worker.recv(E1, mid).await.unwrap().value, value + 1);
                    assert_eq!(
                        worker.recv(E1, mid).await.unwrap().buffer.unwrap().to_vec(),
                        request
                    );
                }
            }
        });
        thread.join().unwrap();
        assert_eq!(rig.outcome(&caller), Done);
    }
}

/// On one thread, the last task runs only if those before it have let go of the thread.
#[on_every_enclave]
fn a_task_that_waits_does_not_block_its_thread() {
    for executor in [Executor::TokioOneThread, Executor::Futures] {
        let rig = services();
        let worker = rig.runtime.async_worker().unwrap();
        let results = executor.run(3, |task| {
            let worker = worker.clone();
            async move {
                match task {
                    0 => worker.recv(E1, POST).await.unwrap().value,
                    1 => worker.invoke(BrokerClient(E1).defer(8)).await.unwrap(),
                    _ => {
                        worker.invoke_notify(BrokerClient(E1).post(7)).await.unwrap();
                        worker.invoke(BrokerClient(E1).release()).await.unwrap().len() as u64
                    }
                }
            }
        });
        assert_eq!(results, [7, 8, 1]);
    }
}

#[on_every_enclave]
fn receives_that_an_executor_times_out_lose_no_message() {
    let mut rig = with_echo(config());
    let worker = rig.runtime.async_worker().unwrap();
    let sender = std::thread::spawn(move || {
        for value in 0..200 {
            rig.post(E1, A, value..value + 1);
            std::thread::sleep(Duration::from_micros(value % 8 * 300));
        }
        rig
    });
    let taken = Executor::TokioThreads.run(4, |_| {
        let worker = worker.clone();
        async move {
            let mut values = Vec::new();
            while values.len() < 50 {
                let attempt = tokio::time::timeout(Duration::from_millis(1), worker.recv(E1, A));
                values.extend(attempt.await.map(|message| message.unwrap().value));
            }
            values
        }
    });
    let mut values = taken.concat();
    values.sort_unstable();
    assert!(values.into_iter().eq(1..=200));
    sender.join().unwrap();
}

#[on_every_enclave(alone)]
fn the_last_clone_takes_its_thread_and_its_worker_index_along() {
    let (rig, _) = running::<1>(config().max_workers(3), Op::Dispatch);
    let before = Resources::now();
    for executor in EXECUTORS.repeat(5) {
        let worker = rig.runtime.async_worker().unwrap().clone();
        assert!(matches!(rig.runtime.async_worker(), Err(HostError::TooManyWorkers { .. })));
        let sums = executor.run(2, move |task| {
            let worker = worker.clone();
            async move { worker.invoke(ValuesClient(E1).add(task.into(), 1)).await }
        });
        assert_eq!(sums, [Ok(1), Ok(2)]);
    }
    before.assert_restored();
}
