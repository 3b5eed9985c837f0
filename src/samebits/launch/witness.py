"""A script that says which signals it gets, each as a byte of its output. It answers each byte of input with a zero.

It imports only the standard library.
"""

import os
import signal
import sys

if __name__ == "__main__":
    numbers = [int(number) for number in sys.argv[1].split(",")]
    os.set_blocking(1, False)
    signal.set_wakeup_fd(1)
    for number in numbers:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers)
    while os.read(0, 1):
        os.write(1, b"\0")
