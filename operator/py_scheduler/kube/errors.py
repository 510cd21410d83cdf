"""The two ways a request fails: the server said no, or we heard nothing."""

import msgspec

from py_scheduler.model.errors import Failure


class ApiError(Failure):
    """The server answered with an error. A 4xx changed nothing; after a 5xx a write may still have happened."""

    def __init__(self, status: int, reason: str, message: str, retry_after: float | None = None) -> None:
        super().__init__(status, reason, message)
        self.status = status
        self.reason = reason
        self.message = message
        self.retry_after = retry_after

    def __str__(self) -> str:
        if self.status == 401:
            return "the API server did not accept our credentials (401 Unauthorized)"
        return f"{self.message} ({self.status} {self.reason})"

    @property
    def transient(self) -> bool:
        return self.status >= 500 or self.status in (401, 408, 429)

    @property
    def over_budget(self) -> bool:
        """The Eviction API answers so with the status of a server that is busy."""
        return self.status == 429 and "disruption budget" in self.message

    @property
    def refuses_dry_run(self) -> bool:
        """A webhook with side effects turns down every dry run, which says nothing about the real request."""
        return self.status == 400 and "does not support dry run" in self.message


class Unreachable(Failure):
    """No answer came. Unless `sent` is false, a write may or may not have happened."""

    def __init__(self, message: str, *, sent: bool = True) -> None:
        super().__init__(message)
        self.sent = sent


class _Status(msgspec.Struct):
    code: int = 0
    reason: str = ""
    message: str = ""


def refusal(body: bytes, *, status: int = 0, reason: str = "", retry_after: str | None = None) -> ApiError:
    """The error in a Status object, or in whatever text a load balancer sent in its place."""
    try:
        parsed = msgspec.json.decode(body, type=_Status)
    except (msgspec.DecodeError, UnicodeDecodeError):
        parsed = _Status(message=" ".join(body[:300].decode(errors="replace").split()))
    delay = float(retry_after) if retry_after and retry_after.isdecimal() else None
    return ApiError(status or parsed.code or 500, parsed.reason or reason, parsed.message or "no message", delay)
