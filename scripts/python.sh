#!/usr/bin/env bash
# Print the path of a Python of the given version, such as 3.14. If there is none, install it under .venv-python*.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$1
prefix="$PWD/.venv-python$version"

for python in "python$version" "$prefix/bin/python"; do
    "$python" -c "import ensurepip, sys; print(sys.executable)" 2>/dev/null && exit
done
if ! command -v micromamba >/dev/null; then
    echo "Python $version is needed. Put python$version on PATH, or micromamba, which can fetch it." >&2
    exit 1
fi
micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "python=$version" >&2
echo "$prefix/bin/python"
