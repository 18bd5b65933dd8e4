"""Packages that only some features need."""

import importlib

from frit._results import Error


def require(package: str, purpose: str) -> None:
    try:
        importlib.import_module(package)
    except ImportError as error:
        raise Error(f"{purpose} needs the {package} package ({error}); run: pip install {package}", "system") from None
