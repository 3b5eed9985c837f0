from contextlib import contextmanager

import pytest

from samebits.base.patches import Patches
from samebits.frameworks.torch.tracing import hooks
from samebits.trace import format
from samebits.trace.recorder import Recorder
from samebits.trace.stream import Stream


@pytest.fixture
def traced(tmp_path):
    """Makes a block in which this thread is traced, with a schedule for races."""
    format.create(path := str(tmp_path / "a.trace"))

    @contextmanager
    def block(schedule=0, dump_at=-1):
        recorder, patches = Recorder(path, "main"), Patches()
        recorder.schedule, recorder.dump_at = schedule, {"main": dump_at}
        try:
            hooks.install(patches)
            hooks.install_for_ops(patches)
            with hooks.tracing_thread(Stream(recorder, "main", daemon=False)):
                yield recorder
        finally:
            patches.undo()

    return block
