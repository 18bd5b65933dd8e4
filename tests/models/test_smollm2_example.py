"""The decoder of examples/smollm2.py on a small random Llama, with the simulator as the CUDA driver.

That is the way that it takes on a GPU: a token's decoding is captured in a graph, and replayed.
"""

import contextlib
import ctypes
import os
import runpy
import subprocess
import sys
import tempfile
import unittest
from ctypes import byref, c_int32, c_size_t, c_uint64, c_void_p
from pathlib import Path
from unittest import mock

import torch
from transformers import LlamaConfig, LlamaForCausalLM

import frit
from frit import _frameworks

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/smollm2.py"
DLPACK_CUDA = 2


def cuda(name, *arguments):
    status = getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments)
    assert status == 0, f"{name} gave {status}"


class TensorsOnSimulatedGpu(_frameworks.Torch):
    """Lends CPU tensors as if they were on the GPU. None is ever freed, since a graph may point at it."""

    may_exchange = False

    def __init__(self):
        super().__init__(torch)
        self.current_stream, self.mapped = c_void_p(), {}

    def lend(self, array):
        storage = array.untyped_storage()
        if storage.data_ptr() not in self.mapped:
            self.mapped[storage.data_ptr()] = storage
            cuda("fritSimMapHost", c_void_p(storage.data_ptr()), c_size_t(storage.nbytes()), 1)
        loan = super().lend(array)
        address_in = ctypes.pythonapi.PyCapsule_GetPointer
        address_in.restype = c_void_p
        device = address_in(ctypes.py_object(loan[0]), b"dltensor") + ctypes.sizeof(c_void_p)
        (c_int32 * 2).from_address(device)[:] = DLPACK_CUDA, 0
        return loan

    def stream(self, gpu):
        return self.current_stream.value or 0


class Graph:
    """Stands in for torch.cuda.CUDAGraph."""

    def __init__(self):
        self.executable = c_void_p()

    @contextlib.contextmanager
    def capture(self):
        stream, graph = _frameworks._loaded["torch"].current_stream, c_void_p()
        cuda("cuStreamCreate", byref(stream), 1)
        cuda("cuStreamBeginCapture_v2", stream, 0)
        yield
        cuda("cuStreamEndCapture", stream, byref(graph))
        cuda("cuGraphInstantiateWithFlags", byref(self.executable), graph, c_uint64(0))
        stream.value = None

    def replay(self):
        cuda("cuGraphLaunch", self.executable, None)


@torch.no_grad()
def check_in_this_process():
    context = c_void_p()
    cuda("cuInit", 0)
    cuda("cuDevicePrimaryCtxRetain", byref(context), 0)
    cuda("cuCtxSetCurrent", context)
    _frameworks._loaded["torch"] = TensorsOnSimulatedGpu()

    test, example = unittest.TestCase(), runpy.run_path(str(EXAMPLE))
    torch.manual_seed(0)
    sizes = {"hidden_size": 192, "intermediate_size": 192, "num_attention_heads": 6, "num_key_value_heads": 2}
    config = LlamaConfig(**sizes, head_dim=64, num_hidden_layers=2, vocab_size=256)
    config.initializer_range, config.eos_token_id = 0.1, None
    model = LlamaForCausalLM(config).eval()
    for parameter in model.parameters():
        parameter.copy_(parameter.half())
    # The longer prompt has more tokens than decoding's kernels take, and both runs cross into a new page.
    prompts, count = [torch.randint(256, (length,)).tolist() for length in (29, 12)], 8
    for sampling in (example["Sampling"](0.0, 0, 1.0, 0), example["Sampling"](0.8, 20, 0.9, 1)):
        expected = [example["generate_with_transformers"](model.float(), each, count, sampling) for each in prompts]
        with mock.patch.multiple(torch.cuda, CUDAGraph=Graph, graph=Graph.capture):
            decoder = example["Decoder"](model.half(), 29 + count, sampling, "cuda")
        for _, cache in decoder.layers:
            cache["keys"][:] = cache["values"][:] = torch.nan
        test.assertEqual([decoder.generate(each, count) for each in prompts], expected)
        test.assertLessEqual(max(decoder.launches_a_layer.values()), 8, decoder.launches_a_layer)

        before, length = frit.counters().launches, int(decoder.length)
        decoder.decode()
        test.assertEqual((frit.counters().launches, int(decoder.length)), (before, length + 1), "it is a replay")


class Example(unittest.TestCase):
    def test_a_graph_decodes_the_tokens_of_transformers(self):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "libcuda.so.1").symlink_to(Path(frit.__file__).with_name("libfrit_sim.so"))
            path = os.pathsep.join(filter(None, [folder, os.environ.get("LD_LIBRARY_PATH")]))
            environment = os.environ | {"LD_LIBRARY_PATH": path}
            done = subprocess.run([sys.executable, __file__], env=environment, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)


if __name__ == "__main__":
    check_in_this_process()
