from rainlytics_nb.engines.duckdb.store import CACHE_DIRECTORY_NAME
from rainlytics_nb.files import get_cache_directory, get_data_directory


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_the_size_is_that_of_the_files(run_cli):
    assert run_cli("cache").out.startswith("0 B in ")
    run_cli("query logs overview")
    assert (
        int(run_cli("cache size --bytes").out.split()[0])
        == sum(map(len, read_files(get_cache_directory()).values()))
        > 0
    )


def test_clearing_removes_the_cache_and_nothing_else(run_cli, working_directory, tmp_path):
    # The worst place for it: among the secret and the history.
    shared = get_data_directory()
    (shared / CACHE_DIRECTORY_NAME / "my-notes").mkdir(parents=True)
    (shared / CACHE_DIRECTORY_NAME / "my-notes/today.txt").write_text("mine")
    (shared / CACHE_DIRECTORY_NAME / f"{'0' * 16}-{'1' * 16}").symlink_to(working_directory / "logs")
    (working_directory / "rainlytics.toml").write_text('alerts.quiet = { figure = "views", window = "5m", below = 1 }')
    assert run_cli("alerts logs --no-cache").code == 3
    before = read_files(tmp_path)

    run_cli("query logs overview --cache", shared)
    created = set(read_files(tmp_path)) - set(before)
    assert any(path.suffix == ".parquet" for path in created)
    kept = {
        path: content for path, content in read_files(tmp_path).items() if CACHE_DIRECTORY_NAME not in path.parts
    } | before
    assert shared / "secret" in kept
    assert run_cli("cache clear --cache", shared).code == 0
    assert read_files(tmp_path) == kept
    assert run_cli("query logs explore views --cache", shared).column("views") == [9]


def test_a_sites_own_cache_is_cleared_too(run_cli, working_directory):
    (working_directory / "rainlytics.toml").write_text('sites.blog = { source = "logs", cache = "own" }')
    run_cli("query blog overview")
    assert read_files(working_directory / "own")
    run_cli("cache clear")
    assert list((working_directory / "own").iterdir()) == []
