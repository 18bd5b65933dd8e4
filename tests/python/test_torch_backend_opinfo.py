"""The back end's lowerings, on the samples that PyTorch tests its own operators with."""

import functools
import itertools
import os
import unittest
import warnings

from common import need

torch = need("torch")
need("expecttest")  # which PyTorch's test package imports
op_db = need("torch.testing._internal.common_methods_invocations").op_db

from torch._functorch.aot_autograd import aot_function  # noqa: E402
from torch.utils._pytree import tree_flatten, tree_unflatten  # noqa: E402

from frit._torch_backend import _compile_graph, _decompositions, _Options  # noqa: E402

TYPES = (torch.float32, torch.bfloat16, torch.int64, torch.bool)
SAMPLES = 3
# One or more for each lowering that does more than call a function. FRIT_TEST_OPS=all takes every operator.
CHOSEN = """
    add sub div remainder fmod pow eq lt clamp where sign round to full_like arange sum mean prod amax argmin any max
    var var_mean softmax log_softmax cumsum topk sort addmm bmm flip repeat select split_with_sizes cat
    constant_pad_nd gather index_select scatter scatter_add scatter_reduce index_put index_add slice_scatter
    __getitem__ tril masked_fill nn.functional.embedding nn.functional.layer_norm nn.functional.gelu
    bitwise_left_shift bitwise_right_shift
"""
UNSPECIFIED = ("empty", "new_empty", "resize")  # their results hold any values


def spread(samples):
    return samples[:: max(len(samples) // SAMPLES, 1)][:SAMPLES]


def without_unspecified(op, result):
    """PyTorch does not say which of several equal elements these give."""
    return result[0] if op.name in ("topk", "sort") else result


def run_both(op, sample):
    """Eager's result and the back end's, or None if the sample makes no program."""
    leaves, structure = tree_flatten(((sample.input, *sample.args), sample.kwargs))
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def function(*tensors):
        given = dict(zip(places, tensors, strict=True))
        positional, keywords = tree_unflatten([given.get(i, leaf) for i, leaf in enumerate(leaves)], structure)
        return without_unspecified(op, op.op(*positional, **keywords))

    options, reached = _Options(device="ref", products="frit"), []

    def compiler(*arguments):
        reached.append(True)
        return _compile_graph(options, *arguments)

    tensors = [leaves[i] for i in places]
    try:
        actual = aot_function(function, compiler, decompositions=_decompositions())(*tensors)
    except Exception:
        if reached:
            raise
        return None  # PyTorch cannot trace it, and torch.compile would break the graph
    return (function(*tensors), actual) if options.report.programs else None


class Samples(unittest.TestCase):
    def test_results_are_those_of_eager(self):
        warnings.simplefilter("ignore")
        names = os.environ.get("FRIT_TEST_OPS", CHOSEN).split()
        ops = [op for op in op_db if op.name in names or (names == ["all"] and not op.name.startswith(UNSPECIFIED))]
        compared = set()
        for op, dtype in itertools.product(ops, TYPES):
            if not op.supports_dtype(dtype, "cpu"):
                continue
            tolerance = {"rtol": 0.04, "atol": 0.04} if dtype == torch.bfloat16 else {"rtol": 1e-4, "atol": 1e-4}
            check = functools.partial(torch.testing.assert_close, equal_nan=True, **tolerance)
            for place, sample in enumerate(spread(list(op.sample_inputs("cpu", dtype)))):
                with self.subTest(op=op.full_name, dtype=dtype, sample=place):
                    if both := run_both(op, sample):
                        expected, actual = both
                        is_exact = isinstance(expected, torch.Tensor) and not expected.is_floating_point()
                        (torch.testing.assert_close if is_exact else check)(actual, expected)
                        compared.add(op.name)
        # Views make no program.
        self.assertLessEqual(set(names) - compared, {"all", "select", "split_with_sizes"})
