#!/bin/sh
# Wraps rustc for wfx's own crates, and gives them the coverage counters that guide libFuzzer. The command is left
# out, since it does not link libFuzzer.
case ${CARGO_PKG_NAME:-} in
wfx-*)
  exec "$@" -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares
  ;;
*) exec "$@" ;;
esac
