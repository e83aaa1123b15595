"""A stateful service on loopback. To a project's run it is a server that was already running."""

import contextlib
import itertools
import threading
from dataclasses import dataclass, field

from tests.support.provider import Provider, Reply

# For a suite's `top`.
SHOP_CLIENT = """
def shop(method, path, **body):
    sent = None if method == "GET" else body
    return client.request(method, os.environ["SHOP"] + path, json=sent).json()
"""


@dataclass
class _Space:
    cart: list = field(default_factory=list)
    note: str = ""
    jobs: dict = field(default_factory=dict)
    sessions: set = field(default_factory=set)


class Shop(Provider):
    """A path is `/SPACE/...`, and each space has its own state. No id is minted twice."""

    def __init__(self):
        super().__init__()
        self.answer = self._answer
        self._spaces = {}
        self._ids = itertools.count(1)
        self._lock = threading.Lock()

    @property
    def requests(self):
        return [f"{heard.method} {heard.path}" for heard in self.heard]

    def forget(self, *spaces):
        """Lose the state of these spaces, or of all. What was heard stays."""
        for name in spaces or list(self._spaces):
            self._spaces.pop(name, None)

    def _answer(self, heard):
        name, *path = heard.path.strip("/").split("/")
        with self._lock:
            space = self._spaces.setdefault(name, _Space())
            match heard.method, *path:
                case "POST", "reset":
                    self.forget(name)
                case "POST", "cart":
                    space.cart.append(heard.json["item"])
                case "GET", "cart":
                    return Reply({"items": list(space.cart)})
                case "POST", "checkout":
                    bought, space.cart = space.cart, []
                    return Reply({"bought": bought})
                case "PUT", "note":
                    space.note = heard.json["text"]
                case "GET", "note":
                    return Reply({"text": space.note})
                case "POST", "backup" | "delete":
                    pass  # only their order tells them apart
                case "POST", "jobs":
                    job = f"job-{next(self._ids)}"
                    space.jobs[job] = {"polls": 0, "result": [heard.json["task"], *space.cart]}
                    return Reply({"id": job})
                case "GET", "jobs", job if job in space.jobs:
                    space.jobs[job]["polls"] += 1
                    return Reply({"status": "done" if space.jobs[job]["polls"] > 1 else "running"})
                case "GET", "jobs", job, "result" if job in space.jobs:
                    return Reply({"result": space.jobs[job]["result"]})
                case "POST", "sessions":
                    session = f"session-{next(self._ids)}"
                    space.sessions.add(session)
                    return Reply({"id": session})
                case "GET", "sessions", session, "prices", item if session in space.sessions:
                    return Reply({"priced": item})
                case _:
                    return Reply({"error": "not found"}, 404)
            return Reply({"ok": True})


@contextlib.contextmanager
def shop_for(project):
    """Run a shop, and give its address to the project as `SHOP`."""
    with contextlib.closing(Shop()) as shop:
        project.env["SHOP"] = shop.url
        yield shop
