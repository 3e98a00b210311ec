"""A worker process: runs the calls that arrive on standard input, and ends when that closes."""

import os
import pickle
import queue
import shutil
import signal
import sys
import threading
from typing import IO, Any

import cloudpickle

from ensemble_cli.core.memory import tune_own_process


def _listen(requests: IO[bytes], calls: "queue.Queue[bytes]", scratch: str) -> None:
    """On a thread of its own, so that a killed parent leaves no process behind, even mid-fit."""
    try:
        while True:
            calls.put(pickle.load(requests))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)


def serve(scratch: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when to stop
    tune_own_process()
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # whatever a library prints must not mix with the replies
    calls: queue.Queue[bytes] = queue.Queue()
    threading.Thread(target=_listen, args=(requests, calls, scratch), daemon=True).start()
    reply: tuple[Any, Exception | None]
    while True:
        try:
            function, arguments = pickle.loads(calls.get())
            reply = (function(*arguments), None)
        except Exception as error:
            reply = (None, error)
        cloudpickle.dump(reply, replies, protocol=5)
        replies.flush()
        del reply


if __name__ == "__main__":
    serve(sys.argv[1])
