import numpy as np
from formulas import log_sum_exp, rms_normed, rotated, sigmoid, silu, softmax
from trial import reference


@reference(tokens=3)
def cross_entropy(a):
    a.target, a.count = [7, -100, 31999], 2
    is_target, counts = np.arange(32000) == a.target[:, None], a.target[:, None] >= 0
    a.expect("loss", "f32", ((log_sum_exp(a.logits) - a.logits) * is_target).sum(-1))
    a.expect("logits", "bf16", (softmax(a.logits) - is_target) * counts / 2, 1e-7)


@reference(tokens=3)
def kl_divergence(a):
    a.log_q, a.p = np.log(softmax(a.log_q)), softmax(np.where(a.p < -1, -np.inf, a.p))
    a.expect("loss", "f32", (np.log(a.p**a.p) - a.p * a.log_q).sum(-1))
    a.expect("gradient", "f32", -a.p, 0)


@reference()
def swiglu_backward(a):
    s = sigmoid(a.gate)
    a.expect("gate", "bf16", a.dy * a.up * s * (1 + a.gate * (1 - s)))
    a.expect("up", "bf16", a.dy * silu(a.gate))


@reference()
def rope_backward(a):
    a.expect("dq", "bf16", rotated(a.dq, a.cosines - 1j * a.sines))
    a.expect("dk", "bf16", rotated(a.dk, a.cosines - 1j * a.sines))


@reference()
def softmax_backward(a):
    a.p = softmax(a.p * 3)
    a.expect("dx", "bf16", a.p * (a.dy - np.sum(a.dy * a.p, -1, keepdims=True)))


@reference(tokens=70)
def rms_norm_backward(a):
    normed, g = rms_normed(a.x, a.eps), a.dy * a.weight
    root = np.sqrt(np.mean(a.x**2, -1, keepdims=True) + a.eps)
    a.expect("dx", "bf16", (g - normed * np.mean(g * normed, -1, keepdims=True)) / root)
    a.expect("dw", "bf16", np.sum(a.dy * normed, 0))


@reference()
def adamw(a):
    a.v, a.rate = a.v**2, 0.1
    m, v = a.m + (1 - a.beta1) * (a.g - a.m), a.v + (1 - a.beta2) * (a.g**2 - a.v)
    direction = m / (1 - a.beta1**a.step) / (np.sqrt(v / (1 - a.beta2**a.step)) + a.eps)
    a.expect("m", "f32", m)
    a.expect("v", "f32", v)
    a.expect("p", "f32", a.p * (1 - a.rate * a.decay) - a.rate * direction)


@reference(tokens=20)
def cast_and_amax(a):
    a.scale, a.amax = [0.01], [2]
    a.expect("q", "e4m3", a.x / a.scale)
    a.expect("amax", "f32", [np.abs(a.x).max()], 0)


@reference(tokens=20)
def square_sum(a):
    a.expect("total", "f32", np.sum(a.g**2))


@reference()
def dropout(a):
    words = np.zeros((4, a.x.size // 4), np.uint64)
    words[0] = np.arange(words.shape[1]) + a.offset
    for turn in range(10):
        p, q = words[0] * 0xD2511F53, words[2] * 0xCD9E8D57
        keys = a.seed + turn * 0x9E3779B9, turn * 0xBB67AE85
        words = np.stack([q >> 32 ^ words[1] ^ keys[0], q, p >> 32 ^ words[3] ^ keys[1], p]) % 2**32
    uniform = (words.T.reshape(a.x.shape) >> 8) / 2**24
    a.expect("y", "bf16", a.x * (uniform >= a.p) / (1 - a.p))
