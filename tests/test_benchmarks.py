"""Tests of the benchmarks' entry point. They run no benchmark."""

import pkgutil
import sys
from importlib import import_module

import pytest

import benchmarks
from benchmarks.runner import list_benchmarks, main


def test_every_module_imports_and_every_benchmark_is_listed_with_its_summary(capsys):
    assert main([]) == 0
    lines = capsys.readouterr().out.splitlines()[2:]
    expected_summaries = {}
    for module_info in pkgutil.walk_packages(benchmarks.__path__, "benchmarks."):
        name = module_info.name.removeprefix("benchmarks.")
        if name not in ("__main__", "runner"):
            module = import_module(module_info.name)
            if not module_info.ispkg and not name.startswith("support."):
                expected_summaries[name] = module.__doc__.splitlines()[0]
    assert dict(line.split(maxsplit=1) for line in lines) == expected_summaries
    assert "capture.throughput" in expected_summaries
    assert all(summary.endswith(".") for summary in expected_summaries.values())


@pytest.mark.parametrize("name", list_benchmarks())
def test_a_benchmark_receives_its_arguments(name, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [])
    with pytest.raises(SystemExit, match=r"^0$"):
        main([name, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: python -m benchmarks {name}")


def test_an_unknown_name_is_a_usage_error(capsys):
    assert main(["support.processes"]) == 2
    assert "no benchmark 'support.processes'" in capsys.readouterr().err
