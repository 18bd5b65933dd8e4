"""torch.compile(backend="frit"), against eager PyTorch."""

import contextlib
import copy
import tempfile
import unittest
from pathlib import Path

from common import DEVICE, ON_GPU, need, python

import frit

torch = need("torch")
need("frit.torch")
F = torch.nn.functional
PLACE = DEVICE if ON_GPU else "cpu"


def randn(*shape, **options):
    return torch.randn(*shape, device=PLACE, **options)


@contextlib.contextmanager
def saved_tensors():
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda each: saved.append(each) or each, lambda each: each):
        yield saved


class Case(unittest.TestCase):
    def setUp(self):
        torch._dynamo.reset()
        torch.manual_seed(0)
        self.report = frit.torch.Report()

    def compile(self, function, dynamic=False, **options):
        options = {"device": DEVICE, "report": self.report} | options
        return torch.compile(function, backend="frit", fullgraph=True, dynamic=dynamic, options=options)

    def compare(self, function, *arguments, **options):
        """Of the results, with their strides, and of the arguments afterwards."""
        ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
        actual, expected = self.compile(function, **options)(*ours), function(*theirs)
        torch.testing.assert_close(actual, expected, check_stride=True)
        torch.testing.assert_close(ours, theirs)
        self.assertTrue(self.report.programs)
        return actual, ours

    def left(self):
        return dict(self.report.fallbacks.keys())


class Meaning(Case):
    def test_neighbours_become_one_program(self):
        self.compare(lambda x, r, w: F.rms_norm(x + r, (64,), w).softmax(-1), randn(3, 64), randn(3, 64), randn(64))
        self.assertEqual((self.report.calls.total(), self.left()), (1, {}))

    def test_strides(self):
        image = randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
        self.compare(lambda x, y: (x.relu(), y.T + 1, y.T.contiguous(), y[::2] * 2), image, randn(6, 4))

    def test_programs_take_and_give_row_major_tensors(self):
        def function(x, w):
            x.mul_(2)
            return (x.relu() @ w).T + 1, x.sin()

        self.compare(function, randn(6, 4).T, randn(6, 3))
        self.assertIn("x0.shape == (6, 4)", next(iter(self.report.programs.values())))

    def test_a_long_graph_is_cut_into_programs_that_repeat(self):
        def step(parameters, gradients):
            for p, g in zip(parameters, gradients, strict=True):
                p.sub_(0.5 * g)

        self.compare(
            step, *([randn(2, 2, 2) for _ in range(200)] for _ in range(2)), device=DEVICE if ON_GPU else "ref"
        )
        self.assertLessEqual(len(self.report.programs), 3)

    def test_views_alias_as_in_eager(self):
        def function(x):
            y = x + 1
            return y, y[1].unsqueeze(0), y.diagonal(), x.T, y.clone(), x.clone()

        (y, row, diagonal, transposed, *clones), (x,) = self.compare(function, randn(4, 4))
        memory = [each.untyped_storage().data_ptr() for each in (y, row, diagonal, x, transposed, *clones)]
        self.assertEqual([memory.index(each) for each in memory], [0, 0, 0, 3, 3, 5, 6])

    def test_a_permuted_result_can_be_updated_under_autograd(self):
        x = randn(3, 4, requires_grad=True)
        self.compile(lambda x: x.T * 2)(x).mul_(3).sum().backward()
        self.assertEqual(x.grad.unique().tolist(), [6])

    def test_a_cache_is_updated_by_the_program(self):
        def function(cache, slots, key, query):
            cache[slots] = key * 2
            return query @ cache.T

        self.compare(function, randn(9, 8), torch.tensor([7, 2], device=PLACE), randn(2, 8), randn(3, 8))
        self.assertEqual(list(self.left()), ["aten.mm.default"])

    def test_stores_to_slices_fuse(self):
        def function(x, packed):
            y = x * 2
            y[:, 1::2] = (packed >> 4) - 8
            return y.sum(-1)

        self.compare(function, randn(3, 8), torch.randint(256, (3, 4), device=PLACE))
        self.assertEqual((self.report.calls.total(), self.left()), (1, {}))

    def test_a_loss_divides_by_a_dynamic_size(self):
        def function(x, y):
            return F.mse_loss(x, y) + F.binary_cross_entropy_with_logits(x, y) + x.std()

        x, y = randn(5, 3, requires_grad=True), randn(5, 3).sigmoid()
        both = (self.compile(function, dynamic=True), function)
        torch.testing.assert_close(*(torch.autograd.grad(each(x, y), x) for each in both))
        # Beside a GPU, PyTorch works the divisor out on the CPU.
        self.assertLessEqual(set(self.left().values()), {"it runs on cpu, and the programs on cuda"})

    def test_a_loss_saves_a_number_for_each_row(self):
        def function(x, target):
            return F.cross_entropy(x.float(), target)

        x, target = randn(6, 256, dtype=torch.bfloat16, requires_grad=True), torch.arange(6, device=PLACE)
        with saved_tensors() as saved:
            loss = self.compile(function)(x, target)
        self.assertEqual([each.data_ptr() for each in saved if each.numel() > 6], [x.data_ptr()])
        torch.testing.assert_close(*(torch.autograd.grad(each, x) for each in (loss, function(x, target))))

    def test_a_clone_is_saved_only_if_its_source_may_change(self):
        def function(x, w):
            h = (x.clone() @ w).tanh()
            return h @ w + h.clone() @ w.T

        x, w = randn(3, 4), randn(4, 4, requires_grad=True)
        expected = torch.autograd.grad(function(x, w).sum(), w)
        with saved_tensors() as saved:
            y = self.compile(function)(x, w)
        self.assertEqual(len({each.data_ptr() for each in saved if each.numel() == 12}), 2)
        torch.testing.assert_close(torch.autograd.grad(y.sum(), w), expected)
        self.assertNotIn(x.data_ptr(), [each.data_ptr() for each in saved])

    def test_old_contents_are_read_before_an_update(self):
        def function(x, y, w):
            old = x.clone()
            x.add_(1)
            product = (x @ w) @ old
            y[1:].copy_(y[:-1] * 2)
            return product, old.T

        def swap(x, y):
            old = x.clone()
            x.copy_(y)
            y.copy_(old)
            return x + 1

        self.compare(function, randn(4, 4), randn(5), randn(4, 4))
        self.compare(swap, randn(4), randn(4))

    def test_arguments_that_overlap(self):
        def function(a, b):
            a.mul_(2)
            return b + 1

        ours = randn(8)
        theirs = ours.clone()
        actual = self.compile(function)(ours[:6], ours[2:])
        torch.testing.assert_close((actual, ours), (function(theirs[:6], theirs[2:]), theirs))

    def test_each_operator_rounds_unless_fast(self):
        x = torch.full((4,), 256, dtype=torch.bfloat16, device=PLACE)
        self.compare(lambda x: (x + 1) - x, x)
        self.assertEqual(self.compile(lambda x: (x + 1) - x, fast=True)(x).tolist(), [1] * 4)

    def test_types(self):
        def function(x, i, m):
            return m + m, m * i, i / 2, i // -3, x.half() * i, m.sum(), x.argmax(), x.double() + x, x.bfloat16() == 0.1

        x = torch.tensor([0.1, -2, 3], device=PLACE)
        self.compare(function, x, torch.tensor([7, -8, 9], dtype=torch.int16, device=PLACE), x > 0)
        self.assertEqual(self.left(), {})

    def test_histogram(self):
        x = torch.tensor([-1.5, -1, 0, 0.99, 1, 2.5, 3, 3.5], device=PLACE)
        self.compare(lambda x: torch.histc(x, 4, -1, 3), x)

    def test_overflow_in_eight_bits(self):
        def function(x):
            return x.to(torch.float8_e4m3fn).float(), x.to(torch.float8_e5m2).float()

        x = torch.tensor([0.3, 460, 470, -1e6], device=PLACE)
        torch.testing.assert_close(self.compile(function)(x), function(x), equal_nan=True, rtol=0, atol=0)

    def test_one_compile_serves_every_batch_size(self):
        def function(x, w):
            h = F.layer_norm(x @ w, (64,)) + torch.arange(len(x), device=PLACE)[:, None, None]
            return (h / len(x)).flatten(0, 1)

        compiled, w = self.compile(function, dynamic=None), randn(16, 64)
        for batch in (3, 2, 7, 12):
            x = randn(batch, 4, 16)
            torch._dynamo.mark_dynamic(x, 0)
            torch.testing.assert_close(compiled(x, w), function(x, w))
            if batch == 3:
                first = frit.counters()
        self.assertEqual((self.report.calls.total(), frit.counters().compiles), (1, first.compiles))

    def test_numbers_that_change(self):
        def function(x, start, scale):
            return x[start:] * scale + start

        compiled, x = self.compile(function, dynamic=True), randn(9)
        for start, scale in ((2, 0.5), (5, -3.0), (-4, 1.5)):
            torch.testing.assert_close(compiled(x, start, scale), function(x, start, scale))

    def test_autocast_and_gradients(self):
        model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.GELU(), torch.nn.LayerNorm(32)).to(PLACE)
        x, weights, results = randn(4, 16), randn(4, 32), []
        for each in (self.compile(model), model):
            with torch.autocast(x.device.type, torch.bfloat16):
                y = each(x)
            results.append((y, torch.autograd.grad((y * weights).sum(), list(model.parameters()))))
        torch.testing.assert_close(*results, rtol=0.02, atol=0.03)

    def test_running_statistics_and_convolutions(self):
        theirs = torch.nn.Sequential(torch.nn.Conv2d(2, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.ReLU()).to(PLACE)
        ours, x = copy.deepcopy(theirs), randn(2, 2, 6, 6)
        for model in (self.compile(ours), theirs):
            model(x).square().mean().backward()
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
        torch.testing.assert_close(*([each.grad for each in model.parameters()] for model in (ours, theirs)))
        self.assertEqual(set(self.left()), {"aten.convolution.default", "aten.convolution_backward.default"})

    def test_a_cpu_number_beside_tensors_on_a_gpu(self):
        from frit._torch_backend import _compile_graph, _Options

        # The graph is traced for a GPU, and then run with every tensor on the CPU.
        class OnCpu(_Options):
            device_type = "cuda"

        with torch._subclasses.FakeTensorMode():
            fakes = torch.empty(4, device="cuda"), torch.empty((), dtype=torch.float64)
        graph = torch.fx.experimental.proxy_tensor.make_fx(lambda x, s: (x * s,), tracing_mode="fake")(*fakes)
        run = _compile_graph(OnCpu(device="ref", report=self.report), graph, fakes)
        (y,) = run([torch.arange(4.0), torch.tensor(0.5, dtype=torch.float64)])
        self.assertEqual((y.tolist(), self.left()), ([0, 0.5, 1, 1.5], {}))

    @unittest.skipUnless(ON_GPU, "needs a GPU")
    def test_cuda_graph(self):
        def function(x, w):
            return (x.sin() @ w).softmax(-1)

        compiled, x, w, graph = self.compile(function), randn(32, 64), randn(64, 64), torch.cuda.CUDAGraph()
        compiled(x, w)
        with torch.cuda.graph(graph):
            y = compiled(x, w)
        x.normal_()
        graph.replay()
        torch.testing.assert_close(y, function(x, w))

    @unittest.skipUnless(ON_GPU, "needs a GPU")
    def test_training_with_reduced_overhead(self):
        theirs = torch.nn.Sequential(torch.nn.Linear(8, 64), torch.nn.BatchNorm1d(64), torch.nn.GELU()).to(PLACE)
        ours = copy.deepcopy(theirs)
        compiled, launches = torch.compile(ours, backend="frit", mode="reduce-overhead"), []
        for _ in range(5):
            x, before = randn(32, 8), frit.counters().launches
            for model in (compiled, theirs):
                model.zero_grad()
                model(x).square().mean().backward()
                torch.optim.SGD(model.parameters(), lr=0.5).step()
            launches.append(frit.counters().launches - before)
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-4, atol=1e-4)
        self.assertEqual((launches[0] > 0, launches[-1]), (True, 0))  # a replay does not call frit

    @unittest.skipUnless(ON_GPU, "needs a GPU")
    def test_what_cannot_be_captured_still_runs(self):
        with self.assertWarnsRegex(
            frit.ProgramWarning, "without a CUDA graph, since its tensors are on cuda:. and cpu"
        ):
            self.compare(lambda x, s: x * s, randn(4), torch.tensor(3.0), cuda_graphs=True)


class Fallbacks(Case):
    def test_each_has_its_reason(self):
        @torch.library.custom_op("frit_test::twice", mutates_args=())
        def twice(x: torch.Tensor) -> torch.Tensor:
            return 2 * x

        twice.register_fake(torch.empty_like)

        def function(x):
            return torch.lgamma(twice(x + 1)).exp() + (torch.rand_like(x) < 2), (x.to(torch.complex64) * 2).real

        self.compare(function, randn(8))
        left = self.left()
        self.assertEqual(left["frit_test.twice.default"], "a custom operator")
        self.assertEqual(left["aten.lgamma.default"], "frit has no such operation")
        self.assertEqual(left["aten.rand_like.default"], "it draws from PyTorch's generator")
        self.assertIn("# 1 x aten.mul.Tensor: frit does not compute in torch.complex64", str(self.report))

    def test_what_frit_refuses(self):
        self.compare(lambda x: (x + 300, x * 2), torch.arange(4, dtype=torch.uint8, device=PLACE))
        self.assertRegex(self.left()["aten.add.Tensor"], "frit refuses it: .*does not fit in u8")

    def test_sizes_that_depend_on_data(self):
        with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
            self.compare(lambda x: x[x > 0].exp().sum() * 2, randn(16))
        self.assertEqual(self.left()["aten.exp.default"], "a size or a number depends on data")

    def test_products(self):
        for rows, products, is_left in (
            (4, "auto", False),
            (24, "auto", True),
            (24, "frit", False),
            (4, "pytorch", True),
        ):
            with self.subTest(rows=rows, products=products):
                self.setUp()
                x, w = (randn(n, 32, dtype=torch.bfloat16) for n in (rows, 16))
                self.compare(lambda x, w: F.linear(x, w).relu(), x, w, products=products)
                self.assertEqual(list(self.left()), ["aten.mm.default"] * is_left)

    def test_batch_invariance_takes_every_product(self):
        compiled = self.compile(lambda x, w: (x @ w).softmax(-1), batch_invariant=True)
        x, w = randn(24, 32, dtype=torch.bfloat16), randn(32, 16, dtype=torch.bfloat16)
        self.assertTrue(torch.equal(compiled(x, w)[:2], compiled(x[:2], w)))
        self.assertEqual(self.left(), {})

    @unittest.skipUnless(ON_GPU, "needs a GPU")
    def test_tuned_products_are_remembered(self):
        with tempfile.TemporaryDirectory() as cache:
            self.assertEqual(python("-c", TUNED, FRIT_CACHE_DIR=cache).split(), ["1", "0", "0", "1", "1"])


# Prints how many products are left to PyTorch. The clock is real, but for a bias that settles who wins.
TUNED = """
import torch, frit.torch, frit._torch_products as products
time = products._time
def left(rows, policy, biases):
    products._time = lambda *arguments: time(*arguments) + biases.pop(0)
    torch._dynamo.reset()
    report, x, w = frit.torch.Report(), *(torch.randn(n, 64, device="cuda").bfloat16() for n in (rows, 32))
    y = torch.compile(lambda: x @ w.T, backend="frit", options={"products": policy, "report": report})()
    torch.testing.assert_close(y, x @ w.T)
    print(report.fallbacks.total())
left(48, "auto", []), left(48, "tune", [0, 1000]), left(48, "auto", []), left(8, "tune", [1000, 0]), left(8, "auto", [])
"""

RECORDED = """
import sys, torch, frit.torch
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(8, 64), torch.nn.SiLU(), torch.nn.RMSNorm(64))
compiled = torch.compile(model, backend="frit", options={"device": "sim", "bundles": sys.argv[1:]})
x = torch.randn(4, 8)
torch.testing.assert_close(*(torch.autograd.grad(f(x).sin().sum(), model[0].weight) for f in (compiled, model)))
print(frit.counters().compiles > 0, frit.counters().bundle_hits > 0)
"""


class Options(Case):
    def test_programs_can_be_kept_and_edited(self):
        x = randn(4)
        with tempfile.TemporaryDirectory() as folder:
            self.compare(lambda x: x.sin() + 1, x, folder=folder)
            (path,) = Path(folder).iterdir()
            self.assertEqual({path.stem: path.read_text()}, self.report.programs)
            torch.testing.assert_close(frit.compile(path.read_text(), device=DEVICE)(x0=x), x.sin() + 1)
            path.write_text(path.read_text().replace("sin(", "cos("))
            torch.testing.assert_close(self.compile(lambda x: x.sin() + 1, folder=folder)(x), x.cos() + 1)
            path.write_text(path.read_text().replace("cos(", "coz("))
            with self.assertRaisesRegex(frit.Error, f"{path.name}: .*unknown function 'coz'"):
                self.compile(lambda x: x.sin() + 1, folder=folder)(x)

    def test_a_recorded_run_gives_a_bundle(self):
        with tempfile.TemporaryDirectory() as folder:
            manifest, bundle, cache, empty = (f"{folder}/{name}" for name in ("m.toml", "m.bundle", "cache", "empty"))
            self.assertEqual(python("-c", RECORDED, FRIT_RECORD=manifest, FRIT_CACHE_DIR=cache), "True False\n")
            python("-m", "frit", "aot", manifest, "-o", bundle, FRIT_CACHE_DIR=cache)
            self.assertEqual(python("-c", RECORDED, bundle, FRIT_NO_JIT="1", FRIT_CACHE_DIR=empty), "False True\n")

    def test_bad_options(self):
        for options, message in (
            ({"devise": "sim"}, "no option 'devise'; it has device"),
            ({"products": "cublas"}, "'products' is 'auto', 'frit', 'pytorch' or 'tune'"),
            ({"products": "tune", "device": "sim"}, "tuning times a GPU, and cannot time 'sim'"),
            ({"bundles": ["missing.bundle"]}, "missing.bundle"),
            ({"report": True}, "'report' is a frit.torch.Report, not bool"),
            ({"device": "tpu"}, "tpu"),
        ):
            with self.subTest(options), self.assertRaisesRegex(Exception, message):
                self.compile(lambda x: -x, **options)(randn(2))
        with self.assertRaisesRegex(Exception, "no mode 'quick'; it has default, reduce-overhead"):
            torch.compile(lambda x: -x, backend="frit", mode="quick")(randn(2))

    @unittest.skipIf(torch.cuda.is_available(), "needs a machine with no GPU")
    def test_no_gpu(self):
        with self.assertRaisesRegex(Exception, "finds no GPU; to use the simulator"):
            torch.compile(lambda x: -x, backend="frit")(randn(2))
