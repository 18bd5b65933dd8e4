"""Device memory for a case, with random inputs, from the standard library alone."""

import random
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from bench.driver import Device
from bench.suite import Case, Tensor

PATTERN_ELEMENTS = 16411  # a prime, so that rows differ


@cache
def pattern(element_type: str, width: int) -> bytes:
    """Normal floats, fair truth values, or indices into a row."""
    draw, elements = random.Random(0), range(PATTERN_ELEMENTS)
    if element_type == "bool":
        return bytes(draw.getrandbits(1) for _ in elements)
    if element_type == "e4m3":
        return bytes(draw.randrange(0x20, 0x48) | draw.getrandbits(1) << 7 for _ in elements)
    if element_type == "i64":
        return b"".join(struct.pack("<q", draw.randrange(width)) for _ in elements)
    # The first is positive, since a tensor of one element is a scale.
    values = [0.5, *(draw.gauss(0, 1) for _ in elements[1:])]
    return b"".join(struct.pack("<f", value)[{"f32": 0, "bf16": 2}[element_type] :] for value in values)


def fill(device: Device, address: int, element_type: str, size: int, width: int) -> None:
    data = pattern(element_type, width if element_type == "i64" else 0)[:size]
    device.upload(address, data)
    device.synchronise()
    filled = len(data)
    while filled < size:
        device.copy(address + filled, address, min(filled, size - filled))
        filled *= 2


@contextmanager
def buffers(device: Device, case: Case, tensors: dict[str, Tensor], workspace_bytes: int) -> Iterator[list[int]]:
    """The addresses of the tensors, then that of the workspace."""
    addresses = [device.allocate(size) for size in (*(tensor.bytes for tensor in tensors.values()), workspace_bytes)]
    try:
        for address, (name, tensor) in zip(addresses, tensors.items(), strict=False):
            if name in case.inputs():
                fill(device, address, tensor.type, tensor.bytes, case.width)
        device.synchronise()
        yield addresses
    finally:
        for address in addresses:
            device.free(address)
