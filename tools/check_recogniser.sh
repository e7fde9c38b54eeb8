#!/usr/bin/env bash
# Runs the tests of the __getitem__ recogniser on other Pythons, since it reads their bytecode.
# They need no build. Python 3.10 gets the oldest NumPy, which promotes dtypes by other rules.
#
#   tools/check_recogniser.sh python3.10 python3.13
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

for python in "$@"; do
  "$python" --version
  "$python" -m venv --clear "$scratch"
  "$scratch/bin/pip" install --quiet --disable-pip-version-check pytest pytest-timeout \
    'numpy==1.23.*; python_version < "3.11"' 'numpy; python_version >= "3.11"'
  "$scratch/bin/pytest" --quiet --noconftest tests/torch_face/test_getitem_proofs.py
done
