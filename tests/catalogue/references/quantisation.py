import numpy as np
from formulas import expect_groups, expect_nvfp4, group_amax, over_groups, swizzled
from trial import reference


def power_of_two_above(x):
    return 2 ** np.ceil(np.log2(x))


def over_tiles(scale, shape):
    return np.kron(scale, np.ones((128, 128)))[: shape[0], : shape[1]]


@reference()
def static_fp8(a):
    a.scale = [0.007]
    a.expect("q", "e4m3", a.x / a.scale)


@reference()
def token_fp8(a):
    a.x = a.x * np.array([[0], [0.5], [1], [2], [1e-9]])
    scale = np.maximum(np.minimum(group_amax(a.x, a.x.shape[1]), a.bound) / 448, 1 / (448 * 512))
    a.expect("q", "e4m3", a.x / scale)
    a.expect("scale", "f32", scale)


@reference()
def token_int8(a):
    a.x = a.x + 1
    scale = np.ptp(a.x, -1, keepdims=True) / 255
    zero = np.rint(-128 - a.x.min(-1, keepdims=True) / scale)
    a.expect("q", "i8", a.x / scale + zero)
    a.expect("scale", "f32", scale)
    a.expect("zero", "i32", zero.astype(int))


@reference()
def group_fp8(a):
    expect_groups(a, a.x, 128)
    a.expect("scale", "f32", group_amax(a.x, 128).T / 448)


@reference()
def group_fp8_packed(a):
    scale = power_of_two_above(group_amax(a.x, 128) / 448)
    a.expect("q", "e4m3", over_groups(a.x, scale), 0)
    a.expect("packed", "i32", (np.log2(scale) + 127).astype(np.uint8).view("<i4").T)


@reference()
def block_fp8(a):
    a.weight = a.random.normal(size=(192, 320))
    tiles = [[a.weight[i : i + 128, j : j + 128] for j in (0, 128, 256)] for i in (0, 128)]
    scale = np.array([[np.abs(tile).max() / 448 for tile in row] for row in tiles])
    a.expect("q", "e4m3", a.weight / over_tiles(scale, a.weight.shape))
    a.expect("scale", "f32", scale)


@reference()
def block_dequantize(a):
    a.q, a.scale = a.random.normal(size=(192, 320)), a.random.uniform(size=(2, 3))
    a.expect("weight", "bf16", a.q * over_tiles(a.scale, a.q.shape))


@reference(tokens=131)
def mxfp8(a):
    a.x = a.random.normal(size=(a.T, 320)) * 10 ** a.random.uniform(-3, 3, (a.T, 1))
    scale = power_of_two_above(group_amax(a.x, 32) / 448)
    a.expect("q", "e4m3", over_groups(a.x, scale), 0)
    a.expect("scale", "e8m0", swizzled(scale, padding=2.0**-127), 0)


@reference(tokens=37)
def nvfp4(a):
    expect_nvfp4(a, a.x)


@reference()
def mxfp4(a):
    scale = power_of_two_above(group_amax(a.x, 32) / 6)
    a.expect("q", "e2m1", over_groups(a.x, scale), 0)
    a.expect("scale", "e8m0", scale, 0)


@reference()
def q8_1(a):
    # Eighths, so that sums are exact. The first block is zeros, and the second has a step of 1 and many halves.
    values = a.random.integers(-1000, 1000, (a.T, 128, 32)) / 8
    values[0, 0], values[0, 1] = 0, [127, *np.arange(-15.5, 15)]
    a.x = values.reshape(a.T, -1)
    step = np.abs(values).max(-1, keepdims=True).astype(np.float32) / 127
    scaled = (values.astype(np.float32) / np.where(step > 0, step, 1)).astype(np.float64)
    q = (np.sign(scaled) * np.floor(np.abs(scaled) + 0.5)).astype(np.int8)
    header = np.concatenate([step, values.sum(-1, keepdims=True)], -1).astype("<f2")
    a.expect("blocks", "i8", np.concatenate([header.view(np.int8), q], -1))


@reference()
def int4_dequantize(a):
    values, zeros = a.random.integers(0, 16, (256, 64)), a.random.integers(0, 16, (2, 64))
    a.packed, a.zeros = (
        (v.reshape(len(v), -1, 8)[..., [0, 2, 4, 6, 1, 3, 5, 7]] << np.arange(0, 32, 4)).sum(-1)
        for v in (values, zeros)
    )
    a.scales = a.random.normal(size=(2, 64))
    a.expect("weight", "f16", (values - zeros.repeat(128, 0)) * a.scales.repeat(128, 0), 0)


@reference()
def swizzle(a):
    a.scale = a.random.uniform(1, 400, (131, 10))
    a.expect("swizzled", "e4m3", swizzled(a.scale), 0)


@reference(tokens=80)
def tensor_fp8(a):
    scale = np.abs(a.x).max() / 448
    a.expect("q", "e4m3", a.x / scale)
    a.expect("scale", "f32", scale)


@reference()
def hadamard(a):
    matrix = np.ones((1, 1))
    while len(matrix) < 128:
        matrix = np.block([[matrix, matrix], [matrix, -matrix]])
    a.expect("y", "bf16", a.x @ matrix / np.sqrt(128))
