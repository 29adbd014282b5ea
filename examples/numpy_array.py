#!/usr/bin/env python3
"""Pinned NumPy arrays.  It needs the package: pip install the top folder of this project."""

import numpy as np
import pinalloc

image = pinalloc.zeros((480, 640), np.float32)
with pinalloc.numpy_allocator():
    brighter = image + 0.5
print(f"{brighter.shape} array: {pinalloc.state(brighter).name}, sum {brighter.sum()}")
