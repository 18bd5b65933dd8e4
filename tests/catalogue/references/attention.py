import numpy as np
from formulas import log_sum_exp, slots, softmax, with_rows
from tensors import rounded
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


def causal(queries, keys):
    return np.tri(queries, keys, keys - queries, bool)


def band(tokens, window):
    return np.triu(causal(tokens, tokens), 1 - window)


def weights_of(scores, is_visible):
    return softmax(np.where(is_visible, scores, -np.inf))


def weigh(weights, values):
    """The result, stacked on the most that it can move when the weights are rounded to bf16."""
    return np.stack([weights @ values, 2.0**-8 * weights @ np.abs(values)])


def expect_weighed(a, weighed):
    a.expect("y", "bf16", weighed[0], allowance=weighed[1])


def attend(q, k, v):
    """Causal attention for one sequence, as [tokens, heads, elements]. Neighbouring query heads share a key head."""
    k, v = (np.repeat(x, q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = np.einsum("qhd,khd->hqk", q, k) / np.sqrt(q.shape[2])
    return weigh(weights_of(scores, causal(len(q), len(k))), v.swapaxes(0, 1)).swapaxes(1, 2)


def shuffled_pages(a, page_size):
    pages = -(-a.lengths.max() // page_size)
    return a.random.permutation(a.T * pages).reshape(a.T, pages)


def paged(table, sequences, page_size):
    """A cache that holds the sequences, with NaN in each unused slot."""
    cache = np.full((table.size, page_size, *sequences[0].shape[1:]), np.nan)
    for pages, sequence in zip(table, sequences, strict=True):
        for place, token in enumerate(sequence):
            cache[pages[place // page_size], place % page_size] = token
    return cache


@reference(tokens=150)
def causal_attention(a):
    a.q = a.random.normal(size=(2, a.T - 80, 4, 128))
    a.k, a.v = a.random.normal(size=(2, 2, a.T, 2, 128))
    expect_weighed(a, np.stack(list(map(attend, a.q, a.k, a.v)), 1))


@reference(tokens=300)
def windowed_attention(a):
    a.q, a.window = a.random.normal(size=(2, a.T, 128)), 70
    a.k, a.v = a.random.normal(size=(2, 1, a.T, 128))
    expect_weighed(a, weigh(weights_of(a.q @ a.k[0].T / np.sqrt(128), band(a.T, a.window)), a.v))


@reference(tokens=140)
def soft_capped_attention(a):
    a.q, a.cap = 3 * a.random.normal(size=(1, 2, a.T, 256)), 4.0
    a.k, a.v = a.random.normal(size=(2, 1, 1, a.T, 256))
    scores = a.cap * np.tanh(a.q @ a.k.swapaxes(-1, -2) * a.scale / a.cap)
    expect_weighed(a, weigh(weights_of(scores, causal(a.T, a.T)), a.v))


@reference(tokens=200)
def sink_attention(a):
    a.q, a.sinks = a.random.normal(size=(2, 2, a.T, 64)), [[-2.0, 0.5], [3.0, 6.0]]
    a.k, a.v = a.random.normal(size=(2, 2, 1, a.T, 64))
    scores = np.where(band(a.T, a.window), a.q @ a.k.swapaxes(-1, -2) * a.scale, -np.inf)
    with_sinks = np.concatenate([scores, np.broadcast_to(a.sinks[..., None, None], (2, 2, a.T, 1))], -1)
    expect_weighed(a, weigh(softmax(with_sinks)[..., :-1], a.v))


@reference(tokens=300)
def packed_attention(a):
    a.q, a.cu_seqlens = a.random.normal(size=(a.T, 4, 128)), [0, 1, 140, 140, 175, a.T]
    a.k, a.v = a.random.normal(size=(2, a.T, 2, 128))
    sequences = zip(*(np.split(x, a.cu_seqlens[1:-1]) for x in (a.q, a.k, a.v)), strict=True)
    expect_weighed(a, np.concatenate([attend(q, k, v) for q, k, v in sequences if len(q)], 1))


@reference(tokens=3)
def paged_fp8_attention(a):
    a.q, a.lengths, a.k_scale, a.v_scale = a.random.normal(size=(a.T, 8, 128)), [9, 300, 77], [0.3], [0.02]
    keys, values = ([rounded(4 * a.random.normal(size=(n, 2, 128)), "e4m3") for n in a.lengths] for _ in "kv")
    a.table = shuffled_pages(a, 16)
    a.k_cache, a.v_cache = paged(a.table, keys, 16), paged(a.table, values, 16)
    keys, values = [rounded(k * a.k_scale, "bf16") for k in keys], [rounded(v * a.v_scale, "bf16") for v in values]
    expect_weighed(a, np.concatenate(list(map(attend, a.q[:, None], keys, values)), 1))


@reference(tokens=3)
def mla_attention(a):
    a.q, a.lengths = 0.5 * a.random.normal(size=(a.T, 16, 576)), [9, 200, 64]
    latents = [rounded(a.random.normal(size=(n, 576)), "bf16") for n in a.lengths]
    a.table = shuffled_pages(a, 64)
    a.cache = paged(a.table, latents, 64)
    each = [weigh(softmax(q @ x.T * a.scale), x[:, :512]) for q, x in zip(a.q, latents, strict=True)]
    expect_weighed(a, np.stack(each, 1))
