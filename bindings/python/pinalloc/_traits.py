"""Turn keyword arguments into an array of pin_trait_t."""

from __future__ import annotations

import operator
import struct
from collections.abc import Mapping

# The keys of pinalloc.h, each with its named values.
_TRAITS: dict[str, tuple[int, dict[str, int]]] = {
    "alignment": (2, {}),
    "pool_size": (4, {}),
    "fallback": (5, {"default_mem_fb": 11, "null_fb": 12, "abort_fb": 13, "allocator_fb": 14}),
    "pinned": (7, {}),
    "partition": (8, {"environment": 15, "nearest": 16, "blocked": 17, "interleaved": 18}),
    "pin_device": (9, {}),
    "preferred_device": (10, {}),
    "part_size": (14, {}),
    "numa_node": (1024, {}),
    "huge_pages": (1025, {"off": 1024, "transparent": 1025, "hugetlb": 1026, "hugetlb_1g": 1031}),
    "method": (1026, {"driver": 1027, "register": 1028}),
    "fork": (1027, {"copy": 1029, "omit": 1030, "any": 1032}),
    "unit": (1028, {}),
    "background": (1029, {}),
    "read_only": (1030, {}),
}


def _pack_trait(name: str, value: int | str) -> bytes:
    if name not in _TRAITS:
        raise TypeError(f"{name!r} is not a trait; there are {', '.join(_TRAITS)} and fb_data")
    key, named = _TRAITS[name]
    if named and value not in named:
        raise ValueError(f"trait {name}: {value!r} is not one of {', '.join(named)}")
    number = named[value] if isinstance(value, str) and named else operator.index(value)  # type: ignore[arg-type]
    if not 0 <= number < 2**64 - 1:
        raise ValueError(f"trait {name}: {number} is out of range")
    return struct.pack("@iN", key, number)


def pack(traits: Mapping[str, int | str]) -> bytes:
    return b"".join(_pack_trait(name, value) for name, value in traits.items())
