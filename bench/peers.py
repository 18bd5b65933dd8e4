"""Checks and times one contender on PyTorch's tensors. On the simulator they are in host memory."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from ctypes import c_size_t, c_void_p

import torch

from bench.driver import Device, Loaded
from bench.launches import Compiled, compile_frit
from bench.stopwatch import Stopwatch
from bench.suite import Case
from bench.torch_peer import TYPES, Results, check_results, function, random_inputs


class Timer:
    def __init__(self, device_name: str) -> None:
        self.device = Device(device_name)
        self.stopwatch = Stopwatch(self.device)
        self.place = "cpu" if self.device.is_simulated else f"cuda:{self.device.ordinal}"
        if not self.device.is_simulated:
            torch.cuda.set_device(self.place)

    def input_sets(self, case: Case) -> list[dict[str, torch.Tensor]]:
        return [random_inputs(case, self.place, seed) for seed in range(self.stopwatch.calls(case))]

    def time_kernels(self, case: Case, compiled: Compiled) -> float:
        sets = self.input_sets(case)
        outputs = {name: tensor for name, tensor in compiled.tensors.items() if name not in sets[0]}
        for tensors in sets:
            for name, output in outputs.items():
                tensors[name] = torch.zeros(output.shape, dtype=TYPES[output.type], device=self.place)
        inputs, results = {name: sets[0][name] for name in case.inputs()}, tuple(sets[0][name] for name in outputs)
        return self.time_launches(compiled, sets, lambda: check_results(case, inputs, results, rounds_often=False))

    def time_launches(
        self, compiled: Compiled, sets: list[dict[str, torch.Tensor]], check: Callable[[], None]
    ) -> float:
        """Each set has all of a call's tensors. `check` runs after a call on the first."""
        workspace = torch.empty(compiled.workspace_bytes + 1, dtype=torch.uint8, device=self.place)
        arguments = [[*(tensors[name] for name in compiled.tensors), workspace] for tensors in sets]
        addresses = [[tensor.data_ptr() for tensor in each] for each in arguments]
        loaded = Loaded(self.device, compiled)
        with ExitStack() as mappings:
            for tensor in (tensor for each in arguments for tensor in each if self.device.is_simulated):
                mapping = c_void_p(tensor.data_ptr()), c_size_t(tensor.nbytes), 1
                self.device.call("fritSimMapHost", *mapping)
                mappings.callback(self.device.call, "fritSimUnmapHost", *mapping)
            self.device.synchronise()
            loaded.launch(addresses[0])
            self.device.synchronise()
            check()
            return self.stopwatch.time_calls(loaded.launch, addresses)

    def time_torch(self, case: Case, run: Callable[..., Results]) -> float:
        sets = self.input_sets(case)
        check_results(case, sets[0], run(**sets[0]), rounds_often=True)
        return self.time_function(run, sets)

    def time_function(self, run: Callable[..., object], sets: list[dict[str, torch.Tensor]]) -> float:
        if self.device.is_simulated:
            return self.stopwatch.time_calls(lambda inputs: run(**inputs), sets)
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.ExternalStream(self.device.stream.value or 0)
        with torch.cuda.graph(graph):
            # Kept, so that each call writes to memory of its own.
            results = [run(**inputs) for inputs in sets]
        with torch.cuda.stream(stream):
            return self.stopwatch.time_replays(graph.replay) / len(results)

    def time(self, peer: str, case: Case) -> float | None:
        """Microseconds for one call, or None if this peer has no kernel for the case."""
        if peer == "eager":
            return self.time_torch(case, function(case))
        if peer == "torch.compile":
            torch.compiler.reset()
            # A dry run traces the function, and spares itself the minutes that compiling it for the CPU takes.
            backend = "eager" if self.device.is_simulated else "inductor"
            return self.time_torch(case, torch.compile(function(case), fullgraph=True, dynamic=False, backend=backend))
        if peer == "Triton":
            from bench.triton_peer import compile_triton, has_kernel

            # Triton 3.6 leaves a proxy fence out of its products for sm_90, and the simulator demands it.
            arch = "sm_89" if self.device.is_simulated and case.is_product else self.device.arch
            return self.time_kernels(case, compile_triton(case, arch)) if has_kernel(case, arch) else None
        compiled = compile_frit(case, self.device.arch)
        return self.stopwatch.time_copy(compiled.least_bytes) if peer == "copy" else self.time_kernels(case, compiled)


def time_all(device_name: str, peer: str, cases: list[Case]) -> Iterator[float | str | None]:
    """For each case a time, or what went wrong."""
    timer = Timer(device_name)
    if peer in ("frit", "Triton", "copy"):
        with ThreadPoolExecutor(8) as pool:
            for case in cases:
                pool.submit(compile_frit, case, timer.device.arch)
    for case in cases:
        try:
            yield timer.time(peer, case)
        except Exception as error:
            yield f"{type(error).__name__}: {error}"
