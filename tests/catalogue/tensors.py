"""Element types, rounding to them, and safetensors files."""

import json
import struct
from pathlib import Path

import ml_dtypes
import numpy as np

# NumPy's type, and the file format's name for it.
TYPES = {
    "f64": (np.float64, "F64"),
    "f32": (np.float32, "F32"),
    "f16": (np.float16, "F16"),
    "bf16": (ml_dtypes.bfloat16, "BF16"),
    "e4m3": (ml_dtypes.float8_e4m3fn, "F8_E4M3"),
    "e5m2": (ml_dtypes.float8_e5m2, "F8_E5M2"),
    "e8m0": (ml_dtypes.float8_e8m0fnu, "F8_E8M0"),
    "e2m1": (ml_dtypes.float4_e2m1fn, "F4"),
    "bool": (np.bool_, "BOOL"),
    **{
        f"{k}{bits}": (np.dtype(f"{k}{bits // 8}").type, f"{k.upper()}{bits}") for k in "iu" for bits in (8, 16, 32, 64)
    },
}


def is_float(type: str) -> bool:
    return type[0] in "fe" or type == "bf16"


def rounded(values, type: str) -> np.ndarray:
    """The nearest values of the type, as float64 or int64. A type with no infinity saturates."""
    kind = TYPES[type][0]
    values = np.asarray(values)
    if not is_float(type):
        if values.dtype.kind == "f" and type != "bool":
            values = np.clip(np.rint(values), np.iinfo(kind).min, np.iinfo(kind).max)
        return values.astype(kind).astype(bool if type == "bool" else np.int64)
    if type in ("e4m3", "e2m1", "e8m0"):
        limits = ml_dtypes.finfo(kind)
        values = np.clip(values, float(limits.min), float(limits.max))
    return values.astype(kind).astype(np.float64)


def save(path: Path, tensors: dict[str, tuple[str, np.ndarray]]) -> None:
    header, data = {}, b""
    for name, (type, values) in tensors.items():
        start, data = len(data), data + values.astype(TYPES[type][0]).tobytes()
        header[name] = {"dtype": TYPES[type][1], "shape": values.shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def load(path: Path) -> dict[str, tuple[str, np.ndarray]]:
    whole = path.read_bytes()
    (length,) = struct.unpack_from("<Q", whole)
    tensors = {}
    for name, entry in json.loads(whole[8 : 8 + length]).items():
        type = next(type for type, (_, stored) in TYPES.items() if stored == entry["dtype"])
        data = np.frombuffer(whole[8 + length :][slice(*entry["data_offsets"])], np.uint8)
        if type == "e2m1":
            data = np.stack([data & 15, data >> 4], -1)
        values = data.view(TYPES[type][0]).reshape(entry["shape"])
        tensors[name] = type, values.astype(np.float64 if is_float(type) else np.int64)
    return tensors
