#!/bin/sh
# Runs the importer twice, as separate processes, with a temporary memory and Prefect home.
set -eu
python=${1:-python3}
importer=$(dirname "$0")/scheduled_importer.py
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

unset FLOW_MEMORY_BLOCK PREFECT_API_URL PREFECT_API_KEY PREFECT_PROFILE
export FLOW_MEMORY_URL="sqlite:///$work/memory.db" PREFECT_HOME="$work" PREFECT_LOGGING_LEVEL=WARNING
export PREFECT_SERVER_ANALYTICS_ENABLED=false DO_NOT_TRACK=1 PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS=120

printf 'id,total\n1,10\n' | tee "$work/january.csv" >"$work/february.csv"
echo "First run, with two files (Prefect takes a while to start):"
"$python" "$importer" "$work"

printf 'id,total\n2,20\n' >"$work/march.csv"
echo "Second run, in a new process, after a third file has arrived:"
"$python" "$importer" "$work"
