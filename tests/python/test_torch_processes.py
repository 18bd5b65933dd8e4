"""frit beside PyTorch and Triton, each with its own LLVM, and under torchrun."""

import os
import tempfile
import unittest
from pathlib import Path

from common import BLEND, need, python

torch = need("torch")

# The modules come in the order given, and each is put to work before the next is imported.
IN_ORDER = """
import sys

def use_torch():
    import torch
    assert torch.ones(2, 2).matmul(torch.ones(2, 2)).sum() == 8

def use_triton():
    global tl
    import triton, triton.language as tl
    from triton.backends.compiler import GPUTarget

    @triton.jit
    def increment(x):
        tl.store(x + tl.arange(0, 32), tl.load(x + tl.arange(0, 32)) + 1)

    source = triton.compiler.ASTSource(increment, {"x": "*fp32"})
    assert "add.f32" in triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["ptx"]

def use_frit():
    import frit, numpy
    assert frit.compile("x + 1", device="sim")(x=numpy.arange(2)).tolist() == [1, 2]
    assert frit.counters().compiles == 1

for name in sys.argv[1:] * 2:
    globals()["use_" + name]()
print("all work")
"""


def run_as_rank():
    import frit

    torch.distributed.init_process_group("gloo")
    rank = torch.distributed.get_rank()
    a = torch.full((rank + 2, 64), float(rank))
    blend = frit.compile(BLEND, device="sim")
    torch.distributed.barrier()
    assert torch.equal(blend(A=a, B=-a, m=a < 2), a if rank < 2 else -a)
    counts = torch.tensor([frit.counters().compiles, frit.counters().disk_hits])
    torch.distributed.all_reduce(counts)
    if rank == 0:
        print("compiles and disk hits:", counts.tolist())
    torch.distributed.destroy_process_group()


class Processes(unittest.TestCase):
    def test_imports_in_either_order(self):
        need("triton")
        for order in (("torch", "triton", "frit"), ("frit", "triton", "torch")):
            with self.subTest(order), tempfile.TemporaryDirectory() as folder:
                script = Path(folder, "in_order.py")
                script.write_text(IN_ORDER)
                self.assertEqual(python(script, *order, FRIT_CACHE_DIR=folder, TRITON_CACHE_DIR=folder), "all work\n")

    def test_four_ranks_compile_once(self):
        torchrun = "-m torch.distributed.run --nproc-per-node=4 --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0"
        with tempfile.TemporaryDirectory() as cache:
            printed = python(
                *torchrun.split(), "--local-addr=127.0.0.1", __file__, FRIT_CACHE_DIR=cache, GLOO_SOCKET_IFNAME="lo"
            )
        self.assertIn("compiles and disk hits: [1, 3]", printed)


if __name__ == "__main__" and "RANK" in os.environ:
    run_as_rank()
