#!/bin/sh
# The C compiler for the guest: clang, given QuickJS with the patches in this folder applied.
set -eu

here=$(dirname "$0")
for argument; do
  shift
  case $argument in */quickjs.c | */libregexp.c)
    patch --silent --forward --fuzz=0 -o "${argument%.c}-wfx.c" "$argument" "$here/$(basename "$argument" .c).patch"
    argument=${argument%.c}-wfx.c
    ;;
  esac
  set -- "$@" "$argument"
done
exec clang-19 -I "$here" "$@"
