"""PyTorch's tensors: on the CPU for the simulator, or on the GPU that FRIT_TEST_DEVICE names."""

import shutil
import unittest
from unittest import mock

from common import BLEND, DEVICE, LONG, NEEDS_WORKSPACE, ON_GPU, need

import frit

torch = need("torch")
custom_op = need("frit.torch").custom_op
PLACE = DEVICE if ON_GPU else "cpu"


def program(text):
    return frit.compile(text, device=DEVICE)


def random(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(PLACE, dtype)


def equal(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


class Tensors(unittest.TestCase):
    def test_blend_with_any_strides(self):
        a, b = random(7, 40, dtype=torch.bfloat16), random(80, 8, dtype=torch.bfloat16)[::2, 1:].T
        m = random(40) > 0
        equal(program(BLEND)(A=a, B=b, m=m), torch.where(m, a, b))

    def test_router(self):
        x, bias = random(9, 256), random(256) / 10
        router = program("weights, experts = fused_add_topk_div(x, bias, 8, 4, 2, 8, scale=2.5)")
        biased = (x.sigmoid() + bias).view(9, 8, 32)
        groups = biased.topk(2).values.sum(-1).topk(4).indices
        kept = torch.zeros(9, 8, device=PLACE).scatter(1, groups, 1)
        experts = (biased * kept[..., None]).view(9, 256).topk(8).indices
        weights = x.sigmoid().gather(1, experts)
        got = router(x=x, bias=bias)
        equal(got.experts, experts.int())
        torch.testing.assert_close(got.weights, 2.5 * weights / weights.sum(-1, keepdim=True))

    def test_narrow_types_with_and_without_the_c_exchange(self):
        x = random(3, 32)
        for table in (getattr(torch.Tensor, "__dlpack_c_exchange_api__", None), None):
            with mock.patch.object(torch.Tensor, "__dlpack_c_exchange_api__", table, create=True):
                for name in ("float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz"):
                    narrow = x.to(getattr(torch, name))
                    equal(program(f"{name}(x)")(x=x), narrow)
                    equal(program("f32(x)")(x=narrow.T), narrow.T.float())

    @unittest.skipUnless(hasattr(torch, "float4_e2m1fn_x2"), "needs a newer PyTorch")
    def test_e2m1_pairs(self):
        x = torch.tensor([[0.5, 6, -1, 0]] * 2, device=PLACE)
        packed = program("e2m1(x)")(x=x)
        self.assertEqual((packed.dtype, packed.view(torch.uint8).tolist()), (torch.float4_e2m1fn_x2, [[0x71, 10]] * 2))
        equal(program("f32(x)")(x=packed), x)

    def test_workspace_and_empty_tensors(self):
        x = torch.arange(LONG, device=PLACE)
        self.assertIs(program(NEEDS_WORKSPACE)(x=x), x)
        equal(x, torch.arange(LONG, device=PLACE).flip(0))
        self.assertEqual(program("x + 1")(x=x[:0]).shape, (0,))

    def test_autograd_is_never_misled(self):
        weight, x = torch.nn.Parameter(random(4)), random(4)
        add = program("x += w")
        loss = (weight * x).sum()
        with torch.no_grad():
            add(x=x, w=weight)
        self.assertRaisesRegex(RuntimeError, "modified by an inplace operation", loss.backward)
        with torch.inference_mode():
            equal(add(x=torch.zeros(4, device=PLACE), w=weight), weight.detach())

    def test_tensors_without_plain_memory_are_refused(self):
        negate = program("-x")
        self.assertRaisesRegex(frit.Error, "resolve_neg", negate, x=random(2, dtype=torch.complex64).conj().imag)
        for x in (random(2, 2).to_sparse(), torch.empty(2, device="meta")):
            self.assertRaises((frit.Error, RuntimeError, BufferError), negate, x=x)
        with need("torch._subclasses").FakeTensorMode():
            self.assertRaisesRegex(frit.Error, "custom_op", negate, x=torch.empty(2))


class CustomOps(unittest.TestCase):
    def setUp(self):
        need("torch._dynamo").reset()

    def test_one_graph_serves_every_batch_size(self):
        text = "y = concatenate([x, x * s]); top, _ = topk(x, k); return y, top"
        op = custom_op("frit_test::grow", program(text), "(Tensor x, int k, float s=2.0) -> (Tensor, Tensor)")
        graphs = []

        def model(x):
            y, top = op(x + 1, 3)
            return y.view(2, x.shape[0], -1).sum(0), top

        def backend(graph, _):
            graphs.append(graph)
            return graph

        compiled = torch.compile(model, backend=backend, fullgraph=True, dynamic=True)
        for rows in (4, 5, 11):
            x = random(rows, 16)
            equal(compiled(x), ((x + 1) * 3, (x + 1).topk(3).values))
        self.assertEqual(len(graphs), 1)
        torch.library.opcheck(op, (random(4, 16), 2, 0.5))

    def test_a_shape_that_hangs_on_a_condition_is_guarded(self):
        op = custom_op("frit_test::cut", program("x[:2] if len(x) > 5 else x[1:]"), "(Tensor x) -> Tensor")
        compiled = torch.compile(lambda x: x.new_ones(op(x).shape), backend="eager", fullgraph=True, dynamic=True)
        self.assertEqual([len(compiled(random(rows, 2))) for rows in (4, 9, 5)], [3, 2, 4])

    def test_inductor_sees_updates_in_place(self):
        @frit.jit(device=DEVICE)
        def add_and_scale(x, residual, scale=2):
            residual += x
            return residual * scale, residual

        op = custom_op("frit_test::add", add_and_scale, "(Tensor x, Tensor(a!) residual) -> Tensor")
        x, residual = random(3, 8), torch.ones(3, 8, device=PLACE)
        torch.library.opcheck(op, (x, residual.clone()))
        backend = "inductor" if shutil.which("g++") else "aot_eager"
        got = torch.compile(lambda x, r: op(x, r) - r, backend=backend, fullgraph=True)(x, residual)
        equal((got, residual), (x + 1, x + 1))

    def test_a_backward_can_be_registered(self):
        op = custom_op("frit_test::triple", program("x * 3"), "(Tensor x) -> Tensor")
        op.register_autograd(lambda context, gradient: op(gradient))
        x = random(4).requires_grad_()
        op(x).sum().backward()
        equal(x.grad, torch.full_like(x, 3))

    def test_a_false_schema_is_refused(self):
        hidden = custom_op("frit_test::hidden", program("x += 1"), "(Tensor x) -> ()")
        self.assertRaisesRegex(frit.Error, r"writes to x.*Tensor\(a!\)", hidden, random(2))
        short = custom_op("frit_test::short", program("x, -x"), "(Tensor x) -> Tensor")
        self.assertRaisesRegex(frit.Error, "returns 1 tensors, and its program 2", short, random(2))


@unittest.skipUnless(ON_GPU, "needs a GPU")
class Streams(unittest.TestCase):
    def setUp(self):
        torch.cuda.set_device(random(1).device)

    def test_a_side_stream_orders_the_kernel(self):
        double = program("x * 2")
        x = torch.zeros(1 << 20, device=PLACE)
        double(x=x)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            # On any other stream, the kernel would overtake the fill.
            torch.cuda._sleep(200_000_000)
            y = double(x=x.fill_(3))
        torch.cuda.synchronize()
        equal(y, torch.full_like(x, 6))

    def test_a_graph_replays_on_new_data(self):
        double, reverse = program("x * 2"), program(NEEDS_WORKSPACE)
        x = torch.zeros(LONG, device=PLACE)
        reverse(x=double(x=x))
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = reverse(x=double(x=x))
        for seed in (1, 2):
            x.copy_(random(LONG, seed)[:, 0])
            graph.replay()
            equal(y, (x * 2).flip(0))
