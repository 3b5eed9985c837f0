"""Nothing waits for the device while a CUDA graph is captured. The capture is a mock."""

import os
import threading
from types import SimpleNamespace

import pytest
import torch

from samebits.base.patches import Patches
from samebits.frameworks.torch.flow import follower, hooks, shadows
from samebits.frameworks.torch.tracing import captures, loaders, tensor_hashes
from samebits.trace import flow, format, later
from samebits.trace.recorder import Recorder
from samebits.trace.stream import Stream

pytestmark = pytest.mark.skipif(os.environ["TRITON_INTERPRET"] == "0", reason="needs Triton's interpreter")


@pytest.fixture
def patches():
    yield (patches := Patches())
    patches.undo()


@pytest.fixture
def graph(target, monkeypatch, patches):
    """A graph, which counts the readings that would spoil it."""

    class Graph:
        is_open, spoiled = False, 0

        def capture_begin(self, fails=False):
            if fails:
                raise RuntimeError("no capture")
            self.is_open = True

        def capture_end(self):
            self.is_open = False

    def read(tensor):
        graph.spoiled += graph.is_open
        return tolist(tensor)

    graph, tolist = Graph(), torch.Tensor.tolist
    monkeypatch.setattr(tensor_hashes, "_IS_TRITON_FORCED", True)
    tensor_hashes.is_hashed_on_device(torch.ones(1))
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.Tensor, "tolist", read)
    captures.install(patches)
    yield graph
    graph.capture_end()
    later.settle()
    assert not graph.spoiled


@pytest.fixture
def stream(tmp_path):
    format.create(path := str(tmp_path / "a.trace"))
    return Stream(Recorder(path, "main"), "main", daemon=False)


def hashed():
    return tensor_hashes.hash_plain(torch.ones(3), 1)


def test_another_threads_rows_wait_for_the_capture_to_end(graph, stream, monkeypatch):
    def work():
        stream.add("op", hashed(), None)
        # As if the capture had begun just after the recorder asked.
        answers, is_blocked = [False], later.is_blocked
        monkeypatch.setattr(later, "is_blocked", lambda: answers.pop() if answers else is_blocked())
        stream.recorder.flush()
        done.append(loaders._digest([hashed, torch.ones(3)]))

    monkeypatch.setattr(later, "_MOST_WAITING", 0)
    graph.capture_begin()
    done, thread = [], threading.Thread(target=work)
    thread.start()
    thread.join()
    assert (len(done), len(stream.recorder.pending["ops"])) == (1, 1)
    graph.capture_end()
    stream.recorder.flush()
    assert not (stream.recorder.pending["ops"] or stream.recorder._broken)


@pytest.mark.parametrize("has_late_hash", [False, True])
def test_a_run_that_ends_in_a_capture(graph, stream, has_late_hash):
    stream.recorder.flush_at = float("inf")
    stream.add("op", hashed(), None)
    graph.capture_begin()
    if has_late_hash:
        stream.add("op", hashed(), None)
    stream.recorder.finish()
    assert os.path.exists(format.failure_marker(stream.recorder.path)) == has_late_hash


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_leaves_the_hashes_to_the_parent(graph):
    expected = later.now(hashed())
    graph.capture_begin()
    digest = hashed()
    if not (child := os.fork()):
        os._exit(bool(later._waiting) or captures.is_any_thread_capturing())
    assert os.waitpid(child, 0)[1] == 0
    graph.capture_end()
    assert later.now(digest) == expected


def test_a_capture_that_fails_to_begin_blocks_nothing(graph):
    with pytest.raises(RuntimeError, match="no capture"):
        graph.capture_begin(fails=True)
    assert shadows.bits_of(torch.ones(3)) == later.now(hashed())


def test_no_hash_is_launched_into_the_graph(graph, monkeypatch):
    class OnDevice(torch.Tensor):
        is_cpu = False

    monkeypatch.setattr(tensor_hashes, "is_capturing", lambda: True)
    assert isinstance(tensor_hashes.hash_plain(torch.ones(3).as_subclass(OnDevice), 1), int)


def test_compare_reads_nothing_and_says_so(monkeypatch, patches, tmp_path):
    weight = torch.ones(2, requires_grad=True)
    optimizer, logged, folder = torch.optim.SGD([weight]), [], str(tmp_path)
    recording = SimpleNamespace(
        folder=folder,
        shared_folder=folder,
        wish=None,
        follows_ops=True,
        facts=flow.Facts(),
        writer=SimpleNamespace(add=logged.append, write=logged.append),
        on_new_process=[],
        on_end=[],
    )
    monkeypatch.setattr(follower, "is_capturing", lambda: True)
    hooks.install(recording, patches)
    patches.on_undo(recording.on_end[0])
    (weight * 2).sum().backward()
    optimizer.step()
    assert (logged, "CUDA graph" in recording.facts.obstacle) == ([], True)
