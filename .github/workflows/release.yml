# Builds, checks and publishes a tag such as v0.2.0. It holds no token: the index trusts this file and the
# environment `pypi`. CONTRIBUTING.md says how to set those up. This workflow has not yet run on GitHub.
name: release

on:
  push:
    tags: ["v*"]

permissions: {}

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
    outputs:
      files: ${{ steps.upload.outputs.artifact-id }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.11"
      - name: Check the tag
        run: |
          version=$(python -Ic 'import tomllib; print(tomllib.load(open("pyproject.toml", "rb"))["project"]["version"])')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but pyproject.toml has the version $version."
            exit 1
          fi
          if ! grep --quiet --line-regexp --fixed-strings "## $version" CHANGELOG.md; then
            echo "::error::CHANGELOG.md has no section with the heading '## $version'."
            exit 1
          fi
      - name: Build # the sdist, and from that the wheel
        run: |
          python -m venv "$RUNNER_TEMP/tools"
          "$RUNNER_TEMP/tools/bin/pip" install --quiet build==1.6.1 twine==7.0.0
          "$RUNNER_TEMP/tools/bin/python" -m build
          "$RUNNER_TEMP/tools/bin/twine" check --strict dist/*
      - id: upload
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: dist
          path: dist/
          if-no-files-found: error

  try: # A job of its own, so that our dependencies never run where the files are built.
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          artifact-ids: ${{ needs.build.outputs.files }}
          path: dist/
      - name: Try the wheel outside the checkout
        run: |
          python -m venv "$RUNNER_TEMP/installed"
          export PATH="$RUNNER_TEMP/installed/bin:$PATH"
          pip install --quiet -c constraints.txt "$(echo dist/*.whl)[examples]"
          mkdir "$RUNNER_TEMP/new" "$RUNNER_TEMP/examples"
          cp -r baselines cassettes examples fixtures pyproject.toml "$RUNNER_TEMP/examples"

          cd "$RUNNER_TEMP/new"
          test "v$(harness --version)" = "$GITHUB_REF_NAME"
          git init --quiet
          harness init

          cd "$RUNNER_TEMP/examples"
          harness check
          harness report triage
          echo "Without its recordings, a suite must have no verdict."
          rm -r cassettes/triage
          status=0
          harness check triage || status=$?
          test "$status" = 3

  publish:
    needs: [build, try]
    runs-on: ubuntu-latest
    timeout-minutes: 10
    environment: pypi # Give it a required reviewer, and allow only v* tags.
    permissions:
      id-token: write # for trusted publishing
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          # By id, since `try` could have put other files under the name.
          artifact-ids: ${{ needs.build.outputs.files }}
          path: dist/
      - uses: pypa/gh-action-pypi-publish@7245906fb61fa33a13554f9d5fb856fe61758086 # v1.14.3
