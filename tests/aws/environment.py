"""Start the mock AWS services, and point this process and its children at them."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

from botocore.loaders import create_loader

from tests.aws.athena import Athena
from tests.aws.faults import Faults
from tests.aws.moto_server import REGION, Moto
from tests.aws.tables import Catalog
from tests.aws.trino import get_trino_url
from tests.aws.trino_client import TrinoClient
from tests.aws.wsgi import serve_wsgi

# By default each boto3 session parses the JSON model of every service that it uses again.
_get_shared_loader = cache(create_loader)


class LocalAws:
    def __init__(self, moto: Moto, catalog: Catalog, athena: Athena, faults: Faults) -> None:
        self.s3 = moto.s3
        self.athena = athena
        self.create_table = catalog.create_table
        self._faults = faults

    def inject_error(self, actions: str, code: str, *, times: int | None = 1) -> None:
        """Fail the next `times` requests (all, if None) with `code`, a key of `faults.ERRORS`.

        `actions` is a pattern such as `s3:*`, `athena:StartQueryExecution` or `ssm:GetParameter`.
        """
        self._faults.add(actions, code, times)

    def reset(self) -> None:
        """Clear injected errors, recorded requests, workgroups and named queries. Buckets and tables remain."""
        self._faults.clear()
        self.s3.requests.clear()
        self.athena.reset()


@contextmanager
def run_local_aws(*, trino: bool = False) -> Iterator[LocalAws]:
    """Yield the running services. With `trino=False` they need no Java, and support everything but running SQL."""
    with ExitStack() as stack:
        temporary_directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="local-aws-")))
        client = stack.enter_context(closing(TrinoClient(get_trino_url()))) if trino else None
        stack.enter_context(patch("botocore.session.create_loader", _get_shared_loader))
        faults = Faults()
        moto = Moto(faults)
        catalog = Catalog(client, moto, temporary_directory)
        if trino:
            stack.callback(catalog.drop_from_trino)
        athena = Athena(client, moto.s3, catalog, faults)
        stack.callback(athena.reset)
        moto_url, athena_url = stack.enter_context(serve_wsgi(moto)), stack.enter_context(serve_wsgi(athena))
        stack.enter_context(
            patch.dict(os.environ, _build_environment(moto_url, athena_url, temporary_directory), clear=True)
        )
        yield LocalAws(moto, catalog, athena, faults)


def _build_environment(moto_url: str, athena_url: str, temporary_directory: Path) -> dict[str, str]:
    empty_file = temporary_directory / "empty"
    empty_file.touch()
    # An inherited AWS variable could send a request to the real AWS.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "MOTO_"))}
    no_proxy = f"127.0.0.1,{inherited.get('no_proxy') or inherited.get('NO_PROXY') or 'localhost'}"
    return inherited | {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": REGION,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": moto_url,
        "AWS_ENDPOINT_URL_ATHENA": athena_url,
        "AWS_CONFIG_FILE": str(empty_file),
        "AWS_SHARED_CREDENTIALS_FILE": str(empty_file),
        "BOTO_CONFIG": str(empty_file),
        "NO_PROXY": no_proxy,
        "no_proxy": no_proxy,
    }
