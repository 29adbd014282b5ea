"""A client of NVIDIA's cuda-bindings, which looks up every function of the driver."""

import ctypes
from typing import Any

from cuda.bindings import driver

SIZE = 4 << 20


def call(name: str, *arguments: object) -> Any:
    result, *values = getattr(driver, name)(*arguments)
    assert result == driver.CUresult.CUDA_SUCCESS, (name, result)
    return values[0] if values else None


call("cuInit", 0)
call("cuCtxSetCurrent", call("cuDevicePrimaryCtxRetain", 0))
stream = call("cuStreamCreate", 0)
device = call("cuMemAlloc", SIZE)
source, result = (ctypes.create_string_buffer(SIZE) for _ in range(2))
for value in range(1, 6):
    ctypes.memset(source, value, SIZE)
    call("cuMemcpyHtoDAsync", device, ctypes.addressof(source), SIZE, stream)
    ctypes.memset(source, 0, SIZE)
    call("cuMemcpyDtoHAsync", ctypes.addressof(result), device, SIZE, stream)
    assert result.raw == bytes([value]) * SIZE
    call("cuMemFreeHost", call("cuMemHostAlloc", SIZE, 0))
