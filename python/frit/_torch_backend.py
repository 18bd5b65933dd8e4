"""The back end for torch.compile. AOTAutograd gives it a forward and a backward graph of ATen's operators."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.utils._python_dispatch import _disable_current_modes

from frit import _native
from frit._program import Paths, Program, compile, open_bundles
from frit._results import Error
from frit._torch_lowerings import LOWERINGS
from frit._torch_nodes import Boxed, boxed, drop_needless_clones
from frit._torch_partition import Partition
from frit._torch_products import takes_product
from frit._torch_report import Report
from frit._torch_selection import Selection

# Operators of Core ATen, or beyond it, that PyTorch can write with simpler ones.
_ALSO_DECOMPOSED = (
    *("native_layer_norm", "native_group_norm", "linalg_vector_norm", "elu", "hardtanh", "leaky_relu"),
    *("_softmax", "_log_softmax"),
    *("_native_batch_norm_legit", "_native_batch_norm_legit_functional", "_native_batch_norm_legit_no_training"),
)

# What torch.compile's modes mean here. It takes a mode or options, and never both.
_MODES: dict[str, dict[str, Any]] = {
    "default": {},
    "reduce-overhead": {"cuda_graphs": True},
    "max-autotune": {"cuda_graphs": True, "products": "tune"},
    "max-autotune-no-cudagraphs": {"products": "tune"},
}


@dataclasses.dataclass(frozen=True)
class _Options:
    device: str = "cuda"
    fast: bool = False
    batch_invariant: bool = False
    bundles: Paths = ()
    products: str = "auto"
    cuda_graphs: bool = False
    folder: str | os.PathLike[str] | None = None
    report: Report = dataclasses.field(default_factory=Report)

    def compile(self, text: str) -> Program:
        return compile(
            text, device=self.device, fast=self.fast, batch_invariant=self.batch_invariant, bundles=self.bundles
        )

    @property
    def device_type(self) -> str:
        return "cuda" if str(self.device).startswith("cuda") else "cpu"


def _checked(given: dict[str, Any]) -> _Options:
    names = [field.name for field in dataclasses.fields(_Options)]
    if unknown := [key for key in given if key not in names]:
        raise Error(f"frit has no option {unknown[0]!r}; it has {', '.join(names)}")
    options = dataclasses.replace(_Options(**given), bundles=open_bundles(given.get("bundles", ())))
    if options.products not in ("auto", "frit", "pytorch", "tune"):
        raise Error(f"the option 'products' is 'auto', 'frit', 'pytorch' or 'tune', not {options.products!r}")
    if options.products == "tune" and options.device_type != "cuda":
        raise Error(f"tuning times a GPU, and cannot time '{options.device}'")
    if options.products == "tune" and options.batch_invariant:
        raise Error("products='tune' chooses by size, which batch_invariant forbids")
    if not isinstance(options.report, Report):
        raise Error(f"the option 'report' is a frit.torch.Report, not {type(options.report).__name__}")
    options.compile("x")  # checks the others, even if the graph makes no program
    if options.device_type == "cuda" and not torch.cuda.is_available():
        raise Error('PyTorch finds no GPU; to use the simulator, pass options={"device": "sim"}', "system")
    return options


@functools.cache
def _decompositions(is_training: bool = False) -> dict[Any, Any]:
    aten = torch.ops.aten
    table = {**core_aten_decompositions(), **get_decompositions([getattr(aten, name) for name in _ALSO_DECOMPOSED])}
    # That of attention is for inference: it does not give the log-sum-exp that the backward operator needs.
    kept = {*LOWERINGS, aten._scaled_dot_product_flash_attention_for_cpu.default}
    if is_training:
        # AOTAutograd saves the whole result of each of these, often in f32. What they become, it can work out again.
        kept -= {aten._softmax.default, aten._log_softmax.default, aten.detach.default}
    return {operator: rule for operator, rule in table.items() if operator not in kept}


def _kept_text(path: Path, text: str) -> str:
    """What the file holds, which the user may have edited. If there is none, `text` is written there."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        _native.write_file(os.fsencode(path), text.encode())  # whole or not at all, since ranks may share the folder
    return path.read_text(encoding="utf-8")


def _launcher(name: str, program: Program, origin: object) -> Callable[..., tuple[Any, ...]]:
    def launch(**arguments: Any) -> tuple[Any, ...]:
        # AOTAutograd watches a graph's first run with a dispatch mode, which a program would take for a tracer.
        if torch._C._len_torch_dispatch_stack():
            with _disable_current_modes():
                return launch(**arguments)
        try:
            results = _native.call(program, (), arguments)
        except Error as error:
            raise _located(error, origin) from None
        return results if isinstance(results, tuple) else (results,)

    launch.__name__ = launch.__qualname__ = name
    return launch


def _located(error: Error, origin: object) -> Error:
    return Error(f"{origin}: {error}", error.kind, error.line, error.column)


def _compile_graph(options: _Options, module: Any, example_inputs: Any) -> Boxed:
    launchers: dict[str, Callable[..., tuple[Any, ...]]] = {}

    def load(text: str) -> Callable[..., tuple[Any, ...]]:
        name = f"program_{hashlib.sha256(text.encode()).hexdigest()[:12]}"
        options.report.calls[name] += 1
        if name not in launchers:
            path = None if options.folder is None else Path(options.folder, f"{name}.frit")
            text = options.report.programs[name] = _kept_text(path, text) if path else text
            try:
                launchers[name] = _launcher(name, options.compile(text), path or name)
            except Error as error:
                raise _located(error, path or name) from None
        return launchers[name]

    drop_needless_clones(module.graph)
    # cuBLAS chooses its order of sums by the number of rows.
    policy = "frit" if options.batch_invariant and options.products == "auto" else options.products
    takes = functools.partial(takes_product, policy=policy, compile=options.compile)
    selection = Selection(module.graph, options.device_type, takes, options.fast)
    partition = Partition(module.graph, selection, load)
    options.report.fallbacks.update(partition.fallbacks)
    partition.graph.set_codegen(torch.fx.graph._BoxedCodeGen())
    return boxed(torch.fx.GraphModule(module, partition.graph).forward)


def _split_passes(joint: Any, *arguments: Any, **keywords: Any) -> Any:
    drop_needless_clones(joint.graph, is_joint=True)  # or a tensor and its clone could both be saved
    return min_cut_rematerialization_partition(joint, *arguments, **keywords)


def backend(
    module: Any, example_inputs: Any, options: dict[str, Any] | None = None, mode: str = "default", name: str = ""
) -> Any:
    """What `torch.compile(model, backend="frit")` calls for each graph."""
    if mode not in _MODES:
        raise Error(f"frit has no mode {mode!r}; it has {', '.join(_MODES)}")
    checked = _checked(_MODES[mode] | (options or {}))
    compilers: dict[str, Any] = dict.fromkeys(("fw", "bw", "inference"), functools.partial(_compile_graph, checked))
    if checked.cuda_graphs and checked.device_type == "cuda":
        from frit._torch_cuda_graphs import CudaGraphs  # which imports much of Inductor

        graphs = CudaGraphs()
        compilers = {kind: functools.partial(graphs.compile, kind, each) for kind, each in compilers.items()}
    is_training = torch.is_grad_enabled() and any(getattr(each, "requires_grad", False) for each in example_inputs)
    return aot_autograd(
        **{f"{kind}_compiler": each for kind, each in compilers.items()},
        partition_fn=_split_passes,
        decompositions=_decompositions(is_training),
        keep_inference_input_mutations=True,
    )(module, example_inputs)
