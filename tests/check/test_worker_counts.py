"""`check --vary workers` finds results that depend on a DataLoader's number of workers, and no others."""

import textwrap

import pytest

from samebits.trace.loading import Workers

START = """
import random, sys, time
import numpy as np, torch
from torch.utils.data import *
torch.manual_seed(0); np.random.seed(0); random.seed(0)
X = torch.randn(18, 4)
epoch = 0
"""
LOOP = """
def main():
    global epoch
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Dropout())
    # An optimizer takes seconds to import.
    step = torch.optim.SGD(model.parameters(), 0.1).step if sys.argv[1:] else lambda: None
    for epoch in range(2):
        for batch in loader:
            loss = model(batch).square().mean()
            loss.backward()
            step()
    print(loader.num_workers, "workers, loss", loss.item())
if __name__ == "__main__":
    main()
"""


def with_items(body, base="Dataset"):
    method = "__getitem__(self, i)" if base == "Dataset" else "__iter__(self)"
    return f"""
class Data({base}):
    def __init__(self):
        self.rng, self.calls, self.cache = np.random.default_rng(0), 0, {{}}
    def __len__(self):
        return len(X)
    def {method}:{"  # here" * ("here" not in body)}
{textwrap.indent(textwrap.dedent(body).strip(), " " * 8)}
data = Data()
"""


def check(project, dataset, options, *flags):
    line = project.write(f"{START}{dataset}\nloader = DataLoader(data, batch_size=4, {options})\n{LOOP}")
    return project.check("--vary", "workers", *flags, "train.py", *(["with steps"] if flags else [])), line


PURE = with_items("return X[i] * 2")
# The dataset, the loader's options, and words of the evidence.
DEPENDENT = {
    "torch": (with_items("x = X[i] * 2\nreturn x + torch.randn(4)  # here"), "", "torch's global generator"),
    "numpy": (with_items("return X[i] * np.random.rand()  # here"), "num_workers=3", "NumPy's global generator"),
    "python": (
        with_items("flips = random.random() < 0.5  # here\nreturn X[i].flip(0) if flips else X[i]"),
        "num_workers=2, persistent_workers=True, prefetch_factor=3",
        "Python's global generator",
    ),
    "own generator": (with_items("return X[i] * self.rng.random()  # here"), "num_workers=1", "self.rng"),
    "count": (with_items("self.cache[i] = 1.0\nself.calls += 1  # here\nreturn X[i] / self.calls"), "", "self.calls"),
    "visits, which any workers forget": (
        with_items("self.cache[i] = self.cache.get(i, 0) + 1  # here\nreturn X[i] / self.cache[i]"),
        "num_workers=2, timeout=100",
        "num_workers=0 in place of 2",
    ),
    "seeds the script's generator": (
        with_items("torch.manual_seed(i)  # here\nreturn X[i] + torch.randn(4)"),
        "",
        "the rest of the script",
    ),
    "worker_init_fn": (
        "def prepare(worker):  # here\n    data.calls = worker\n" + with_items("return X[i] + self.calls  # not here."),
        "num_workers=2, worker_init_fn=prepare",
        "prepare runs once in each worker",
    ),
    "no shards": (with_items("yield from X", "IterableDataset"), "", "once for each worker"),
    "shards of items": (
        with_items(
            "info = get_worker_info()  # here\nyield from X[info.id :: info.num_workers] if info else X",
            "IterableDataset",
        ),
        "num_workers=2",
        "its own share",
    ),
}
# Each but the first few follows the advice for one of those above.
INDEPENDENT = {
    "tensors and a timer": (
        "began = time.time()\ndata = X * 2\nprint(f'elapsed {time.time() - began:.6f}s')",
        "shuffle=True",
    ),
    "spawned": (PURE, "shuffle=True, num_workers=2, multiprocessing_context='spawn', prefetch_factor=4"),
    "persistent": (PURE, "shuffle=True, num_workers=2, persistent_workers=True"),
    "caches and chatter": (
        "SEEN = {}\n"
        + with_items("print('reading', i)\nSEEN[i] = self.cache.setdefault(i, X[i] * 2)\nreturn SEEN[i]")
        + "whole, data = data, Subset(data, range(16))",
        "worker_init_fn=print",
    ),
    "threads": (
        "from concurrent.futures import ThreadPoolExecutor\n"
        + with_items("with ThreadPoolExecutor(2) as pool:\n    return sum(pool.map(torch.sin, [X[i], X[0]]))"),
        "",
    ),
    "a generator for each sample": (
        with_items(
            """
            noise = torch.randn(4, generator=torch.Generator().manual_seed(1000 * epoch + i))
            return X[i] * np.random.default_rng([0, epoch, i]).random() + noise
            """
        ),
        "shuffle=True, num_workers=2",
    ),
    "shards of batches": (
        with_items(
            """
            info = get_worker_info()
            yield from (x for i, x in enumerate(X) if info is None or i // 4 % info.num_workers == info.id)
            """,
            "IterableDataset",
        ),
        "num_workers=3",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", DEPENDENT)
def test_a_dependence_is_found_with_its_line(project, case):
    dataset, options, words = DEPENDENT[case]
    finished, line = check(project, dataset, options)
    assert finished.blame == ("worker-count", line), finished.out
    assert finished.divergence["varied"] == "workers"
    assert words in finished.divergence["evidence"]


@pytest.mark.slow
@pytest.mark.parametrize("case", INDEPENDENT)
def test_loading_in_other_processes_is_no_difference(project, case):
    finished, _ = check(project, *INDEPENDENT[case])
    finished.assert_identical()
    assert (finished.report["varied"], finished.report["warnings"]) == (["workers"], [])
    assert " in place of " in finished.out


@pytest.mark.slow
def test_it_works_with_fix_and_steps(project):
    finished, line = check(project, DEPENDENT["torch"][0], "num_workers=4", "--fix", "--steps", 2, "--full")
    assert finished.blame == ("worker-count", line)
    assert finished.report["weights"]["differ"]
    check(project, PURE, "", "--fix", "--steps", 2)[0].assert_identical()


@pytest.mark.slow
@pytest.mark.parametrize("is_cured", [False, True])
def test_a_sampler_that_is_read_ahead(project, is_cured):
    order = "sampler=DistributedSampler(X, num_replicas=1, rank=0)" if is_cured else "shuffle=True"
    loop = "print([(a @ b.T).sum() for a, b in zip(*pair)])"
    line = project.write(f"{START}pair = [DataLoader(X, 4, {order}) for _ in 'ab']  # here\n{loop}")
    finished = project.check("--vary", "workers", "train.py")
    if is_cured:
        finished.assert_identical()
    else:
        assert finished.blame == ("worker-count", line)
        assert "DistributedSampler" in finished.divergence["advice"]


@pytest.mark.slow
def test_state_that_the_script_takes_from_its_dataset_is_a_result(project):
    project.write(START + with_items("self.calls += 1\nreturn X[i]") + "list(DataLoader(data))\ncalls = data.calls")
    assert project.check("--vary", "workers", "train.py").divergence["op"] == "__main__.calls"


@pytest.mark.slow
def test_a_target_that_fails_with_other_workers(project):
    finished, _ = check(project, with_items("assert not get_worker_info()\nreturn X[i]"), "")
    assert finished.verdict == "inconclusive"
    assert finished.report["reason"].startswith("with num_workers=2 in place of 0, ")
    finished, _ = check(project, with_items("assert get_worker_info()\nreturn X[i]"), "num_workers=2")
    finished.assert_identical()
    assert "num_workers=0" in finished.report["warnings"][0]


def test_the_report_says_when_there_is_no_loader(project):
    project.write("print(6 * 7)")
    finished = project.check("--vary", "workers,file-order", "train.py")
    finished.assert_identical()
    assert finished.report["varied"] == ["file-order"]
    assert "found no loader to vary" in finished.out


def test_every_loader_gets_another_number_that_pytorch_takes():
    for own in range(9):
        assert Workers.OTHER.in_place_of(own, are_persistent=own > 0) not in (0, own)
    assert [Workers.NONE.in_place_of(4, are_persistent) for are_persistent in (False, True)] == [0, 4]


@pytest.mark.slow
def test_a_draw_in_a_library_is_put_at_the_loader_that_has_it(project):
    plain, noisy = "DataLoader(X, num_workers=1)", "DataLoader(X, None, collate_fn=torch.nn.Dropout())"
    line = project.write(f"{START}loaders = {plain}, {noisy}  # here\nprint([sum(loader) for loader in loaders])")
    finished = project.check("--vary", "workers", "train.py")
    assert finished.blame == ("worker-count", line)
    assert finished.divergence["evidence"].startswith("With num_workers=2 in place of 0")
    assert "A library's code in this loader draws from torch's" in finished.divergence["evidence"]


TRAINERS = {
    "transformers": """
from transformers import Trainer, TrainingArguments
class Net(torch.nn.Linear):
    def forward(self, x):
        return {"loss": super().forward(x).square().mean()}
arguments = TrainingArguments("out", per_device_train_batch_size=8, save_strategy="no", use_cpu=True)
trainer = Trainer(Net(4, 4), arguments, train_dataset=data)
trainer.train()
""",
    "lightning": """
import lightning
class Net(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 4)
    def training_step(self, batch):
        return self.layer(batch["x"]).square().mean()
    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())
trainer = lightning.Trainer(max_epochs=2, logger=False, enable_checkpointing=False)
trainer.fit(Net(), DataLoader(data, 8, shuffle=True))
""",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("library", "is_augmented"), [("transformers", False), ("transformers", True), ("lightning", False)]
)
def test_a_trainers_loaders_are_varied(project, library, is_augmented):
    dataset = with_items(f"return {{'x': X[i] * {'random.random()' if is_augmented else 2}}}  # here")
    line = project.write(START + dataset + TRAINERS[library])
    finished = project.check("--vary", "workers", "train.py")
    if is_augmented:
        assert finished.blame == ("worker-count", line), finished.out
    else:
        finished.assert_identical()
        assert finished.report["varied"] == ["workers"]
