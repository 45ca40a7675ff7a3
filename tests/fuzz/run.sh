#!/bin/sh
# Runs every fuzz target at once, or those named, and fails if any finds a fault. Findings and corpora stay under
# target/fuzz. Needs a C++ compiler, for libFuzzer.
#
# usage: run.sh SECONDS [TARGET...]
set -eu
cd "$(dirname "$0")/../.."
seconds=${1:?usage: run.sh SECONDS [TARGET...]}
shift
[ $# -gt 0 ] || set -- journal bundle graph definition rpc claude codex guest

RUSTC_WORKSPACE_WRAPPER=$PWD/tests/fuzz/instrument.sh cargo build --locked --workspace --bin wfx-fuzz
out=$PWD/target/fuzz
jobs=
for target; do
  mkdir -p "$out/$target/corpus" "$out/$target/home"
  case $target in
  journal) for run in tests/fixtures/*; do cp "$run/journal.jsonl" "$out/journal/corpus/${run##*/}"; done ;;
  bundle) (cd tests/fixtures/failed && tar -cf "$out/bundle/corpus/failed" -b1 -- *) ;;
  graph) cp scripts/*.json "$out/graph/corpus" ;;
  *) cp "tests/fuzz/seeds/$target" "$out/$target/corpus" ;;
  esac
  env -i -C "$out/$target" PATH="$out/$target:/usr/bin:/bin" HOME="$out/$target/home" TARGET="$target" \
    "$PWD/target/debug/wfx-fuzz" corpus -max_total_time="$seconds" -max_len=16384 -timeout=60 -rss_limit_mb=2048 \
    -print_final_stats=1 >"$out/$target/log" 2>&1 &
  jobs="$jobs $target:$!"
done

status=0
for job in $jobs; do
  if wait "${job#*:}"; then verdict='no finding'; else verdict=FAILED status=1; fi
  echo "${job%:*}: $verdict, $(sed -n 's/^stat::number_of_executed_units: *//p' "$out/${job%:*}/log") inputs"
done
exit $status
