"""Sees to it that a board computes with the image of the folder."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from hwgen.backend.emit.link_plan import LinkPlan
from hwgen.backend.emit.names import image_file
from hwgen.backend.link.session import CoreFault, Session
from hwgen.gateware.memory.passes import digest_of
from hwgen.support.errors import CheckError, InputError
from hwgen.support.progress import Progress

log = logging.getLogger(__name__)
_Result = TypeVar("_Result")


class BoardImage:
    """Does nothing for a design whose weights are in its bitstream."""

    def __init__(self, folder: Path, plan: LinkPlan) -> None:
        self._path = folder / "mem" / image_file(plan.name)
        self._only_in_flash = bool(plan.store and not plan.store.takes_host)
        self._image = b""
        if plan.loads_image:
            self._image = self._path.read_bytes() if self._path.is_file() else b""
            if hashlib.sha256(self._image).hexdigest() != plan.image_sha256:
                raise InputError(
                    f"{self._path} is missing, damaged or of another model. Emit or reload the "
                    "model again."
                )

    def guard(self, session: Session, work: Callable[[], _Result], progress: Progress) -> _Result:
        """What `work` gives, if the board holds the image both before and after it."""
        if not self._image:
            return work()
        if fresh := not self._is_loaded(session):
            self._load(session, progress, "holds no image, or that of another model")
        try:
            return self._vouched(session, work)
        except CoreFault:
            if fresh:
                raise
        self._load(session, progress, "holds a damaged image")
        log.warning("The board's image was damaged, and has been sent again")
        return self._vouched(session, work)

    def _vouched(self, session: Session, work: Callable[[], _Result]) -> _Result:
        with session.undone_on_failure():
            result = work()
            if not self._is_loaded(session):
                raise CheckError(
                    "The board's image changed while it ran, as it does when the board starts "
                    "again from its flash. Run the samples again."
                )
        return result

    def _is_loaded(self, session: Session) -> bool:
        return session.image_digest() == digest_of(self._image)

    def _load(self, session: Session, progress: Progress, cause: str) -> None:
        if self._only_in_flash:
            raise CheckError(f"The board's flash {cause}. Write {self._path} with `make flash`.")
        size = len(self._image)
        session.load_image(self._image, lambda done: progress("Sending the image", done, size))
        if not self._is_loaded(session):
            raise CheckError(
                "The board did not keep the image that it was sent. Check that the design met its "
                "clock, and that the board's file describes its memory."
            )
