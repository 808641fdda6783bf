"""A constant part of a concatenation is no stream: it is added to zeros that pad the others."""

from collections.abc import Callable, Sequence

import numpy as np

from hwgen.graph import Tensor


def pad_for_constants(
    parts: Sequence[Tensor], axis: int, pad: Callable[..., str]
) -> tuple[list[str], np.ndarray]:
    """The computed parts with room for the constant ones, and what to add once they are joined.

    `pad` adds a node for a tensor's name, `pads_before` and `pads_after`, and names its result.
    """
    arrays = [np.zeros(t.shape, np.float32) if t.data is None else t.real_data for t in parts]
    whole = np.concatenate(arrays, axis)
    ends = np.cumsum([0, *(array.shape[axis] for array in arrays)]).tolist()
    computed = [index for index, tensor in enumerate(parts) if tensor.data is None]
    padded: list[str] = []
    for index, following in zip(computed, [*computed[1:], len(parts)], strict=True):
        amounts = np.zeros((2, whole.ndim), int)
        amounts[:, axis] = 0 if padded else ends[index], ends[following] - ends[index + 1]
        before, after = map(tuple, amounts.tolist())
        name = parts[index].name
        padded.append(pad(name, pads_before=before, pads_after=after) if amounts.any() else name)
    return padded, whole
