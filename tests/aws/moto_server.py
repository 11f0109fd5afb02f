"""S3, Glue, SSM and STS from moto, behind a layer that records S3 requests and injects faults."""

import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from wsgiref.types import StartResponse, WSGIEnvironment

from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from moto.s3.models import s3_backends
from werkzeug import Request

from tests.aws.faults import AwsError, Faults

REGION = "us-east-1"


@dataclass(frozen=True)
class S3Request:
    operation: str
    bucket: str
    key: str  # The prefix, for a listing.


class S3:
    """Direct access to moto's buckets. It bypasses HTTP, request recording and fault injection."""

    def __init__(self, account: str) -> None:
        self.requests: list[S3Request] = []
        self._backend = s3_backends[account]["aws"]

    @property
    def listed_prefixes(self) -> list[str]:
        """The prefix of each listing request, once per page and per attempt."""
        return [request.key for request in self.requests if request.operation.startswith("ListObjects")]

    @property
    def fetched_keys(self) -> list[str]:
        """The key of each GetObject request, once per attempt."""
        return [request.key for request in self.requests if request.operation == "GetObject"]

    def create_bucket(self, directory: Path | None = None) -> str:
        """Create a bucket with a random name, and upload the files in `directory` under their relative paths."""
        bucket = f"bucket-{secrets.token_hex(6)}"
        self._backend.create_bucket(bucket, REGION)
        for key, path in list_files_by_key(directory).items() if directory else ():
            self.put(bucket, key, path.read_bytes())
        return bucket

    def put(self, bucket: str, key: str, body: bytes) -> None:
        self._backend.put_object(bucket, key, body)

    def get(self, bucket: str, key: str) -> bytes:
        return self._backend.get_object(bucket, key).value


class Moto:
    """The WSGI application."""

    def __init__(self, faults: Faults) -> None:
        # moto's state is global to the process, so each server uses its own account.
        self.account = f"{secrets.randbelow(10**12):012}"
        self._application = DomainDispatcherApplication(create_backend_app)
        self._faults = faults
        self.s3 = S3(self.account)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        environ["HTTP_X_MOTO_ACCOUNT_ID"] = self.account
        request = Request(environ, populate_request=False)
        credential_scope = re.search(r"/([\w-]+)/aws4_request", request.headers.get("Authorization", ""))
        service = credential_scope[1] if credential_scope else "s3"
        if service == "s3":
            self.s3.requests.append(s3_request := _parse_s3_request(request))
            operation = s3_request.operation
        else:
            operation = request.headers.get("X-Amz-Target", "").rpartition(".")[2]
        try:
            if operation:
                self._faults.check(f"{service}:{operation}")
        except AwsError as error:
            response = error.to_xml_response() if service == "s3" else error.to_json_response()
            return response(environ, start_response)
        return self._application(environ, start_response)


def list_files_by_key(directory: Path) -> dict[str, Path]:
    return {path.relative_to(directory).as_posix(): path for path in sorted(directory.rglob("*")) if path.is_file()}


def _parse_s3_request(request: Request) -> S3Request:
    bucket, _, key = request.path.removeprefix("/").partition("/")
    verb = request.method.title()
    if key:
        return S3Request(f"{verb}Object", bucket, key)
    if not bucket:
        return S3Request("ListBuckets", "", "")
    if "location" in request.args:
        return S3Request("GetBucketLocation", bucket, "")
    if verb == "Get":
        version = "V2" if "list-type" in request.args else ""
        return S3Request(f"ListObjects{version}", bucket, request.args.get("prefix", ""))
    return S3Request(f"{verb}Bucket", bucket, "")
