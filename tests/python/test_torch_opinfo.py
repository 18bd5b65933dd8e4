"""Every PyTorch spelling that frit accepts, on the samples that PyTorch tests its own operators with."""

import re
import unittest
import warnings

from common import need

import frit

torch = need("torch")
need("expecttest")  # which PyTorch's test package imports
op_db = need("torch.testing._internal.common_methods_invocations").op_db

TYPES = (torch.float32, torch.float64, torch.int64, torch.uint8, torch.bool)
OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "true_divide": "/", "floor_divide": "//", "remainder": "%", "pow": "**"},
    **{"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!=", "matmul": "@"},
    **{"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"},
}
# With no prefix and none of PyTorch's keywords, these methods have NumPy's meaning.
NUMPY_METHODS = {"max", "min", "var", "std", "transpose", "squeeze", "sum", "mean", "any", "all", "sign"}
TORCH_KEYWORDS = {"dim", "keepdim", "unbiased", "correction"}
# Valid PyTorch that is an error here.
REFUSALS = re.compile(
    "|".join(
        [
            "has no parameter '(alpha|inplace|layout|memory_format|requires_grad|copy|non_blocking|end|out)'",
            "out of range for a tensor of rank [01]\n.*(topk|swapaxes|cat|\\.(prod|softmax|log_softmax|logsumexp))",
            "does not fit in u8",  # PyTorch wraps it
            "no hidden random state|dropout needs a seed|no shape may depend on data|only Frobenius's",
            "scatter has no parameter 'reduce'|the start of narrow must be a scalar",
            "as many axes as the tensor\n.*gather",  # PyTorch lets an empty index have any number
        ]
    )
)


def error_of(callee):
    """What a call with no arguments gives."""
    try:
        frit.compile(f"x; {callee}()", device="ref")(x=torch.ones(1))
    except frit.Error as error:
        return str(error)
    return ""


def spellings(op):
    """Each way to call the operator: the start of a call, and whether it is a method."""
    for name in (op.name, *(alias.name for alias in op.aliases)):
        if name.startswith("nn.functional."):
            yield name.replace("nn.functional.", "F."), None
        elif "." not in name and not name.startswith("_"):
            if callable(getattr(torch, name, None)):
                yield f"torch.{name}", None
            if callable(getattr(torch.Tensor, name, None)):
                yield f"x.{name}", name


class Call:
    """A sample as program text and arguments."""

    def __init__(self, sample):
        self.arguments = {}
        self.positional = [self.spell(value) for value in (sample.input, *sample.args)]
        self.keywords = [f"{key}={self.spell(value)}" for key, value in sample.kwargs.items()]

    def spell(self, value):
        if isinstance(value, list | tuple) and any(isinstance(item, torch.Tensor | list) for item in value):
            return f"[{', '.join(map(self.spell, value))}]"
        name = f"a{len(self.arguments)}"
        is_foreign = isinstance(value, torch.device | torch.memory_format | torch.layout)
        self.arguments[name] = tuple(value) if isinstance(value, list) else str(value) if is_foreign else value
        return name

    def text(self, callee, method):
        if method:
            return f"{self.positional[0]}.{method}({', '.join(self.positional[1:] + self.keywords)})"
        return f"{callee}({', '.join(self.positional + self.keywords)})"


def as_list(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def has_documented_type(text, got, expected):
    """Indices and aranges are i32, as is arithmetic on bools, and a product of integers is at least that."""
    if got == torch.int32 and expected in (torch.int64, torch.bool, torch.uint8):
        return bool(
            re.search(
                r"arange|arg|max|min|topk|sort|full|matmul|mm|linear|square|pow|abs|clamp|clip|sign| [-+*@] ", text
            )
        )
    return False


class OpInfo(unittest.TestCase):
    def setUp(self):
        warnings.simplefilter("ignore")
        self.compared = 0
        self.faults = {}

    def check(self, text, arguments):
        """Runs the text with PyTorch and with frit, and compares the values and the gradients."""
        leaves = [value for value in arguments.values() if getattr(value, "requires_grad", False)]
        try:
            expected = as_list(eval(text, {"torch": torch, "F": torch.nn.functional}, arguments))
        except (RuntimeError, TypeError, AttributeError, IndexError):
            return  # the sample is not for this spelling
        try:
            got = as_list(frit.compile(f"result = {text}\nresult", device="ref")(**arguments))
        except frit.Error as error:
            self.assertEqual(error.kind, "input")
            if not REFUSALS.search(str(error)):
                raise
            return
        self.compared += 1
        self.assertEqual(len(got), len(expected))
        got = [torch.as_tensor(each) for each in got]  # with no tensor among the arguments, they are NumPy's
        is_stable = any(arguments[name] for name in re.findall(r"stable=(\w+)", text))
        if "sort(" in text and not is_stable:
            # Unless it is asked to be stable, PyTorch may order equal values in any way.
            axis = arguments.get("a1", -1)
            got[-1], expected[-1] = (arguments["a0"].gather(axis, each[-1].long()).detach() for each in (got, expected))
            leaves = [] if len(arguments["a0"].unique()) < arguments["a0"].numel() else leaves
        if "topk" in text:
            # Where values tie, or need not be sorted, PyTorch's order is unspecified.
            axis = arguments.get("a2", -1)
            torch.testing.assert_close(arguments["a0"].gather(axis, got[1].long()), got[0])
            got, expected = ([each[0].sort(axis).values] for each in (got, expected))
        for ours, theirs in zip(got, expected, strict=True):
            if not has_documented_type(text, ours.dtype, theirs.dtype):
                self.assertEqual(ours.dtype, theirs.dtype)
            torch.testing.assert_close(ours.to(theirs.dtype), theirs, equal_nan=True, rtol=2e-5, atol=2e-5)
        if leaves and expected and expected[0].requires_grad:
            weights = torch.randn(expected[0].shape, dtype=expected[0].dtype)
            ours, theirs = (
                torch.autograd.grad(result[0], leaves, weights, materialize_grads=True) for result in (got, expected)
            )
            for mine, other in zip(ours, theirs, strict=True):
                is_finite = other.isfinite()
                torch.testing.assert_close(mine[is_finite], other[is_finite], rtol=1e-6, atol=1e-6)

    def try_sample(self, op, callees, sample):
        call = Call(sample)
        has_torch_keyword = TORCH_KEYWORDS & sample.kwargs.keys()
        texts = [call.text(*callee) for callee in callees if callee[1] not in NUMPY_METHODS or has_torch_keyword]
        if op.name in OPERATORS and len(call.positional) == 2 and not call.keywords:
            texts.append(f" {OPERATORS[op.name]} ".join(call.positional))
        for text in texts:
            try:
                self.check(text, call.arguments)
            except (AssertionError, TypeError, frit.Error) as error:
                self.faults.setdefault(
                    (op.name, re.sub(r"\d+", "", str(error))[:40]), f"{text} with {sample.summary()}: {error}"
                )

    def test_accepted_spellings_mean_what_they_do_in_pytorch(self):
        for op in op_db:
            callees = [callee for callee in spellings(op) if "unknown" not in error_of(callee[0])]
            if not callees and op.name not in OPERATORS:
                continue
            for dtype in filter(lambda dtype: op.supports_dtype(dtype, "cpu"), TYPES):
                torch.manual_seed(0)
                with_gradients = dtype == torch.float64 and op.supports_autograd
                for sample in op.sample_inputs("cpu", dtype, requires_grad=with_gradients):
                    self.try_sample(op, callees, sample)
        self.assertFalse(self.faults, "\n\n".join(self.faults.values()))
        self.assertGreater(self.compared, 5000)

    def test_softmax_with_no_dim(self):
        for rank in range(6):
            for name in ("F.softmax", "F.log_softmax", "torch.nn.functional.softmax"):
                self.check(f"{name}(x)", {"x": torch.randn([3] * rank)})
        self.assertEqual(self.compared, 18)

    def test_a_function_that_frit_lacks_is_not_taken_for_a_slip(self):
        for name in {op.name.split(".")[-1] for op in op_db} - {"sgn"}:  # which is sign
            with self.subTest(name):
                self.assertNotIn("did you mean", error_of(f"torch.{name}"))
