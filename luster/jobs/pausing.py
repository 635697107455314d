"""A job stands still while the app has replies to write.

It stops itself, between a model's layers. Suspending it from outside could freeze it inside a database
transaction that the app is waiting for, and a shell would take a suspended command for Ctrl-Z.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from luster.replying import replies_waiting

_LOOK_SECONDS = 0.015  # a look costs about 0.2 ms
_NAP_SECONDS = 0.1


class _Pauses:
    def __init__(self) -> None:
        self.next_look = float("inf")  # never, in a process that is not a job
        self.seconds = 0.0
        self.lock = threading.Lock()  # so that threads which wait together are counted once


_pauses = _Pauses()


def give_way(*_: Any) -> None:
    """In a job, wait until no reply is queued. It costs next to nothing, so call it in any long loop."""
    if time.monotonic() < _pauses.next_look:
        return
    with _pauses.lock:
        while replies_waiting():
            began = time.monotonic()
            time.sleep(_NAP_SECONDS)
            _pauses.seconds += time.monotonic() - began
        _pauses.next_look = max(_pauses.next_look, time.monotonic() + _LOOK_SECONDS)


def paused_seconds() -> float:
    return _pauses.seconds


@contextmanager
def giving_way() -> Iterator[None]:
    """Within this, every torch module gives way, in the forward pass and in the backward one."""
    import torch

    def after_module(module: torch.nn.Module, inputs: Any, output: Any) -> None:
        give_way()
        if isinstance(output, torch.Tensor) and output.grad_fn:
            output.register_hook(give_way)

    _pauses.next_look = 0.0
    try:
        with torch.nn.modules.module.register_module_forward_hook(after_module):
            yield
    finally:
        _pauses.next_look = float("inf")
