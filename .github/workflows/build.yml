name: Build

on:
  push:
    branches: [main]
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: pip install build && python -m build
      - uses: actions/upload-artifact@v6
        with:
          name: dist
          path: dist/

  image:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        device: [cpu, cuda]
    env:
      DEVICE: ${{ matrix.device }}
    steps:
      - uses: actions/checkout@v6
      - run: docker build -f docker/Dockerfile -t "lightning-ctx:$DEVICE" --build-arg DEVICE .
      - name: Run a small experiment in the image, on the CPU
        run: |
          mkdir runs
          docker run --rm --user "$(id -u):$(id -g)" -v "$PWD/runs:/work/runs" \
            "lightning-ctx:$DEVICE" run data.scenes=200 recipe.epochs=1 out=runs/small
          test -s runs/small/metrics.json
