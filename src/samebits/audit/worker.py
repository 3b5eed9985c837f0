"""The process in which one framework is audited. It sends a line of JSON when it is ready, and one for each op."""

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
from samebits.determinism.switch import enable_determinism


def main() -> None:
    """Serve the request in the first argument, and write the answers to the descriptor in the second."""
    request: Request = json.loads(sys.argv[1])
    channel = os.fdopen(int(sys.argv[2]), "w")

    def send(message: object) -> None:
        print(json.dumps(message), file=channel, flush=True)

    warnings.simplefilter("ignore")
    if request["fix"]:
        enable_determinism(portable=request["portable"])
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
