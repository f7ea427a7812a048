"""Uses each of multiprocessing's semaphore-based tools. The argument is the start method."""

import multiprocessing
import queue
import sys
import time

WORKERS = 3
TURNS = 200


def expect(found, expected):
    if found != expected:
        raise AssertionError(f"{found!r} is not {expected!r}")


def expect_error(error, call):
    try:
        call()
    except error:
        return
    raise AssertionError(f"no {error.__name__}")


def count(lock, counter):
    for turn in range(TURNS):
        with lock:
            before = counter.value
            if turn % 20 == 0:
                time.sleep(0.0001)
            counter.value = before + 1


def enter(semaphore, inside, leave):
    with semaphore:
        inside.release()
        leave.acquire()


def take_turns(condition, turn, own):
    for round_ in range(20):
        with condition:
            condition.wait_for(lambda: turn.value == round_ * WORKERS + own)
            turn.value += 1
            condition.notify_all()


def square(number):
    return number * number


def square_all(numbers, squares):
    for number in iter(numbers.get, None):
        squares.put(square(number))


def work(number, barrier, lock, counter, room, condition, turn, numbers, squares):
    barrier.wait()
    count(lock, counter)
    enter(*room)
    take_turns(condition, turn, number)
    square_all(numbers, squares)


def alone(context):
    lock, recursive, bounded = context.Lock(), context.RLock(), context.BoundedSemaphore(2)
    with lock, recursive, recursive:
        expect(lock.acquire(block=False), False)
        expect(lock.acquire(timeout=0.01), False)
    expect_error(ValueError, lock.release)
    expect(bounded.get_value(), 2)
    expect_error(ValueError, bounded.release)
    expect(context.Event().wait(0.01), False)
    expect_error(queue.Empty, lambda: context.Queue().get(timeout=0.01))


def together(context):
    counter, turn = context.RawValue("i"), context.RawValue("i")
    semaphore, inside, leave = room = [context.Semaphore(value) for value in (WORKERS - 1, 0, 0)]
    numbers, squares = context.Queue(4), context.Queue()
    barrier, lock, condition = context.Barrier(WORKERS), context.Lock(), context.Condition()
    tools = barrier, lock, counter, room, condition, turn, numbers, squares
    workers = [context.Process(target=work, args=(number, *tools)) for number in range(WORKERS)]
    for worker in workers:
        worker.start()

    # The semaphore lets all but one in.
    for _ in range(WORKERS - 1):
        inside.acquire()
    expect(inside.acquire(timeout=0.05), False)
    expect(semaphore.get_value(), 0)
    for _ in workers:
        leave.release()

    for number in [*range(TURNS), *[None] * WORKERS]:
        numbers.put(number)
    expect(sorted(squares.get() for _ in range(TURNS)), [square(n) for n in range(TURNS)])
    for worker in workers:
        worker.join()
        expect(worker.exitcode, 0)
    expect(counter.value, WORKERS * TURNS)
    expect(turn.value, WORKERS * 20)
    expect(semaphore.get_value(), WORKERS - 1)
    print("locked", counter.value)


def pool(context):
    # Leaving the block terminates the workers while they wait for tasks.
    with context.Pool(WORKERS) as workers:
        expect(workers.map(square, range(TURNS), chunksize=1), [square(n) for n in range(TURNS)])
        expect_error(TypeError, workers.apply_async(square, ["text"]).get)


if __name__ == "__main__":
    for test in alone, together, pool:
        test(multiprocessing.get_context(sys.argv[1]))
