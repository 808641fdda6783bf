"""Class numbers for class names."""

import logging
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from hwgen.data.quoting import listed, quoted
from hwgen.graph.data_record import Expected
from hwgen.support.errors import InputError

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Classes:
    """Each name's number in the data, and all names in the model's order, where they are known."""

    numbers: dict[str, int]
    names: tuple[str, ...] = ()


def plain_name(name: str) -> str:
    """The same for names that differ only in case, spacing or how an accent is stored."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def number_classes(
    names: Sequence[str],
    given: Sequence[str] | None,
    expected: Expected,
    origin: object,
    table: str,
) -> Classes | None:
    """Numbers for the sorted `names`, or None if the data is to have no labels.

    They come from the classes `given` in `table`, or those that the model knows, or their order.
    """
    if given is not None:
        advice = f"classes in [{table}] lacks. List every class there"
        return _by_name(names, given, origin, advice) if given else None
    known = expected.classes
    are_known = _places(known).keys() >= set(map(plain_name, names))
    if not are_known and _are_numbers(names):
        return Classes({name: int(name) for name in names})
    if known and (are_known or not expected.for_calibration):
        advice = f"the model lacks: it has {listed(known)}. Rename it, or set classes in [{table}]"
        return _by_name(names, known, origin, advice)
    count = expected.class_count
    if count and len(names) != count:
        if expected.for_calibration:
            return None
        raise InputError(
            f"{origin} has the classes {listed(names)}, but the model has {count}, so their "
            f"numbers are unknown. List all {count} as classes in [{table}], in the order of the "
            "model's outputs, or set classes = [] to run without labels."
        )
    if table == "csv":  # for folders, every training library counts this way
        _log.warning(
            "The %d class names in %s are numbered alphabetically: %s. Set classes in [csv].",
            *(len(names), origin, listed(names)),
        )
    return Classes({name: n for n, name in enumerate(names)}, tuple(names) if count else ())


def disputed_orders(names: Collection[str], expected: Expected) -> tuple[list[str], ...]:
    """All classes sorted as text and as numbers, if that changes the place of one of `names`."""
    known = _places(expected.classes)
    if not expected.class_count or not _are_numbers(names) or known.keys() >= set(names):
        return ()
    if known and not any(map(str.isdecimal, known)):  # trained on words, so these are their places
        return ()
    # Classes without a folder here had one in training, and shifted the others.
    width = max((len(name) for name in names if name.startswith("0")), default=1)
    absent = set(range(expected.class_count)) - set(map(int, names))
    every = [*names]
    if len(every) < expected.class_count:
        every += [str(number).zfill(width) for number in absent]
    as_text, as_numbers = sorted(every), sorted(every, key=int)
    moved = {one for one, other in zip(as_text, as_numbers, strict=True) if one != other}
    return () if moved.isdisjoint(names) else (as_text, as_numbers)


def named_classes(labels: np.ndarray, known: Sequence[str]) -> np.ndarray | None:
    """The numbers of labels that are text, or None unless the model knows all of these names."""
    if labels.dtype.kind not in "UO" or labels.size != len(labels):
        return None
    names, each = np.unique(labels.ravel().astype(str), return_inverse=True)
    if not _places(known).keys() >= set(map(plain_name, names)):
        return None
    return np.array([*_by_name(names.tolist(), known, "", "").numbers.values()])[each]


def why_no_classes(labels: np.ndarray, known: Sequence[str]) -> str:
    """What is wrong with labels that give no class numbers, and what to do about it."""
    if labels.dtype.kind not in "USO":
        return (
            "they are neither class numbers nor one-hot rows. For a classifier, store each "
            "sample's class number as y. Otherwise leave y out"
        )
    knows = f"has only the classes {listed(known)}" if known else "remembers no class names"
    return (
        f"they are text, and the model {knows}. Store each sample's class number as y, counting "
        "the model's outputs from 0"
    )


def _are_numbers(names: Collection[str]) -> bool:
    return all(name.isdecimal() and len(name) < 10 for name in names)


def _places(classes: Sequence[str]) -> dict[str, int]:
    return {plain_name(name): number for number, name in enumerate(classes)}


def _by_name(names: Collection[str], known: Sequence[str], origin: object, advice: str) -> Classes:
    places = _places(known)
    numbers = {}
    for name in names:
        if plain_name(name) not in places:
            raise InputError(
                f"{origin} has the class {quoted(name)}, which {advice}, in the order of the "
                "model's outputs."
            )
        # Folders may differ in letter case alone.
        numbers[name] = known.index(name) if name in known else places[plain_name(name)]
    return Classes(numbers, tuple(known))
