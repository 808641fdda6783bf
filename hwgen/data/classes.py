"""Class numbers for class names."""

from collections.abc import Collection, Sequence

from hwgen.errors import InputError


def number_classes(
    names: Collection[str], classes: Sequence[str] | None, origin: object, table: str
) -> dict[str, int]:
    """Each name's place in `classes`; without those, its own number or its place when sorted."""
    if classes is None:
        if all(name.isdecimal() for name in names):
            return {name: int(name) for name in names}
        return {name: number for number, name in enumerate(sorted(names))}
    places = {name.strip().casefold(): number for number, name in enumerate(classes)}
    for name in sorted(names):
        if name.casefold() not in places:
            raise InputError(
                f"{origin} has the class {name!r}, which classes in [{table}] lacks. List every "
                "class there, in the order of the model's outputs."
            )
    return {name: places[name.casefold()] for name in names}
