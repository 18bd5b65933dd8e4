import numpy as np
from formulas import log_sum_exp, slots, softmax, with_rows
from trial import reference


def expect_merged(a, parts, lse):
    a.expect("out", "bf16", np.einsum("tnh,tnhd->thd", softmax(lse, 1), parts))
    a.expect("lse", "f32", log_sum_exp(lse, 1)[:, 0])


@reference()
def merge_two_states(a):
    a.a_lse = np.where(a.a_lse > 1, -np.inf, a.a_lse)
    expect_merged(a, np.stack([a.a, a.b], 1), np.stack([a.a_lse, a.b_lse], 1))


@reference()
def merge_states(a):
    expect_merged(a, a.parts, a.part_lse)


@reference()
def causal_softmax(a):
    is_visible = np.tri(a.T, 2048, 2048 - a.T, bool)
    a.expect("probabilities", "f16", softmax(np.where(is_visible, a.scores * a.scale, -np.inf)))


@reference()
def cache_write(a):
    a.k_cache, a.v_cache = a.random.normal(size=(2, 3, 16, 8, 128))
    a.slot, a.k_scale, a.v_scale = slots(a, 48), [0.3], [0.02]
    a.expect("k_cache", "e4m3", with_rows(a.k_cache, a.slot, a.k / a.k_scale))
    a.expect("v_cache", "e4m3", with_rows(a.v_cache, a.slot, a.v / a.v_scale))


@reference()
def mla_cache_write(a):
    a.cache, a.slot = a.random.normal(size=(20, 576)), slots(a, 20)
    a.expect("cache", "bf16", with_rows(a.cache, a.slot, np.hstack([a.latent, a.rotary])), 0)


@reference()
def gather_rows(a):
    a.table, a.ids = a.random.normal(size=(20, 4096)), a.random.integers(0, 20, a.T)
    a.expect("y", "bf16", a.table[a.ids], 0)
