"""Polars, without its side effect: once imported, it keeps Ctrl-C from ending a blocking call."""

import signal

import polars as pl

__all__ = ["pl"]

if hasattr(signal, "siginterrupt"):
    signal.siginterrupt(signal.SIGINT, True)
