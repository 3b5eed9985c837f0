"""Which files count as a library's own cache."""

import pytest

from samebits.base.caches import is_cache


@pytest.mark.parametrize(
    ("working", "variables", "caches", "others"),
    [
        (
            "home/project",
            {},
            ["home/.cache/huggingface/a.arrow", "home/.keras/keras.json", "home/project/__pycache__/a.pyc"],
            ["home/project/cache/a", "home/project/.cache/a", "home/data/a", "home/project/poetry.lock", "home"],
        ),
        ("work", {}, ["tmp/torchinductor_me/a.py"], ["work/torchinductor_notes", "tmp/model.pt"]),
        (
            "work",
            {"HF_HOME": "work/hf", "NUMBA_CACHE_DIR": "scratch", "JAVA_HOME": "java"},
            ["work/hf/hub/a", "scratch/a.nbi"],
            ["work/hf_results/a", "java/a"],
        ),
        ("work", {"HF_HOME": "work", "XDG_CACHE_HOME": ""}, [], ["work/model.pt", "results/model.pt"]),
        ("home/.jobs/1", {}, ["home/.triton/a"], ["home/.jobs/1/model.pt", "home/.jobs/results/model.pt"]),
        ("home", {}, ["home/.cache/torch/a"], ["home/.results/a"]),
    ],
)
def test_is_cache(tmp_path, monkeypatch, working, variables, caches, others):
    (tmp_path / working).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / working)
    for name, folder in {"HOME": "home", **variables}.items():
        monkeypatch.setenv(name, str(tmp_path / folder))
    assert [path for path in caches + others if is_cache(str(tmp_path / path))] == caches
