# shellcheck shell=bash
# The stores that each release wrote: they open, their waiting runs end, and their failed ones are retried.
python=$(scripts/tools localstack/requirements.txt)/python
cd tests/fixtures || exit
hosted "$python" -B -m unittest --verbose test_stores
