import numpy as np
from formulas import expect_groups, expect_nvfp4, sigmoid, swiglu
from trial import reference


@reference()
def silu_and_mul(a):
    a.expect("y", "bf16", swiglu(a.x))


@reference()
def gelu_and_mul(a):
    gate, up = np.split(a.x, 2, -1)
    a.expect("y", "bf16", gate / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (gate + 0.044715 * gate**3))) * up)


@reference()
def clamped_swiglu(a):
    a.x = a.x * 5
    gate, up = np.minimum(a.x[:, ::2], 7), np.clip(a.x[:, 1::2], -7, 7)
    a.expect("y", "bf16", gate * sigmoid(1.702 * gate) * (up + 1))


@reference()
def plain_activation(a):
    a.expect("y", "bf16", a.x * sigmoid(1.702 * a.x))


@reference()
def silu_and_mul_static_fp8(a):
    a.scale = [0.01]
    a.expect("q", "e4m3", swiglu(a.x) / a.scale)


@reference()
def silu_and_mul_group_fp8(a):
    expect_groups(a, swiglu(a.x), 128)


@reference(tokens=37)
def silu_and_mul_nvfp4(a):
    expect_nvfp4(a, swiglu(a.x))


@reference()
def softcap(a):
    a.logits = a.logits * 30
    a.expect("logits", "f32", a.cap * np.tanh(a.logits / a.cap))


@reference()
def scale_clamp_cast(a):
    a.expect("y", "f16", np.clip(a.scale * a.x + a.bias, -a.limit, a.limit))


@reference()
def add_expert_bias(a):
    a.experts = a.random.integers(0, len(a.bias), a.shape_of("experts"))
    a.expect("y", "bf16", a.x + a.bias[a.experts])
