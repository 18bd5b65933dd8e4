import numpy as np
from formulas import sigmoid, softmax
from trial import reference


def best(scores, count):
    return np.argsort(-scores, -1, kind="stable")[:, :count]


def expect_routed(a, scores, experts, scale=1):
    weights = np.take_along_axis(scores, experts, -1)
    a.expect("weights", "f32", scale * weights / weights.sum(-1, keepdims=True))
    a.expect("experts", "i32", experts)


@reference(tokens=33)
def softmax_router(a):
    expect_routed(a, softmax(a.logits), best(a.logits, a.k))


@reference(tokens=33)
def grouped_router(a):
    a.bias = a.bias / 10
    biased = sigmoid(a.logits) + a.bias
    groups = best(np.sort(biased.reshape(a.T, 8, 32))[..., -2:].sum(-1), 4)
    is_kept = np.array([np.isin(np.arange(256) // 32, row) for row in groups])
    expect_routed(a, sigmoid(a.logits), best(biased * is_kept, 8), 2.5)


@reference()
def map_to_replicas(a):
    a.experts, a.counts = a.random.integers(0, 256, (a.T, 8)), a.random.integers(0, 5, 256)
    a.replicas = a.random.permutation(1024).reshape(256, 4)
    physical = [[a.replicas[e, t % max(a.counts[e], 1)] for e in row] for t, row in enumerate(a.experts)]
    a.expect("physical", "i32", physical)


@reference(tokens=2)
def moe_sum(a):
    a.expect("y", "bf16", a.x.sum(1) * a.scale)


@reference(tokens=2)
def moe_unpermute(a):
    a.x, a.rows = a.random.normal(size=(16, 7168)), a.random.permutation(16).reshape(2, 8)
    a.expect("y", "bf16", np.einsum("tk,tkh->th", a.weights, a.x[a.rows]))
