#!/bin/sh
# Wraps rustc for wfx's own crates, and gives them the coverage counters that guide libFuzzer, and the checks
# of a debug build. The command is left out, since it does not link libFuzzer.
case ${CARGO_PKG_NAME:-} in
wfx-*)
  exec "$@" -Cdebug-assertions -Coverflow-checks -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares
  ;;
*) exec "$@" ;;
esac
