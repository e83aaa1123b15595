"""Runs a workflow's jobs as GitHub's runner would, for the little of its language that ours use."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import yaml

from tests.support.github import REPOSITORY, git

_TOKEN = re.compile(r"'[^']*'|\w+\(\)|[\w.-]+|&&|\|\||!=|==|[!()]")
_OPERATORS = {"&&": "and", "||": "or", "!": "not", "==": "==", "!=": "!=", "(": "(", ")": ")"}


def evaluate(expression, context):
    def translate(token):
        if token in _OPERATORS or token.startswith("'"):
            return _OPERATORS.get(token, token)
        value = context
        for name in token.split("."):
            value = value.get(name, "") if isinstance(value, dict) else ""
        return repr(value)

    return eval(" ".join(map(translate, _TOKEN.findall(expression))))


def expand(value, context):
    return re.sub(r"\$\{\{(.*?)\}\}", lambda found: str(evaluate(found[1], context)), str(value), flags=re.S)


def is_due(part, context, *, succeeded, failed):
    condition = part.get("if", "success()").removeprefix("${{").removesuffix("}}")
    if "()" not in condition:
        condition = f"success() && ({condition})"
    status = {"success()": succeeded, "failure()": failed, "always()": True, "cancelled()": False}
    return bool(evaluate(condition, context | status))


class Run:
    """One run of a workflow. `instead` gives other scripts for steps by name, and `before` hooks for jobs."""

    def __init__(self, github, text, event, *, env=None, secrets=None, instead=None, before=None):
        github.runs += 1
        self.github, self.workflow, self.event, self.id = github, yaml.safe_load(text), event, github.runs
        self.env, self.secrets = env or {}, secrets or {}
        self.instead, self.before = {"Install": ":"} | (instead or {}), before or {}
        self.attempt, self.uploads = 0, {}
        if "merge_group" in event:
            self.name, self.sha = "merge_group", event["merge_group"]["head_sha"]
            self.head = {"sha": self.sha, "repo": {"full_name": REPOSITORY}}
        elif "pull_request" in event:
            self.name, self.head = "pull_request", event["pull_request"]["head"]
            self.sha = github.merge(self.head["sha"])
            assert event["action"] in self.workflow[True]["pull_request"]["types"]  # YAML reads `on` as True
        else:
            self.name, self.sha, self.head = "push", event["after"], {"repo": {"full_name": REPOSITORY}}
        assert self.name in self.workflow[True]
        self.again()

    def again(self):
        self.attempt += 1
        self.jobs = {}
        for name, job in self.workflow["jobs"].items():
            needs = job.get("needs", [])
            needs = {each: vars(self.jobs[each]) for each in ([needs] if isinstance(needs, str) else needs)}
            about = {"event": self.event, "event_name": self.name, "run_attempt": self.attempt}
            context = {"github": about | {"repository": REPOSITORY}, "needs": needs, "secrets": self.secrets}
            results = {each["result"] for each in needs.values()}
            self.jobs[name] = SimpleNamespace(result="skipped", outputs={}, log="", summary="")
            if is_due(job, context, succeeded=results <= {"success"}, failed="failure" in results):
                self.before.get(name, lambda run: None)(self)
                self._job(job, context, self.jobs[name])
        return self

    def _job(self, job, context, state):
        temp = Path(tempfile.mkdtemp(dir=self.github.folder))
        work = Path(tempfile.mkdtemp(dir=self.github.folder))
        (temp / "event.json").write_text(json.dumps(self.event))
        right = job["permissions"].get("pull-requests", "none")
        if self.head["repo"]["full_name"] != REPOSITORY:
            right = right.replace("write", "read")
        context["github"] |= {"token": right, "event_path": str(temp / "event.json")}
        context |= {"runner": {"temp": str(temp)}, "steps": {}}
        env = self.env | {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "CI": "true",
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": self.github.url,
            "GITHUB_SERVER_URL": self.github.url,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_RUN_ID": str(self.id),
            "GITHUB_RUN_ATTEMPT": str(self.attempt),
            "GITHUB_EVENT_PATH": str(temp / "event.json"),
            "GITHUB_OUTPUT": str(temp / "output"),
            "GITHUB_STEP_SUMMARY": str(temp / "step-summary"),
            "RUNNER_TEMP": str(temp),
        }
        folder = work / job.get("defaults", {}).get("run", {}).get("working-directory", ".")
        failed = False
        for step in job["steps"]:
            if not is_due(step, context, succeeded=not failed, failed=failed):
                continue
            for name in ("output", "step-summary"):
                (temp / name).write_text("")
            if "uses" in step:
                inputs = {name: expand(value, context) for name, value in step["with"].items()}
                passed = self._action(step["uses"].partition("@")[0], inputs, work)
            else:
                own = self.workflow.get("env", {}) | job.get("env", {}) | step.get("env", {})
                own = {name: expand(value, context) for name, value in own.items()}
                (temp / "step.sh").write_text(expand(self.instead.get(step["name"], step["run"]), context))
                pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
                done = subprocess.run(["bash", "-e", temp / "step.sh"], cwd=folder, env=env | own, **pipes)
                state.log += done.stdout
                passed = done.returncode == 0
            state.summary += (temp / "step-summary").read_text()
            outputs = dict(line.split("=", 1) for line in (temp / "output").read_text().splitlines())
            context["steps"][step.get("id")] = {
                "outputs": outputs,
                "outcome": "success" if passed else "failure",
            }
            failed = failed or not (passed or step.get("continue-on-error"))
        state.result = "failure" if failed else "success"
        state.outputs = {name: expand(value, context) for name, value in job.get("outputs", {}).items()}

    def _action(self, action, inputs, work):
        if action == "actions/checkout":
            git(work, "init")
            git(work, "remote", "add", "origin", self.github.origin.as_uri())
            commit = inputs.get("ref", self.sha)
            history = ["+refs/heads/*:refs/remotes/origin/*"] if "fetch-depth" in inputs else ["--depth=1"]
            git(work, "fetch", "origin", commit, *history)
            git(work, "checkout", "--detach", commit)
        elif action == "actions/upload-artifact" and (path := work / inputs["path"]).exists():
            kept = self.uploads[inputs["name"]] = Path(tempfile.mkdtemp(dir=self.github.folder))
            if path.is_dir():
                shutil.copytree(path, kept, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
            else:
                shutil.copy(path, kept)
            self.github.artifacts.append(
                {"name": inputs["name"], "workflow_run": {"head_sha": self.head.get("sha")}}
            )
        elif action == "actions/download-artifact":
            if inputs["name"] not in self.uploads:
                return False
            shutil.copytree(self.uploads[inputs["name"]], inputs["path"], symlinks=True)
        return True


def commands_in(log):
    """Return the lines of a log that the runner would obey."""
    unpaused = re.sub(r"^::stop-commands::(\S+)\n.*?^::\1::\n", "", log, flags=re.M | re.S)
    return [line for line in unpaused.splitlines() if line.lstrip().startswith("::") or "##[" in line]
