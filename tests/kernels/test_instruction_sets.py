import pytest

from samebits.kernels import instruction_sets

X86 = ["baseline", "avx2", "avx512"]


@pytest.mark.parametrize(
    ("value", "available", "chosen"),
    [
        ("", X86, "avx512"),
        ("AVX2", X86, "avx2"),
        ("baseline", X86, "baseline"),
        ("avx512", X86[:2], "avx2"),
        ("avx2", X86[:1], "baseline"),
    ],
)
def test_the_variable_is_a_cap(monkeypatch, value, available, chosen):
    monkeypatch.setenv(instruction_sets.VARIABLE, value)
    assert instruction_sets.chosen_from(available) == chosen


def test_it_can_name_every_set_of_this_cpu():
    assert set(instruction_sets.available()) <= set(instruction_sets.NAMES)


def test_it_is_applied_as_the_native_module_loads_and_no_sooner(project):
    project.write("""
        import sys, samebits
        print("samebits.kernels._native" in sys.modules)
        sys.setprofile(lambda frame, event, result: frame.f_code.co_name == "chosen_from" and print(result or ""))
        from samebits.kernels._native import hash_memory
    """)
    project.environment[instruction_sets.VARIABLE] = "baseline"
    words = project.call("python", "train.py").out.split()
    assert (words[0], words[-1]) == ("False", "baseline")


def test_a_bad_value_is_an_error(project):
    message = "SAMEBITS_INSTRUCTION_SET must be baseline, avx2 or avx512, but it is 'sse'"
    project.environment[instruction_sets.VARIABLE] = "sse"
    assert f"ValueError: {message}" in project.call("python", "-c", "import samebits.ops").err
    finished = project.samebits("check", "train.py")
    assert (finished.code, finished.err) == (2, f"samebits: {message}\n")
