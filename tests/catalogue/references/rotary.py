import numpy as np
from formulas import rms_normed, rotated, slots, with_rows
from trial import reference

POSITIONS = 50


def turns_from_table(a):
    a.table = a.random.uniform(-1, 1, (POSITIONS, a.shape_of("table")[1]))
    a.position = a.random.integers(0, POSITIONS, a.T)
    cosines, sines = np.split(a.table[a.position], 2, -1)
    return cosines + 1j * sines


def expect_rotated(a, turn, tolerance=1e-5):
    a.expect("q", "bf16", rotated(a.q, turn), tolerance)
    a.expect("k", "bf16", rotated(a.k, turn), tolerance)


@reference()
def rope_neox(a):
    expect_rotated(a, turns_from_table(a))


@reference()
def rope_interleaved(a):
    turn = turns_from_table(a)
    for name, heads in ("q", a.q.copy()), ("k", a.k.copy()):
        heads.view(np.complex128)[..., -32:] *= turn[:, None]
        a.expect(name, "bf16", heads)


@reference()
def rope_llama3(a):
    a.position = [0, 1, 77, 300, 1000]
    frequency = a.base ** -(np.arange(64) / 64)
    wavelength = 2 * np.pi / frequency
    smooth = (a.context / wavelength - a.low) / (a.high - a.low)
    scaled = np.select(
        [wavelength < a.context / a.high, wavelength > a.context / a.low],
        [frequency, frequency / a.factor],
        (1 - smooth) * frequency / a.factor + smooth * frequency,
    )
    # An angle of 1,000 in f32 is off by up to 1e-4.
    expect_rotated(a, np.exp(1j * np.outer(a.position, scaled)), 1e-3)


@reference()
def rope_multimodal(a):
    a.cosines, a.sines = a.random.uniform(-1, 1, (2, POSITIONS, 64))
    a.position = a.random.integers(0, POSITIONS, (3, a.T))
    bands = np.split((a.cosines + 1j * a.sines)[a.position], np.cumsum(a.bands)[:2], -1)
    expect_rotated(a, np.concatenate([band[i] for i, band in enumerate(bands)], -1))


@reference()
def qk_norm_rope(a):
    turn = turns_from_table(a)
    q, k, v = np.split(a.qkv, (32, 40), 1)
    q, k = rotated(rms_normed(q, a.eps) * a.q_weight, turn), rotated(rms_normed(k, a.eps) * a.k_weight, turn)
    a.expect("qkv", "bf16", np.concatenate([q, k, v], 1))


@reference()
def rope_fp8_cache(a):
    turn = turns_from_table(a)
    a.k_cache, a.v_cache = a.random.normal(size=(2, 20, 8, 128))
    a.slot = slots(a, 20)
    a.expect("query", "e4m3", rotated(a.q, turn) / a.q_scale)
    a.expect("k_cache", "e4m3", with_rows(a.k_cache, a.slot, rotated(a.k, turn) / a.kv_scale))
    a.expect("v_cache", "e4m3", with_rows(a.v_cache, a.slot, a.v / a.kv_scale))
