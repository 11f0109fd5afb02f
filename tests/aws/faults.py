"""AWS error responses, and fault injection that returns them."""

import json
import math
import threading
from dataclasses import dataclass
from fnmatch import fnmatchcase

from werkzeug import Response

ERRORS = {
    # Athena, Glue and SSM
    "AccessDeniedException": (
        400,
        "You are not authorized to perform: {action} on the resource. "
        "After your AWS administrator or you have updated your permissions, please try again.",
    ),
    "ExpiredTokenException": (400, "The security token included in the request is expired"),
    "UnrecognizedClientException": (400, "The security token included in the request is invalid."),
    "ThrottlingException": (400, "Rate exceeded"),
    "TooManyRequestsException": (
        400,
        "You have exceeded the limit for the number of queries you can run concurrently. "
        "Please reduce the number of concurrent queries submitted by this account.",
    ),
    "InternalServerException": (500, "Amazon Athena experienced an internal error."),
    # S3
    "AccessDenied": (403, "Access Denied"),
    "ExpiredToken": (400, "The provided token has expired."),
    "InvalidAccessKeyId": (403, "The AWS Access Key Id you provided does not exist in our records."),
    "NoSuchKey": (404, "The specified key does not exist."),
    "SlowDown": (503, "Please reduce your request rate."),
    "InternalError": (500, "We encountered an internal error. Please try again."),
}


class AwsError(Exception):
    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.code, self.message, self.status = code, message, status

    def to_json_response(self) -> Response:
        body = json.dumps({"__type": self.code, "Message": self.message})
        return Response(body, self.status, {"x-amzn-ErrorType": self.code}, mimetype="application/json")

    def to_xml_response(self) -> Response:
        body = f"<Error><Code>{self.code}</Code><Message>{self.message}</Message></Error>"
        return Response(body, self.status, mimetype="application/xml")


@dataclass
class _Fault:
    actions: str
    code: str
    status: int
    message: str
    remaining: float


class Faults:
    def __init__(self) -> None:
        self._faults: list[_Fault] = []
        self._lock = threading.Lock()

    def add(self, actions: str, code: str, times: int | None) -> None:
        self._faults.append(_Fault(actions, code, *ERRORS[code], math.inf if times is None else times))

    def clear(self) -> None:
        self._faults.clear()

    def check(self, action: str) -> None:
        """Raise the pending error, if any, for an `action` such as `s3:GetObject`."""
        with self._lock:
            for fault in self._faults:
                if fault.remaining and fnmatchcase(action, fault.actions):
                    fault.remaining -= 1
                    raise AwsError(fault.code, fault.message.format(action=action), fault.status)
