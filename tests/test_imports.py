"""Import rules that the contracts in pyproject.toml cannot express."""

import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest


@pytest.fixture
def graph():
    return grimp.build_graph("rainlytics_nb", cache_dir=None)


@pytest.fixture
def upward_imports(graph):
    """The imports that the layers contract ignores."""
    config = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
    expressions = config["tool"]["importlinter"]["contracts"][0]["ignored_imports"]
    return [match for expression in expressions for match in graph.find_matching_direct_imports(expression)]


def test_upward_imports_are_lazy(graph, upward_imports):
    details = [detail for match in upward_imports for detail in graph.get_import_details(**match)]
    assert [detail for detail in details if not detail["is_lazy"]] == []


def test_no_cycle_passes_through_a_package_init(graph, upward_imports):
    """import-linter finds cycles between siblings, but not between a module and its own package."""
    for match in upward_imports:
        graph.remove_import(**match)
    TopologicalSorter({module: graph.find_modules_directly_imported_by(module) for module in graph.modules}).prepare()
