"""What the trajectory starts from. The weights are drawn, as they are too large to store."""

import zlib

import numpy as np

RATE = 16_000


def weights(shapes):
    def draw(name, shape):
        numbers = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
        is_factor = name.endswith(("weight_g", "alpha"))
        return (0.8 + 0.1 * numbers if is_factor else 0.1 * numbers).astype(np.float32)

    return {name: draw(name, shape) for name, shape in shapes.items()}


def clips():
    time = np.arange(2400) / RATE
    noise = np.random.RandomState(0).standard_normal((2, len(time)))
    return (0.3 * np.sin(np.outer([900, 2100], time)) + 0.05 * noise + 0.02).astype(np.float32)
