# Replays committed recordings. It needs no secrets, so it works for pull requests from forks.
# A pull request that scores worse than its base, or loosens the gate, fails until a maintainer adds the GitHub label.
name: harness

on:
  pull_request:
    types: [opened, reopened, synchronize, edited, labeled, unlabeled] # `edited` is also a change of base
  merge_group:
  push:
    branches: [main, master]

permissions: {}

env:
  LABEL: harness-approved

jobs:
  gate: # Make this a required check, and give it no `if`: a job that is skipped counts as passed.
    name: gate
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      actions: read # which commit the label was added to
      pull-requests: read # whether the label is still on
    outputs:
      attempt: ${{ github.run_attempt }}
      note: ${{ steps.note.outputs.text }}
    env:
      # A pull request is checked out merged into its base as it is today, which the event's base.sha lags.
      BASE: ${{ github.event_name == 'pull_request' && 'HEAD^1' || github.event.merge_group.base_sha || 'HEAD' }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0 # --base needs the merge base
          persist-credentials: false
      - name: Check that this is the event's commit
        if: github.event.pull_request.state == 'open'
        env:
          HEAD_SHA: ${{ github.event.pull_request.head.sha }}
          BASE_REF: ${{ github.event.pull_request.base.ref }} # after a change of base, the merge may be the old one
        run: |
          if [ "$(git rev-parse 'HEAD^2')" != "$HEAD_SHA" ] \
            || ! git merge-base --is-ancestor 'HEAD^1' "refs/remotes/origin/$BASE_REF"; then
            echo "::error::The checkout is not the merge of $HEAD_SHA into its base. Push, or reopen the pull request."
            exit 1
          fi
      - name: Read the label
        id: label
        if: github.event_name != 'push'
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          python3 -I - "$@" <<'PYTHON'
          """Find out whether a person added the label to this very commit.

          A label stays on through a push, and a fork's token cannot take it off. So the run that the label starts keeps
          an artifact that is named for the commit, and later runs look for that.
          """
          import hashlib
          import json
          import os
          import re
          import sys
          import urllib.request
          from pathlib import Path
          from typing import Any

          def api(method: str, path: str, data: object = None) -> Any:
              """Call the API for a path under this repository, and return its JSON."""
              url = f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/{path}"
              request = urllib.request.Request(url, method=method, headers={"Content-Type": "application/json"})
              request.add_unredirected_header("Authorization", f"Bearer {os.environ['GITHUB_TOKEN']}")
              if data is not None:
                  request.data = json.dumps(data).encode()
              with urllib.request.urlopen(request, timeout=30) as reply:
                  return json.load(reply)

          def pull_request(event: dict[str, Any]) -> Any:
              """Return the pull request as it is now. A re-run gets the old event, and a merge queue's has none."""
              if "merge_group" in event:
                  [number] = re.findall(r"/pr-(\d+)-[0-9a-f]+$", event["merge_group"]["head_ref"])
                  return api("GET", f"pulls/{number}")
              if os.environ["GITHUB_RUN_ATTEMPT"] != "1":
                  return api("GET", f"pulls/{event['pull_request']['number']}")
              return event["pull_request"]

          def record_name(pull: dict[str, Any]) -> str:
              """Return a name for what a label approves: one commit of one pull request, into one branch."""
              base = hashlib.sha256(pull["base"]["ref"].encode()).hexdigest()[:12]
              return f"harness-approved-{pull['number']}-{pull['head']['sha']}-{base}"

          def approval(event: dict[str, Any], label: str) -> str:
              """Return the step's outputs."""
              pull = pull_request(event)
              as_run = event.get("pull_request", pull)
              if as_run["base"]["ref"] != pull["base"]["ref"]:
                  sys.exit("::error::This run compares with a base that the pull request no longer has.")
              name = record_name(pull)
              if label not in [each["name"].lower() for each in pull["labels"]]:
                  return "state=absent"
              if name != record_name(as_run):
                  return "state=stale"
              was_added = event["action"] == "labeled" and event["label"]["name"].lower() == label
              if was_added and event["sender"]["type"] == "User":
                  return f"state=approved\nrecord={name}"
              records = api("GET", f"actions/artifacts?name={name}")["artifacts"]
              # Any run can give an artifact this name. Only a run of that commit is believed.
              if any(each["workflow_run"]["head_sha"] == pull["head"]["sha"] for each in records):
                  return "state=approved"
              return "state=stale"

          if __name__ == "__main__":
              event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
              try:
                  outputs = approval(event, os.environ["LABEL"].lower())
              except Exception as error:
                  print(f"::warning::The GitHub label could not be read, so it does not count: {error!r}")
                  outputs = "state=unknown"
              with Path(os.environ["GITHUB_OUTPUT"]).open("a") as file:
                  print(outputs, file=file)
          PYTHON
      - name: Keep which commit was approved
        if: steps.label.outputs.record
        continue-on-error: true
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ steps.label.outputs.record }}
          path: ${{ github.event_path }}
          overwrite: true
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.12"
      - name: Install
        run: |
          pip install -c constraints.txt -e ".[examples]"
      - name: Replay and compare
        id: check
        env:
          STATE: ${{ steps.label.outputs.state }}
        run: |
          pause=$(python3 -Ic 'import uuid; print(uuid.uuid4())') # so that the runner obeys nothing in what follows
          echo "::stop-commands::$pause"; trap 'echo "::$pause::"' EXIT
          if [ "$STATE" = approved ]; then
            harness check --base "$BASE" --markdown "$RUNNER_TEMP/harness/summary.md"
          else
            harness check --base "$BASE" --fail-on worse --markdown "$RUNNER_TEMP/harness/summary.md"
          fi
      - name: Say what the label does
        id: note
        if: ${{ !cancelled() && (steps.check.outcome == 'failure' || steps.label.outputs.state == 'approved') }}
        env:
          STATE: ${{ steps.label.outputs.state }}
        run: |
          case "$STATE" in
            approved) text="The GitHub label \`$LABEL\` allows what is worse or loosened in this commit." ;;
            stale) text="No person added \`$LABEL\` at this commit. To allow what is worse or loosened, a maintainer removes that label and adds it again." ;;
            absent) text="If anything is listed as worse or loosened, a maintainer can allow it with the GitHub label \`$LABEL\`." ;;
            unknown) text="The GitHub label \`$LABEL\` could not be read. If it is on, run this job again." ;;
            *) exit 0 ;;
          esac
          echo "::notice::$text"
          echo "$text" >> "$GITHUB_STEP_SUMMARY"
          echo "text=$text" >> "$GITHUB_OUTPUT"
      - name: Keep the summary
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        continue-on-error: true
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: harness-summary-${{ github.run_attempt }}
          path: ${{ runner.temp }}/harness/summary.md
      - name: Write the report # a change that was accepted is green, and still needs reading
        if: failure() || github.event_name == 'pull_request'
        run: |
          pause=$(python3 -Ic 'import uuid; print(uuid.uuid4())') # so that the runner obeys nothing in what follows
          echo "::stop-commands::$pause"; trap 'echo "::$pause::"' EXIT
          harness report --base "$BASE" --out harness-report.html
      - name: Keep the report
        if: failure() || github.event_name == 'pull_request'
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: harness-report
          path: harness-report.html
          overwrite: true

  comment: # It can write, so it checks nothing out.
    name: comment
    needs: gate
    if: always() && github.event.pull_request.state == 'open'
    runs-on: ubuntu-latest
    timeout-minutes: 5
    continue-on-error: true
    permissions:
      pull-requests: write # the comment
    concurrency: ${{ github.workflow }} comment ${{ github.event.pull_request.number }}
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        continue-on-error: true # a run that crashed has no summary, and the comment says so
        with:
          name: harness-summary-${{ needs.gate.outputs.attempt }}
          path: ${{ runner.temp }}/harness
      - name: Comment
        env:
          GITHUB_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          HEAD_SHA: ${{ github.event.pull_request.head.sha }}
          TITLE: harness
          ENDING: ${{ needs.gate.result == 'success' && 'passed' || '**did not pass**' }}
          NOTE: ${{ needs.gate.outputs.note }}
        run: |
          python3 -I - "$@" <<'PYTHON'
          """Keep one comment on the pull request up to date."""
          import itertools
          import json
          import os
          import re
          import urllib.request
          from pathlib import Path
          from typing import Any
          from urllib.parse import quote

          def api(method: str, path: str, data: object = None) -> Any:
              """Call the API for a path under this repository, and return its JSON."""
              url = f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/{path}"
              request = urllib.request.Request(url, method=method, headers={"Content-Type": "application/json"})
              request.add_unredirected_header("Authorization", f"Bearer {os.environ['GITHUB_TOKEN']}")
              if data is not None:
                  request.data = json.dumps(data).encode()
              with urllib.request.urlopen(request, timeout=30) as reply:
                  return json.load(reply)

          LIMIT = 65_536

          def our_comment(number: str, marker: str) -> Any:
              """Return the comment that opens with the marker, and that a workflow wrote. Anyone can copy a marker."""
              for page in itertools.count(1):
                  comments = api("GET", f"issues/{number}/comments?per_page=100&page={page}")
                  for comment in comments:
                      author = (comment["user"] or {}).get("login")
                      if author == "github-actions[bot]" and comment["body"].startswith(marker):
                          return comment
                  if len(comments) < 100:
                      break
              return None

          def body(first_line: str) -> str:
              """Return how the job ended, which the branch's code cannot word, and then the summary."""
              env = os.environ
              link = f"{env['GITHUB_SERVER_URL']}/{env['GITHUB_REPOSITORY']}/actions/runs/{env['GITHUB_RUN_ID']}"
              ending = f"`{env['TITLE']}` {env['ENDING']} at {env['HEAD_SHA']} ([the run]({link}))."
              text = f"{first_line}\n{ending} {env['NOTE']}\n\n"
              summary = Path(env["RUNNER_TEMP"], "harness/summary.md")
              if not summary.is_file() or summary.is_symlink():
                  return text + "## ⚠️ harness: no summary\n\nThe run left none. Its log says why.\n"
              text += summary.read_text(encoding="utf-8", errors="replace")
              if len(text.encode()) > LIMIT:  # by whole lines, since half of a code span is no longer inert
                  return text.encode()[:LIMIT].rpartition(b"\n")[0].decode()
              return text

          def update_comment() -> None:
              """Write the comment, unless a later run has."""
              number = os.environ["NUMBER"]
              marker = f"<!-- {quote(os.environ['TITLE'])} run "
              run = [int(os.environ["GITHUB_RUN_ID"]), int(os.environ["GITHUB_RUN_ATTEMPT"])]
              data = {"body": body(f"{marker}{run[0]} attempt {run[1]} -->")}
              comment = our_comment(number, marker)
              if comment is None:
                  api("POST", f"issues/{number}/comments", data)
                  return
              written_by = re.findall(r"\d+", comment["body"].removeprefix(marker).partition("-->")[0])
              if list(map(int, written_by)) <= run:
                  api("PATCH", f"issues/comments/{comment['id']}", data)

          if __name__ == "__main__":
              try:
                  update_comment()
              except Exception as error:
                  print(
                      f"::warning::No comment was written, so read the job's summary. A fork cannot comment. {error!r}"
                  )
          PYTHON
