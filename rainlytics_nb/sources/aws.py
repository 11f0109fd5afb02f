"""AWS sessions and clients, and translation of AWS errors into messages that say how to fix them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config

from rainlytics_nb.errors import QuestionError, SourceError

_LOGIN_HINT = "Log in again with `aws sso login` or `aws login`, or renew the AWS_ variables. Then reopen the site."
_LOGIN_ERRORS = (
    exceptions.SSOError,
    exceptions.TokenRetrievalError,
    exceptions.CredentialRetrievalError,
    exceptions.LoginError,
)
_MESSAGES_BY_CODE_GROUP = {
    "ExpiredToken ExpiredTokenException RequestExpired TokenRefreshRequired": (
        f"the AWS login has expired. {_LOGIN_HINT}"
    ),
    "UnrecognizedClientException InvalidAccessKeyId InvalidClientTokenId InvalidToken InvalidSignatureException "
    "SignatureDoesNotMatch": "AWS does not accept these credentials. Check AWS_PROFILE, or the keys in use.",
    "AccessDenied AccessDeniedException AllAccessDisabled 403": (
        "access is denied to {action}. Use a profile that is allowed it, or add it to your IAM policy: "
        "the Athena page of the docs lists the minimum permissions. AWS returned: {message}"
    ),
    "Throttling ThrottlingException TooManyRequestsException SlowDown RequestLimitExceeded": (
        "AWS is throttling this account, and all retries failed. "
        "Wait a minute and try again, or run fewer queries at once. AWS returned: {message}"
    ),
    "NoSuchBucket": "there is no such bucket. Check its name.",
    "ParameterNotFound": "there is no such parameter. Check the name after ssm:, and the region.",
}
_MESSAGES = {code: template for codes, template in _MESSAGES_BY_CODE_GROUP.items() for code in codes.split()}
_IAM_ACTIONS = {"ListObjectsV2": "s3:ListBucket", "GetObject": "s3:GetObject", "HeadObject": "s3:GetObject"}


def get_aws_session(session: boto3.Session | None = None, region: str | None = None) -> boto3.Session:
    """Return `session`, or create one from the standard chain of environment variables, profiles and roles."""
    if session is None:
        with translate_aws_errors("start an AWS session"):
            # boto3 reads only AWS_DEFAULT_REGION, whereas other AWS tools prefer AWS_REGION.
            return boto3.Session(region_name=region or os.environ.get("AWS_REGION") or None)
    if not isinstance(session, boto3.Session):
        raise QuestionError(
            f'session= must be a boto3 session, such as boto3.Session(profile_name="analytics"), not {type(session)}.'
        )
    return session


def create_client(session: boto3.Session, service: str, region: str | None = None) -> Any:
    """Create a client that backs off when throttled, and that many threads can share."""
    # botocore writes a session's retry count into the Config, so each client needs its own.
    config = Config(retries={"mode": "adaptive"}, max_pool_connections=32, connect_timeout=10)
    with translate_aws_errors(f"connect to AWS ({service})"):
        return session.client(service, region_name=region, config=config)


def read_parameter(name: str, session: boto3.Session | None = None, region: str | None = None) -> str:
    """Return the decrypted value of the SSM Parameter Store parameter `name`."""
    ssm = create_client(get_aws_session(session, region), "ssm", region)
    with translate_aws_errors(f"read the SSM parameter {name!r} in {ssm.meta.region_name}"):
        return ssm.get_parameter(Name=name, WithDecryption=True)["Parameter"]["Value"]


def get_error_code(error: exceptions.ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


@contextmanager
def translate_aws_errors(operation: str) -> Iterator[None]:
    """Re-raise boto3's errors as SourceError. `operation` follows "Can't" in the message, as in "list s3://logs/"."""
    try:
        yield
    except (exceptions.BotoCoreError, exceptions.ClientError) as error:
        raise SourceError(f"Can't {operation}: {_describe_error(error)}") from None


def _describe_error(error: Exception) -> str:
    match error:
        case exceptions.ClientError():
            code, message = get_error_code(error), error.response.get("Error", {}).get("Message", "")
            template = _MESSAGES.get(code, "AWS returned {code}: {message}")
            action = _IAM_ACTIONS.get(error.operation_name, error.operation_name)
            return template.format(code=code, message=message, action=action)
        case exceptions.NoCredentialsError() | exceptions.PartialCredentialsError():
            return (
                "no AWS credentials were found. Run `aws configure` or `aws sso login`, set AWS_PROFILE, "
                'or pass session=boto3.Session(profile_name="...").'
            )
        case exceptions.NoRegionError():
            return 'no AWS region is set. Set AWS_REGION, or pass one such as region="us-east-1".'
        case exceptions.ProfileNotFound():
            return f"{error}. Check AWS_PROFILE against `aws configure list-profiles`."
        case exceptions.ConnectionError() | exceptions.HTTPClientError():
            return f"AWS can't be reached. Check the network and the region, and try again. {error}"
    if isinstance(error, _LOGIN_ERRORS):
        return f"the AWS login has expired or failed. {_LOGIN_HINT} AWS returned: {error}"
    return str(error)
