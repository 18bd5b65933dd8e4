"""The programs that scan, sort, sample, or bound their work by a count."""

import numpy as np
from formulas import group_amax, over_groups, silu, softmax, swiglu
from trial import reference


def random_words(count, seed):
    """Philox4x32-10, from a counter of 0."""
    words = np.zeros((4, -(-count // 4)), np.uint64)
    words[0] = np.arange(words.shape[1])
    for turn in range(10):
        p, q = words[0] * 0xD2511F53, words[2] * 0xCD9E8D57
        keys = seed + turn * 0x9E3779B9, turn * 0xBB67AE85
        words = np.stack([q >> 32 ^ words[1] ^ keys[0], q, p >> 32 ^ words[3] ^ keys[1], p]) % 2**32
    return words.T.ravel()[:count]


def descending(row):
    return np.argsort(-row, kind="stable")


def recurrence(factors, terms):
    """Along the first axis."""
    states = terms.copy()
    for t in range(1, len(states)):
        states[t] += factors[t] * states[t - 1]
    return states


@reference(tokens=3)
def masked_silu_and_mul_fp8(a):
    a.counts = [0, 3, 1, 2, 0, 9, -1, 1]
    is_live = (np.arange(a.T) < a.counts[:, None])[..., None]
    rows = swiglu(a.x).reshape(-1, 2048)
    scale = group_amax(rows, 128) / 448
    a.expect("q", "e4m3", np.where(is_live, over_groups(rows, scale).reshape(a.q.shape), a.q))
    a.expect("scale", "f32", np.where(is_live, scale.reshape(a.scale.shape), a.scale))


@reference(tokens=100)
def align_to_blocks(a):
    a.experts = a.random.integers(0, 16, (a.T, 8)) ** 2
    a.slots, a.block_experts = np.zeros(2048), np.zeros(32)
    slots, block_experts = [], []
    for expert in range(a.expert_count):
        own = list(np.flatnonzero(a.experts == expert))
        slots += own + [a.experts.size] * (-len(own) % a.block)
        block_experts += [expert] * -(-len(own) // a.block)
    a.expect("total", "i32", len(slots))
    a.expect("slots", "i32", slots + [a.experts.size] * (2048 - len(slots)))
    a.expect("block_experts", "i32", block_experts + [a.expert_count] * (32 - len(block_experts)))


@reference(tokens=2)
def greedy(a):
    a.expect("token", "i32", a.logits.argmax(-1))


@reference(tokens=2)
def gumbel_sampling(a):
    a.temperature = [0.3, 1.5]
    u = (random_words(a.logits.size, a.seed).reshape(a.logits.shape) + 0.5) / 2**32
    a.expect("token", "i32", (a.logits / a.temperature[:, None] - np.log(-np.log(u))).argmax(-1))


@reference(tokens=3)
def top_k_top_p_sampling(a):
    a.logits = a.random.normal(0, 3, (3, 20000))
    a.temperature, a.top_k, a.top_p, a.min_p = [0.7, 1, 1.3], [40, 0, 500], [0.9, 0.8, 1], [0, 0.001, 0.05]
    tokens = []
    for t, u in enumerate((random_words(3, a.seed) >> 8) / 2**24):
        order = descending(a.logits[t])[: a.top_k[t] or None]
        p = softmax(a.logits[t, order] / a.temperature[t])
        is_kept = (np.cumsum(p) - p < a.top_p[t]) & (p >= a.min_p[t] * p[0])
        running = np.cumsum(np.bincount(order, p * is_kept))
        tokens.append(np.searchsorted(running, u * running[-1], "right"))
    a.expect("token", "i32", tokens)


@reference(tokens=2)
def top_p_renormalise(a):
    a.probabilities, a.top_p = softmax(a.random.normal(0, 3, (2, 20000))), [0.5, 0.9]
    kept = a.probabilities.copy()
    for row, top_p in zip(kept, a.top_p, strict=True):
        order = descending(row)
        row[order[np.searchsorted(np.cumsum(row[order]), top_p) + 1 :]] = 0
    a.expect("renormalised", "f32", kept / kept.sum(-1, keepdims=True))


@reference(tokens=2)
def ragged_top_k(a):
    a.lengths = [60001, 700]
    best = [descending(row[:length])[:2048] for row, length in zip(a.scores, a.lengths, strict=True)]
    a.expect("indices", "i32", [np.pad(row, (0, 2048 - len(row)), constant_values=-1) for row in best])


@reference(tokens=3)
def causal_convolution_step(a):
    a.state, a.slots = a.random.normal(size=(5, 8192, 3)), [4, 0, 2]
    window = np.concatenate([a.state[a.slots], a.x[..., None]], -1)
    state = a.state.copy()
    state[a.slots] = window[..., 1:]
    a.expect("state", "bf16", state, 0)
    a.expect("y", "bf16", silu((window * a.weight).sum(-1)))


@reference()
def selective_scan(a):
    a.u, a.delta = a.random.normal(size=(2, 2, 3, 2048))
    a.B, a.C = a.random.normal(size=(2, 2, 16, 2048))
    a.A, a.D = -a.random.uniform(0.1, 2, (3, 16)), a.random.normal(size=3)
    dt = np.logaddexp(a.delta, 0)
    h = recurrence(np.exp(np.einsum("bdt,dn->tbdn", dt, a.A)), np.einsum("bdt,bnt->tbdn", dt * a.u, a.B))
    a.expect("y", "bf16", np.einsum("tbdn,bnt->bdt", h, a.C) + a.D[:, None] * a.u)


@reference()
def gated_recurrence(a):
    a.a, a.b = a.random.uniform(0.5, 1, (2, 333, 64)), a.random.normal(size=(2, 333, 64))
    a.expect("h", "f32", recurrence(a.a.swapaxes(0, 1), a.b.swapaxes(0, 1)).swapaxes(0, 1))
