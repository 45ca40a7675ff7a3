# Builds, packs and tests wfx on each platform, and attaches the packages to a draft release. It publishes nothing.
name: Release

on:
  push:
    tags: ['v*']
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      # Each platform has a runner of its own, because packing runs the binary to compile its runtime.
      matrix:
        include:
          - { runner: ubuntu-24.04, glibc: '2.28' }
          - { runner: ubuntu-24.04-arm, glibc: '2.28' }
          - { runner: macos-15 }
          - { runner: macos-15-intel }
    runs-on: ${{ matrix.runner }}
    env:
      RUSTUP_TOOLCHAIN: 1.95.0
      GLIBC: ${{ matrix.glibc }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Install cargo-zigbuild, which links against an old glibc
        if: matrix.glibc
        run: |
          python3 -m venv "$RUNNER_TEMP/zigbuild"
          "$RUNNER_TEMP/zigbuild/bin/pip" install cargo-zigbuild==0.24.0 ziglang==0.15.2
          echo "$RUNNER_TEMP/zigbuild/bin" >>"$GITHUB_PATH"
      - run: make dist GLIBC="$GLIBC"
      - run: tests/outside/packages.sh dist
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.runner }}
          path: dist

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: built
      - name: Attach the packages and their checksums to a draft release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          mkdir release
          # Every runner packs the same package for the registry, so its copies replace each other.
          find built -type f -exec cp {} release \;
          cd release
          sha256sum wfx-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes 'See CHANGELOG.md.' ./*
