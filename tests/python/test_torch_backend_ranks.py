"""Two ranks under torchrun train a compiled model, with DDP and with FSDP, to the losses that eager gives."""

import os
import tempfile
import unittest

from common import need, python

import frit

torch = need("torch")
need("frit.torch")
RANKS, STEPS = 2, 5


class Model(torch.nn.Sequential):
    # Inside DDP, Dynamo starts no graph in PyTorch's own code.
    def forward(self, x):
        for layer in self:
            x = layer(x)
        return x


def make_model():
    torch.manual_seed(0)
    nn = torch.nn
    return Model(nn.Linear(16, 512), nn.LayerNorm(512), nn.Linear(512, 640), nn.GELU(), nn.Linear(640, 8))


def train(model, x, labels):
    optimiser, losses = torch.optim.SGD(model.parameters(), lr=0.02), []
    for _ in range(STEPS):
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimiser.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def with_ddp(options):
    # The middle layer fills a bucket, so torch.compile splits the graph there.
    model = torch.nn.parallel.DistributedDataParallel(make_model(), bucket_cap_mb=1)
    return torch.compile(model, backend="frit", options=options)


def with_fsdp(options):
    from torch.distributed.fsdp import fully_shard

    model = torch.nn.Sequential(torch.compile(make_model(), backend="frit", options=options))
    return fully_shard(model, mesh=torch.distributed.init_device_mesh("cpu", (RANKS,)))


def run_as_rank():
    distributed = torch.distributed
    distributed.init_process_group("gloo")
    rank = distributed.get_rank()
    torch.manual_seed(1)
    x, labels = torch.randn(RANKS, 6, 16), torch.randint(8, (RANKS, 6))
    expected = train(make_model(), x.flatten(0, 1), labels.flatten())
    assert expected[-1] < 0.7 * expected[0], expected
    for wrap in (with_ddp, with_fsdp):
        torch._dynamo.reset()
        report = frit.torch.Report()
        losses = train(wrap({"device": "sim", "report": report}), x[rank], labels[rank])
        distributed.all_reduce(losses)
        torch.testing.assert_close(losses / RANKS, expected)
        assert report.programs, f"{wrap.__name__} compiled nothing"

    def total(x):
        return torch.distributed._functional_collectives.all_reduce(x * 2, "sum", distributed.group.WORLD) + 1

    compiled = torch.compile(total, backend="frit", fullgraph=True, options={"device": "sim", "report": report})
    torch.testing.assert_close(compiled(x[rank]), 2 * x.sum(0) + 1)
    assert ("_c10d_functional.all_reduce.default", "a collective") in report.fallbacks

    counts = torch.tensor([frit.counters().compiles, frit.counters().disk_hits])
    distributed.all_reduce(counts)
    assert counts[0] == counts[1] > 0, f"one rank should compile each kernel, and the other read it: {counts}"
    if rank == 0:
        print("trained")
    distributed.destroy_process_group()


class Ranks(unittest.TestCase):
    def test_training(self):
        torchrun = f"-m torch.distributed.run --nproc-per-node={RANKS} --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0"
        with tempfile.TemporaryDirectory() as cache:
            printed = python(
                *torchrun.split(), "--local-addr=127.0.0.1", __file__, FRIT_CACHE_DIR=cache, GLOO_SOCKET_IFNAME="lo"
            )
        self.assertIn("trained", printed)


if __name__ == "__main__" and "RANK" in os.environ:
    run_as_rank()
