name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  build:
    strategy:
      matrix:
        include:
          - { os: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-latest, target: aarch64-apple-darwin }
          - { os: macos-latest, target: x86_64-apple-darwin }
          - { os: windows-latest, target: x86_64-pc-windows-msvc, suffix: .exe }
    runs-on: ${{ matrix.os }}
    env:
      TARGET: ${{ matrix.target }}
      BINARY: agent-eval${{ matrix.suffix }}
    steps:
      - uses: actions/checkout@v4
      - shell: bash
        run: |
          rustup toolchain install stable --profile minimal --target "$TARGET"
          cargo +stable build --release --locked --target "$TARGET"
          cp "target/$TARGET/release/$BINARY" .
          tar czf "agent-eval-$TARGET.tar.gz" "$BINARY" LICENSE README.md
      - name: Run the example
        if: matrix.target != 'x86_64-apple-darwin'
        shell: bash
        run: '"./$BINARY" run'
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: "*.tar.gz"
  wheel:
    strategy:
      matrix:
        include:
          - { os: ubuntu-22.04, target: x86_64-unknown-linux-gnu, platform: "2_28", runs: true }
          - { os: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu, platform: "2_28", runs: true }
          - { os: ubuntu-22.04, target: x86_64-unknown-linux-musl, platform: musllinux_1_2, runs: false }
          - { os: macos-latest, target: aarch64-apple-darwin, platform: "off", runs: true }
          - { os: macos-latest, target: x86_64-apple-darwin, platform: "off", runs: false }
          - { os: windows-latest, target: x86_64-pc-windows-msvc, platform: "off", runs: true }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: stable
          target: ${{ matrix.target }}
          manylinux: ${{ matrix.platform }}
          args: --release --locked --out wheels
      - name: Install it and run the example
        if: matrix.runs
        shell: bash
        run: |
          python -m pip install --no-index wheels/*.whl
          cd "$RUNNER_TEMP"
          agent-eval init example
          agent-eval run --config example
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.target }}
          path: wheels/*.whl
  publish:
    needs: [build, wheel]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum -- *.tar.gz *.whl > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes ./*.tar.gz ./*.whl SHA256SUMS
