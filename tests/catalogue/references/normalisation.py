import numpy as np
from formulas import expect_groups, expect_nvfp4, rms_normed, silu
from tensors import rounded
from trial import reference


def added_and_normed(a):
    residual = rounded(a.x + a.residual, "bf16")
    a.expect("residual", "bf16", residual, 0)
    return rms_normed(residual, a.eps) * a.weight


def standardised(x, eps):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps)


@reference()
def rms_norm(a):
    a.expect("y", "bf16", rms_normed(a.x, a.eps) * (a.weight + a.offset))


@reference()
def add_rms_norm(a):
    a.expect("x", "bf16", added_and_normed(a))


@reference()
def layer_norm(a):
    a.x = a.x * 2 + 3
    a.expect("y", "f16", standardised(a.x, a.eps) * a.weight + a.bias)
    a.expect("centre", "f32", a.x.mean(-1))
    a.expect("inverse_deviation", "f32", (a.x.var(-1) + a.eps) ** -0.5)


@reference()
def add_rms_norm_static_fp8(a):
    a.scale = [0.01]
    a.expect("q", "e4m3", added_and_normed(a) / a.scale)


@reference()
def add_rms_norm_token_fp8(a):
    expect_groups(a, added_and_normed(a), a.x.shape[1])


@reference()
def add_rms_norm_group_fp8(a):
    expect_groups(a, added_and_normed(a), 128)


@reference(tokens=37)
def add_rms_norm_nvfp4(a):
    expect_nvfp4(a, added_and_normed(a))


@reference()
def gated_rms_norm(a):
    a.expect("y", "bf16", rms_normed(a.x, a.eps) * a.weight * silu(a.gate))


@reference(tokens=2)
def group_norm(a):
    normed = standardised(a.x.reshape(a.T * 32, -1), a.eps).reshape(a.x.shape)
    a.expect("y", "bf16", normed * a.weight.reshape(-1, 1, 1) + a.bias.reshape(-1, 1, 1))
