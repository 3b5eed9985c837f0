"""The process in which one framework is audited. It sends a line of JSON when it is ready, and one for each op."""

import json
import os
import sys
import warnings
from dataclasses import asdict

from samebits.audit.callers.caller import NoSuchDevice, caller_for
from samebits.audit.catalogue import CATALOGUE
from samebits.audit.examine import Examination
from samebits.determinism.switch import enable_determinism


def main() -> None:
    job = json.loads(sys.argv[1])
    channel = os.fdopen(job["channel"], "w")

    def send(message: object) -> None:
        print(json.dumps(message), file=channel, flush=True)

    warnings.simplefilter("ignore")
    if job["fix"]:
        enable_determinism()
    try:
        caller = caller_for(job["framework"], *job["device"])
    except NoSuchDevice:
        send(None)
        return
    lost = enable_determinism().unavailable if job["fix"] else ()
    send({"version": str(caller.module.__version__), "threads": caller.threads(), "unavailable": lost})
    for name in job["ops"]:
        examination = Examination(CATALOGUE[name], caller)
        send([asdict(found) for found in (examination.once() if job["once"] else examination.in_full(job["fix"]))])
