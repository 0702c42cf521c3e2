# Builds, then tests, as two Slurm jobs on one checkout. They often land on different nodes, so both are probed.
name: Slurm build and test

on:
  workflow_call:
    inputs:
      runs-on:
        description: The runner, as JSON, such as '"ubuntu-latest"' or '["self-hosted", "slurm"]'.
        type: string
        default: '"self-hosted"'
      timeout-minutes:
        description: The limit of the workflow job, time in the queue included.
        type: number
        default: 360
      submodules:
        description: As in actions/checkout, true or recursive.
        type: string
      build:
        description: Shell text that builds.
        type: string
        required: true
      test:
        description: Shell text that tests.
        type: string
        required: true
      preflight:
        description: A command, or builtin:gpu, that checks the nodes of both jobs.
        type: string
      build-preflight:
        description: Replaces preflight for the build, as when the build has no GPU.
        type: string
      test-preflight:
        description: Replaces preflight for the tests.
        type: string
      logs:
        description: Globs of files to keep from both jobs, beside each job's own output.
        type: string
      junit:
        description: Globs of the tests' JUnit reports.
        type: string
      profile:
        description: The profile of both jobs.
        type: string
      partition:
        description: The partition of both jobs.
        type: string
      build-profile:
        description: profile, for the build job alone.
        type: string
      build-partition:
        description: partition, for the build job alone.
        type: string
      build-time:
        description: time, for the build job alone.
        type: string
      build-nodes:
        description: nodes, for the build job alone.
        type: string
      build-ntasks:
        description: ntasks, for the build job alone.
        type: string
      build-cpus-per-task:
        description: cpus-per-task, for the build job alone.
        type: string
      build-mem:
        description: mem, for the build job alone.
        type: string
      build-gpus:
        description: gpus, for the build job alone.
        type: string
      build-gres:
        description: gres, for the build job alone.
        type: string
      build-sbatch-args:
        description: sbatch-args, for the build job alone.
        type: string
      test-profile:
        description: profile, for the test job alone.
        type: string
      test-partition:
        description: partition, for the test job alone.
        type: string
      test-time:
        description: time, for the test job alone.
        type: string
      test-nodes:
        description: nodes, for the test job alone.
        type: string
      test-ntasks:
        description: ntasks, for the test job alone.
        type: string
      test-cpus-per-task:
        description: cpus-per-task, for the test job alone.
        type: string
      test-mem:
        description: mem, for the test job alone.
        type: string
      test-gpus:
        description: gpus, for the test job alone.
        type: string
      test-gres:
        description: gres, for the test job alone.
        type: string
      test-sbatch-args:
        description: sbatch-args, for the test job alone.
        type: string
      working-directory:
        description: Where the command runs. Compute nodes must see it.
        type: string
      setup:
        description: Bash that is sourced first, such as module loads.
        type: string
      login-shell:
        description: Read the login profile before setup.
        type: string
      account:
        description: The account to charge.
        type: string
      qos:
        description: The quality of service.
        type: string
      constraint:
        description: Features that the nodes must have.
        type: string
      scheduler:
        description: slurm, local, or auto, which is local only under act with no sbatch.
        type: string
      queue-timeout:
        description: How long an attempt may wait to start.
        type: string
      requires:
        description: URLs that must answer before the job is queued.
        type: string
      cluster:
        description: The key of shared state. By default Slurm's ClusterName.
        type: string
      state-dir:
        description: The folder of shared state. By default the XDG state folder.
        type: string
      config:
        description: The file of defaults, profiles and rules.
        type: string
      upload:
        description: "When to upload the evidence: always, failure or never."
        type: string
      retention-days:
        description: How long GitHub keeps it. 0 is the repository's setting.
        type: string
      python:
        description: The Python, 3.9 or newer, that runs this action.
        type: string
      ssh-host:
        description: Login nodes to try in turn, as user@host[:port].
        type: string
      ssh-known-hosts:
        description: The hosts' public keys, as lines of known_hosts.
        type: string
      ssh-jump:
        description: A bastion to go through.
        type: string
      remote-dir:
        description: The cluster's folder for copies of the workspace.
        type: string
    secrets:
      ssh-key:
        description: The private key for ssh-host.
        required: false
    # These are the test job's, or the build's if that failed.
    outputs:
      exit-code:
        description: The step's exit code.
        value: ${{ jobs.job.outputs.exit-code }}
      verdict:
        description: One word for the outcome.
        value: ${{ jobs.job.outputs.verdict }}
      reason:
        description: The verdict in a sentence.
        value: ${{ jobs.job.outputs.reason }}
      job-id:
        description: The last attempt's Slurm job id.
        value: ${{ jobs.job.outputs.job-id }}
      nodes:
        description: Its nodes.
        value: ${{ jobs.job.outputs.nodes }}
      attempts:
        description: How many attempts there were.
        value: ${{ jobs.job.outputs.attempts }}
      artifact-name:
        description: The evidence's artifact.
        value: ${{ jobs.job.outputs.artifact-name }}
      job-outputs:
        description: What the job wrote to GITHUB_OUTPUT, as a JSON object.
        value: ${{ jobs.job.outputs.job-outputs }}

permissions:
  contents: read

jobs:
  job:
    runs-on: ${{ fromJSON(inputs.runs-on) }}
    timeout-minutes: ${{ inputs.timeout-minutes }}
    outputs:
      exit-code: ${{ steps[steps.test.outcome == 'skipped' && 'build' || 'test'].outputs.exit-code }}
      verdict: ${{ steps[steps.test.outcome == 'skipped' && 'build' || 'test'].outputs.verdict }}
      reason: ${{ steps[steps.test.outcome == 'skipped' && 'build' || 'test'].outputs.reason }}
      job-id: ${{ steps[steps.test.outcome == 'skipped' && 'build' || 'test'].outputs.job-id }}
      nodes: ${{ steps[steps.test.outcome == 'skipped' && 'build' || 'test'].outputs.nodes }}
      attempts: ${{ steps[steps.test.outcome == 'skipped' && 'build' || 'test'].outputs.attempts }}
      artifact-name: ${{ steps[steps.test.outcome == 'skipped' && 'build' || 'test'].outputs.artifact-name }}
      job-outputs: ${{ steps[steps.test.outcome == 'skipped' && 'build' || 'test'].outputs.job-outputs }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          submodules: ${{ inputs.submodules }}
      - id: build
        name: Build
        uses: org/slurm-action@v1
        with:
          name: build
          run: ${{ inputs.build }}
          preflight: ${{ inputs.build-preflight || inputs.preflight }}
          profile: ${{ inputs.build-profile || inputs.profile }}
          partition: ${{ inputs.build-partition || inputs.partition }}
          time: ${{ inputs.build-time }}
          nodes: ${{ inputs.build-nodes }}
          ntasks: ${{ inputs.build-ntasks }}
          cpus-per-task: ${{ inputs.build-cpus-per-task }}
          mem: ${{ inputs.build-mem }}
          gpus: ${{ inputs.build-gpus }}
          gres: ${{ inputs.build-gres }}
          sbatch-args: ${{ inputs.build-sbatch-args }}
          logs: ${{ inputs.logs }}
          working-directory: ${{ inputs.working-directory }}
          setup: ${{ inputs.setup }}
          login-shell: ${{ inputs.login-shell }}
          account: ${{ inputs.account }}
          qos: ${{ inputs.qos }}
          constraint: ${{ inputs.constraint }}
          scheduler: ${{ inputs.scheduler }}
          queue-timeout: ${{ inputs.queue-timeout }}
          requires: ${{ inputs.requires }}
          cluster: ${{ inputs.cluster }}
          state-dir: ${{ inputs.state-dir }}
          config: ${{ inputs.config }}
          upload: ${{ inputs.upload }}
          retention-days: ${{ inputs.retention-days }}
          python: ${{ inputs.python }}
          ssh-host: ${{ inputs.ssh-host }}
          ssh-known-hosts: ${{ inputs.ssh-known-hosts }}
          ssh-jump: ${{ inputs.ssh-jump }}
          remote-dir: ${{ inputs.remote-dir }}
          ssh-key: ${{ secrets.ssh-key }}
      - id: test
        name: Test
        uses: org/slurm-action@v1
        with:
          name: test
          run: ${{ inputs.test }}
          preflight: ${{ inputs.test-preflight || inputs.preflight }}
          profile: ${{ inputs.test-profile || inputs.profile }}
          partition: ${{ inputs.test-partition || inputs.partition }}
          time: ${{ inputs.test-time }}
          nodes: ${{ inputs.test-nodes }}
          ntasks: ${{ inputs.test-ntasks }}
          cpus-per-task: ${{ inputs.test-cpus-per-task }}
          mem: ${{ inputs.test-mem }}
          gpus: ${{ inputs.test-gpus }}
          gres: ${{ inputs.test-gres }}
          sbatch-args: ${{ inputs.test-sbatch-args }}
          logs: ${{ inputs.logs }}
          junit: ${{ inputs.junit }}
          working-directory: ${{ inputs.working-directory }}
          setup: ${{ inputs.setup }}
          login-shell: ${{ inputs.login-shell }}
          account: ${{ inputs.account }}
          qos: ${{ inputs.qos }}
          constraint: ${{ inputs.constraint }}
          scheduler: ${{ inputs.scheduler }}
          queue-timeout: ${{ inputs.queue-timeout }}
          requires: ${{ inputs.requires }}
          cluster: ${{ inputs.cluster }}
          state-dir: ${{ inputs.state-dir }}
          config: ${{ inputs.config }}
          upload: ${{ inputs.upload }}
          retention-days: ${{ inputs.retention-days }}
          python: ${{ inputs.python }}
          ssh-host: ${{ inputs.ssh-host }}
          ssh-known-hosts: ${{ inputs.ssh-known-hosts }}
          ssh-jump: ${{ inputs.ssh-jump }}
          remote-dir: ${{ inputs.remote-dir }}
          ssh-key: ${{ secrets.ssh-key }}
