"""NumPy that several references share."""

import numpy as np
from tensors import rounded


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def silu(x):
    return x * sigmoid(x)


def swiglu(x):
    gate, up = np.split(x, 2, -1)
    return silu(gate) * up


def log_sum_exp(x, axis=-1):
    return np.logaddexp.reduce(x, axis, keepdims=True)


def softmax(x, axis=-1):
    return np.exp(x - log_sum_exp(x, axis))


def rms_normed(x, eps):
    return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + eps)


def group_amax(x, size):
    return np.abs(x).reshape(len(x), -1, size).max(-1)


def over_groups(x, scale):
    """x divided by a scale for each of some equal parts of a row."""
    return x / np.repeat(scale, x.shape[1] // scale.shape[1], 1)


def expect_groups(a, x, size):
    scale = group_amax(x, size) / 448
    a.expect("q", "e4m3", over_groups(x, scale))
    a.expect("scale", "f32", scale)


def swizzled(scale, padding=0.0):
    """By the offsets that cuBLAS documents for a tile of 128 rows by 4 scales."""
    rows, columns = np.indices(scale.shape)
    tiles = np.full((-(-scale.shape[0] // 128), -(-scale.shape[1] // 4), 512), padding)
    tiles[rows // 128, columns // 4, rows % 32 * 16 + rows % 128 // 32 * 4 + columns % 4] = scale
    return tiles.reshape(*tiles.shape[:2], 32, 4, 4)


def expect_nvfp4(a, x):
    a.tensor_scale = [np.abs(x).max() / (6 * 448) * 1.37]
    scale = rounded(group_amax(x, 16) / 6 / a.tensor_scale, "e4m3")
    a.expect("q", "e2m1", over_groups(x, scale * a.tensor_scale))
    a.expect("scale", "e4m3", swizzled(scale), 0)


def slots(a, count):
    """A distinct slot for each token, but -1 for the second."""
    return np.where(np.arange(a.T) == 1, -1, a.random.permutation(count)[: a.T])


def with_rows(cache, slot, rows):
    """The cache after each row has gone to its slot."""
    flat = cache.reshape(-1, *rows.shape[1:]).copy()
    flat[slot[slot >= 0]] = rows[slot >= 0]
    return flat.reshape(cache.shape)


def rotated(heads, turn):
    """Each head's halves as complex numbers, times a number for each token and frequency."""
    real, imaginary = np.split(heads, 2, -1)
    result = (real + 1j * imaginary) * turn[:, None]
    return np.concatenate([result.real, result.imag], -1)
