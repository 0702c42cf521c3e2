name: Benchmark on Slurm

on:
  pull_request:

env:
  BENCHMARK_COMMAND: ./benchmark # what is timed, in each side's own folder
  BENCHMARK_ROUNDS: 10 # an even number, so that each side goes first equally often

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  benchmark:
    # The job runs as your user on the cluster, so a fork's pull request must not get there.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: self-hosted # a runner on a login node
    timeout-minutes: 7200 # 5 days, the most that GitHub allows; time in the queue counts
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 2
      # HEAD is the pull request merged into its base, so it differs from HEAD^ by the pull request alone.
      - name: Check out both sides
        run: |
          git worktree add --force --detach sides/base HEAD^
          git worktree add --force --detach sides/head HEAD
      - name: Enter
        uses: org/slurm-action@v1
        with:
          command: enter
          time: 1h # for both builds and all rounds
          keep-place: 30m # a new push takes over the queued job
          # setup: module load gcc
          exclusive: true # no other job shares the nodes
          retries: 0 # with no retries of either kind, the nodes are never replaced
          preempt-retries: 0
      - name: Build
        id: build
        run: |
          for side in base head; do
            make -C "sides/$side" -j "$SLURM_CPUS_ON_NODE"
          done
      - name: Measure
        id: measure
        run: |
          # Round 0 is a warm-up. The order alternates, so that a drift in speed favours neither side.
          for round in $(seq 0 "$BENCHMARK_ROUNDS"); do
            if ((round % 2)); then order="base head"; else order="head base"; fi
            for side in $order; do
              echo "Round $round: $side"
              start=$(date +%s%N) # whole nanoseconds, in any locale
              (cd "sides/$side" && bash -eo pipefail -c "$BENCHMARK_COMMAND")
              end=$(date +%s%N)
              if ((round > 0)); then echo $((end - start)) >>"sides/$side.times"; fi
            done
          done
      - name: Release
        if: always()
        uses: org/slurm-action@v1
        with:
          command: release
      - name: Install SciPy # on the runner, whose python3 must be 3.9 or newer
        run: python3 -m pip install --quiet --no-compile --prefer-binary --target "$RUNNER_TEMP/scipy" 'scipy>=1.11'
      - name: Compare
        shell: python3 {0}
        env:
          PYTHONPATH: ${{ runner.temp }}/scipy
        run: |
          import os
          from statistics import mean, stdev
          from scipy.stats import ttest_rel

          base, head = ([int(ns) / 1e9 for ns in open(f"sides/{side}.times")] for side in ("base", "head"))
          percent = 100 / mean(base)
          change = (mean(head) - mean(base)) * percent
          low, high = (end * percent for end in ttest_rel(head, base).confidence_interval(0.95))
          if low > 0:
              verdict = "The pull request is slower than its base, by more than noise."
          elif high < 0:
              verdict = "The pull request is faster than its base, by more than noise."
          else:
              verdict = "The difference cannot be told from noise. More rounds would narrow the interval."
          summary = f"""### Benchmark: {len(base)} rounds

          | | mean time | spread |
          |---|--:|---|
          | base | {mean(base):.3f} s | standard deviation {stdev(base):.3f} s |
          | pull request | {mean(head):.3f} s | standard deviation {stdev(head):.3f} s |
          | paired difference | {change:+.2f}% | 95% confidence interval {low:+.2f}% to {high:+.2f}% |

          {verdict}"""
          print(summary)
          with open(os.environ["GITHUB_STEP_SUMMARY"], "a") as file:
              print(summary, file=file)
