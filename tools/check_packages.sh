#!/usr/bin/env bash
# Installs the sdist, a wheel and the git repository as a user would, outside the checkout, and runs
# `batchloom bench` from each, beside the oldest and the newest NumPy that the Python takes.
#
#   tools/check_packages.sh python3.10 python3.13
set -euo pipefail

repository=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

check() {
  local python=$1 package=$2
  "$python" -m venv --clear user
  user/bin/pip install --quiet --disable-pip-version-check "$package"
  local versions=("numpy>=2")
  if "$python" -c 'import sys; sys.exit(sys.version_info >= (3, 12))'; then
    versions+=("numpy==1.23.*")
  fi
  for numpy in "${versions[@]}"; do
    user/bin/pip install --quiet --disable-pip-version-check --only-binary=numpy "$numpy"
    user/bin/batchloom bench --seconds 0.2 > /dev/null
    echo "ran: $("$python" --version), $(user/bin/pip freeze | grep ^numpy), ${package##*/}"
  done
}

for python in "$@"; do
  "$python" -m venv --clear builder
  builder/bin/pip install --quiet --disable-pip-version-check build
  rm -rf dist
  builder/bin/python -m build --outdir dist "$repository" > build.log || { cat build.log; exit 1; }
  for package in "$scratch"/dist/* "git+file://$repository"; do
    check "$python" "$package"
  done
done
