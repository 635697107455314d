"""Ctrl-C, for every program: a KeyboardInterrupt that is safe to raise, and one line for its traceback."""

import atexit
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from traceback import walk_stack
from types import FrameType, TracebackType
from typing import NoReturn

INTERRUPTED = 130  # what a shell reports for Ctrl-C
_POLL_SECONDS = 0.01
_put_off = threading.Event()


def handle_interrupts() -> None:
    """A program that ignores Ctrl-C, or has a handler of its own, is left as it is."""
    if threading.current_thread() is not threading.main_thread():
        return
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return
    report_uncaught, report_dropped = sys.excepthook, sys.unraisablehook

    def uncaught(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if kind is KeyboardInterrupt:
            say_interrupted()
        else:
            report_uncaught(kind, error, trace)

    def dropped(unraisable: "sys.UnraisableHookArgs") -> None:
        if unraisable.exc_type is KeyboardInterrupt:  # it struck a finaliser, or a callback from C
            _interrupt_later()
        else:
            report_dropped(unraisable)

    sys.excepthook, sys.unraisablehook = uncaught, dropped
    signal.signal(signal.SIGINT, _interrupt)


def say_interrupted() -> None:
    print("\nInterrupted.", file=sys.stderr, flush=True)


def end_process(code: int) -> NoReturn:
    """Unlike `sys.exit`, it waits for no thread, such as a download's, and is safe with one inside torch."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    atexit._run_exitfuncs()  # these end child processes and delete temporary folders
    with suppress(BrokenPipeError):
        sys.stdout.flush()
    os._exit(code)


def _interrupt(number: int, frame: FrameType | None) -> None:
    """It lets an import finish: torch aborts if one is cut short, and others call it a broken install."""
    if _put_off.is_set() or not _must_wait(frame):  # a second press does not wait
        _put_off.clear()
        raise KeyboardInterrupt
    os.write(2, b"\nFinishing an import. Press Ctrl-C again to stop at once.")  # print may be under way
    _interrupt_later()


def _interrupt_later() -> None:
    main = threading.get_ident()

    def wait() -> None:
        while _must_wait(sys._current_frames().get(main)):
            time.sleep(_POLL_SECONDS)
        if _put_off.is_set():
            os.kill(os.getpid(), signal.SIGINT)

    if threading.main_thread().is_alive():  # or else the program is already ending
        _put_off.set()
        threading.Thread(target=wait, daemon=True).start()


def _must_wait(frame: FrameType | None) -> bool:
    codes = (caller.f_code for caller, _ in walk_stack(frame)) if frame else ()
    return any(code.co_name == "_find_and_load" or code.co_filename == __file__ for code in codes)
