"""Ctrl-C, a kill and a closed terminal end a command alike: tools stop, and cleanups run."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from hwgen.support.processes import signal_all

# Windows has no SIGHUP or SIGTSTP, and only it has SIGBREAK.
_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK", "SIGTSTP")
_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """After a signal, whatever failure follows is an exit with the status that shells give it."""
    received: list[int] = []
    usual_hook = sys.unraisablehook

    def stop(number: int, frame: object) -> None:
        received.append(number)
        signal_all(signal.SIGTERM)
        raise KeyboardInterrupt

    def unraisable(event: Any) -> None:
        # Python prints an interrupt that lands in a finalizer, and carries on.
        if received and event.exc_type is KeyboardInterrupt:
            threading.Timer(0.01, _signal_again, [threading.get_ident(), received[0]]).start()
        else:
            usual_hook(event)

    with ExitStack() as restore:
        for number in _SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) not in (signal.SIG_IGN, None):  # as under nohup
                handler = _pause if number.name == "SIGTSTP" else stop
                restore.callback(signal.signal, number, signal.signal(number, handler))
        sys.unraisablehook = unraisable
        restore.callback(setattr, sys, "unraisablehook", usual_hook)
        try:
            yield
        except BaseException as error:
            # An interrupted import or tool raises errors of its own, which are no news.
            if received and not (isinstance(error, SystemExit) and not error.code):
                raise SystemExit(128 + received[0]) from None
            raise


def _signal_again(thread: int, number: int) -> None:
    if hasattr(signal, "pthread_kill"):  # which also ends a wait
        signal.pthread_kill(thread, number)
    else:
        _thread.interrupt_main(signal.Signals(number))


def _pause(number: int, frame: object) -> None:
    """Ctrl-Z stops the tools too, until the command goes on."""
    signal_all(number)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    signal.signal(number, _pause)
    signal_all(signal.SIGCONT)
