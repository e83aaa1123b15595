"""A request and its response in one flat record, so that a test can vary any part. Use `decode(*sample)`."""

from dataclasses import dataclass, field

from harness.models import Request, Response


@dataclass
class Sample:
    method: str
    url: str
    request_body: bytes
    status: int | None
    headers: dict = field(default_factory=dict)
    chunks: list | tuple = ()
    ending: str = "complete"

    @property
    def body(self):
        return b"".join(self.chunks)

    def __iter__(self):
        yield Request(self.method, self.url, {}, self.request_body)
        yield Response(self.status, self.headers, self.chunks, self.ending)
