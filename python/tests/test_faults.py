"""What a consumer sees of Ctrl-C and of a killed service, and what a killed consumer leaves."""

import contextlib
import fcntl
import os
import re
import secrets
import signal
import struct
import subprocess
import sys
import termios
import textwrap
import time
from pathlib import Path

import pytest

from treadle import _bundle

PREAMBLE = '''
import signal, sys, threading, time, treadle

signal.signal(signal.SIGINT, signal.default_int_handler)

def feed_of(path, **options):
    features = {"id": treadle.Feature("int64", columns=0)}
    return treadle.Feed(path, features, batch_size=10, header=False, **options)

def drain(batches):
    return sum(len(batch["id"]) for batch in batches)

def watched(feed):
    """Answers the next line of input once the feed has waited for longer than Ctrl-C needs."""
    def answer():
        input()
        enough = feed.stats()["wait_seconds"] + 0.5
        while feed.stats()["wait_seconds"] < enough:
            time.sleep(0.01)
        print("still waiting")
    threading.Thread(target=answer).start()
    return feed

def report(work):
    try:
        print("ended", work())
    except BaseException as error:
        print(type(error).__name__, " ".join(str(error).split()))
'''


# These rows fill the first batches. A feed counts the time that it waits only after those.
ROWS_BEFORE_STALL = 2005


def wait_until(condition):
    """The test's own timeout bounds the wait."""
    while not condition():
        time.sleep(0.002)


class Service:
    """A feed service that outlives its consumers, as a container's does."""

    def __init__(self):
        key = secrets.token_hex(16)
        self.process = subprocess.Popen(
            [_bundle.binary(), "feed-service"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            # No finalizer may close what the service itself forgets to.
            env={**os.environ, "GOGC": "off"},
        )
        print(key, file=self.process.stdin, flush=True)
        address = self.process.stdout.readline().strip()
        self.variables = {"TREADLE_FEED_ADDRESS": address, "TREADLE_FEED_KEY": key}
        self.proc = Path(f"/proc/{self.process.pid}")

    def files(self):
        names = set()
        for link in (self.proc / "fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                names.add(os.readlink(link))
        return names

    def maps_a_ring(self):
        return "memfd:treadle-ring" in (self.proc / "maps").read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()


class Consumer:
    """A script that reports each step in a line, and waits for a line before the next."""

    def __init__(self, service, body):
        self.process = subprocess.Popen(
            [sys.executable, "-u", "-c", PREAMBLE + textwrap.dedent(body)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **service.variables},
        )

    def tell(self, line=""):
        print(line, file=self.process.stdin, flush=True)

    def hear(self):
        return self.process.stdout.readline().strip()

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)

    def await_empty_waits(self):
        self.tell()
        assert self.hear() == "still waiting"


class Stall:
    """A file whose reader gets nothing until the test says so."""

    def __init__(self, path):
        self.path = path
        os.mkfifo(path)
        self.pipe = os.fdopen(os.open(path, os.O_RDWR), "wb")

    def await_reader(self, rows=1):
        self.pipe.write((b"0," + b"x" * 2000 + b"\n") * rows)
        self.pipe.flush()
        nothing = struct.pack("i", 0)
        wait_until(lambda: fcntl.ioctl(self.pipe, termios.FIONREAD, nothing) == nothing)

    def end(self):
        self.pipe.close()


@pytest.fixture
def service():
    started = Service()
    with started.process:
        yield started
        started.kill()


@pytest.fixture
def consume(service):
    with contextlib.ExitStack() as stack:

        def start(body):
            consumer = Consumer(service, body)
            stack.enter_context(consumer.process)
            stack.callback(consumer.process.kill)
            return consumer

        yield start


@pytest.fixture
def new_stall(tmp_path):
    stalls = []

    def make():
        stalls.append(Stall(tmp_path / f"stall-{len(stalls)}"))
        return stalls[-1]

    yield make
    for stall in stalls:
        stall.end()


WAYS_TO_WAIT = """
    import keras, tensorflow as tf

    def reduce(dataset):
        return tf.function(lambda: dataset.reduce(0, lambda n, b: n + tf.size(b["id"])))()

    def fit(dataset):
        model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(dataset.map(lambda b: (tf.cast(b["id"][:, None], "float32"),) * 2), verbose=0)

    ways = {
        "numpy": drain,
        "watched": lambda feed: drain(watched(feed).dataset()),
        "for": lambda feed: drain(feed.dataset()),
        "prefetch": lambda feed: drain(feed.dataset().prefetch(4)),
        "parallel map": lambda feed: drain(feed.dataset().map(lambda b: b, num_parallel_calls=2)),
        "ignore_errors": lambda feed: drain(feed.dataset().ignore_errors()),
        "distribute": lambda feed: drain(feed.distribute(tf.distribute.MirroredStrategy())),
        "reduce": lambda feed: reduce(feed.dataset()),
        "fit": lambda feed: fit(feed.dataset()),
    }
    for line in sys.stdin:
        way, path = line.strip().split(":")
        report(lambda: ways[way](feed_of(path)))
"""
WAYS = ["numpy", "for", "prefetch", "parallel map", "ignore_errors", "distribute", "reduce", "fit"]


def test_ctrl_c_interrupts_every_way_of_waiting_and_is_then_forgotten(consume, new_stall):
    consumer = consume(WAYS_TO_WAIT)
    for way in WAYS:
        stall = new_stall()
        consumer.tell(f"{way}:{stall.path}")
        stall.await_reader()
        consumer.interrupt()
        assert consumer.hear() == "KeyboardInterrupt", way

    stall = new_stall()
    consumer.tell(f"watched:{stall.path}")
    stall.await_reader(ROWS_BEFORE_STALL)
    consumer.await_empty_waits()
    stall.end()
    assert consumer.hear() == f"ended {ROWS_BEFORE_STALL}"


def test_an_uncaught_ctrl_c_ends_the_script_as_python_does(consume, new_stall):
    stall = new_stall()
    consumer = consume(f"drain(feed_of('{stall.path}').dataset().prefetch(1))")
    stall.await_reader()
    consumer.interrupt()
    assert consumer.process.wait() == -signal.SIGINT


def test_an_interrupted_iterator_neither_ends_nor_skips_rows(consume, new_stall):
    stall = new_stall()
    consumer = consume(
        f"""
        batches = iter(feed_of("{stall.path}").dataset())
        report(lambda: drain(batches))
        input()
        report(lambda: drain(batches))
        """
    )
    stall.await_reader()
    consumer.interrupt()
    assert consumer.hear() == "KeyboardInterrupt"
    stall.end()
    consumer.tell()
    assert "Ctrl-C interrupted this iteration" in consumer.hear()


def test_a_script_that_handles_or_ignores_ctrl_c_gets_no_error(consume, new_stall):
    consumer = consume(
        """
        for line in sys.stdin:
            handler, order, path = line.split()
            handled = []
            handler = signal.SIG_IGN if handler == "ignore" else lambda *_: handled.append(1)
            first = handler if order == "before" else signal.default_int_handler
            signal.signal(signal.SIGINT, first)
            dataset = watched(feed_of(path)).dataset()
            if order == "after":
                signal.signal(signal.SIGINT, handler)
            report(lambda: drain(dataset))
            print(len(handled))
        """
    )
    for handler in ("handle", "ignore"):
        for order in ("before", "after"):
            stall = new_stall()
            consumer.tell(f"{handler} {order} {stall.path}")
            stall.await_reader(ROWS_BEFORE_STALL)
            consumer.interrupt()
            consumer.await_empty_waits()
            stall.end()
            assert consumer.hear() == f"ended {ROWS_BEFORE_STALL}", (handler, order)
            assert consumer.hear() == ("1" if handler == "handle" else "0")


def test_a_ctrl_c_that_the_main_thread_takes_elsewhere_fails_no_wait(consume, new_stall):
    stall = new_stall()
    consumer = consume(
        f"""
        dataset = watched(feed_of("{stall.path}")).dataset()
        reader = threading.Thread(target=report, args=[lambda: drain(dataset)])
        reader.start()
        report(lambda: (print("idle"), signal.pause()))
        reader.join()
        """
    )
    assert consumer.hear() == "idle"
    stall.await_reader(ROWS_BEFORE_STALL)
    consumer.interrupt()
    assert consumer.hear() == "KeyboardInterrupt"
    consumer.await_empty_waits()
    stall.end()
    assert consumer.hear() == f"ended {ROWS_BEFORE_STALL}"


BATCHES = {"numpy": "{}", "tf.data": "{}.dataset()", "prefetch": "{}.dataset().prefetch(100)"}
ERRORS = {"numpy": "Error ", "tf.data": "UnknownError ", "prefetch": "UnknownError "}


def assert_service_is_missed(line, way):
    assert line.startswith(ERRORS[way])
    assert "went away before the end of the data" in line


@pytest.mark.parametrize("way", BATCHES)
def test_a_service_killed_in_mid_wait_is_an_error(consume, service, new_stall, way):
    stall = new_stall()
    batches = BATCHES[way].format(f"feed_of('{stall.path}')")
    consumer = consume(f"report(lambda: drain({batches}))")
    stall.await_reader()
    service.kill()
    assert_service_is_missed(consumer.hear(), way)


@pytest.mark.parametrize("way", BATCHES)
def test_a_service_killed_with_batches_buffered_is_an_error(consume, service, table, way):
    consumer = consume(
        f"""
        batches = iter({BATCHES[way].format(f"feed_of('{table.folder}')")})
        ids = [next(batches)["id"]]
        print("started")
        input()
        report(lambda: ids.extend(batch["id"] for batch in batches))
        print([int(i) for batch in ids for i in batch] == list(range(10 * len(ids))))
        """
    )
    assert consumer.hear() == "started"
    service.kill()
    consumer.tell()
    assert_service_is_missed(consumer.hear(), way)
    assert consumer.hear() == "True"


@pytest.mark.parametrize("way", ["numpy", "tf.data"])
def test_a_killed_consumer_leaves_nothing_in_the_service(consume, service, table, way):
    idle = service.files()
    consumer = consume(
        f"""
        batches = iter({BATCHES[way].format(f"feed_of('{table.folder}', epochs=None)")})
        held = next(batches)
        print("started")
        input()
        """
    )
    assert consumer.hear() == "started"
    assert service.maps_a_ring()
    assert service.files() > idle
    consumer.process.kill()
    wait_until(lambda: service.files() <= idle and not service.maps_a_ring())

    service.process.send_signal(signal.SIGQUIT)  # Go then prints every goroutine
    stacks = service.process.stderr.read().split("\n\n")
    # A goroutine that is about to return does not count as waiting.
    waiting = [stack for stack in stacks if not re.match(r"goroutine .*\[runn", stack)]
    assert ["Accept" in stack for stack in waiting if "treadle/feed." in stack] == [True]


@pytest.mark.parametrize("way", ["numpy", "prefetch"])
def test_a_stopped_consumer_carries_on(consume, table, way):
    """Meanwhile another reads all rows, so the first one's ring has long been full."""
    body = f"""
        batches = iter({BATCHES[way].format(f"feed_of('{table.folder}')")})
        print(len(next(batches)["id"]))
        input()
        report(lambda: drain(batches))
        """
    paused = consume(body)
    assert paused.hear() == "10"
    paused.process.send_signal(signal.SIGSTOP)
    other = consume(f"report(lambda: drain(feed_of('{table.folder}', epochs=3)))")
    assert other.hear() == f"ended {3 * table.rows}"
    paused.process.send_signal(signal.SIGCONT)
    paused.tell()
    assert paused.hear() == f"ended {table.rows - 10}"
