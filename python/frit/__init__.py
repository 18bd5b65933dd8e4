"""Compiles tensor expressions to fused CUDA kernels.

>>> blend = frit.compile("A*m + B*(1-m)")
>>> c = blend(A=a, B=b, m=m)
"""

from frit._narrowing import Audit, TensorAudit, audit, convert
from frit._native import version as __version__
from frit._program import Program, compile, jit
from frit._results import Counters, Error, ProgramWarning, counters

__all__ = [
    "Audit",
    "Counters",
    "Error",
    "Program",
    "ProgramWarning",
    "TensorAudit",
    "__version__",
    "audit",
    "compile",
    "convert",
    "counters",
    "jit",
]
