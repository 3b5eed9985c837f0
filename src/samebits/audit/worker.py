"""The process in which one framework is audited. It sends a line of JSON when it is ready, and one for each op."""

import importlib
import json
import os
import sys
import warnings
from dataclasses import asdict

from samebits.audit.callers.devices import Device, NoSuchDevice
from samebits.audit.callers.lookup import caller_for
from samebits.audit.catalogue import PORTABLE_CATALOGUE
from samebits.audit.examine import Examination
from samebits.audit.messages import Ready, Request
from samebits.base.errors import TooOldError
from samebits.determinism.switch import enable_determinism
from samebits.frameworks.loader import FRAMEWORKS
from samebits.frameworks.minimums import found_too_old


def _shortfall(name: str) -> TooOldError | None:
    """Import a framework, and return the error for its version if that is too old."""
    try:
        importlib.import_module(name)
    except RuntimeError:
        # With determinism on, the import itself is refused.
        if name not in found_too_old:
            raise
        return found_too_old[name]
    return next((each.minimum.shortfall() for each in FRAMEWORKS if each.name == name and each.minimum), None)


def main() -> None:
    """Serve the request in the first argument, and write the answers to the descriptor in the second."""
    request: Request = json.loads(sys.argv[1])
    channel = os.fdopen(int(sys.argv[2]), "w")

    def send(message: object) -> None:
        print(json.dumps(message), file=channel, flush=True)

    warnings.simplefilter("ignore")
    if request["fix"]:
        enable_determinism(portable=request["portable"])
    if error := _shortfall(request["framework"]):
        send(str(error))
        return
    try:
        caller = caller_for(request["framework"], Device(*request["device"]))
    except NoSuchDevice:
        send(None)
        return
    # What the framework cannot be given is known only now that it is loaded.
    unavailable = list(enable_determinism().unavailable) if request["fix"] else []
    send(Ready(version=str(caller.module.__version__), threads=caller.threads(), unavailable=unavailable))
    for name in request["ops"]:
        examination = Examination(PORTABLE_CATALOGUE[name], caller)
        findings = examination.digests_only() if request["digests_only"] else examination.in_full(request["fix"])
        send([asdict(finding) for finding in findings])
