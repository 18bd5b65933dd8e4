"""The suite in Triton, written as a careful user would: sizes are constants, masks appear only where a size needs one,
a row is read once where registers hold it, and a shared divisor is inverted once.

Each kernel takes the case's inputs and then its outputs.
"""

import triton
import triton.language as tl


@triton.jit
def load_row(row, columns, N: tl.constexpr, BLOCK: tl.constexpr, padding: tl.constexpr = 0.0):
    values = tl.load(row + columns) if N % BLOCK == 0 else tl.load(row + columns, columns < N, padding)
    return values.to(tl.float32)


@triton.jit
def store_row(row, columns, values, N: tl.constexpr, BLOCK: tl.constexpr):
    tl.store(row + columns, values, None if N % BLOCK == 0 else columns < N)


@triton.jit
def blend(A, m, B, C, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < count
    a, b = tl.load(A + at, inside).to(tl.float32), tl.load(B + at, inside).to(tl.float32)
    weight = tl.load(m + at, inside).to(tl.float32)
    tl.store(C + at, a * weight + b * (1 - weight), inside)


@triton.jit
def gated(x, N: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    source = x + at + tl.program_id(0) // (N // BLOCK) * N
    gate, up = tl.load(source).to(tl.float32), tl.load(source + N).to(tl.float32)
    return at, gate * tl.sigmoid(gate) * up


@triton.jit
def silu_and_mul(x, y, N: tl.constexpr, BLOCK: tl.constexpr):
    at, values = gated(x, N, BLOCK)
    tl.store(y + at, values)


@triton.jit
def silu_and_mul_fp8(x, scale, y, N: tl.constexpr, BLOCK: tl.constexpr):
    at, values = gated(x, N, BLOCK)
    tl.store(y + at, values * (1 / tl.load(scale)))


@triton.jit
def normalised(values, w, columns, N: tl.constexpr, BLOCK: tl.constexpr):
    return values * tl.rsqrt(tl.sum(values * values) * (1 / N) + 1e-6) * load_row(w, columns, N, BLOCK)


@triton.jit
def rms_norm(x, w, y, N: tl.constexpr, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0) * N, tl.arange(0, BLOCK)
    if N <= BLOCK:
        store_row(y + row, columns, normalised(load_row(x + row, columns, N, BLOCK), w, columns, N, BLOCK), N, BLOCK)
    else:
        squares = tl.zeros([BLOCK], tl.float32)
        for start in range(0, N, BLOCK):
            values = load_row(x + row, start + columns, N, BLOCK)
            squares += values * values
        factor = tl.rsqrt(tl.sum(squares) * (1 / N) + 1e-6)
        for start in range(0, N, BLOCK):
            values = load_row(x + row, start + columns, N, BLOCK) * factor * load_row(w, start + columns, N, BLOCK)
            store_row(y + row, start + columns, values, N, BLOCK)


@triton.jit
def quantise_row(values, q, scale, N: tl.constexpr, BLOCK: tl.constexpr):
    step = tl.maximum(tl.max(tl.abs(values)), 1e-10) * (1 / 448)
    tl.store(scale + tl.program_id(0), step)
    store_row(q + tl.program_id(0) * N, tl.arange(0, BLOCK), values * (1 / step), N, BLOCK)


@triton.jit
def rms_norm_fp8(x, w, q, scale, N: tl.constexpr, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    values = load_row(x + tl.program_id(0) * N, columns, N, BLOCK)
    quantise_row(normalised(values, w, columns, N, BLOCK), q, scale, N, BLOCK)


@triton.jit
def added_and_normalised(x, residual, w, total, N: tl.constexpr, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0) * N, tl.arange(0, BLOCK)
    values = load_row(x + row, columns, N, BLOCK) + load_row(residual + row, columns, N, BLOCK)
    store_row(total + row, columns, values, N, BLOCK)
    return normalised(values, w, columns, N, BLOCK)


@triton.jit
def add_rms_norm_fp8(x, residual, w, q, scale, total, N: tl.constexpr, BLOCK: tl.constexpr):
    quantise_row(added_and_normalised(x, residual, w, total, N, BLOCK), q, scale, N, BLOCK)


@triton.jit
def add_rms_norm_fp8_group(x, residual, w, q, scale, total, N: tl.constexpr, BLOCK: tl.constexpr):
    groups = tl.reshape(added_and_normalised(x, residual, w, total, N, BLOCK), [BLOCK // 128, 128])
    steps = tl.maximum(tl.max(tl.abs(groups), 1), 1e-10) * (1 / 448)
    store_row(scale + tl.program_id(0) * (N // 128), tl.arange(0, BLOCK // 128), steps, N // 128, BLOCK // 128)
    values = tl.reshape(groups * (1 / steps)[:, None], [BLOCK])
    store_row(q + tl.program_id(0) * N, tl.arange(0, BLOCK), values, N, BLOCK)


@triton.jit
def running_softmax(row, N: tl.constexpr, BLOCK: tl.constexpr):
    """The row's maximum, and the sum of exp(x - maximum), in one pass."""
    greatest, total = -float("inf"), 0.0
    for start in range(0, N, BLOCK):
        values = load_row(row, start + tl.arange(0, BLOCK), N, BLOCK, -float("inf"))
        raised = tl.maximum(greatest, tl.max(values))
        total = total * tl.exp(greatest - raised) + tl.sum(tl.exp(values - raised))
        greatest = raised
    return greatest, total


@triton.jit
def softmax(x, y, N: tl.constexpr, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0) * N, tl.arange(0, BLOCK)
    if N <= BLOCK:
        values = load_row(x + row, columns, N, BLOCK, -float("inf"))
        powers = tl.exp(values - tl.max(values))
        store_row(y + row, columns, powers * (1 / tl.sum(powers)), N, BLOCK)
    else:
        greatest, total = running_softmax(x + row, N, BLOCK)
        for start in range(0, N, BLOCK):
            powers = tl.exp(load_row(x + row, start + columns, N, BLOCK) - greatest)
            store_row(y + row, start + columns, powers * (1 / total), N, BLOCK)


@triton.jit
def cross_entropy(x, target, loss, N: tl.constexpr, BLOCK: tl.constexpr):
    token = tl.program_id(0)
    greatest, total = running_softmax(x + token * N, N, BLOCK)
    tl.store(loss + token, greatest + tl.log(total) - tl.load(x + token * N + tl.load(target + token)).to(tl.float32))


@triton.jit
def softmax_backward(x, dy, dx, N: tl.constexpr, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0) * N, tl.arange(0, BLOCK)
    values, pulled = load_row(x + row, columns, N, BLOCK, -float("inf")), load_row(dy + row, columns, N, BLOCK)
    powers = tl.exp(values - tl.max(values))
    shares = powers * (1 / tl.sum(powers))
    store_row(dx + row, columns, shares * (pulled - tl.sum(pulled * shares)), N, BLOCK)


@triton.jit
def swiglu_backward(x, u, dy, dx, du, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    gate, up, pulled = tl.load(x + at).to(tl.float32), tl.load(u + at).to(tl.float32), tl.load(dy + at).to(tl.float32)
    opening = tl.sigmoid(gate)
    tl.store(dx + at, pulled * opening * up * (1 + gate * (1 - opening)))
    tl.store(du + at, pulled * opening * gate)


@triton.jit
def rope(x, cosines, sines, y, HEADS: tl.constexpr, HALF: tl.constexpr):
    token, columns = tl.program_id(0), tl.arange(0, HALF)[None, :]
    at = (token * HEADS + tl.arange(0, HEADS)[:, None]) * (2 * HALF) + columns
    a, b = tl.load(x + at).to(tl.float32), tl.load(x + at + HALF).to(tl.float32)
    c, s = tl.load(cosines + token * HALF + columns), tl.load(sines + token * HALF + columns)
    tl.store(y + at, a * c - b * s)
    tl.store(y + at + HALF, b * c + a * s)


@triton.jit
def transpose_cast(x, y, count, N: tl.constexpr, TILE: tl.constexpr):
    rows = tl.program_id(0) // (N // TILE) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(0) % (N // TILE) * TILE + tl.arange(0, TILE)[None, :]
    tl.store(y + columns * count + rows, tl.load(x + rows * N + columns, rows < count).to(tl.float32), rows < count)


@triton.jit
def router(
    x, bias, y, indices, N: tl.constexpr, BLOCK: tl.constexpr, GROUPS: tl.constexpr, KEPT: tl.constexpr, K: tl.constexpr
):
    token, experts = tl.program_id(0), tl.arange(0, BLOCK)
    scores = tl.sigmoid(load_row(x + token * N, experts, N, BLOCK))
    biased = scores + load_row(bias, experts, N, BLOCK, -float("inf"))
    if KEPT < GROUPS:
        grouped = tl.reshape(biased, [GROUPS, BLOCK // GROUPS])
        best, place = tl.max(grouped, 1, return_indices=True)
        others = tl.where(tl.arange(0, BLOCK // GROUPS)[None, :] == place[:, None], -float("inf"), grouped)
        totals, groups = best + tl.max(others, 1), tl.arange(0, GROUPS)
        ahead = (totals[None, :] > totals[:, None]) | (
            (totals[None, :] == totals[:, None]) & (groups[None, :] < groups[:, None])
        )
        biased = tl.reshape(tl.where((tl.sum(ahead.to(tl.int32), 1) < KEPT)[:, None], grouped, 0.0), [BLOCK])
    slots, chosen = tl.arange(0, K), tl.zeros([K], tl.int32)
    for slot in tl.static_range(K):
        winner = tl.min(tl.where(biased == tl.max(biased), experts, BLOCK))
        chosen = tl.where(slots == slot, winner, chosen)
        biased = tl.where(experts == winner, -float("inf"), biased)
    weights = tl.gather(scores, chosen, 0)
    tl.store(y + token * K + slots, weights * (2.5 / tl.sum(weights)))
    tl.store(indices + token * K + slots, chosen)


@triton.jit
def matmul(
    a,
    b,
    y,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    A_TRANSPOSED: tl.constexpr,
    B_TRANSPOSED: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    WIDEN: tl.constexpr,
):
    """Blocks go down a band of 8 tiles before they move across, so that neighbours share operands in the cache."""
    down: tl.constexpr = (M + ROWS - 1) // ROWS
    band: tl.constexpr = 8 if down % 8 == 0 else 1
    across, tile = tl.cdiv(N, COLUMNS), tl.program_id(0)
    rows = (tile // (band * across) * band + tile % band) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tile // band % across * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    k = tl.arange(0, DEPTH)
    a += rows + k[None, :] * M if A_TRANSPOSED else rows * K + k[None, :]
    b += columns * K + k[:, None] if B_TRANSPOSED else columns + k[:, None] * N
    total = tl.zeros([ROWS, COLUMNS], tl.float32)
    for _ in range(K // DEPTH):
        left = tl.load(a) if M % ROWS == 0 else tl.load(a, rows < M, 0.0)
        right = tl.load(b) if N % COLUMNS == 0 else tl.load(b, columns < N, 0.0)
        if WIDEN is not None:
            left, right = left.to(WIDEN), right.to(WIDEN)
        total = tl.dot(left, right, total)
        a += DEPTH * M if A_TRANSPOSED else DEPTH
        b += DEPTH if B_TRANSPOSED else DEPTH * N
    tl.store(y + rows * N + columns, total, (rows < M) & (columns < N))
