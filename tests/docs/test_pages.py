"""A page that shows something untrue must fail its test."""

import pytest
from pages import agrees, blocks_of, follow

PAGE = """
```python title="a.py"
print(1.5)
```

```diff title="a.py"
-print(1.5)
+print(2.5)
```

```console
$ python a.py
2.5
```
"""


def test_files_are_saved_and_edited_before_the_commands_run(project):
    assert follow(project, blocks_of(PAGE)) == ["2.5\n"]


@pytest.mark.parametrize(("true", "untrue"), [("\n2.5", "\n1.5"), ("\n2.5", ""), ("-print(1.5)", "-print(0)")])
def test_an_untrue_output_or_edit_fails(project, true, untrue):
    with pytest.raises(AssertionError):
        follow(project, blocks_of(PAGE.replace(true, untrue)))


def test_only_decimals_and_hashes_may_vary():
    assert agrees("step 1: 0.5 a879011e\n", "step 1: 2.5e-08 8e67b5d9\n", varies=True)
    assert not agrees("step 1: 0.5\n", "step 2: 0.5\n", varies=True)
