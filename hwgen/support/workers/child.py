"""The program of a `Process`: answers calls until its input ends."""

import logging
import os
import pickle
import queue
import re
import shutil
import signal
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, BinaryIO

import psutil

from hwgen.support.errors import HwgenError
from hwgen.support.plugins import load_plugin
from hwgen.support.workers.parcel import Parcel
from hwgen.support.workers.process import Reply


class _Server:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._plugins: list[Path] = []
        self._log = BufferingHandler(sys.maxsize)
        logging.getLogger("hwgen").addHandler(self._log)

    def answer(self, parcel: Parcel | None, request: bytes) -> Reply:
        value = failure = None
        try:
            if parcel:
                self._plugins = [self._root / plugin.place for plugin in parcel.plugins]
                parcel.unpack(self._root)
            for plugin in self._plugins:
                load_plugin(plugin)
            function, arguments = pickle.loads(request)
            value = function(self._root, *arguments)
        except HwgenError as error:
            failure = type(error)(self._as_given(str(error)))
        except Exception as error:
            cause = f"hwgen failed unexpectedly ({type(error).__name__}: {error})."
            failure = HwgenError(self._as_given(cause))
            failure.add_note(traceback.format_exc())
        warnings = dict.fromkeys(self._as_given(line.getMessage()) for line in self._log.buffer)
        self._log.flush()
        return Reply(value, failure, tuple(warnings))

    def _as_given(self, message: str) -> str:
        """With the user's paths in place of those of their copies."""
        on_a_drive = re.escape(str(self._root)) + r"\\(\w)(?=\\)"
        return re.sub(on_a_drive, r"\1:", message).replace(str(self._root), "")


def _listen(requests: BinaryIO, calls: queue.SimpleQueue, main_thread: int) -> None:
    try:
        while True:
            calls.put(pickle.load(requests))
    finally:
        if not hasattr(os, "killpg"):  # Windows has no process groups to signal
            for tool in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    tool.kill()
            os._exit(0)
        signal.pthread_kill(main_thread, signal.SIGINT)


def _interrupt(number: int, frame: object) -> None:
    """Only once, so that cleanups run undisturbed."""
    _on_stop(signal.SIG_IGN)
    raise KeyboardInterrupt


def _on_stop(handler: Any) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)


def main() -> None:
    folder = Path(sys.argv[1])
    # What a plug-in or a tool prints or reads must not get into the pipes.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    _on_stop(_interrupt)
    tempfile.tempdir = str(folder)
    server, calls = _Server(folder / "files"), queue.SimpleQueue[tuple[Parcel | None, bytes]]()
    try:
        listening = (requests, calls, threading.get_ident())
        threading.Thread(target=_listen, args=listening, daemon=True).start()
        while True:
            pickle.dump(server.answer(*calls.get()), replies)
            replies.flush()
    except (KeyboardInterrupt, BrokenPipeError):
        # The parent may have been killed, and then nobody else cleans up.
        _on_stop(signal.SIG_IGN)
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)
