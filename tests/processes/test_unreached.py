import pytest

from samebits.processes import unreached


@pytest.mark.parametrize(
    ("command", "how"),
    [
        ("python -S train.py", "with -S"),
        ("cd x && /usr/bin/python3.11 -u -X dev -OS train.py", "with -S"),
        ("env -i PATH=/bin python train.py", "by env -i"),
        ("/usr/bin/env - ./train.py", "by env -i"),
        ("sudo -u me python3 train.py", "by sudo without -E"),
        ("srun -n 2 --export=NONE torchrun train.py", "by srun --export without ALL"),
        ("ssh node 'python train.py'", "by ssh"),
        ("docker run --rm image python train.py", "in a container"),
        ("python train.py -S", None),
        ("python -m pip -S", None),
        ("python -Wignore::SyntaxWarning train.py", None),
        ("env -i ls; python train.py", None),
        ("env A=1 python train.py -i x.py", None),
        ("sudo apt install python3-dev", None),
        ("sudo -E python train.py", None),
        ("srun --export=ALL,A=1 python train.py", None),
        ('env -i SAMEBITS_PLAN="$SAMEBITS_PLAN" python train.py', None),
    ],
)
def test_a_shells_command(command, how):
    assert unreached.in_command(["bash", "-c", command]) == [f"a Python process that is started {how}"] * bool(how)


def test_a_shell_script_is_read_but_not_its_comments_nor_a_python_scripts_arguments(tmp_path):
    script = tmp_path / "launch"
    script.write_text("#!/usr/bin/env bash\n# python -S is faster\nenv -i A=1 \\\n  python train.py\n")
    for words in ([str(script)], ["bash", "-e", str(script)]):
        assert unreached.in_command(words) == ["a Python process that is started by env -i"]
    assert unreached.in_command(["python", "-u", "train.py", "ssh node python"]) == []
    assert unreached.in_command(["python", "-u", "-S", "train.py"]) == ["a Python process that is started with -S"]
