"""Every way of reading a clock is noted and replayed, and the script cannot tell."""

READINGS = """
import copy, dataclasses, os, pathlib, pickle, time
from datetime import date, datetime, timezone
import numpy as np
import samebits

class Moment(datetime):
    pass

@dataclasses.dataclass
class Run:
    began: datetime = dataclasses.field(default_factory=datetime.now)

assert type(datetime.now()) is datetime and type(Moment.now()) is Moment and type(datetime.today()) is datetime
assert type(date.today()) is date and datetime.now(tz=timezone.utc).tzinfo is timezone.utc
assert abs((datetime.utcnow() - datetime.now(timezone.utc).replace(tzinfo=None)).total_seconds()) < 60
assert pickle.loads(pickle.dumps(datetime.now)) == copy.deepcopy(datetime.now) == datetime.now
assert b"samebits" not in pickle.dumps([datetime.now, datetime.now()])
assert time.gmtime(0).tm_year == 1970 and time.strftime("%Y", time.gmtime(0)) == "1970"

started = time.perf_counter()
os.makedirs(f"runs/{datetime.now():%H%M%S%f}")
folder = pathlib.Path(f"runs/{time.time_ns()}")
assert not folder.exists()
folder.mkdir()
readings = [
    datetime.now(), datetime.utcnow(), datetime.today(), date.today(), Moment.now(timezone.utc), Run().began,
    time.strftime("%c"), time.localtime(), time.gmtime(None), time.ctime(), time.asctime(), time.process_time_ns(),
    time.thread_time(), time.clock_gettime(time.CLOCK_MONOTONIC), time.clock_gettime_ns(time.CLOCK_REALTIME)]
with open("readings", "a") as file:
    print(readings, file=file)
noise = datetime.now().timestamp()  # here
if time.perf_counter() - started > 1000:
    print("slow")
samebits.watch("w", np.float64(noise))
"""


def test_reruns_get_the_first_runs_dates_and_only_the_reading_that_mattered_is_blamed(project):
    line = project.write(READINGS)
    finished = project.check()
    assert finished.blame == ("clock-or-pid", line), finished.out
    first, second, replayed, *_ = (project.folder / "readings").read_text().splitlines()
    assert first == replayed != second
