"""Reads the catalogue's programs. Run as a script, it writes their index into docs/catalogue.md."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs/catalogue.md"
MARK = "<!-- What follows is written by tests/catalogue/entries.py. -->\n"
HEADER = re.compile(
    r"# (?P<summary>.+)\n"
    r"# Replaces: (?P<replaces>.+)\n"
    r"# Arguments: (?P<arguments>.+)\n"
    r"# With T=(?P<tokens>\d+): (?P<kernels>\d+) kernels?(, (?P<megabytes>[\d.]+) MB of workspace)?"
    r"(?P<slow>, over twice the ideal time)?\n"
)


@dataclass
class Entry:
    path: Path
    summary: str
    replaces: str
    arguments: dict[str, str]
    tokens: int
    kernels: int
    workspace_bytes: float
    is_slow: bool  # beside reading and writing its tensors once, which `explain` warns of

    def signature(self, tokens: int) -> dict[str, str]:
        return {name: re.sub(r"\bT\b", str(tokens), text) for name, text in self.arguments.items()}


def read(path: Path) -> Entry:
    header = HEADER.match(path.read_text())
    assert header, f"{path} must start with the four lines that {PAGE.name} shows"
    arguments = dict(word.split("=") for word in header["arguments"].split())
    sizes = int(header["tokens"]), int(header["kernels"]), float(header["megabytes"] or 0) * 1e6
    return Entry(path, header["summary"], header["replaces"], arguments, *sizes, bool(header["slow"]))


def entries() -> list[Entry]:
    return [read(path) for path in sorted(ROOT.glob("examples/catalogue/*/*.frit"))]


def page() -> str:
    """The page as it should be."""
    text, family = PAGE.read_text().split(MARK)[0] + MARK, None
    for entry in entries():
        if family != (family := entry.path.parent.name):
            text += f"\n## {family.replace('_', ' ').capitalize()}\n\n"
            text += "| Replaces | Program | What it does | Kernels |\n|---|---|---|---|\n"
        link = f"[{entry.path.stem}](../{entry.path.relative_to(ROOT)})"
        first_sentence = entry.summary.split(". ")[0].rstrip(".")
        text += f"| {entry.replaces} | {link} | {first_sentence} | {entry.kernels} |\n"
    return text


if __name__ == "__main__":
    PAGE.write_text(page())
