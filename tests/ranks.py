"""Running a test's function on several ranks, over Gloo on loopback. They fork from a server with PyTorch loaded."""

import multiprocessing
import os
import pickle
import runpy
import tempfile
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["pytest", "torch._dynamo", "torch.distributed.fsdp", "samebits.distributed"])
# Gloo's own limit is far beyond ours, so that a rank that waits for it counts as hung.
_SECONDS = 90
TORCHRUN = ["torchrun", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]


def _run_rank(file, name, folder, rank, size, args):
    """Join the group, run the function `name` of a test's file, and leave its result in `folder`."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    # The server has the environment of whichever test came first.
    os.environ.pop("SAMEBITS_KERNELS", None)
    torch.set_num_threads(1)
    function = runpy.run_path(file)[name]
    dist.init_process_group("gloo", f"file://{folder}/store", timedelta(hours=1), size, rank)
    Path(folder, str(rank)).write_bytes(pickle.dumps(function(rank, size, *args)))
    dist.destroy_process_group()


def on_ranks(function, size, *args, dying=()):
    """What `function(rank, size, *args)` returns on each rank that is not meant to die."""
    with tempfile.TemporaryDirectory() as folder:
        place = function.__code__.co_filename, function.__name__, folder
        ranks = [_CONTEXT.Process(target=_run_rank, args=(*place, rank, size, args)) for rank in range(size)]
        try:
            for process in ranks:
                process.start()
            for process in ranks:
                process.join(_SECONDS)
            codes = [process.exitcode for process in ranks]
        finally:
            for process in ranks:
                process.kill()
        assert [code == 0 for code in codes] == [rank not in dying for rank in range(size)], codes
        return [pickle.loads(Path(folder, str(rank)).read_bytes()) for rank in range(size) if rank not in dying]
