"""Lists and runs the benchmarks. A benchmark is a module GROUP/NAME.py that defines `main()`."""

import ast
import sys
from importlib import import_module
from pathlib import Path

USAGE = "Usage: python -m benchmarks NAME [ARGUMENTS...]. `NAME --help` describes a benchmark's arguments."


def list_benchmarks() -> dict[str, str]:
    """Map each name to the first line of its module's docstring. No benchmark is imported."""
    return {
        f"{path.parent.name}.{path.stem}": _read_summary(path)
        for path in sorted(Path(__file__).parent.glob("*/[!_]*.py"))
        if path.parent.name != "support"
    }


def _read_summary(path: Path) -> str:
    return (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]


def main(arguments: list[str]) -> int:
    summaries = list_benchmarks()
    if not arguments or arguments[0] in ("-h", "--help"):
        name_width = max(map(len, summaries))
        print(USAGE, "", *(f"{name:{name_width}}  {text}" for name, text in summaries.items()), sep="\n")
        return 0
    name, *benchmark_arguments = arguments
    if name not in summaries:
        print(f"There is no benchmark '{name}'. `python -m benchmarks` lists them.", file=sys.stderr)
        return 2
    sys.argv = [f"python -m benchmarks {name}", *benchmark_arguments]
    import_module(f"benchmarks.{name}").main()
    return 0
