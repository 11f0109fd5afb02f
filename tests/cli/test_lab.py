import json
import re
import socket
import subprocess
import time
from urllib.request import ProxyHandler, build_opener

import nbformat
import pytest
from nbclient import NotebookClient

from rainlytics_nb.cli.notebooks import list_notebooks
from tests.logs import make_view, write_delivery

GENERAL = ["01-tour", "02-counting-visitors", "content-and-search", "site-health"]


def get_setup_code(path):
    return next(cell.source for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code")


def run_setup_code(path):
    names = {}
    exec(get_setup_code(path), names)
    return names


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("name", GENERAL)
def test_a_copy_runs_on_old_logs_without_beacons(run_cli, working_directory, name):
    write_delivery(
        working_directory / "old",
        [make_view(f"reader {day % 7}", f"/{day % 3}", f"2021-03-{day:02} 10:00") for day in range(1, 32)],
    )
    assert run_cli("lab old --copy-only").code == 0
    path = working_directory / "notebooks-old" / f"{name}.ipynb"
    assert run_setup_code(path)["recent"].overview()["views"].item() == 30
    NotebookClient(
        nbformat.read(path, as_version=4), timeout=300, resources={"metadata": {"path": path.parent}}
    ).execute()


def test_a_copy_opens_the_same_site_from_its_own_folder(run_cli, working_directory, tmp_path, monkeypatch):
    (working_directory / "logs").rename(working_directory / 'it\'s \\1 "logs"')
    (working_directory / "rainlytics.toml").write_text('tz = "Asia/Tokyo"')
    directory = tmp_path / "elsewhere"
    run_cli("lab --copy-only --period 2026-09 --where path:not-starts-with=/a --folder", directory, 'it\'s \\1 "logs"')
    monkeypatch.chdir(directory)
    pages = run_setup_code(directory / "01-tour.ipynb")["recent"].pageviews()
    assert set(pages["path"]) == {"/", "/b", "/c"}
    assert "September 2026 (Asia/Tokyo)" in repr(run_setup_code(directory / "01-tour.ipynb")["site"])


def test_a_saved_site_is_opened_by_name(run_cli, working_directory):
    (working_directory / "rainlytics.toml").write_text('sites.blog.source = "logs"')
    run_cli("lab --copy-only")
    assert "rl.open('blog'" in get_setup_code(working_directory / "notebooks-blog/01-tour.ipynb")


def test_nothing_is_overwritten_and_another_source_is_pointed_out(run_cli, working_directory):
    assert "don't open your logs: 03-conversions" in run_cli("lab logs --copy-only --folder mine").err
    assert "another source" not in run_cli("lab logs --copy-only --folder mine").err
    (working_directory / "mine/01-tour.ipynb").write_text("my own work")
    (working_directory / "mine/site-health.ipynb").unlink()
    result = run_cli("lab logs --tz Asia/Tokyo --copy-only --folder mine")
    assert (working_directory / "mine/01-tour.ipynb").read_text() == "my own work"
    assert len(list((working_directory / "mine").iterdir())) == len(list_notebooks())
    assert "another source or other settings: 01-tour.ipynb, 02-counting" in result.err


def test_jupyterlab_starts_on_the_first_copy(command, working_directory, tmp_path, monkeypatch):
    for name in ("CONFIG_DIR", "DATA_DIR", "RUNTIME_DIR"):
        monkeypatch.setenv(f"JUPYTER_{name}", str(tmp_path / name))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--IdentityProvider.token=test"]
    with subprocess.Popen([*command, "lab", "logs", "--", *options], stderr=subprocess.PIPE, text=True) as lab:
        try:
            match = next(filter(None, (re.search(r"(http://127.0.0.1:\d+)(\S+)\?token", line) for line in lab.stderr)))
            # The address is announced before anything listens there.
            while not is_listening(int(match[1].rpartition(":")[2])):
                assert lab.poll() is None
                time.sleep(0.1)
            assert match[2] == "/lab/tree/01-tour.ipynb"

            def get(path):
                with build_opener(ProxyHandler({})).open(f"{match[1]}{path}?token=test", timeout=60) as reply:
                    return json.load(reply)

            assert (
                str(working_directory / "logs") in get("/api/contents/01-tour.ipynb")["content"]["cells"][1]["source"]
            )
            assert get("/lab/api/news") == {"news": []}
        finally:
            lab.terminate()
