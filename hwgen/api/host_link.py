"""The public driver: a user's arrays to a board, and the board's outputs back."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from hwgen.backend.accuracy import top1_accuracy
from hwgen.backend.emit.link_plan import LinkPlan, LinkPort
from hwgen.backend.emit.names import model_file
from hwgen.backend.link.image import BoardImage
from hwgen.backend.link.lines import open_line
from hwgen.backend.link.session import Session
from hwgen.backend.results import BoardRun
from hwgen.graph.file import load_graph
from hwgen.graph.loops import Carried
from hwgen.integer.detecting import detected
from hwgen.integer.file import load_program
from hwgen.integer.golden import batch_size, execute
from hwgen.integer.host import decode_outputs, encode_inputs
from hwgen.quant.pixels import checked_samples
from hwgen.steps.options.reading import resolve
from hwgen.support.errors import CheckError, InputError
from hwgen.support.option_tables import CsvOptions, ImageOptions
from hwgen.support.options import Data, FilePath, SimOptions
from hwgen.support.outputs import check_save, save_outputs
from hwgen.support.progress import Progress, no_progress

log = logging.getLogger(__name__)


class HostLink:
    """A connection to a board that holds the design in `directory`.

    `port` names a serial port, or an SPI bus such as /dev/spidev0.0. `timeout` is how many seconds
    the board may stay silent.
    """

    def __init__(self, directory: FilePath, port: FilePath, *, timeout: float = 2.0) -> None:
        if not timeout > 0:
            raise InputError(f"The timeout must be more than 0 seconds, not {timeout}.")
        self._plan = LinkPlan.load(Path(directory))
        model = Path(directory, model_file(self._plan.name))
        self._program, self._graph = load_program(model), load_graph(model)
        self._carried, self._image = Carried(), BoardImage(Path(directory), self._plan)
        self._port, self._is_open = os.fspath(port), True
        self._line = open_line(self._port, self._plan)
        self._session = Session(self._line, self._port, self._plan, timeout)
        try:
            with self._connected():
                self._session.connect()
        except BaseException:
            self.close()
            raise

    def run(
        self,
        data: Data,
        *,
        samples: int | None = None,
        check: bool = True,
        accept_scale: bool = False,
        images: ImageOptions | None = None,
        csv: CsvOptions | None = None,
        save: FilePath | None = None,
        force: bool | None = False,
        progress: Progress = no_progress,
    ) -> BoardRun:
        """The board's outputs. With `check`, one that is not the golden model's is `CheckError`."""
        program = self._program
        check_save(save, [data], force)
        reading = {"data": data, "accept_scale": accept_scale, "images": images, "csv": csv}
        dataset = checked_samples(resolve(reading, SimOptions).get("data"), self._graph)
        if samples is not None:
            if samples < 1:
                raise InputError(f"The number of samples must be at least 1, not {samples}.")
            if samples > len(dataset):
                log.warning("The data has only %d samples; sending those", len(dataset))
            dataset = dataset.head(samples)
        retries = self._session.retries
        cycles: list[int] = []
        parts, comparison = [], _Comparison()

        def report(done: int) -> None:
            progress("Running on the board", len(cycles) + done, len(dataset))

        # A batch counts whole or not at all, so the golden model stays in step with the board.
        for batch in dataset.batches(batch_size(program)):
            report(0)
            inputs = encode_inputs(program, batch.inputs)
            exchange = partial(self._exchange, inputs, len(batch), report)
            with self._connected():
                codes, counts = self._image.guard(self._session, exchange, progress)
            cycles += counts
            if check or program.carries_state:
                golden = execute(program, inputs, carried=self._carried)
            if check:
                for port in program.outputs:
                    first = len(cycles) - len(batch)
                    comparison.add(port.name, first, golden[port.value], codes[port.value])
            parts.append(decode_outputs(program, codes))
        comparison.conclude(len(dataset))
        arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        arrays = detected(program.epilogue, arrays)
        save_outputs(arrays, save, force)
        # The count stops whenever the core waits for a chunk, though its stages work on.
        exact = all(port.chunks == 1 for port in self._plan.inputs + self._plan.outputs)
        return BoardRun(
            outputs=arrays,
            samples=len(dataset),
            accuracy=top1_accuracy(arrays, dataset.labels),
            retries=self._session.retries - retries,
            cycles=np.array(cycles) if exact else None,
            cycles_exact=exact,
        )

    def clear_state(self) -> None:
        """Start a new stream. Without this, the samples of each `run` go on from the last."""
        self._session.clear_state()
        self._carried = Carried()

    def close(self) -> None:
        self._is_open = False
        self._line.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _exchange(
        self, inputs: Mapping[str, np.ndarray], samples: int, progress: Callable[[int], None]
    ) -> tuple[dict[str, np.ndarray], list[int]]:
        ports = self._plan.inputs
        frames = [[_pack(port, inputs[port.value][n]) for port in ports] for n in range(samples)]
        results = self._session.transfer(frames, progress)
        return {
            port.value: np.stack([_unpack(port, frame[index]) for frame, _ in results]).reshape(
                samples, *self._program.values[port.value].shape
            )
            for index, port in enumerate(self._plan.outputs)
        }, [cycles for _, cycles in results]

    @contextmanager
    def _connected(self) -> Iterator[None]:
        if not self._is_open:
            raise InputError("This HostLink is closed. Make a new one.")
        try:
            yield
        except OSError as error:
            raise CheckError(
                f"The connection to {self._port} broke ({error}). Check that the board is "
                "still plugged in, and that no other program has the port open."
            ) from error


@dataclass
class _Comparison:
    mismatches: int = 0
    first: str = ""

    def add(self, name: str, first_sample: int, expected: np.ndarray, actual: np.ndarray) -> None:
        wrong = np.argwhere(expected != actual)
        self.mismatches += len(wrong)
        if len(wrong) and not self.first:
            sample, *position = where = tuple(map(int, wrong[0]))
            self.first = (
                f"output {name!r} of sample {first_sample + sample} at position {tuple(position)}: "
                f"expected {expected[where]}, actual {actual[where]}"
            )

    def conclude(self, samples: int) -> None:
        if self.mismatches:
            raise CheckError(
                f"The board differs from the golden model: {self.mismatches:,} mismatches in "
                f"{samples:,} samples. The first is in {self.first}.\n"
                "The link's checksums held, so the core computed this. Check that the design "
                "passes `hwgen sim` and met its clock."
            )


def _pack(port: LinkPort, codes: np.ndarray) -> bytes:
    lanes = port.layout.arrange(codes[np.newaxis]).astype("<i8").reshape(-1, 1)
    return lanes.view(np.uint8)[:, : port.lane_bytes].tobytes()


def _unpack(port: LinkPort, frame: bytes) -> np.ndarray:
    layout, size = port.layout, port.lane_bytes
    lanes = [
        int.from_bytes(frame[start : start + size], "little", signed=port.signed)
        for start in range(0, layout.beats * layout.lanes * size, size)
    ]
    return np.array(lanes, np.int64).reshape(layout.rows, -1)[:, : layout.row]
