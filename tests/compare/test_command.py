"""`samebits compare` as a user runs it."""

import json
import textwrap

import pytest
import torch
from comparing import edited

from samebits.base.errors import UsageError
from samebits.compare.commands import subject_named

TRAINING = """
    import sys, torch
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.LayerNorm(8), torch.nn.Linear(8, 1))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for step in range(3):
        optimizer.zero_grad()
        (model(torch.randn(6, 4)).square().mean() * 0.3).backward()  # here
        optimizer.step()
"""
EXIT_CODES = {"same": 0, "rounding": 1, "different": 1, "inconclusive": 2}


def compare(project, *words):
    finished = project.samebits("compare", "--json", "report.json", *words)
    report = json.loads((project.folder / "report.json").read_text())
    assert finished.out.startswith(report["verdict"]), finished.err
    assert finished.code == (0 if "--allow-rounding" in words else EXIT_CODES[report["verdict"]])
    return {**(report["change"] or {}), **report, "text": finished.out}


def of_edits(project, script, edits, *words):
    project.write(script, "a.py")
    project.write(edited(textwrap.dedent(script), edits), "b.py")
    return compare(project, *words, "a.py", "b.py")


def test_a_target_is_split_as_a_shell_would_and_is_never_handed_to_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my é.py").touch()
    assert subject_named("'my é.py' --name \"a b\" $(touch x) ; *").argv[1:] == (
        *("my é.py", "--name", "a b", "$(touch", "x)", ";", "*"),
    )
    assert subject_named("my é.py").argv[1:] == ("my é.py",)
    assert subject_named("-- sh -c true").argv == ("sh", "-c", "true")
    for text, words in (("'open", "closing quotation"), ("", "nothing to run"), ("absent.py -x", "no such file")):
        with pytest.raises(UsageError, match=words):
            subject_named(text)


def test_a_target_that_fails_or_takes_no_step_is_inconclusive(project):
    project.write("import sys\nsys.exit(sys.argv[1] if sys.argv[1:] else 0)")
    failed = compare(project, "train.py 'no data'", "train.py")
    assert "A, train.py 'no data', failed with exit code 1" in failed["reason"] and "no data" in failed["text"]
    assert "took no step" in compare(project, "-m this", "train.py")["reason"]


def test_a_change_is_named_sized_dumped_and_drawn(project):
    words = "--dump", "the dump", "--html", "report.html"
    found = of_edits(project, TRAINING, [("LayerNorm(8)", "LayerNorm(8, 1e-3)")], *words)
    assert [found[key] for key in ("verdict", "step", "module", "op", "file", "line", "cause", "arguments")] == [
        *("different", 0, "1", "aten.native_layer_norm", "b.py", 7, "argument", {"eps": [1e-5, 1e-3]}),
    ]
    a, b = (torch.load(project.folder / "the dump" / name) for name in ("a.pt", "b.pt"))
    assert torch.equal(a["inputs"]["input"], b["inputs"]["input"]) and b["inputs"]["eps"] == 1e-3
    assert found["max_abs"] == (a["outputs"][0].double() - b["outputs"][0]).abs().max().item() > 0
    page = (project.folder / "report.html").read_text()
    assert "eps is 1e-05 in A" in page and "optimizer.zero_grad()" in page and "<svg" in page


@pytest.mark.slow
def test_rounding_may_be_allowed(project):
    found = of_edits(project, TRAINING, [("* 0.3", "/ 7 * 2.1")], "--allow-rounding", "--steps", "2")
    assert (found["verdict"], found["steps_compared"]) == ("rounding", 2)


@pytest.mark.slow
def test_a_target_that_does_not_repeat_is_inconclusive_until_it_is_fixed(project):
    unseeded = TRAINING.replace("torch.manual_seed(0)", "pass")
    assert "A does not repeat by itself: the cause is unseeded-rng" in of_edits(project, unseeded, [])["reason"]
    assert of_edits(project, unseeded, [], "--fix")["verdict"] == "same"


@pytest.mark.slow
def test_portable_mode_is_followed(project):
    assert of_edits(project, TRAINING, [("* 0.3", "/ 7 * 2.1")], "--portable")["verdict"] == "rounding"


@pytest.mark.slow
def test_compiled_code_is_not_taken_for_the_eager_code_that_it_is_judged_by(project):
    found = of_edits(project, TRAINING, [("optimizer = ", "model = torch.compile(model); optimizer = ")])
    assert found["verdict"] == "rounding" and "torch.compile" in found["evidence"]


RANKS = """
    import os, sys, torch, torch.distributed as dist
    torch.manual_seed(0)
    model = net = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
        net = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), 0.5)
    for step in range(3):
        x, weight = torch.randn(7, 4), 1
        if dist.is_initialized():
            x = x.tensor_split(2)[dist.get_rank()]
            weight = 2 * len(x) / 7 if sys.argv[1] == "weighted" else 1
        optimizer.zero_grad()
        (net(x).square().mean() * weight).backward()
        optimizer.step()
    if dist.is_initialized():
        dist.destroy_process_group()
"""


@pytest.mark.slow
@pytest.mark.parametrize(("how", "verdict"), [("weighted", "rounding"), ("equal", "different")])
def test_a_batch_that_is_split_over_ranks(project, how, verdict):
    project.write(RANKS)
    project.environment["GLOO_SOCKET_IFNAME"] = "lo"
    launcher = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2"
    found = compare(project, "train.py", f"{launcher} train.py {how}")
    assert (found["verdict"], found["step"]) == (verdict, 0)


TRAINER = """
    import os, sys, torch, transformers as hf
    hf.set_seed(0)
    config = hf.GPT2Config(vocab_size=50, n_positions=16, n_embd=16, n_layer=2, n_head=2)
    model = hf.AutoModelForCausalLM.from_config(config, attn_implementation="eager" if "eager" in sys.argv else "sdpa")
    data = [dict(input_ids=row, labels=row) for row in torch.randint(50, (24, 12))]
    settings = hf.TrainingArguments(
        "resumed" if "resume" in sys.argv else "out", max_steps=6, per_device_train_batch_size=3, learning_rate=1e-3,
        save_steps=3, report_to=[], disable_tqdm=True, use_cpu=True, ignore_data_skip="data" in sys.argv,
    )
    for lost in set(sys.argv) & set(os.listdir("out/checkpoint-3") if "resume" in sys.argv else ()):
        os.remove(f"out/checkpoint-3/{lost}")
    hf.Trainer(model, settings, train_dataset=data).train("out/checkpoint-3" if "resume" in sys.argv else None)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("resume", {"verdict": "same", "joined_at": 3}),
        ("resume eager", {"verdict": "rounding", "joined_at": 3, "module": "transformer.h.0.attn"}),
        ("resume optimizer.pt", {"verdict": "different", "lost": ["the optimizer's state", "the schedule"]}),
        ("resume rng_state.pth", {"cause": "rng-position", "module": "transformer.drop"}),
        ("resume data", {"cause": "data", "joined_at": 3, "lost": ["its place in the data"]}),
    ],
)
def test_hugging_faces_trainer(project, words, expected):
    project.write(TRAINER)
    found = compare(project, "train.py", f"train.py {words}")
    assert {key: found.get(key) for key in expected} == expected, found["text"]


LIGHTNING = """
    import sys, lightning, torch
    from lightning.pytorch.callbacks import ModelCheckpoint

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            middle = torch.nn.Dropout(0.2 if "dropout" in sys.argv else 0)
            self.net = torch.nn.Sequential(torch.nn.Linear(4, 8), middle, torch.nn.Linear(8, 1))

        def training_step(self, batch):
            return self.net(batch).square().mean()

        def configure_optimizers(self):
            optimizer = torch.optim.Adam(self.parameters())
            return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)]

    lightning.seed_everything(0)
    loader, is_resumed = torch.utils.data.DataLoader(torch.randn(12, 4), 4), "resume" in sys.argv
    saver = ModelCheckpoint("saved", "{epoch}", save_top_k=0 if is_resumed else -1, enable_version_counter=False)
    trainer = lightning.Trainer(max_epochs=2, callbacks=saver, logger=False, enable_progress_bar=False)
    trainer.fit(Model(), loader, ckpt_path="saved/epoch=0.ckpt" if is_resumed else None)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "expected"),
    [("", {"verdict": "same", "joined_at": 3}), ("dropout", {"cause": "rng-position", "module": "net.1", "step": 3})],
)
def test_lightning_which_saves_no_generator(project, words, expected):
    project.write(LIGHTNING)
    found = compare(project, f"train.py {words}", f"train.py {words} resume")
    assert {key: found.get(key) for key in expected} == expected, found["text"]
