"""Damage to numbers, lists, arrays, bytes and JSON, whatever the file's format."""

import copy
import math

import numpy as np

from hwgen.ops import OPERATORS

SMALL = (-3, -2, -1, 0, 0, 1, 1, 2, 3, 4, 5, 7, 8, 16, 33)
LARGE = (255, 1000, 2**16, 2**24, 2**31 - 1, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63))
REALS = (0.0, -1.0, 0.5, 3.0, 1e-6, 1e6, 1e-30, 1e-45, 3e38, -3e38, math.nan, math.inf, -math.inf)
WORDS = ("", "x", "SAME_UPPER", "linear", "reflect", "int8", "bool", "float16", "object", "*/\n$(")


def whole(random, old=0, bits=64):
    near = (old + 1, old - 1, old * 2, -old)
    value = random.choice(random.choices((SMALL, near, LARGE), (4, 3, 3))[0])
    return max(-(2 ** (bits - 1)), min(int(value), 2 ** (bits - 1) - 1))


def other_list(random, values, change):
    """`values` with an entry changed, dropped, repeated or moved, or with none."""
    values = list(values)
    if not values:
        return [change(0)]
    at, draw = random.randrange(len(values)), random.random()
    if draw < 0.7:
        values[at] = change(values[at])
    elif draw < 0.8:
        del values[at]
    elif draw < 0.88:
        values.insert(at, copy.deepcopy(values[at]))
    elif draw < 0.96:
        random.shuffle(values)
    else:
        values.clear()
    return values


@np.errstate(all="ignore")
def other_array(random, array):
    draw = random.random()
    if draw < 0.12 or not array.size:
        return array.astype(random.choice(("f2", "f4", "f8", "i1", "u1", "i4", "i8", "u8", "?")))
    if draw < 0.27:
        shape = other_list(random, array.shape, lambda size: random.choice((0, 1, 2, size + 1)))
        return np.resize(array, shape)
    value = random.choice(REALS) if "float" in array.dtype.name else whole(random)
    changed = array.copy()
    changed.flat[slice(None) if draw < 0.4 else random.randrange(array.size)] = np.array(
        value
    ).astype(array.dtype)
    return changed


def flip_bytes(content, random):
    changed = bytearray(content)
    for _ in range(random.choice((1, 1, 1, 2, 8))):
        changed[random.randrange(len(changed))] ^= random.choice((1 << random.randrange(8), 255))
    return bytes(changed)


def truncate(content, random):
    return content[: random.randrange(len(content))]


def places(item):
    """Every (container, key) in a JSON value."""
    if isinstance(item, dict | list):
        for key in item if isinstance(item, dict) else range(len(item)):
            yield item, key
            yield from places(item[key])


def change_json(document, random):
    spots = list(places(document))
    holder, key = random.choice(spots)
    old, draw = holder[key], random.random()
    if draw < 0.08:
        del holder[key]
    elif draw < 0.2 or old is None or isinstance(old, dict):
        holder[key] = random.choice((None, 1, 0.5, "x", [], [1], True, {}))
    elif isinstance(old, list):
        holder[key] = other_list(random, old, lambda _: whole(random))
    elif isinstance(old, bool):
        holder[key] = not old
    elif isinstance(old, str):
        texts = [place[at] for place, at in spots if isinstance(place[at], str)]
        holder[key] = random.choice(sorted(OPERATORS) if key == "operator" else [*texts, *WORDS])
    else:
        holder[key] = whole(random, old) if isinstance(old, int) else random.choice(REALS)
