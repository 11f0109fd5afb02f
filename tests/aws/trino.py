"""Install and run a Trino server.

`python -m tests.aws.trino COMMAND...` runs a command whose processes all share one server. With no command, it prints
the server's environment variable and keeps it running, for many test runs to share.
"""

import atexit
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from pathlib import Path

import platformdirs
from filelock import FileLock
from urllib3.exceptions import HTTPError

from tests.aws.trino_client import TrinoClient

VERSION = 434
URL_VARIABLE = "RAINLYTICS_TEST_TRINO"
START_TIMEOUT_SECONDS = 180

JVM_OPTIONS = [
    "-Xmx3G",
    "-Xms3G",
    "-XX:+IgnoreUnrecognizedVMOptions",  # Huge pages are an option on Linux only.
    "-XX:+UseTransparentHugePages",
    "-Xss8M",  # The planner recurses through nested CTEs.
    # Each query generates classes that run once, so verifying them is a large share of their cost.
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    "-XX:ReservedCodeCacheSize=256M",
    "-XX:+UseSerialGC",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djdk.attach.allowAttachSelf=true",
    "-Duser.timezone=UTC",
    "-Dfile.encoding=UTF-8",
    "-Dnode.environment=test",
    "-Dnode.id=test",
    "-Dnode.bind-ip=127.0.0.1",
    "-Dnode.internal-address=127.0.0.1",
]

SERVER_PROPERTIES = """
coordinator=true
node-scheduler.include-coordinator=true
http-server.http.port={port}
http-server.log.enabled=false
discovery.uri=http://127.0.0.1:{port}
web-ui.enabled=false
plugin.dir={home}/plugin
# Tiny tables gain nothing from parallel drivers, cost-based plans or precomputed hashes.
task.concurrency=1
task.max-worker-threads=4
distributed-sort=false
enable-dynamic-filtering=false
optimizer.optimize-hash-generation=false
optimizer.join-reordering-strategy=ELIMINATE_CROSS_JOINS
# Finished queries keep their plans, which would fill the heap.
query.max-history=10
query.min-expire-age=30s
task.info.max-age=30s
"""

CATALOG_PROPERTIES = """
connector.name=hive
hive.metastore=file
hive.metastore.catalog.dir=file://{home}/metastore
hive.metastore-cache-ttl=1h
hive.security=allow-all
hive.recursive-directories=true
hive.table-statistics-enabled=false
"""


def install_trino() -> Path:
    """Return the conda environment that holds Trino and its JDK, downloading 1 GB the first time."""
    cache_directory = Path(platformdirs.user_cache_dir("rainlytics_nb-tests", ensure_exists=True))
    environment = cache_directory / f"trino-{VERSION}"
    marker_file = environment / ".installed"
    with FileLock(cache_directory / "install.lock"):
        if not marker_file.exists():
            if not shutil.which("micromamba"):
                raise RuntimeError(
                    "The Athena tests install Trino with micromamba, which is not on PATH. "
                    f"Install micromamba, or set {URL_VARIABLE} to a Trino started by this module."
                )
            shutil.rmtree(environment, ignore_errors=True)
            create = ["micromamba", "create", "--yes", "--quiet", "--prefix", environment]
            subprocess.run([*create, "--channel", "conda-forge", f"trino-server={VERSION}"], check=True)
            marker_file.touch()
    return environment


@cache
def get_trino_url() -> str:
    """Return the shared server's URL, or start a server for this process. A new one is slow for its first minutes."""
    stack = ExitStack()
    atexit.register(stack.close)
    return os.environ.get(URL_VARIABLE) or stack.enter_context(run_trino())


@contextmanager
def run_trino() -> Iterator[str]:
    """Run Trino on a free loopback port, and yield its URL."""
    environment = install_trino()
    server = environment / "opt/trino-server"
    with tempfile.TemporaryDirectory(prefix="trino-") as directory:
        home, port = Path(directory), _find_free_port()
        _write_config(home, port, server)
        # Trino's launcher script is skipped, so that `process` is the server itself.
        command = [environment / "bin/java", "-cp", server / "lib/*", *JVM_OPTIONS]
        command += ["-Dconfig=etc/config.properties", "io.trino.server.TrinoServer"]
        log = home / "server.log"
        with log.open("wb") as output:
            process = subprocess.Popen(command, cwd=home, stdout=output, stderr=subprocess.STDOUT)
        try:
            url = f"http://127.0.0.1:{port}"
            deadline = time.monotonic() + START_TIMEOUT_SECONDS
            while error := _probe_table_read(url, home / "etc/catalog"):
                if process.poll() is not None or time.monotonic() > deadline:
                    log_tail = log.read_text()[-4000:]
                    raise RuntimeError(f"Trino did not start. Its log ends:\n{log_tail}") from error
                time.sleep(0.5)
            yield url
        finally:
            process.kill()
            process.wait()


def _write_config(home: Path, port: int, server: Path) -> None:
    (home / "etc/catalog").mkdir(parents=True)
    (home / "etc/config.properties").write_text(SERVER_PROPERTIES.format(home=home, port=port))
    (home / "etc/catalog/awsdatacatalog.properties").write_text(CATALOG_PROPERTIES.format(home=home))
    # Loading the dozens of other plugins would only slow the start.
    (home / "plugin").mkdir()
    (home / "plugin/hive").symlink_to(server / "plugin/hive")


def _find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _probe_table_read(url: str, table_directory: Path) -> Exception | None:
    """Return the error from reading a table, if any. Trino reports that it has started before it can read one."""
    location = f"format = 'TEXTFILE', external_location = 'file://{table_directory}'"
    with closing(TrinoClient(url)) as client:
        try:
            client.execute("CREATE SCHEMA IF NOT EXISTS probe")
            client.execute(f"CREATE TABLE IF NOT EXISTS probe.lines (line varchar) WITH ({location})")
            client.execute("SELECT line FROM probe.lines")
        except (HTTPError, RuntimeError) as error:
            return error
    return None


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if command := sys.argv[1:]:
        sys.exit(subprocess.call(command, env=os.environ | {URL_VARIABLE: get_trino_url()}))
    with suppress(KeyboardInterrupt), run_trino() as server_url:
        print(f"export {URL_VARIABLE}={server_url}", flush=True)
        signal.pause()
