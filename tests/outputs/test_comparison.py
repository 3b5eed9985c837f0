"""What is bookkeeping and what is a result, in outputs that are made up here."""

import calendar
import gzip
import io
import pickle
import sqlite3
import tarfile
import time
import zipfile
from contextlib import closing
from dataclasses import replace

import joblib
import numpy as np
import pytest

from samebits.outputs import texts
from samebits.outputs.comparison import Rules, compare
from samebits.outputs.masks import Masker
from samebits.outputs.output import Circumstances, Kind, Output, Outputs

NOON = calendar.timegm((2026, 3, 7, 12, 0, 0))
UUIDS = "3f2a9c1e5b7d4e80a6c4d2f1b0e9a877", "91b04c6d2e8f4a13b5c7d9e0f1a2b3c4"
RUNS = [
    Circumstances(
        [(NOON + 70 * n, NOON + 70 * n + 60)], [(500.0 + 70 * n, 560.0 + 70 * n)], [], {4000 + n}, {name}, {uuid}
    )
    for n, (name, uuid) in enumerate(zip(("k2_x9abq", "0pl3mzz7"), UUIDS, strict=True))
]


def outputs(run, files):
    items = []
    for name, content in files.items():
        data = content.encode() if isinstance(content, str) else content
        items.append(Output(Kind.FILE, name, data.hex(), content=data))
    return Outputs(items, RUNS[run])


def results(first, second, ignore=()):
    """The differences that not even a label excuses, between two contents or two sets of files."""
    sides = [
        outputs(run, side if isinstance(side, dict) else {"out": side}) for run, side in enumerate((first, second))
    ]
    return [found for found in compare(*sides, Rules("/work", ignore)).differences if not found.mismatch.claim]


def agree_when_saved(first, second):
    sides = [outputs(run, {"out": side}) for run, side in enumerate((first, second))]
    a, b = (texts.masked_digests(side.items[0], side, Masker(side.circumstances)) for side in sides)
    return bool(set(a) & set(b))


def dated(form):
    return tuple(time.strftime(form, time.gmtime(NOON + seconds)) for seconds in (5, 81))


BOOKKEEPING = [
    ("a log with a stray \x01 byte took 1.52s", "a log with a stray \x01 byte took 1.61s"),
    dated("%Y-%m-%d %H:%M:%S,123 INFO loss 0.25"),
    dated("[%m/%d/%Y %H:%M:%S] saved to runs/%Y%m%d-%H%M%S"),
    dated("%a %b %e %H:%M:%S %Y: runs/%b%d_%H-%M-%S_host"),
    dated("%H:%M:%S | %Y-%m-%dT%H:%M:%S.500000Z,0.25"),
    (f"at {NOON + 3}.25 or {NOON}123", f"at {NOON + 77}.5 or {NOON + 80}456"),
    ("start 512.123456789", "start 583.987654321"),
    ("4000 is done", "4001 is done"),
    ("/tmp/tmpk2_x9abq/model", "/tmp/tmp0pl3mzz7/model"),
    ("3f2a9c1e-5b7d-4e80-a6c4-d2f1b0e9a877 exp_3f2a9c1e", "91b04c6d-2e8f-4a13-b5c7-d9e0f1a2b3c4 exp_91b04c6d"),
    ('{"run_id": "brave-owl", "loss": 0.5}', '{"run_id": "calm-fox", "loss": 0.5}'),
    ("<Net object at 0x7f3a2c1d9e80> Thread-3", "<Net object at 0x7f11aa0b2c40> Thread-4"),
    ("epoch 1 loss 0.5 (1.2s, 340 it/s, 512 MiB)", "epoch 1 loss 0.5 (987ms, 1.1 s/it, 1.1 GiB)"),
    ("Epoch 3 took 1.25, acc 0.9", "Epoch 3 took 1.5, acc 0.9"),
    ("Time for epoch 2: 0.41", "Time for epoch 2: 0.5"),
    ("elapsed 0:00:01.25 ETA 2m 3s, 12,000 tokens/s", "elapsed 0:00:02.5 ETA 58s, 9,100 tokens/s"),
    (
        "{'train_runtime': '0.41', 'train_steps_per_second': 9.7}",
        "{'train_runtime': '0.6', 'train_steps_per_second': 6}",
    ),
    (
        "epoch,loss,epoch_time,acc\n0,0.5,1.25,0.9\n1,0.4,1.5,0.9",
        "epoch,loss,epoch_time,acc\n0,0.5,1.3,0.9\n1,0.4,2,0.9",
    ),
    ("   fit_time  score\n0    0.0125    0.9", "   fit_time  score\n0  0.125  0.9"),
    ('{"times": [0.1, 0.25], "loss": [1, 2]}', '{"times": [0.3, 0.5], "loss": [1, 2]}'),
    ('{\n "times": [\n  0.1,\n  0.2\n ]\n}', '{\n "times": [\n  0.3,\n  0.5\n ]\n}'),
    tuple(f"fit_times = {[[n / 7] * 50] * 2}, ms: [np.float64({n}e-3), np.float64({n}.5)]" for n in (1, 2)),
    tuple(f"Epoch 2/2 ━━━━━━━━━━ 10/10 0:00:00 • {n}.5it/s v_num: {n}.000\nloss 1" for n in (1, 2)),
    tuple(f'"shared_object_id": 14029844761716{n}, "date_saved": "{dated("%Y-%m-%d@%H:%M:%S")[n]}"' for n in (0, 1)),
    tuple(f"""params,std_fit_time,rank\n"{{'C': 1, 'gamma': 2}}",0.{n},1""" for n in (1, 2)),
    tuple(repr({"PYTHONHASHSEED": f"{n}", "SAMEBITS_PLAN": f'{{"key": {n}}}'}) for n in (1, 2)),
    ("Peak memory (MB): 512.5", "Peak memory (MB): 530"),
    (
        "\r  0%|  | 0/2 [00:00<?, ?it/s]\r100%|██| 2/2 [00:00<00:00, 9.1it/s]\nloss 1",
        "\r  0%|  | 0/2 [00:00<?, ?it/s]\r 50%|█ | 1/2 [00:01<00:01, 1.1s/it]"
        "\r100%|██| 2/2 [00:02<00:00, 1.0s/it]\nloss 1",
    ),
    ("1/4 ━━ 1s 400ms/step - loss: 2\b\b\r4/4 ━━ 0s 9ms/step - loss: 1", "4/4 ━━ 1s 12ms/step - loss: 1"),
]
RESULTS = [
    ("accuracy 0.91", "accuracy 0.92"),
    ("time 1.2 loss 0.5", "time 1.3 loss 0.6"),
    ("took 1.2 0.91", "took 1.3 0.92"),
    ("error rate 0.1, time step 3", "error rate 0.2, time step 3"),
    ("time_series [1.5, 2]", "time_series [1.6, 2]"),
    ("time [1.5, 2] 7", "time [1.6, 2] 8"),
    ("Starting training process\nFinal accuracy 0.6", "Starting training process\nFinal accuracy 0.2"),
    ("min 0.1 max 0.5 min 0.2", "min 0.1 max 0.6 min 0.2"),
    ("w 0.5 h = 2", "w 0.6 h = 2"),
    ("weights " + "ab" * 32, "weights " + "cd" * 32),
    ("sampled 2019-05-01 12:00:05", "sampled 2021-07-02 12:01:21"),
    ("value 0x7f3a2c1d9e80", "value 0x7f11aa0b2c40"),
    ("picked 4000", "picked 17"),
    ("sample id 17", "sample id 18"),
    (dated("%Y-%m-%d %H:%M:%S,17")[0], dated("%Y-%m-%d %H:%M:%S,18")[1]),
    ("epoch,time,loss\n0,1.25,0.5", "epoch,time,loss\n0,1.3,0.6"),
    ("   fit_time  score\n0    0.0125    0.9", "   fit_time  score\n0    0.0135    0.8"),
    ("a\nb", "b\na"),
    ("a", "a\n"),
    ("|   *    |", "|     *  |"),
    ("0.0", "-0.0"),
    ("\r100%|██| 2/2 [00:00<00:00, 9.1it/s]loss 1", "\r100%|██| 2/2 [00:00<00:00, 9.5it/s]loss 2"),
    ("best 1\rdone", "best 2\rdone"),
]


@pytest.mark.parametrize(("first", "second"), BOOKKEEPING)
def test_bookkeeping_is_set_aside_but_not_a_result_beside_it(first, second):
    assert not results(first + "\n", second + "\n")
    assert agree_when_saved(first + "\n", second + "\n")
    assert results(first + " score 1\n", second + " score 2\n")
    assert not agree_when_saved(first + " score 1\n", second + " score 2\n")


@pytest.mark.parametrize(("first", "second"), RESULTS)
def test_a_result_differs(first, second):
    assert results(first + "\n", second + "\n")
    assert not agree_when_saved(first + "\n", second + "\n")


def test_dates_are_known_in_local_time(monkeypatch):
    monkeypatch.setenv("TZ", "XXX-5:30")
    time.tzset()
    try:
        assert not results("2026-03-07 17:30:05 go\n", "2026-03-07 17:31:21 go\n")
    finally:
        monkeypatch.undo()
        time.tzset()


def written_by(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def as_zip(run, report):
    def write(file):
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo("report", (2026, 3, 7, 12, run, 0)), repr(report))

    return written_by(write)


def as_tar(run, report):
    def write(file):
        with tarfile.open(fileobj=file, mode="w:gz") as archive:
            member = tarfile.TarInfo("report")
            member.size, member.mtime = len(data := pickle.dumps(report)), run
            archive.addfile(member, io.BytesIO(data))

    return written_by(write)


def as_database(run, report):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE trials (fit_time, score)")
        database.execute("INSERT INTO trials VALUES (?, ?)", [float(report[key][0]) for key in ("fit_time", "score")])
        return database.serialize()


class Fitted:
    def __init__(self, report):
        vars(self).update(report, scale=np.float64(2), counts=np.arange(3), labels={"a"})


PACKERS = {
    "zip": as_zip,
    "tar": as_tar,
    "gzip": lambda run, report: gzip.compress(repr(report).encode(), mtime=run),
    "npz": lambda run, report: written_by(lambda file: np.savez_compressed(file, **report)),
    "joblib": lambda run, report: written_by(lambda file: joblib.dump(Fitted(report), file)),
    **{f"pickle {n}": lambda run, report, n=n: pickle.dumps([Fitted(report)], n) for n in (3, 4, 5)},
    **({"sqlite": as_database} if hasattr(sqlite3.Connection, "serialize") else {}),
}


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_packed_files_are_looked_into(pack):
    def report(seconds, score):
        return {"fit_time": np.array([seconds]), "score": np.array([score])}

    first = pack(0, report(0.25, 0.5))
    assert not results(first, pack(1, report(0.75, 0.5)))
    assert results(first, pack(1, report(0.75, 0.625)))
    assert results(first, first[: len(first) // 3])


def test_a_pickle_is_read_without_running_it(tmp_path):
    class Eager:
        def __init__(self, name):
            self.name = name

        def __reduce__(self):
            return open, (str(tmp_path / self.name), "w")

    assert results(pickle.dumps(Eager("a")), pickle.dumps(Eager("b")))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("logs/version_0/m.csv", "logs/version_1/m.csv", True),
        ("runs/exp/m.csv", "runs/exp2/m.csv", True),
        ("last.ckpt", "last-v1.ckpt", True),
        ("runs/x7k2p9qa/m.csv", "runs/mm3b8ze1/m.csv", True),
        ("/tmp/tmpk2_x9abq/m.csv", "/tmp/tmp0pl3mzz7/m.csv", True),
        (f"events.out.tfevents.{NOON + 1}.vm.4000.0", f"events.out.tfevents.{NOON + 72}.vm.4001.0", True),
        (*dated("out/%Y-%m-%d/%H-%M-%S/m.csv"), True),
        ("model_0.91.pt", "model_0.93.pt", False),
        ("sorted/cat/1.png", "sorted/dog/1.png", False),
        ("best_7.pt", "best_3.pt", False),
    ],
)
def test_files_are_paired_across_names(first, second, is_same):
    assert (not results({first: "1\n", "log": f"at {first}\n"}, {second: "1\n", "log": f"at {second}\n"})) == is_same
    assert results({first: "1\n"}, {second: "2\n"})


def test_moving_a_file_between_folders_that_both_runs_use_is_a_result():
    both = {"cluster_0/a": "", "cluster_1/b": ""}
    assert results(both | {"cluster_0/c": ""}, both | {"cluster_1/c": ""})


@pytest.mark.parametrize(
    "pattern", ["logs", "logs/", "./logs/é 1", "*.txt", "/work/logs/*", "a [1].txt".replace("[", "[[]")]
)
def test_ignore_takes_names_folders_and_globs(pattern):
    first, second = ({"logs/é 1/a [1].txt": text, "model": text} for text in "12")
    assert [found.output.name for found in results(first, second, [pattern])] == ["model"]
    assert len(results(first, second, ["work", "log"])) == 2


def test_a_file_too_large_to_keep_is_compared_by_its_hash():
    first, second = outputs(0, {"out": "took 1s\n"}), outputs(1, {"out": "took 2s\n"})
    first.items[0] = replace(first.items[0], content=None)
    assert compare(first, second, Rules("/work")).differences[0].mismatch.is_final


def test_a_last_line_that_looks_like_progress_is_a_result():
    assert results("fold 2/3\rfold 3/3 accuracy 0.5\r", "fold 2/3\rfold 3/3 accuracy 0.6\r")


def test_a_file_that_only_the_second_run_writes_is_a_result_unless_it_is_a_backup():
    assert results({"last.pt": "1"}, {"last.pt": "1", "best.pt": "1"})
    assert not results({"last.pt": "1"}, {"last.pt": "1", "last.pt.bak": "1"})


def test_tensorboards_events_are_looked_into():
    pytest.importorskip("tensorboard")
    from tensorboard.compat.proto import event_pb2, summary_pb2

    def events(run, loss):
        values = [("loss", loss), ("train/train_runtime", 1 + run)][:: 1 if run else -1]
        records = [
            event_pb2.Event(wall_time=NOON + 70 * run, file_version="brain.Event:2"),
            event_pb2.Event(
                wall_time=NOON + 70 * run + 0.5,
                summary=summary_pb2.Summary(value=[{"tag": tag, "simple_value": x} for tag, x in values]),
            ),
        ]
        framed = (record.SerializeToString() for record in records)
        return b"".join(len(data).to_bytes(8, "little") + bytes(4) + data + bytes(4) for data in framed)

    assert not results(events(0, 0.5), events(1, 0.5))
    assert results(events(0, 0.5), events(1, 0.25))
