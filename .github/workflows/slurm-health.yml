# The cluster's health on the summary page, and the two cures, for maintainers with no shell there.
name: Slurm health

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
        default: 30
      clear-outage:
        description: Close the outage breaker first.
        type: boolean
        default: false
      release-node:
        description: A node to release from the quarantine first.
        type: string
      submit:
        description: Have doctor queue a tiny job, to prove that the nodes see the folders.
        type: boolean
        default: false
      since:
        description: How far back the report looks.
        type: string
        default: 14d
      # generated: inputs, by scripts/sync-options
      partition:
        description: "The partition, or several."
        type: string
      account:
        description: "The account to charge."
        type: string
      qos:
        description: "The quality of service."
        type: string
      cluster:
        description: "The key of shared state. By default Slurm's ClusterName."
        type: string
      state-dir:
        description: "The folder of shared state. By default the XDG state folder."
        type: string
      config:
        description: "The file of defaults, profiles and rules. Default: .github/slurm.yml."
        type: string
      profile:
        description: "The profile to use from that file. Of several, the first to start does the work."
        type: string
      ssh-host:
        description: "Login nodes to try in turn, as user@host[:port]."
        type: string
      ssh-known-hosts:
        description: "The hosts' public keys, as lines of known_hosts."
        type: string
      ssh-jump:
        description: "A bastion to go through."
        type: string
      remote-dir:
        description: "The cluster's folder for copies of the workspace. Default: ~/.slurm-action."
        type: string
      python:
        description: "The Python, 3.9 or newer, that runs this action."
        type: string
      # end of generated
    secrets:
      ssh-key:
        description: The private key for ssh-host.
        required: false
    outputs:
      exit-code:
        description: doctor's exit code, which is 1 if a check failed.
        value: ${{ jobs.health.outputs.exit-code }}
      outage:
        description: true while the breaker is open.
        value: ${{ jobs.health.outputs.outage }}

permissions:
  contents: read

jobs:
  # unreleased: scripts/release removes this part, and pins the action below to a commit.
  # Until then the action may be a stranger's, which must not get the SSH key or the runner. This check is
  # a job of its own, because GitHub runs an action's `pre` script before the first step of its job.
  released:
    name: Check that this workflow is a release
    runs-on: ${{ fromJSON(inputs.runs-on) }}
    timeout-minutes: 5
    permissions: {}
    steps:
      - if: ${{ !env.ACT }}
        run: |
          echo "::error::This copy of slurm-action is not a release, so its workflows could run someone else's action. Call them at a release's tag, such as @v1. In a fork, make one with scripts/release OWNER VERSION."
          exit 1
  # end of unreleased
  health:
    # unreleased: scripts/release removes this part.
    needs: released
    # end of unreleased
    runs-on: ${{ fromJSON(inputs.runs-on) }}
    timeout-minutes: ${{ inputs.timeout-minutes }}
    outputs:
      exit-code: ${{ steps.doctor.outputs.exit-code }}
      outage: ${{ steps.outage.outputs.exit-code == '78' }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Close the breaker
        if: inputs.clear-outage
        uses: org/slurm-action@v1
        with:
          command: outage clear
          # generated: with, by scripts/sync-options
          cluster: ${{ inputs.cluster }}
          state-dir: ${{ inputs.state-dir }}
          config: ${{ inputs.config }}
          profile: ${{ inputs.profile }}
          ssh-host: ${{ inputs.ssh-host }}
          ssh-known-hosts: ${{ inputs.ssh-known-hosts }}
          ssh-jump: ${{ inputs.ssh-jump }}
          remote-dir: ${{ inputs.remote-dir }}
          python: ${{ inputs.python }}
          # end of generated
          ssh-key: ${{ secrets.ssh-key }}
      - name: Release a node
        if: inputs.release-node != ''
        uses: org/slurm-action@v1
        with:
          command: nodes remove -- ${{ inputs.release-node }}
          # generated: with, by scripts/sync-options
          cluster: ${{ inputs.cluster }}
          state-dir: ${{ inputs.state-dir }}
          config: ${{ inputs.config }}
          profile: ${{ inputs.profile }}
          ssh-host: ${{ inputs.ssh-host }}
          ssh-known-hosts: ${{ inputs.ssh-known-hosts }}
          ssh-jump: ${{ inputs.ssh-jump }}
          remote-dir: ${{ inputs.remote-dir }}
          python: ${{ inputs.python }}
          # end of generated
          ssh-key: ${{ secrets.ssh-key }}
      - name: Doctor
        id: doctor
        if: ${{ !cancelled() }}
        uses: org/slurm-action@v1
        with:
          command: doctor ${{ inputs.submit && '--submit' || '' }}
          # generated: with-doctor, by scripts/sync-options
          partition: ${{ inputs.partition }}
          account: ${{ inputs.account }}
          qos: ${{ inputs.qos }}
          cluster: ${{ inputs.cluster }}
          state-dir: ${{ inputs.state-dir }}
          config: ${{ inputs.config }}
          profile: ${{ inputs.profile }}
          ssh-host: ${{ inputs.ssh-host }}
          ssh-known-hosts: ${{ inputs.ssh-known-hosts }}
          ssh-jump: ${{ inputs.ssh-jump }}
          remote-dir: ${{ inputs.remote-dir }}
          python: ${{ inputs.python }}
          # end of generated
          ssh-key: ${{ secrets.ssh-key }}
      - name: Outages
        id: outage
        continue-on-error: true # an open breaker is news, and no failure of this workflow
        if: ${{ !cancelled() }}
        uses: org/slurm-action@v1
        with:
          command: outage status
          # generated: with, by scripts/sync-options
          cluster: ${{ inputs.cluster }}
          state-dir: ${{ inputs.state-dir }}
          config: ${{ inputs.config }}
          profile: ${{ inputs.profile }}
          ssh-host: ${{ inputs.ssh-host }}
          ssh-known-hosts: ${{ inputs.ssh-known-hosts }}
          ssh-jump: ${{ inputs.ssh-jump }}
          remote-dir: ${{ inputs.remote-dir }}
          python: ${{ inputs.python }}
          # end of generated
          ssh-key: ${{ secrets.ssh-key }}
      - name: Quarantine
        if: ${{ !cancelled() }}
        uses: org/slurm-action@v1
        with:
          command: nodes list
          # generated: with, by scripts/sync-options
          cluster: ${{ inputs.cluster }}
          state-dir: ${{ inputs.state-dir }}
          config: ${{ inputs.config }}
          profile: ${{ inputs.profile }}
          ssh-host: ${{ inputs.ssh-host }}
          ssh-known-hosts: ${{ inputs.ssh-known-hosts }}
          ssh-jump: ${{ inputs.ssh-jump }}
          remote-dir: ${{ inputs.remote-dir }}
          python: ${{ inputs.python }}
          # end of generated
          ssh-key: ${{ secrets.ssh-key }}
      - name: Report
        if: ${{ !cancelled() }}
        uses: org/slurm-action@v1
        with:
          command: report --format markdown --since ${{ inputs.since }}
          # generated: with, by scripts/sync-options
          cluster: ${{ inputs.cluster }}
          state-dir: ${{ inputs.state-dir }}
          config: ${{ inputs.config }}
          profile: ${{ inputs.profile }}
          ssh-host: ${{ inputs.ssh-host }}
          ssh-known-hosts: ${{ inputs.ssh-known-hosts }}
          ssh-jump: ${{ inputs.ssh-jump }}
          remote-dir: ${{ inputs.remote-dir }}
          python: ${{ inputs.python }}
          # end of generated
          ssh-key: ${{ secrets.ssh-key }}
