"""Which nodes and constants of an ONNX graph stay in f32, and why.

Two things keep a node wide. *Range*: a value may be out of the narrow type's range, which holds for what is computed
from it until an operator such as Softmax bounds it again. *Digits*: an operator such as Sin or Floor turns a small
relative error of its input into a large one, which holds for all that the input is computed from, back to the last
layer with weights.
"""

import enum
from collections.abc import Mapping, Sequence

import onnx

from frit import _native
from frit._onnx_files import DataReader
from frit._onnx_graph import FLOAT, Graph, Node, Value
from frit._results import Error
from frit._tensor_audit import Row, audit_array, is_too_small

_PRODUCTS = {"MatMul", "Gemm", "Einsum", "Conv", "ConvTranspose", "DeformConv", "LSTM", "GRU", "RNN", "Attention"}
_VIEWS = {"Identity", "Transpose", "Reshape", "Squeeze", "Unsqueeze", "Slice", "Split", "Concat", "Expand", "Cast"}
_BOUNDED = {"Softmax", "Hardmax", "Sigmoid", "HardSigmoid", "Tanh", "Erf", "Sin", "Cos", "Atan", "Sign", "Log"}
_GROWING = {"Exp", "Pow", "Reciprocal", "ReduceSum", "ReduceProd", "ReduceL1", "ReduceL2", "CumSum", "Range"}
_GROWING |= {"DFT", "STFT", "Det", "Sinh", "Cosh", "ReduceLogSumExp"}
_TYPE_BOUND = {"BitCast", "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "QLinearConv", "QLinearMatMul"}
_SHAPE_READERS = {"Shape", "Size"}
# The first input from which on each of these needs all its digits.
_NEEDS_DIGITS = dict.fromkeys(("Sin", "Cos", "Tan", "Log", "Floor", "Ceil", "Round", "Mod", "Range", "OneHot"), 0)
_NEEDS_DIGITS |= dict.fromkeys(("DFT", "STFT"), 0)  # rounding noise would drown the weak frequencies
_NEEDS_DIGITS |= dict.fromkeys(("Resize", "Upsample"), 1)
_INTEGERS = {number for name, number in onnx.TensorProto.DataType.items() if "INT" in name}


class Risk(enum.Flag):
    """Why a value may be out of range."""

    NONE = 0
    POSSIBLE = enum.auto()  # a sum, a count, or an epsilon added: it is wide until a product takes it
    SQUARE = enum.auto()  # which overflows f16 from 256 on
    SAMPLED = enum.auto()
    CONSTANT = enum.auto()  # a mask's 3.4e38, which the samples need not have brought into play


_REASONS = {
    Risk.CONSTANT: "it works on values from a constant that is out of range",
    Risk.SAMPLED: "its activations are out of range on the sample inputs",
    Risk.SQUARE: "it works on squares, as a norm does",
    Risk.POSSIBLE: "it works on sums, exponentials, integers or epsilons",
}


def audit_constants(graph: Graph, reader: DataReader, to: str) -> dict[Value, Row]:
    """With each one's role and verdict corrected by its use."""
    rows = {}
    for value in graph.values:
        if value.tensor is None or not (row := audit_array(value.name, reader.array(value.tensor), to)):
            continue
        if row.role == "weight" and not _reaches_a_layer(value):
            row.role, row.verdict = "constant", "harmless" if row.verdict == "harmless" else "keep_wider"
        rows[value] = row
    for value, op in _needing_digits(graph, rows).items():
        row = rows.get(value)
        if row and row.role != "weight" and row.verdict == "harmless" and row.error > 0:
            row.verdict, row.reason = "keep_wider", f"it feeds {op}, which needs every digit"
    return rows


def _reaches_a_layer(value: Value) -> bool:
    waiting = [value]
    for reached in waiting:
        for node in reached.consumers:
            if node.op in _PRODUCTS or node.op == "Gather" or not node.schema:
                return True
            if node.op in _VIEWS:
                waiting += [result for result in node.outputs if result and result not in waiting]
    return False


def _is_weight(value: Value, constants: Mapping[Value, Row]) -> bool:
    while value not in constants and value.producer and value.producer.op in _VIEWS and value.producer.inputs[0]:
        value = value.producer.inputs[0]
    return value in constants and constants[value].role == "weight"


def _needing_digits(graph: Graph, constants: Mapping[Value, Row]) -> dict[Value, str]:
    """Each value whose last digits count, and the operator that makes them count."""
    waiting = []
    for node in graph.nodes:
        is_to_integer = node.op == "Cast" and any(v and v.element_type in _INTEGERS for v in node.outputs)
        if is_to_integer or node.op in _NEEDS_DIGITS:
            op = "a cast to integers" if is_to_integer else node.op
            waiting += [(value, op) for value in node.inputs[_NEEDS_DIGITS.get(node.op, 0) :] if value]
    found = {}
    while waiting:
        value, op = waiting.pop()
        if value in found or value.element_type != FLOAT:
            continue
        inputs = list(filter(None, value.producer.inputs)) if value.producer else []
        if not any(_is_weight(operand, constants) for operand in inputs):
            found[value] = op
            waiting += [(operand, op) for operand in inputs]
    return found


def narrow_inputs(node: Node) -> list[int]:
    """The inputs that are f16 if the node is."""
    fixed_from = _NEEDS_DIGITS.get(node.op) or len(node.inputs)
    return [i for i, value in enumerate(node.inputs[:fixed_from]) if value and value.element_type == FLOAT]


def takes_any_float(node: Node) -> bool:
    return node.op in _SHAPE_READERS or node.op == "Cast"


def _can_narrow(node: Node) -> bool:
    """Whether f16 inputs are allowed, and turn all its f32 outputs into f16."""
    values = filter(None, (*node.inputs, *node.outputs))
    if not node.schema or node.subgraphs or node.op in _TYPE_BOUND or not all(v.element_type for v in values):
        return False
    variables = {node.type_name(slot) for slot in narrow_inputs(node)}
    results = {node.type_name(i, of_output=True) for i, v in enumerate(node.outputs) if v and v.element_type == FLOAT}
    is_allowed = all("tensor(float16)" in node.allowed_types(variable) for variable in variables)
    return is_allowed and (results <= variables or node.op == "Cast")


class Precision:
    """The decisions. `wide_nodes` and `wide_constants` give reasons; other nodes and constants of f32 are narrowed."""

    def __init__(
        self,
        graph: Graph,
        reader: DataReader,
        to: str,
        constants: Mapping[Value, Row],
        activations: Mapping[Value, Row],
        keep: Sequence[str] = (),
    ) -> None:
        self._reader, self._to, self._constants, self._activations = reader, to, constants, activations
        self._kept = _match(graph, keep)
        self._digits = _needing_digits(graph, constants)
        self._risks = {value: self._own_risk(value) for value in graph.values}
        # A Loop's results come back as its body's inputs, so one pass may not be enough.
        while any([self._spread_risk(node) for node in graph.nodes]):  # noqa: C419
            pass
        self.nodes = [node for node in graph.nodes if self._computes_floats(node)]
        self.wide_nodes = {node: reason for node in self.nodes if (reason := self._reason_for_node(node))}
        self.constants = [value for value in constants if value.element_type == FLOAT]
        self.wide_constants = {v: reason for v in self.constants if (reason := self._reason_for_constant(v))}

    def _is_harmed(self, value: Value) -> bool:
        return value in self._constants and self._constants[value].verdict != "harmless"

    @staticmethod
    def _computes_floats(node: Node) -> bool:
        if node.op in _SHAPE_READERS or any(value and value.tensor is not None for value in node.outputs):
            return False
        values = node.outputs if node.op == "Cast" else (*node.inputs, *node.outputs)
        return any(value and value.element_type == FLOAT for value in values)

    def _own_risk(self, value: Value) -> Risk:
        if value in self._activations and self._activations[value].verdict != "harmless":
            return Risk.SAMPLED
        if not self._is_harmed(value):
            return Risk.NONE
        row = self._constants[value]
        is_factor = any(
            node.op in _PRODUCTS or node.op in _VIEWS or node.op in ("Mul", "Div") for node in value.consumers
        )
        return Risk.CONSTANT if row.overflow or (is_factor and is_too_small(row, self._to)) else Risk.POSSIBLE

    def _exponent(self, node: Node) -> float | None:
        """To which a node raises its first input, if that is known."""
        if node.op == "Sqrt":
            return 0.5
        if node.op == "ReduceSumSquare" or (node.op == "Mul" and len(set(node.inputs)) == 1):
            return 2
        power = node.inputs[-1] if node.op == "Pow" else None
        while power and power.producer and power.producer.op in ("Cast", "CastLike", "Identity"):
            power = power.producer.inputs[0]
        if power is None or power.tensor is None:
            return None
        return float(abs(self._reader.array(power.tensor)).max(initial=0))

    def _risk_of_results(self, node: Node) -> Risk:
        if _is_bounded(node):
            return Risk.NONE
        inputs = list(filter(None, node.inputs))
        risks = [self._risks[value] for value in inputs]
        if node.op == "Clip":  # a huge limit is there to be out of reach
            risks[1:] = [Risk.POSSIBLE for risk in risks[1:] if risk]
        if node.op == "Div" and all(v.tensor is None for v in inputs) and risks[-1] and risks[0] in risks[-1]:
            return Risk.NONE  # as where a norm or a mean divides by its statistic
        risk = Risk.NONE
        for each in risks + [self._risks[value] for scope in node.subgraphs.values() for value in scope.outputs]:
            risk |= each
        if node.op in _PRODUCTS:
            return risk & ~Risk.POSSIBLE
        exponent = self._exponent(node)
        if exponent is not None and exponent > 1 and not (inputs[0].producer and _is_bounded(inputs[0].producer)):
            return risk | Risk.SQUARE
        if exponent is not None and exponent < 1 and Risk.SQUARE in risk:
            return risk & ~Risk.SQUARE | Risk.POSSIBLE
        is_from_other_type = node.op == "Cast" and inputs[0].element_type not in (FLOAT, onnx.TensorProto.BOOL)
        return risk | Risk.POSSIBLE if is_from_other_type or node.op in _GROWING else risk

    def _spread_risk(self, node: Node) -> bool:
        """Whether a subgraph's inputs gained a risk."""
        risk = self._risk_of_results(node)
        for value in node.outputs:
            if value and value.tensor is None and value.element_type in (FLOAT, 0):
                inherited = risk & ~Risk.SAMPLED if value in self._activations else risk
                self._risks[value] = inherited | self._own_risk(value)
        floats = [v for scope in node.subgraphs.values() for v in scope.inputs if v.element_type in (FLOAT, 0)]
        gaining = [value for value in floats if risk not in self._risks[value]]
        for value in gaining:
            self._risks[value] |= risk
        return bool(gaining)

    def _reason_for_node(self, node: Node) -> str:
        inputs = [value for slot in narrow_inputs(node) if (value := node.inputs[slot])]
        outputs = list(filter(None, node.outputs))
        for part in (node, *outputs, *inputs):
            if part in self._kept:
                return f"it matches '{self._kept[part]}'"
        if self._to != "f16":
            return f"ONNX Runtime computes few operators in {self._to}, so only weights are stored in it"
        if not _can_narrow(node):
            return "its operator has no narrow form that onnx knows of"
        for risk, reason in _REASONS.items():
            is_exempt = risk == Risk.POSSIBLE and node.op in _PRODUCTS
            if not is_exempt and any(risk in self._risks[value] for value in (*inputs, *outputs)):
                return reason
        if _NEEDS_DIGITS.get(node.op) == 0 or any(value in self._digits for value in outputs):
            return "it computes angles, logarithms, sizes or indices, which need every digit"
        return "it has a constant that stays wide" if any(map(self._is_harmed, inputs)) else ""

    def _reason_for_constant(self, value: Value) -> str:
        row = self._constants[value]
        for part in (value, value.producer, *value.consumers):
            if part in self._kept:
                return f"it matches '{self._kept[part]}'"
        if row.verdict != "harmless":
            return row.reason
        is_input = value in value.scope.inputs and row.role != "weight"
        if value.is_sparse or is_input or value in value.scope.outputs:
            return "it is sparse, or an input or output"
        # A weight is worth storing narrow even for a wide node. Runtimes fold the cast as they load it.
        has_wide_use = value in self._digits or any(node in self.wide_nodes for node in value.consumers)
        if row.role != "weight" and (has_wide_use or self._to != "f16"):
            return "a node that stays wide uses it"
        return ""


def _is_bounded(node: Node) -> bool:
    return node.op in _BOUNDED or node.op.endswith("Normalization")


def _match(graph: Graph, patterns: Sequence[str]) -> dict[object, str]:
    """The nodes and values that a pattern names."""
    named: list[tuple[object, str]] = [(node, node.proto.name) for node in graph.nodes]
    named += [(value, value.name) for value in graph.values]
    kept: dict[object, str] = {}
    for pattern in patterns:
        found = {part: pattern for part, name in named if name and _native.matches(pattern, name)}
        if not found:
            raise Error(
                f"no tensor or node matches '{pattern}'; a pattern must cover a whole name, and * stands for any text"
            )
        kept = found | kept
    return kept
