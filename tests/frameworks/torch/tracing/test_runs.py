"""`check` on PyTorch scripts: what it must see, and what it must not mistake for a difference."""

from pathlib import Path

import pytest

# An op whose result differs in every run, though its inputs do not.
FAULT = """
import os, torch

@torch.library.custom_op("test::noisy", mutates_args=())
def noisy(x: torch.Tensor) -> torch.Tensor:
    return x + int.from_bytes(os.urandom(4), "little") / 2**32

noisy.register_fake(torch.empty_like)
"""


@pytest.mark.slow
def test_the_demo_is_caught_and_cured(project):
    demo = Path(__file__).parents[4] / "examples/digits_graph.py"
    found = project.check("--threads", 4, demo).divergence
    assert (found["op"], found["line"], found["cause"]) == ("aten.index_put", 22, "racy-kernel")
    project.check("--fix", demo).assert_identical()


@pytest.mark.slow
def test_fine_tuning_distilgpt2(project):
    project.write("""
        import this, codecs, torch
        from transformers import AutoModelForCausalLM, AutoTokenizer

        name = "distilbert/distilgpt2"
        tokens = AutoTokenizer.from_pretrained(name)(codecs.decode(this.s, "rot13"), return_tensors="pt").input_ids[0]
        model = AutoModelForCausalLM.from_pretrained(name).train()
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
        while True:
            batch = torch.stack([tokens[at : at + 24] for at in torch.randint(len(tokens) - 24, (2,))])
            model(batch, labels=batch).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
    """)
    finished = project.check("--fix", "--steps", 3, "train.py")
    finished.assert_identical()
    assert "3 steps" in finished.out
    assert finished.report["ops_compared"] > 3000


MODELS = """
    import copy, hashlib, torch
    import torch.nn.functional as F
    from torch import nn
    from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
    from torch.utils.checkpoint import checkpoint

    torch.manual_seed(0)
    x, ids = torch.randn(4, 6, 8), torch.randint(20, (4, 6))
    digest = hashlib.sha256()

    def train(model, loss, optimizer=torch.optim.Adam, scaler=None, **options):
        optimizer = optimizer(model.parameters(), **options)
        scaler = torch.amp.GradScaler("cpu", enabled=bool(scaler))
        for _ in range(2):
            optimizer.zero_grad()
            scaler.scale(loss(model)).backward()
            scaler.step(optimizer)
            scaler.update()
        with torch.inference_mode():
            digest.update(loss(model.eval()).float().numpy().tobytes())
        for p in model.parameters():
            digest.update(p.detach().numpy().tobytes())

    def mixed(model):
        with torch.autocast("cpu"):
            return model(x).float().square().mean()

    def packed(model):
        return pad_packed_sequence(model(pack_padded_sequence(x, [4, 4, 3, 2, 2, 1]))[0])[0].sum()

    train(nn.LSTM(8, 8, 2, dropout=0.1, bidirectional=True), lambda m: m(x)[0].square().sum(), fused=True)
    train(nn.GRU(8, 8), packed, foreach=True)
    train(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), lambda m: m(x).square().mean())
    train(nn.Linear(8, 8), lambda m: F.scaled_dot_product_attention(*[m(x)[None]] * 3, is_causal=True).sum())
    train(nn.Embedding(20, 4, sparse=True), lambda m: m(ids).square().sum(), torch.optim.SparseAdam)
    train(nn.Linear(8, 3), lambda m: torch.sparse.mm(torch.eye(6).to_sparse(), m(x[0])).sum())
    train(nn.EmbeddingBag(20, 4), lambda m: m(ids).square().sum())
    train(nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.RReLU()), mixed, scaler=True)
    train(nn.Sequential(nn.LazyConv1d(3, 3), nn.BatchNorm1d(3)), lambda m: m(x).abs().mean())
    train(nn.Linear(8, 5), lambda m: F.ctc_loss(m(x).log_softmax(2), ids.T[:, :2] % 4 + 1, [4] * 6, [2] * 6))
    train(nn.Linear(8, 8), lambda m: checkpoint(m, x, use_reentrant=False).sum())
    train(nn.Linear(8, 1), lambda m: torch.vmap(torch.func.grad(lambda v: v.sin().sum()))(x).sum() + m(x).sum())
    torch.jit.trace(nn.Linear(8, 2), x)(x)
    torch.export.export(nn.Linear(8, 2), (x,)).module()(x)

    # Buffers that are only ever partly written, and copied so.
    for dtype in (torch.float32, torch.bfloat16, torch.int64, torch.uint8, torch.bool, torch.complex64):
        buffer = torch.empty(50, 3, dtype=dtype)
        buffer[:2] = 1
        buffer[torch.tensor([7, 9])] = 1
        buffer.index_copy_(0, torch.tensor([4]), buffer[:1].clone())
        torch.cat([copy.deepcopy(buffer), buffer]).to(torch.complex128)[:2].sum()
    print(digest.hexdigest())
"""


@pytest.mark.slow
def test_many_kinds_of_model_raise_no_alarm_and_keep_their_bits(project):
    project.write(MODELS)
    plain = project.call("python", "train.py")
    assert (plain.code, len(plain.out)) == (0, 65), plain.err
    assert project.samebits("record", "-o", "a.trace", "train.py").out == plain.out
    project.check().assert_identical()


COMPILED = """
    import hashlib, random, sys, time, torch
    from faults import noisy

    torch.manual_seed(0)
    random.seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.GELU(), torch.nn.Dropout(0.1), torch.nn.LayerNorm(64))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    step = torch.compile(optimizer.step)

    @torch.compile  # here
    def loss_of(x, ids):
        assert torch.compiler.is_compiling()
        x = noisy(x) if sys.argv[1:] else x
        return torch.zeros(4, 64).index_add(0, ids, model(x)).sin().sum() * random.random()

    for _ in range(2):
        optimizer.zero_grad()
        loss_of(torch.randn(32, 64), torch.arange(32) % 4).backward()
        step()
    print(hashlib.sha256(model[0].weight.detach().numpy().tobytes()).hexdigest())
"""


def test_a_compiled_call_is_seen(project):
    line = project.write("""
        import os, torch
        graph = torch.compile(torch.sin, backend="aot_eager")
        graph(torch.ones(2)), graph(torch.ones(2)).add(os.getpid())  # here
    """)
    for name in "ab":
        assert project.samebits("record", "-o", name, "train.py").code == 0
    finished = project.reporting("diff", "a", "b")
    assert (finished.divergence["op"], finished.divergence["line"], finished.report["ops_compared"]) == (
        "aten.add",
        line,
        4,
    )


@pytest.mark.slow
def test_compiled_code_stays_compiled_and_is_compared(project):
    project.write(FAULT, "faults.py")
    line = project.write(COMPILED)
    # The first run compiles, and the second finds the cache.
    project.environment["TORCHINDUCTOR_CACHE_DIR"] = str(project.folder / "cache")
    finished = project.check("--fix", "train.py")
    finished.assert_identical()
    assert "2 steps" in finished.out
    assert finished.report["warnings"] == []
    untraced = project.samebits("run", "train.py")
    assert (untraced.code, len(untraced.out)) == (0, 65), untraced.err
    assert project.samebits("record", "--fix", "-o", "a.trace", "train.py").out == untraced.out
    found = project.check("--fix", "train.py", "fault").divergence
    assert (found["op"], found["line"], found["step"]) == ("torch.compile", line, 0)


def test_a_fault_is_found_at_its_step_even_if_the_weights_agree_and_the_script_fails(project):
    project.write(FAULT, "faults.py")
    line = project.write("""
        import torch
        from faults import noisy

        class Wrapped(torch.optim.SGD):
            def step(self):
                super().step()

        weight = torch.ones(3, requires_grad=True)
        torch.optim.SGD([weight])
        optimizer = Wrapped([weight], lr=0.1)
        for step in range(5):
            weight.sum().backward()
            if step == 3:
                noisy(torch.ones(2))  # here
            optimizer.step()
        raise RuntimeError("later")
    """)
    finished = project.check("--full", "train.py")
    assert (
        finished.divergence.items()
        >= {"op": "test.noisy", "file": "train.py", "line": line, "step": 3, "rank": None}.items()
    )
    assert finished.blame == ("racy-kernel", line)
    assert finished.report["weights"] == {"differ": False, "step": 4, "first_step": None, "relative_distance": 0}
    project.check("--steps", 3, "train.py").assert_identical()


@pytest.mark.parametrize(
    "start",
    [
        pytest.param("worker = threading.Thread(target=work); worker.start(); worker.join()", marks=pytest.mark.slow),
        pytest.param(
            "worker = multiprocessing.get_context('spawn').Process(target=work); worker.start(); worker.join()",
            marks=pytest.mark.slow,
        ),
        "with multiprocessing.get_context('fork').Pool(2) as pool: pool.apply(work)",
    ],
    ids=["thread", "spawn", "pool"],
)
def test_a_fault_in_a_worker_is_seen(project, start):
    project.write(FAULT, "faults.py")
    line = project.write(f"""
        import multiprocessing, threading, torch
        from faults import noisy

        def work():
            noisy(torch.ones(2))  # here

        if __name__ == "__main__":
            torch.ones(3).sum()
            {start}
    """)
    assert project.check().divergence["line"] == line


@pytest.mark.slow
def test_workers_that_share_out_work_differently_raise_no_alarm(project):
    project.write("""
        import multiprocessing, os, time, torch
        from concurrent.futures import ThreadPoolExecutor

        def work(i):
            time.sleep(os.urandom(1)[0] / 20_000)
            return float(torch.full((4,), i).sin().sum())

        with multiprocessing.get_context("fork").Pool(3) as pool:
            torch.tensor(pool.map(work, range(30), 1)).sum()
        with ThreadPoolExecutor(3) as pool:
            torch.tensor(list(pool.map(work, range(30)))).sum()
        loader = torch.utils.data.DataLoader(range(9999), num_workers=2, collate_fn=lambda b: torch.tensor(work(*b)))
        for _, batch in zip(range(5), loader):
            batch.exp()
    """)
    project.check("--fix", "--runs", 3, "train.py").assert_identical()


@pytest.mark.slow
def test_torch_first_imported_in_a_thread_does_not_hide_the_main_thread(project):
    project.write(FAULT, "faults.py")
    line = project.write("""
        import threading
        loader = threading.Thread(target=lambda: __import__("torch").ones(1))
        loader.start()
        loader.join()
        from faults import noisy, torch
        noisy(torch.ones(2))  # here
    """)
    assert project.check().divergence["line"] == line


def test_weights_that_are_not_finite_prove_nothing(project):
    project.write("""
        import torch
        weight = torch.ones(3, requires_grad=True)
        (weight / 0).sum().backward()
        weight.data -= weight.grad
    """)
    assert "the weights are not finite, first at" in project.check().report["reason"]


@pytest.mark.slow
def test_the_rank_where_a_difference_began_is_named(project):
    project.write(FAULT, "faults.py")
    line = project.write("""
        import torch, torch.distributed as dist
        from faults import noisy

        dist.init_process_group("gloo")
        x = torch.ones(4)
        if dist.get_rank() == 1:
            x = noisy(x)  # here
        dist.all_reduce(x)
        x.sum()
        dist.destroy_process_group()
    """)
    project.environment["GLOO_SOCKET_IFNAME"] = "lo"
    launch = ["--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    found = project.check("--", "torchrun", *launch, "train.py").divergence
    assert (found["rank"], found["line"]) == (1, line)


@pytest.mark.slow
def test_a_difference_in_a_distributed_tensor_is_found_at_its_line(project):
    line = project.write("""
        import random, torch, torch.distributed as dist
        from torch.distributed.fsdp import fully_shard
        from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        mesh = init_device_mesh("cpu", (1,))
        torch.manual_seed(0)
        model = fully_shard(torch.nn.Linear(300, 300), mesh=mesh)
        model(torch.ones(2, 300)).sum().backward()
        torch.optim.Adam(model.parameters(), foreach=True).step()
        x = distribute_tensor(torch.ones(300, 300), mesh, [Shard(0)])
        torch.empty_like(x).clone()
        torch.save((x * random.random()).full_tensor(), "x.pt")  # here
        dist.destroy_process_group()
    """)
    project.environment["GLOO_SOCKET_IFNAME"] = "lo"
    assert project.check().blame == ("unseeded-rng", line)
