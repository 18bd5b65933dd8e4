"""Replays compiled graphs as CUDA graphs, through the trees that PyTorch keeps for mode="reduce-overhead"."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo.backends.cudagraphs import find_input_mutations, get_device_node_mapping, get_stack_traces
from torch._inductor.cudagraph_trees import cudagraphify_impl, get_manager
from torch._inductor.cudagraph_utils import get_placeholder_info
from torch._inductor.output_code import complex_memory_overlap
from torch._inductor.utils import count_tangents, get_first_incompatible_cudagraph_node

from frit._results import ProgramWarning
from frit._torch_nodes import Boxed, boxed, fake


def _why_not_captured(module: Any) -> str | None:
    devices = list(get_device_node_mapping(module))
    if len(devices) != 1 or devices[0].type != "cuda":
        return f"its tensors are on {' and '.join(map(str, devices))}"
    if node := get_first_incompatible_cudagraph_node(module):
        return f"{node.target} cannot be captured"
    inputs = map(fake, module.graph.find_nodes(op="placeholder"))
    if any(isinstance(each, torch.Tensor) and complex_memory_overlap(each) for each in inputs):
        return "an input's elements overlap"
    return None


class CudaGraphs:
    """For one of Dynamo's graphs. Its backward pass is captured only if its forward pass is."""

    def __init__(self) -> None:
        self._gpu: int | None = None

    def compile(self, kind: str, compiler: Callable[[Any, Any], Boxed], module: Any, example_inputs: Any) -> Boxed:
        """`kind` is "fw", "bw" or "inference"."""
        run, is_backward = compiler(module, example_inputs), kind == "bw"
        if is_backward and self._gpu is None:
            return run
        if reason := _why_not_captured(module):
            warnings.warn(f"a graph runs without a CUDA graph, since {reason}", ProgramWarning, stacklevel=1)
            return self._ending_the_step(run) if is_backward else run
        self._gpu = next(iter(get_device_node_mapping(module))).index
        # Parameters, buffers and saved activations stay where they are, and so need no copy before a replay.
        if is_backward:
            static = list(range(count_tangents(module)))
        else:
            static = torch._guards.TracingContext.get().fw_metadata.static_input_indices
        replay = cudagraphify_impl(
            run,
            example_inputs,
            static,
            device_index=self._gpu,
            is_backward=is_backward,
            is_inference=kind == "inference",
            stack_traces=get_stack_traces(module),
            placeholders=get_placeholder_info(module.graph),
            mutated_input_idxs=tuple(find_input_mutations(module.graph)),
        )
        return boxed(replay)

    def _ending_the_step(self, backward: Boxed) -> Boxed:
        """The trees reuse a forward pass's memory only once they know that its backward pass has run."""

        def run(arguments: list[Any]) -> Any:
            if manager := get_manager(self._gpu, create_if_none_exists=False):
                manager.set_to_running_backward()
            return backward(arguments)

        return boxed(run)
