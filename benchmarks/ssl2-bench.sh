#!/bin/sh
# Runs the benchmark on the first `erl` on PATH, with the ssl2 that is in ../lib.
set -eu
root=$(dirname "$(dirname "$(readlink -f "$0")")")
if ! command -v erl > /dev/null; then
  echo "ssl2-bench: there is no erl on PATH" >&2
  exit 1
fi

# The largest workload holds both ends of 50,000 connections.
# shellcheck disable=SC3045 # Every Linux sh has these two flags.
ulimit -n 131072 2> /dev/null || ulimit -n "$(ulimit -Hn)"

export ERL_LIBS="$root/lib${ERL_LIBS:+:$ERL_LIBS}" ERL_CRASH_DUMP_SECONDS=0
exec erl -noinput +Bd -run ssl2_bench main -extra "$@"
