"""Reading and writing ONNX models, with their external data a tensor at a time."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from frit._results import Error

_PAGE = 4096  # runtimes map external tensors that start at a page


def load_model(path: str) -> Any:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except (OSError, DecodeError) as error:
        raise Error(f"cannot read {path}: {error}") from error
    if not model.HasField("graph"):
        raise Error(f"{path} is not an ONNX model: it has no graph")
    return model


def tensors_in(message: Any) -> Iterator[Any]:
    """Every TensorProto in a model or a part of one."""
    if isinstance(message, onnx.TensorProto):
        yield message
    elif not isinstance(message, onnx.ValueInfoProto):
        for field, value in message.ListFields():
            if field.message_type:
                for part in [value] if hasattr(value, "ListFields") else value:
                    yield from tensors_in(part)


def is_external(tensor: Any) -> bool:
    return bool(tensor.data_location == onnx.TensorProto.EXTERNAL)


def embed(tensor: Any, data: bytes) -> None:
    for field in ("float_data", "external_data", "data_location"):
        tensor.ClearField(field)
    tensor.raw_data = data


class DataReader:
    """Reads a model's tensors. onnx's own reader refuses links, which is all that the Hugging Face cache holds."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)

    def path_of(self, tensor: Any) -> Path:
        location = Path(self._entries(tensor).get("location", ""))
        # A model may come from anywhere, and must not bring other folders' files into the output.
        if location.is_absolute() or ".." in location.parts or "\0" in str(location):
            raise Error(f"cannot read '{tensor.name}': its data, {str(location)!r}, is outside the model's folder")
        return self._folder / location

    def external_bytes(self, tensor: Any) -> bytes:
        path, entries = self.path_of(tensor), self._entries(tensor)
        try:
            size, offset = path.stat().st_size, int(entries.get("offset", 0))
            length = int(entries.get("length", size - offset))
            if not 0 <= offset <= offset + length <= size:
                raise ValueError(f"{path} is truncated: it has {size} bytes, and {length} are needed from {offset} on")
            with path.open("rb") as file:
                file.seek(offset)
                return file.read(length)
        except (OSError, ValueError) as error:
            raise Error(f"cannot read '{tensor.name}': {error}") from error

    def array(self, tensor: Any) -> Any:
        try:
            if not is_external(tensor):
                return onnx.numpy_helper.to_array(tensor)
            data = self.external_bytes(tensor)
            if tensor.data_type == onnx.TensorProto.FLOAT:  # which may be more than a message can hold
                return np.frombuffer(data, "<f4").reshape(tensor.dims)
            return onnx.numpy_helper.to_array(
                onnx.TensorProto(data_type=tensor.data_type, dims=tensor.dims, raw_data=data)
            )
        except (ValueError, TypeError, KeyError) as error:
            raise Error(f"cannot read '{tensor.name}': {error}") from error

    @staticmethod
    def _entries(tensor: Any) -> dict[str, str]:
        return {entry.key: entry.value for entry in tensor.external_data}


def files_of(path: str, model: Any) -> set[Path]:
    """The model's file and those of its external data."""
    reader = DataReader(os.path.dirname(path))
    return {Path(path), *map(reader.path_of, filter(is_external, tensors_in(model)))}


class ModelWriter:
    """Writes NAME.onnx and, for tensors that were external, NAME.onnx.data, in a folder of drafts."""

    def __init__(self, drafts: Path, name: str) -> None:
        self.model_path, self.data_path = drafts / name, drafts / f"{name}.data"

    def store(self, tensor: Any, data: bytes) -> None:
        """Replaces the tensor's data, where it was: in the model, or beside it."""
        if not is_external(tensor):
            embed(tensor, data)
            return
        with self.data_path.open("ab") as file:
            if len(data) >= _PAGE:
                file.write(bytes(-file.tell() % _PAGE))
            entries = {"location": self.data_path.name, "offset": file.tell(), "length": len(data)}
            file.write(data)
        del tensor.external_data[:]
        for key, value in entries.items():
            tensor.external_data.add(key=key, value=str(value))


@contextlib.contextmanager
def writing(model: Any, path: str, inputs: Iterable[Path]) -> Iterator[ModelWriter]:
    """Saves the model when the block ends. Until then, and if it fails, nothing changes at the path."""
    if not path.lower().endswith(".onnx"):
        raise Error(f"the output of an ONNX model is an .onnx file, and {path} is not a name for one")
    target = Path(path)
    has_data = any(map(is_external, tensors_in(model)))
    try:
        for output in [target, Path(f"{path}.data")][: 1 + has_data]:
            if output.is_dir():
                raise Error(f"cannot write {output}: it is a directory")
            if output.exists() and any(file.exists() and output.samefile(file) for file in inputs):
                raise Error(f"{output} is an input, and cannot also be the output")
        with tempfile.TemporaryDirectory(prefix=".frit-", dir=target.parent) as drafts:
            writer = ModelWriter(Path(drafts), target.name)
            yield writer
            writer.model_path.write_bytes(model.SerializeToString())
            for draft in filter(Path.exists, (writer.data_path, writer.model_path)):
                os.replace(draft, target.parent / draft.name)
    except OSError as error:
        is_bad_path = isinstance(error, FileNotFoundError | NotADirectoryError | PermissionError)
        raise Error(f"cannot write {path}: {error.strerror}", "input" if is_bad_path else "system") from error
