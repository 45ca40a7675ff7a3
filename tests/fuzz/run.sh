#!/bin/sh
# Runs every fuzz target, or those named, each on a core of its own, and fails if any finds a fault. Findings and
# corpora stay under target/fuzz. Needs a C++ compiler, for libFuzzer.
#
# usage: run.sh SECONDS [TARGET...]
set -eu
cd "$(dirname "$0")/../.."
seconds=${1:?usage: run.sh SECONDS [TARGET...]}
shift
[ $# -gt 0 ] || set -- journal bundle graph definition rpc claude codex guest rule command index error proxy script args schema answers settings

# One target, in a process that `xargs` started below.
if [ -n "${FUZZER:-}" ]; then
  out=$PWD/target/fuzz/$1
  mkdir -p "$out/corpus" "$out/home"
  case $1 in
  journal) for run in tests/fixtures/*; do cp "$run/journal.jsonl" "$out/corpus/${run##*/}"; done ;;
  bundle) (cd tests/fixtures/failed && tar -cf "$out/corpus/failed" -b1 -- *) ;;
  index)
    for version in 2 4; do
      GIT_INDEX_FILE=$out/corpus/$version git update-index --add --index-version "$version" tests/fuzz/seeds/*
    done
    ;;
  graph) cp scripts/*.json "$out/corpus" ;;
  *) cp "tests/fuzz/seeds/$1" "$out/corpus" ;;
  esac
  case $1 in
  journal | guest) source=host/core/src ;;
  bundle) source=host/store/src/archive.rs ;;
  graph) source=docs/workflow.schema.json ;;
  definition) source=host/agents/src/project/definitions.rs ;;
  rpc) source=host/cli/src/rpc ;;
  rule | command) source=host/agents/src/permissions ;;
  index) source=host/agents/src/workspace/state/index.rs ;;
  error) source='host/agents/src/backends/provider_error.rs host/agents/src/backends/reset_time.rs' ;;
  proxy) source=host/agents/src/network/proxy.rs ;;
  script) source=guest-runtime/src ;;
  args | schema) source=host/agents/src/schema ;;
  answers) source=host/agents/src/canned.rs ;;
  settings) source=host/agents/src/settings.rs ;;
  *) source=host/agents/src/backends/cli ;;
  esac
  # shellcheck disable=SC2086 # One word a path.
  grep -rohP '(?<=")[\w./$-]+(?=")|^ +(pub )?\K\w+(?=: )' $source | sort -u | sed -n 's/^.\{1,32\}$/"&"/p' >"$out/words"
  status=0
  env -i -C "$out" HOME="$out/home" TARGET="$1" "$FUZZER" corpus -dict=words \
    -max_total_time="$seconds" -max_len=16384 -len_control=0 -timeout=10 -rss_limit_mb=2048 >"$out/log" 2>&1 || status=1
  echo "$1: $(grep -E '^SUMMARY|DONE' "$out/log" | tail -1)"
  exit $status
fi

RUSTC_WORKSPACE_WRAPPER=$PWD/tests/fuzz/instrument.sh cargo build --locked --release --workspace --bin wfx-fuzz
printf '%s\n' "$@" | FUZZER=$PWD/target/release/wfx-fuzz xargs -n 1 -P "$(nproc)" tests/fuzz/run.sh "$seconds"
