# The GitHub label asks the model for what a pull request lacks, and commits the new recordings. A person still accepts.
# It runs the branch's code with your key: give the environment required reviewers, and keep the key only there.
name: <NAME>

on:
  pull_request:
    types: [labeled]

permissions: {}

env:
  BUDGET: "5" # USD each time that the GitHub label is added, for all suites together
  HEAD_SHA: ${{ github.event.pull_request.head.sha }}
  BRANCH: ${{ github.event.pull_request.head.ref }}

jobs:
  rebuild: # It has the key, so it cannot write.
    name: rebuild
    if: >-
      github.event.label.name == '<LABEL>'
      && github.event.pull_request.state == 'open'
      && github.event.pull_request.head.repo.full_name == github.repository
      && github.event.pull_request.head.ref != github.event.repository.default_branch
    runs-on: ubuntu-latest
    timeout-minutes: 60
    environment: harness-rebuild
    permissions:
      contents: read
    concurrency: ${{ github.workflow }} ${{ github.event.pull_request.number }}
    outputs:
      attempt: ${{ github.run_attempt }}
      staged: ${{ steps.rebuild.outputs.staged }}<DEFAULTS>
    steps:
      - uses: <CHECKOUT>
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0 # with every branch, to see whether this one has moved
          persist-credentials: false
      - name: Check that the branch has not moved
        run: |
          if [ "$(git rev-parse "refs/remotes/origin/$BRANCH")" != "$HEAD_SHA" ]; then
            echo "::error::The branch has moved since the GitHub label was added. Nothing was spent. Add it again."
            exit 1
          fi
      - uses: <SETUP_PYTHON>
        with:
          python-version: "<PYTHON>"
      - name: Install
        run: |
          <INSTALL>
      - name: Plan and rebuild
        id: rebuild
        env:
          <KEYS>
        run: |
          <AS_TEXT>
          set -- <RUN>harness
          <SCRIPT rebuild>
      - name: Keep the new recordings # also some of them, since they are paid for
        if: ${{ !cancelled() && steps.rebuild.outputs.staged }}
        uses: <UPLOAD>
        with:
          name: harness-stage-${{ github.run_attempt }}
          path: <STAGE>
      - name: Keep the summary
        if: ${{ !cancelled() }}
        uses: <UPLOAD>
        with:
          name: harness-summary-${{ github.run_attempt }}
          path: ${{ runner.temp }}/harness/summary.md

  commit: # It can write, so it has no key and runs none of the branch's code.
    name: commit
    needs: rebuild
    if: ${{ !cancelled() && needs.rebuild.outputs.staged }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write # the new recordings
    outputs:
      commit: ${{ steps.commit.outputs.commit }}
    steps:
      - uses: <CHECKOUT>
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          persist-credentials: false
      - uses: <DOWNLOAD>
        with:
          name: harness-stage-${{ needs.rebuild.outputs.attempt }}
          path: ${{ runner.temp }}/stage
      - name: Commit the new recordings
        id: commit
        env:
          GITHUB_TOKEN: ${{ github.token }}
          STAGE: <STAGE>
        run: |
          <AS_TEXT>
          <SCRIPT commit>

  comment:
    name: comment on the rebuild
    needs: [rebuild, commit]
    if: always() && needs.rebuild.result != 'skipped'
    runs-on: ubuntu-latest
    timeout-minutes: 5
    continue-on-error: true
    permissions:
      pull-requests: write # the comment and the label
    env:
      GITHUB_TOKEN: ${{ github.token }}
      NUMBER: ${{ github.event.pull_request.number }}
    steps:
      - uses: <DOWNLOAD>
        continue-on-error: true # a run that crashed has no summary, and the comment says so
        with:
          name: harness-summary-${{ needs.rebuild.outputs.attempt }}
          path: ${{ runner.temp }}/harness
      - name: Comment
        env:
          TITLE: <NAME>
          ENDING: >-
            ${{ needs.rebuild.result == 'success' && needs.commit.result != 'failure'
            && 'finished' || '**did not finish**' }}
          NOTE: >-
            ${{ needs.commit.outputs.commit
            && 'The new recordings are committed. The gate cannot pass until someone pulls them, accepts and pushes, which needs no key.'
            || '**Nothing was committed.**' }}
        run: |
          <SCRIPT comment>
      - name: Take the label off
        env:
          LABEL: <LABEL>
        run: |
          <SCRIPT unlabel>
