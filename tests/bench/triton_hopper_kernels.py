"""Triton kernels that between them use Hopper's products, tensor maps, clusters and dependent launch."""

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma

load_box = getattr(tma, "async_load", None) or tma.async_copy_global_to_shared  # its name in Triton 3.6


@triton.jit
def by_pointers(a, b, y, K: tl.constexpr, N: tl.constexpr, DEPTH: tl.constexpr):
    """One tile of 64 rows. Both operands are dense along the depth."""
    rows, columns, k = tl.arange(0, 64)[:, None], tl.arange(0, N)[None, :], tl.arange(0, DEPTH)
    total = tl.zeros([64, N], y.dtype.element_ty)
    for start in range(0, K, DEPTH):
        left, right = tl.load(a + rows * K + start + k[None, :]), tl.load(b + columns * K + start + k[:, None])
        total = tl.dot(left, right, total, out_dtype=total.dtype)
    tl.store(y + rows * N + columns, total)


@triton.jit
def by_tensor_maps(
    a, b, y, K: tl.constexpr, A_TRANSPOSED: tl.constexpr, B_TRANSPOSED: tl.constexpr, NEGATE: tl.constexpr
):
    """NEGATE takes A through registers."""
    depth: tl.constexpr = a.block_shape[0] if A_TRANSPOSED else a.block_shape[1]
    rows: tl.constexpr = y.block_shape[0]
    columns: tl.constexpr = y.block_shape[1]
    row, column = tl.program_id(0) * rows, tl.program_id(1) * columns
    total = tl.zeros([rows, columns], y.dtype)
    for k in range(0, K, depth):
        left = a.load([k, row]).T if A_TRANSPOSED else a.load([row, k])
        right = b.load([column, k]).T if B_TRANSPOSED else b.load([k, column])
        if NEGATE:
            left = (-left.to(tl.float32)).to(a.dtype)
        total = tl.dot(left, right, total, out_dtype=y.dtype)
    y.store([row, column], total)


@triton.jit
def attention(q, k, v, y, LENGTH: tl.constexpr, SCALE: tl.constexpr):
    """Causal, in one pass. The weights go from one product's accumulators to the next one's registers of A."""
    rows: tl.constexpr = q.block_shape[0]
    keys: tl.constexpr = k.block_shape[0]
    width: tl.constexpr = v.block_shape[1]
    first = tl.program_id(0) * rows
    queries = q.load([first, 0])
    largest, total = tl.full([rows], -float("inf"), tl.float32), tl.zeros([rows], tl.float32)
    sums = tl.zeros([rows, width], tl.float32)
    for start in range(0, tl.minimum(first + rows, LENGTH), keys):
        seen = start + tl.arange(0, keys)[None, :] <= first + tl.arange(0, rows)[:, None]
        scores = tl.where(seen, tl.dot(queries, k.load([start, 0]).T) * SCALE, -float("inf"))
        raised = tl.maximum(largest, tl.max(scores, 1))
        weights, repair = tl.exp(scores - raised[:, None]), tl.exp(largest - raised)
        largest, total = raised, total * repair + tl.sum(weights, 1)
        sums = tl.dot(weights.to(v.dtype), v.load([start, 0]), sums * repair[:, None])
    y.store([first, 0], sums / total[:, None])


@triton.jit
def add_tiles(x, y):
    """Every block adds its tile of x to the one tile of y."""
    y.atomic_add([0, 0, 0], x.load([tl.program_id(0) * x.block_shape[0], 0, 0]))


@triton.jit
def centre_rows(x, y, N: tl.constexpr, WAIT: tl.constexpr):
    columns = tl.program_id(0) * N + tl.arange(0, N)
    if WAIT:
        tl.extra.cuda.gdc_wait()
    tl.extra.cuda.gdc_launch_dependents()
    values = tl.load(x + columns)
    tl.store(y + columns, values - tl.sum(values))


@gluon.jit
def tile_offsets(layout: gl.constexpr):
    return (
        gl.arange(0, 64, gl.SliceLayout(1, layout))[:, None] * 64 + gl.arange(0, 64, gl.SliceLayout(0, layout))[None, :]
    )


@gluon.jit
def by_layouts(a, b, y, A_LAYOUT: gl.constexpr, B_LAYOUT: gl.constexpr):
    """Matrices of 64 x 64, which ordinary stores put in the given shared layouts."""
    sums: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 256 // A_LAYOUT.element_bitwidth])
    offsets = tile_offsets(gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0]))
    left = gl.allocate_shared_memory(a.dtype.element_ty, [64, 64], A_LAYOUT, gl.load(a + offsets))
    right = gl.allocate_shared_memory(b.dtype.element_ty, [64, 64], B_LAYOUT, gl.load(b + offsets))
    hopper.fence_async_shared()
    gl.store(y + tile_offsets(sums), hopper.warpgroup_mma(left, right, gl.zeros([64, 64], gl.float32, sums)))


@gluon.jit
def produce(a, b, left, right, full, empty, K: gl.constexpr):
    for step in range(K // 64):
        stage = step % 2
        mbarrier.wait(empty.index(stage), step // 2 % 2 ^ 1)
        mbarrier.expect(full.index(stage), 2 * a.block_type.nbytes)
        load_box(a, [0, step * 64], full.index(stage), left.index(stage))
        load_box(b, [step * 64, 0], full.index(stage), right.index(stage))


@gluon.jit
def consume(y, left, right, full, empty, K: gl.constexpr):
    sums: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
    total = gl.zeros([64, 64], gl.float32, sums)
    for step in range(K // 64):
        stage = step % 2
        mbarrier.wait(full.index(stage), step // 2 % 2)
        total = hopper.warpgroup_mma(left.index(stage), right.index(stage), total)
        mbarrier.arrive(empty.index(stage))
    gl.store(y + tile_offsets(sums), total)


@gluon.jit
def by_roles(a, b, y, K: gl.constexpr):
    """One warp feeds a warpgroup through two stages."""
    left = gl.allocate_shared_memory(a.dtype, [2, 64, 64], a.layout)
    right = gl.allocate_shared_memory(b.dtype, [2, 64, 64], b.layout)
    full = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
    empty = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
    for stage in gl.static_range(2):
        mbarrier.init(full.index(stage), 1)
        mbarrier.init(empty.index(stage), 1)
    gl.warp_specialize(
        [(consume, (y, left, right, full, empty, K)), (produce, (a, b, left, right, full, empty, K))], [1], [24]
    )


@gluon.jit
def to_both_blocks(x, y):
    """The two blocks of a cluster load a tile together, and each stores its own copy."""
    tile = gl.allocate_shared_memory(x.dtype, [64, 64], x.layout)
    full = mbarrier.allocate_mbarrier()
    mbarrier.init(full, 1)
    mbarrier.expect(full, x.nbytes_per_cta)
    load_box(x, [0, 0], full, tile, multicast=True)
    mbarrier.wait(full, 0)
    layout: gl.constexpr = gl.BlockedLayout([1, 1, 8], [1, 4, 8], [1, 4, 1], [2, 1, 0], [[1, 0, 0]])
    within: gl.constexpr = gl.SliceLayout(0, layout)
    copies = gl.arange(0, 2, gl.SliceLayout(1, gl.SliceLayout(2, layout)))[:, None][:, :, None]
    gl.store(y + copies * 4096 + tile_offsets(within)[None, :, :], tile.load(within)[None, :, :])
