"""A stand-in for GitHub: a bare repository with one pull request, and the API for it on loopback."""

import copy
import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

REPOSITORY = "team/app"
NUMBER = 7
BOT = "github-actions[bot]"


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    done = subprocess.run(["git", *identity, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


class GitHub:
    """A token is the word for its right over pull requests. `broken` holds the methods that get a 502."""

    def __init__(self, folder):
        self.folder, self.origin = folder, folder / "origin.git"
        self.origin.mkdir(parents=True)
        git(self.origin, "init", "--bare", "-b", "main")
        self.comments, self.artifacts, self.labels, self.broken = [], [], [], set()
        self.head, self.base, self.runs = None, {"ref": "main"}, 0
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.github = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    @property
    def pull(self):
        labels = [{"name": name} for name in self.labels]
        pull = {"number": NUMBER, "state": "open", "head": self.head, "base": self.base, "labels": labels}
        return copy.deepcopy(pull)

    def push(self, clone, branch, *, fork=False):
        """Push the clone's HEAD as the pull request's branch, and return the event."""
        refs = [f"HEAD:refs/pull/{NUMBER}/head", *([] if fork else [f"HEAD:refs/heads/{branch}"])]
        git(clone, "push", "--force", self.origin, *refs)
        action = "synchronize" if self.head else "opened"
        owner = {"full_name": "stranger/app" if fork else REPOSITORY}
        self.head = {"ref": branch, "sha": git(clone, "rev-parse", "HEAD"), "repo": owner}
        self.base.setdefault("sha", git(self.origin, "rev-parse", "main"))  # and there it stays
        return self.event(action)

    def label(self, name, sender="User"):
        self.labels.append(name)
        return self.event("labeled", label={"name": name}, sender={"type": sender})

    def unlabel(self, name):
        self.labels.remove(name)
        return self.event("unlabeled", label={"name": name})

    def event(self, action, **more):
        repository = {"default_branch": "main"}
        event = {"action": action, "pull_request": self.pull, "sender": {"type": "User"}}
        return event | {"repository": repository} | more

    def merge(self, head):
        """Return a new commit that merges `head` into the base as it is now."""
        base = self.base["ref"]
        tree = git(self.origin, "merge-tree", "--write-tree", base, head)
        return git(self.origin, "commit-tree", tree, "-p", base, "-p", head, "-m", "Merge")

    def enqueue(self):
        """Return the merge queue's event."""
        base = git(self.origin, "rev-parse", "main")
        ref = f"refs/heads/gh-readonly-queue/main/pr-{NUMBER}-{base}"
        group = {"base_sha": base, "head_sha": self.merge(self.head["sha"]), "head_ref": ref}
        return {"action": "checks_requested", "merge_group": group}

    def comment(self, author, body):
        self.comments.append(
            {"id": len(self.comments) + 1, "user": author and {"login": author}, "body": body}
        )
        return self.comments[-1]

    def answer(self, method, path, query, token, data):
        if method in self.broken:
            return 502, {}
        if token not in (("read", "write") if method == "GET" else ("write",)):
            return 403, {"message": "Resource not accessible by integration"}
        if data and len(data["body"]) > 65_536:
            return 422, {}
        route = f"{method} {path.removeprefix(f'/repos/{REPOSITORY}/')}"
        if route == f"GET pulls/{NUMBER}":
            return 200, self.pull
        if route == "GET actions/artifacts":
            return 200, {"artifacts": [each for each in self.artifacts if each["name"] == query["name"]]}
        if route == f"GET issues/{NUMBER}/comments":
            size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
            return 200, self.comments[size * (page - 1) : size * page]
        if route == f"POST issues/{NUMBER}/comments":
            return 201, self.comment(BOT, data["body"])
        if found := re.fullmatch(r"PATCH issues/comments/(\d+)", route):
            self.comments[int(found[1]) - 1].update(data)
            return 200, {}
        if (found := re.fullmatch(rf"DELETE issues/{NUMBER}/labels/(.+)", route)) and found[1] in self.labels:
            self.labels.remove(found[1])
            return 200, []
        return 404, {}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, token = urlsplit(self.path), self.headers["Authorization"].removeprefix("Bearer ")
        data = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        status, reply = self.server.github.answer(
            self.command, url.path, dict(parse_qsl(url.query)), token, data
        )
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_POST = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass
