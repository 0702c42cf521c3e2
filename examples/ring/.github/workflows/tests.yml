# The project's workflow with no cluster. workflows-templates/slurm-cmake.yml runs the same steps on Slurm.
name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: self-hosted # with CMake, a C compiler, MPI and four cores
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Configure
        run: cmake -B build -DCMAKE_C_FLAGS=--coverage
      - name: Build
        run: cmake --build build --parallel 4
      - name: Test
        run: ctest --test-dir build --output-on-failure --output-junit report.xml
      - name: Coverage
        if: always()
        run: ctest --test-dir build -T Coverage
