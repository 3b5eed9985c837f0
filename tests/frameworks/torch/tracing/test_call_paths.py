import sys

from samebits.base.user_line import user_calls
from samebits.frameworks.torch.tracing.call_paths import call_path


def both():
    """The calls that the frames have kept, and those that a walk over all of them finds."""
    return call_path(sys._getframe(1)).calls, user_calls(sys._getframe(1))


def forever():
    while True:
        yield (lambda: both())()


def test_what_the_frames_keep_is_true_as_their_callers_move_on():
    def inner():
        first = both()
        return [first, both()]

    shared = forever()
    found = inner()
    found += inner()
    found.append(next(shared))
    found.append((lambda: next(shared))())
    assert all(kept == walked for kept, walked in found)
    assert len(set(found)) == 6


def test_a_debugger_that_starts_later_works_and_keeps_its_frames():
    lines, before = [], sys.gettrace()

    def debugger(frame, event, _):
        lines.extend([frame.f_lineno] if frame.f_code is stepped.__code__ and event == "line" else [])
        return debugger

    def stepped():
        kept, walked = both()
        return kept == walked

    both()
    sys.settrace(debugger)
    try:
        agrees = stepped()
    finally:
        sys.settrace(before)
    assert agrees
    assert len(lines) == 2
