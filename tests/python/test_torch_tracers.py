"""Under each of PyTorch's tracers an operator is recorded, and a bare program is refused, never left out."""

import unittest
import warnings

from common import DEVICE, ON_GPU, need

import frit

torch = need("torch")
custom_op = need("frit.torch").custom_op
make_fx = need("torch.fx.experimental.proxy_tensor").make_fx
FakeTensorMode = need("torch._subclasses").FakeTensorMode
TorchDispatchMode = need("torch.utils._python_dispatch").TorchDispatchMode
PLACE = DEVICE if ON_GPU else "cpu"

TRIPLE = frit.compile("x * 3", device=DEVICE)
OPERATOR = custom_op("frit_tracers::triple", TRIPLE, "(Tensor x) -> Tensor")


@frit.jit(device=DEVICE)
def triple(x):
    return x * 3


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x + 1) - 2


class Watcher(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        return function(*arguments, **keywords or {})


def watched(module, example):
    def run(x):
        with Watcher():
            return module(x)

    return run


# Each gives a function from a module and an example.
TRACERS = {
    "make_fx, real": lambda module, x: make_fx(module)(x),
    "make_fx, fake": lambda module, x: make_fx(module, tracing_mode="fake")(x),
    "make_fx, symbolic": lambda module, x: make_fx(module, tracing_mode="symbolic")(x),
    "make_fx, before dispatch": lambda module, x: make_fx(module, pre_dispatch=True)(x),
    "symbolic_trace": lambda module, x: torch.fx.symbolic_trace(module),
    "export": lambda module, x: torch.export.export(module, (x,), strict=False).module(),
    "strict export": lambda module, x: torch.export.export(module, (x,), strict=True).module(),
    "jit.trace": lambda module, x: torch.jit.trace(module, x, check_trace=False),
    "compile": lambda module, x: torch.compile(module, backend="aot_eager", fullgraph=True),
    "vmap": lambda module, x: torch.func.vmap(module),
    "functionalize": lambda module, x: torch.func.functionalize(module),
    "a dispatch mode": watched,
}


class Tracers(unittest.TestCase):
    def setUp(self):
        need("torch._dynamo").reset()
        warnings.simplefilter("ignore", DeprecationWarning)  # of torch.jit
        self.example = torch.zeros(2, 4, device=PLACE)
        self.x = torch.arange(8.0, device=PLACE).view(2, 4)

    def test_an_operator_is_recorded(self):
        for name, trace in TRACERS.items():
            with self.subTest(name):
                traced = trace(Module(lambda x: OPERATOR(x)), self.example)
                self.assertEqual(traced(self.x).tolist(), (3 * self.x + 1).tolist())

    def test_a_bare_program_is_refused(self):
        for function in (lambda x: TRIPLE(x=x), lambda x: triple(x)):
            for name, trace in TRACERS.items():
                with self.subTest(name), self.assertRaisesRegex(Exception, r"frit\.torch\.custom_op"):
                    trace(Module(function), self.example)(self.x)

    def test_real_tensors_do_not_slip_past_a_tracer(self):
        with FakeTensorMode(allow_non_fake_inputs=True), self.assertRaisesRegex(frit.Error, "custom_op"):
            TRIPLE(x=self.x, out=self.example)
        for transform in (torch.func.grad, torch.func.jacfwd):
            with self.assertRaisesRegex(frit.Error, "custom_op"):
                transform(lambda x: (x * TRIPLE(x=self.x)).sum())(self.example)

    def test_compile_runs_a_bare_program_between_two_graphs(self):
        for function in (lambda x: TRIPLE(x=x), lambda x: triple(x)):
            compiled = torch.compile(Module(function), backend="aot_eager")
            for x in (self.example, self.x):
                self.assertEqual(compiled(x).tolist(), (3 * x + 1).tolist())

    def test_a_default_device_is_not_a_tracer(self):
        with torch.device(PLACE):
            self.assertEqual(TRIPLE(x=self.x).tolist(), (3 * self.x).tolist())
