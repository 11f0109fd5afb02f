"""The demo's logs as an `ObjectSource`. They are generated on first read, so a cached demo generates nothing."""

import threading
from collections import defaultdict
from datetime import date, timedelta
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import xxhash

from rainlytics_nb.sources.demo import write_demo_logs
from rainlytics_nb.sources.objects import LogObject

DAY_COUNT = 90
LAST_DAY = date(2026, 10, 8)
# An estimate is enough: only the progress bar uses an object's size before it is generated.
_BYTES_PER_REQUEST = 25


class DemoLogs:
    """One object for each day, in the JSON format that Rainlytics delivers."""

    label = "demo"

    def __init__(self, requests: int, seed: int) -> None:
        self._requests = requests
        self._seed = seed
        self._contents: dict[str, bytes] = {}
        self._lock = threading.Lock()
        self.identity = f"demo {requests} {seed}"

    def list_objects(self) -> list[LogObject]:
        # The version is a hash of the generator's source code, so changing that code invalidates the cache.
        version = xxhash.xxh3_64_hexdigest(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))
        days = (LAST_DAY - timedelta(days_ago) for days_ago in reversed(range(DAY_COUNT)))
        size = self._requests * _BYTES_PER_REQUEST // DAY_COUNT
        return [LogObject(f"{day:year=%Y/month=%m/day=%d}", size, version) for day in days]

    def open(self, log_object: LogObject) -> BinaryIO:
        with self._lock:
            self._contents = self._contents or self._generate_contents()
        return BytesIO(self._contents.get(log_object.name, b""))

    def _generate_contents(self) -> dict[str, bytes]:
        contents: dict[str, bytes] = defaultdict(bytes)
        with TemporaryDirectory() as directory:
            root = Path(directory)
            write_demo_logs(
                root, requests=self._requests, days=DAY_COUNT, last_day=LAST_DAY, seed=self._seed, partitions="daily"
            )
            for path in sorted(root.rglob("*.gz")):
                contents["/".join(path.parts[-4:-1])] += path.read_bytes()
        return contents
