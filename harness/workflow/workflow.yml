# Replays committed recordings. It needs no secrets, so it works for pull requests from forks.
# A pull request that scores worse than its base, or loosens the gate, fails until a maintainer adds the GitHub label.
name: <NAME>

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
    name: <GATE>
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
      BASE: ${{ github.event_name == 'pull_request' && 'HEAD^1' || github.event.merge_group.base_sha || 'HEAD' }}<DEFAULTS>
    steps:
      - uses: <CHECKOUT>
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
          <SCRIPT approval>
      - name: Keep which commit was approved
        if: steps.label.outputs.record
        continue-on-error: true
        uses: <UPLOAD>
        with:
          name: ${{ steps.label.outputs.record }}
          path: ${{ github.event_path }}
          overwrite: true
      - uses: <SETUP_PYTHON>
        with:
          python-version: "<PYTHON>"
      - name: Install
        run: |
          <INSTALL>
      - name: Replay and compare
        id: check
        env:
          STATE: ${{ steps.label.outputs.state }}
        run: |
          <AS_TEXT>
          if [ "$STATE" = approved ]; then
            <RUN>harness check --base "$BASE" --markdown "$RUNNER_TEMP/harness/summary.md"
          else
            <RUN>harness check --base "$BASE" --fail-on worse --markdown "$RUNNER_TEMP/harness/summary.md"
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
        uses: <UPLOAD>
        with:
          name: harness-summary-${{ github.run_attempt }}
          path: ${{ runner.temp }}/harness/summary.md
      - name: Write the report # a change that was accepted is green, and still needs reading
        if: failure() || github.event_name == 'pull_request'
        run: |
          <AS_TEXT>
          <RUN>harness report --base "$BASE" --out harness-report.html
      - name: Keep the report
        if: failure() || github.event_name == 'pull_request'
        uses: <UPLOAD>
        with:
          name: harness-report
          path: <REPORT>
          overwrite: true

  comment: # It can write, so it checks nothing out.
    name: <COMMENT>
    needs: gate
    if: always() && github.event.pull_request.state == 'open'
    runs-on: ubuntu-latest
    timeout-minutes: 5
    continue-on-error: true
    permissions:
      pull-requests: write # the comment
    concurrency: ${{ github.workflow }} comment ${{ github.event.pull_request.number }}
    steps:
      - uses: <DOWNLOAD>
        continue-on-error: true # a run that crashed has no summary, and the comment says so
        with:
          name: harness-summary-${{ needs.gate.outputs.attempt }}
          path: ${{ runner.temp }}/harness
      - name: Comment
        env:
          GITHUB_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          HEAD_SHA: ${{ github.event.pull_request.head.sha }}
          TITLE: <NAME>
          ENDING: ${{ needs.gate.result == 'success' && 'passed' || '**did not pass**' }}
          NOTE: ${{ needs.gate.outputs.note }}
        run: |
          <SCRIPT comment>
