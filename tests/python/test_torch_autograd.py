"""Programs under PyTorch's autograd, against PyTorch's own gradients and finite differences."""

import copy
import io
import unittest

from common import DEVICE, ON_GPU, need

import frit

torch = need("torch")
custom_op = need("frit.torch").custom_op
F = torch.nn.functional
PLACE = DEVICE if ON_GPU else "cpu"


def program(text):
    return frit.compile(text, device=DEVICE)


def leaf(*shape, dtype=torch.float64, seed=0):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(seed + sum(shape)))
    return values.to(PLACE, dtype).requires_grad_()


def gradcheck(text, check=torch.autograd.gradcheck, options=None, **tensors):
    f = program(text)
    assert check(lambda *values: f(**dict(zip(tensors, values, strict=True))), [*tensors.values()], **options or {})


class FiniteDifferences(unittest.TestCase):
    def test_norms(self):
        x, w, b = leaf(3, 8), leaf(8), leaf(8, seed=1)
        gradcheck("rms_norm(x, w, 1e-6)", x=x, w=w)
        gradcheck("layer_norm(x, w, b, 1e-5)", x=x, w=w, b=b)
        gradcheck("softmax(x), log_softmax(x, 0), logsumexp(x, -1), std(x, -1)", x=x)

    def test_activations(self):
        for text in ("sigmoid(x)", "tanh(x)", "relu(x)", "silu(x)", "softplus(x)", "gelu(x)", "gelu(x, 'tanh')"):
            with self.subTest(text):
                gradcheck(text, x=leaf(2, 5))

    def test_router_weights(self):
        x, bias = leaf(2, 16), leaf(16)
        gradcheck("y, indices = topk(softmax(x), 4); y / sum(y, -1, True), indices", x=x)
        # Its weights are f32, which a step of 1e-6 would not move.
        options = {"eps": 1e-3, "atol": 2e-4}
        gradcheck("fused_add_topk_div(x, bias, 4, 2, 2, 3, scale=2.5)", options=options, x=x, bias=bias)

    def test_second_derivatives(self):
        gradcheck("gelu(rms_norm(x, w, 1e-6))", torch.autograd.gradgradcheck, x=leaf(2, 4), w=leaf(4))


class Calls(unittest.TestCase):
    def test_kinks_are_pytorchs(self):
        # Its releases disagree about clamp and fmax, so tests/autodiff has those.
        x = torch.tensor([-2.0, -1, 0, 0, 1, 2, 2], device=PLACE, requires_grad=True)
        texts = ["F.relu(x)", "x.abs()", "torch.maximum(x, -x)", "x.amax(0)"]
        texts += ["x[3:].prod()", "x.abs() ** (x + 2)", "torch.copysign(x, 1 - x)", "x % (x + 3)", "F.softplus(x)"]
        for text in texts:
            with self.subTest(text):
                got = torch.autograd.grad(program(text)(x=x).sum(), x)
                torch.testing.assert_close(got, torch.autograd.grad(eval(text).sum(), x))

    def test_a_function_with_narrow_types_and_an_unused_output(self):
        @frit.jit(device=DEVICE)
        def gate(x, d_x, scale=2.0):
            y = silu(x) * d_x * scale  # noqa: F821
            return y, sqrt(x)  # noqa: F821

        x, up = leaf(4, 64, dtype=torch.bfloat16), leaf(64, dtype=torch.float32)
        got = torch.autograd.grad(gate(x, up).y.square().sum(), (x, up))
        torch.testing.assert_close(got, torch.autograd.grad((F.silu(x.float()) * up * 2).square().sum(), (x, up)))

    def test_a_step_compiles_one_backward_program_once(self):
        f, compiled = program("softmax(x * 1.25)"), []
        for _ in range(2):
            f(x=leaf(4, 32)).backward(leaf(4, 32, seed=1).detach())
            counters = frit.counters()
            compiled.append(counters.compiles + counters.disk_hits + counters.memory_hits)
        self.assertEqual(compiled[0], compiled[1])

    def test_an_update_in_place_has_a_history(self):
        x, start, w = leaf(3, 8), leaf(3, 8, seed=1), leaf(8)
        add_and_norm = program("residual += x; y = rms_norm(residual, w, 1e-6); return y, residual")
        residual = start.repeat(2, 1)[:3]
        y, same = add_and_norm(residual=residual, x=x, w=w)
        self.assertIs(same, residual)
        expected = F.rms_norm(start + x, [8], w, 1e-6).sin() * (start + x)
        got = torch.autograd.grad((y.sin() * residual).sum(), (x, start, w))
        torch.testing.assert_close(got, torch.autograd.grad(expected.sum(), (x, start, w)))

        total = torch.ones(8, dtype=torch.float64, device=PLACE)
        self.assertIsNone(program("total *= w * w; return")(total=total, w=w))
        torch.testing.assert_close(torch.autograd.grad(total.sum(), w)[0], 2 * w)

    def test_a_running_mean_of_detached_values_gets_no_history(self):
        step = program("m[...] = 0.5 * m + x.detach(); return x * x")
        x, m = leaf(3), torch.zeros(3, dtype=torch.float64, device=PLACE)
        for _ in range(2):
            step(x=x, m=m).sum().backward()
        self.assertFalse(m.requires_grad)
        torch.testing.assert_close((m, x.grad), (1.5 * x.detach(), 4 * x.detach()))

    def test_an_update_beside_another_input(self):
        x = leaf(4)
        z = x * 1
        program("a *= b")(a=z[:2], b=z[2:])
        expected = torch.autograd.grad((x[:2] * x[2:]).sum() + x[2:].sum(), x)
        torch.testing.assert_close(torch.autograd.grad(z.sum(), x), expected)

    def test_cotangents_with_no_plain_memory(self):
        x, ids = leaf(3, 2), torch.tensor([0, 2, 2], device=PLACE)
        users = [torch.sgn, lambda y: F.embedding(ids, y, sparse=True), lambda y: torch.complex(y * 0, y).conj().imag]
        for use in users:
            got = torch.autograd.grad(use(program("x * x")(x=x)).sum(), x)
            torch.testing.assert_close(got[0], torch.autograd.grad(use(x * x).sum(), x)[0].to_dense())

    def test_what_autograd_cannot_follow_is_refused(self):
        x = leaf(4)
        before = x.detach().clone()
        self.assertRaisesRegex(frit.Error, "x is a leaf", program("x += 1"), x=x)
        self.assertRaisesRegex(frit.Error, "x is a leaf", program("x += 1"), x=x[1:])
        self.assertRaisesRegex(frit.Error, "cannot go to a buffer", program("y = -x"), x=x, y=before)
        self.assertTrue(torch.equal(x, before))
        y = program("s = x + 1\nbitcast(bitcast(s, u64), f64)")(x=x)
        self.assertRaisesRegex(frit.Error, "2:1: .* no derivative", y.sum().backward)

    def test_an_operator_compiles_with_its_backward(self):
        text = "y, indices = topk(rms_norm(x, w, eps) * scale, 2)"
        schema = "(Tensor x, Tensor w, float eps=1e-6, *, float scale=3.0) -> (Tensor, Tensor)"
        op = custom_op("frit_test::best", program(text), schema)
        x, w = leaf(3, 8), leaf(8)
        expected = torch.autograd.grad((F.rms_norm(x, [8], w, 1e-6) * 3).topk(2).values.square().sum(), (x, w))

        def loss(x, w):
            return op(x, w)[0].square().sum()

        for f in (loss, torch.compile(loss, backend="aot_eager", fullgraph=True, dynamic=True)):
            torch.testing.assert_close(torch.autograd.grad(f(x, w), (x, w)), expected)
        torch.library.opcheck(op, (x.detach(), w, 0.5), {"scale": 2.0})

    def test_an_operator_takes_optional_and_compile_time_arguments(self):
        text = "t((gelu(x, how) if b is None else x * b).sum(axes))"
        schema = "(Tensor x, Tensor? b, str how, int[] axes, ScalarType t) -> Tensor"
        op = custom_op("frit_test::optional", frit.compile(text, device="cuda" if ON_GPU else "ref"), schema)
        x = leaf(2, 3, 4)
        for b in (None, leaf(4)):
            expected = (F.gelu(x, approximate="tanh") if b is None else x * b).sum((0, 2)).float()
            for f in (op, torch.compile(op, backend="aot_eager", fullgraph=True)):
                y = f(x, b, "tanh", [0, 2], torch.float32)
                torch.testing.assert_close(y, expected)
                torch.testing.assert_close(*(torch.autograd.grad(v.sum(), x, retain_graph=True) for v in (y, expected)))

    def test_a_module_that_holds_a_program_can_be_copied_and_saved(self):
        module = torch.nn.Identity()
        module.program = program("x * x if b is None else x * b")
        x = leaf(3)
        module.program(x=x, b=None).sum().backward()
        saved = io.BytesIO()
        torch.save(module, saved)
        for twin in (copy.deepcopy(module), torch.load(io.BytesIO(saved.getvalue()), weights_only=False)):
            torch.testing.assert_close(torch.autograd.grad(twin.program(x=x, b=None).sum(), x)[0], 2 * x)
