from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
WITHOUT_AWS = [path for path in NOTEBOOKS if "athena" not in path.name]


def read_notebook(path):
    return nbformat.read(path, as_version=4)


def get_code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def test_notebooks_are_found():
    assert len(WITHOUT_AWS) >= 3


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_is_stored_without_output(path):
    notebook = read_notebook(path)
    assert [cell.id for cell in get_code_cells(notebook) if cell.outputs or cell.execution_count] == []
    assert "widgets" not in notebook.metadata
    # nbformat generates a random id for a cell that has none.
    assert [cell.id for cell in notebook.cells] == [cell.id for cell in read_notebook(path).cells]


@pytest.mark.parametrize("path", WITHOUT_AWS, ids=lambda path: path.stem)
def test_notebook_runs_without_errors(path, tmp_path):
    notebook = read_notebook(path)
    assert "site = rl.demo()" in get_code_cells(notebook)[0].source
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output for cell in get_code_cells(notebook) for output in cell.outputs]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    # A widget shows its error instead of raising it, and a misspelled filter only adds a note.
    assert not any("Nothing matches" in str(output) for output in outputs)
    models = notebook.metadata.get("widgets", {}).get("application/vnd.jupyter.widget-state+json", {}).get("state", {})
    states = [model["state"] for model in models.values()]
    assert [state["value"] for state in states if "rl-error" in state.get("_dom_classes", ()) and state["value"]] == []
