"""The `samebits_pin` fixture, and `@pytest.mark.deterministic`, which runs a test twice and compares."""

import os
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest
from _pytest.runner import runtestprotocol

# Every run of pytest loads this module, so the rest waits until a test has the marker or the fixture.
if TYPE_CHECKING:
    from samebits.testing._pins.fixture import Pinner
    from samebits.testing._repeats import Repeats

# It is set in the second pytest that an update starts, to try its new pins.
TRIAL_VARIABLE = "SAMEBITS_PIN_TRIAL"
# These are attributes of a report, which it keeps on its way from a worker of pytest-xdist.
UPDATES = "samebits_updates"
_REPEATED = "samebits_repeated"

_REPEATS: "pytest.StashKey[Repeats]" = pytest.StashKey()
_UPDATES: "pytest.StashKey[dict[str, list[str]]]" = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("samebits").addoption(
        "--samebits-update",
        action="store_true",
        help="write the pins of the tests that use samebits_pin, where they are missing or have changed",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "deterministic: run the test twice, and fail unless every op gives the same bits. "
        "Both runs share a process, so a result that depends on PYTHONHASHSEED passes",
    )
    is_worker = hasattr(config, "workerinput")
    if config.option.samebits_update and not is_worker and TRIAL_VARIABLE not in os.environ:
        from samebits.testing._pins.update import Update

        config.pluginmanager.register(Update(config))


@pytest.fixture
def samebits_pin(request: pytest.FixtureRequest) -> "Pinner":
    """`samebits_pin(fn, *args, **kwargs)` runs `fn` in portable mode, and fails unless it agrees with the stored pin.

    The pin holds the weights after each step and what `fn` returns. `pytest --samebits-update` writes it.
    """
    from samebits.testing._pins.fixture import Pinner

    return Pinner(request.node, request.config.option.samebits_update, request.node.stash.setdefault(_UPDATES, {}))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if TRIAL_VARIABLE in os.environ:
        from samebits.testing._pins import trial

        trial.select(items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if updates := item.stash.get(_UPDATES, None):
        vars(report)[UPDATES] = dict(updates)
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    """Run a marked test twice, and report it once: by its first run if that did not pass, and else by its second."""
    if item.get_closest_marker("deterministic") is None:
        return None
    from samebits.testing._repeats import Repeats

    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    with Repeats(item.name) as item.stash[_REPEATS]:
        # Naming the parent as what comes next keeps the fixtures of wider scope alive, though it is no Item.
        parent: Any = item.parent
        first = runtestprotocol(item, log=False, nextitem=parent)
        # A method's second run gets an instance of its own.
        if getattr(item, "cls", None) and vars(item).pop("_instance", None) is not None:
            vars(item).pop("_obj", None)
        second = runtestprotocol(item, log=False, nextitem=nextitem)
    for report in second if all(report.passed for report in first) else first:
        vars(report)[_REPEATED] = True
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """Say what the marked tests that passed have not shown."""
    if any(getattr(report, _REPEATED, False) for report in terminalreporter.stats.get("passed", ())):
        terminalreporter.write_line(
            "samebits: a test marked deterministic runs twice in one process, which cannot show hash order "
            "(the order of a set of strings). To check that too, run `samebits check -m pytest`."
        )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Trace the body of a marked test, and fail its second run unless that agrees with the first."""
    repeats = item.stash.get(_REPEATS, None)
    if repeats is None:
        return (yield)
    with repeats.traced():
        yield
    if report := repeats.failure_report():
        pytest.fail(report, pytrace=False)
    return None
