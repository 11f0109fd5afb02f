import json
import sys
from dataclasses import dataclass

import pytest

from rainlytics_nb.cli import main
from tests.logs import make_sample_day, write_delivery


@dataclass
class CommandResult:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    def column(self, name):
        return [row[name] for row in self.json["rows"]]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """A working directory with the sample day in logs/, and a separate home directory."""
    directory = tmp_path / "work"
    write_delivery(directory / "logs", make_sample_day())
    monkeypatch.chdir(directory)
    monkeypatch.setenv("RAINLYTICS_NB_HOME", str(tmp_path / "home"))
    return directory


@pytest.fixture
def run_cli(capsys):
    def run(line, *extra_args):
        code = main([*line.split(), *map(str, extra_args)])
        return CommandResult(code, *capsys.readouterr())

    return run


@pytest.fixture
def command():
    """The command line that runs it in a subprocess."""
    return [sys.executable, "-m", "rainlytics_nb"]
