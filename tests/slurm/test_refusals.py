"""What real Slurm refuses or holds: waited for if it passes with time, and rejected if it never does."""

import json

import pytest

from tests.support.marks import with_accounting, with_slurm_conf
from tests.support.step import until
from tests.support.user import USER

WAITING = "Slurm takes no job now"
ENFORCED = with_slurm_conf("AccountingStorageEnforce=limits,qos")
SMALL_JOB_TABLE = with_slurm_conf("MaxJobCount=2", "MinJobAge=2")


def set_partition(cluster, name, setting):
    cluster("scontrol", "update", f"PartitionName={name}", setting)


def hold_a_job(cluster, *options):
    return cluster("sbatch", "--parsable", "--hold", "-o", "/dev/null", *options, "--wrap", "true")


def add_qos(cluster, name, *limits):
    """Also lets this user submit, which a cluster that enforces limits asks for."""
    cluster("sacctmgr", "-i", "add", "qos", name, *limits)
    cluster("sacctmgr", "-i", "add", "account", "project")
    cluster("sacctmgr", "-i", "add", "user", cluster("id", "-un"), "account=project", f"qos=normal,{name}")
    trial = ("sbatch", "--test-only", "--account=project", f"--qos={name}", "--wrap", "true")
    until(lambda: cluster.call(*trial).returncode == 0, "the controller to learn of the QOS")


def check_of(call, name):
    return next(check for check in json.loads(call.out)["checks"] if check["name"] == name)


@pytest.mark.parametrize("state", ["DRAIN", "INACTIVE"])
def test_a_closed_partition_is_waited_for(step, cluster, state):
    cluster.add_partition("closed", f"State={state}")
    call = step.begin("true", partition="closed").wait_for(WAITING)
    set_partition(cluster, "closed", "State=UP")
    assert call.finish().verdicts == ["success"]


def test_a_partition_that_stays_drained_is_the_clusters_fault(step, cluster):
    cluster.add_partition("closed", "State=DRAIN")
    call = step.run("true", partition="closed", scheduler_timeout="3s", retries=0)
    assert call.verdict == ("infrastructure", 75)
    assert "Required partition not available" in call.reason


@with_slurm_conf("EnforcePartLimits=ALL")
def test_a_partition_that_is_down_is_waited_for_even_where_its_limits_are_enforced(step, cluster):
    cluster.add_partition("closed", "State=DOWN")
    call = step.begin("true", partition="closed").wait_for("the partition is closed at present")
    set_partition(cluster, "closed", "State=UP")
    assert call.finish().verdicts == ["success"]


@with_accounting
@with_slurm_conf("FederationParameters=fed_display")
def test_disabled_submissions_are_waited_for(step, cluster):
    """Slurm says this of a cluster that is drained within its federation."""
    cluster("sacctmgr", "-i", "add", "federation", "all", "clusters=sandbox")
    cluster("sacctmgr", "-i", "modify", "cluster", "sandbox", "set", "fedstate=drain")
    trial = ("sbatch", "--test-only", "--wrap", "true")
    until(lambda: "submissions disabled" in cluster.call(*trial).stderr, "the drain")
    call = step.begin("true").wait_for(WAITING)
    assert "System submissions disabled" in call.err
    cluster("sacctmgr", "-i", "modify", "cluster", "sandbox", "set", "fedstate=active")
    assert call.finish().verdicts == ["success"]


@with_accounting
@ENFORCED
def test_a_groups_limit_on_submitted_jobs_is_waited_for(step, cluster):
    add_qos(cluster, "few", "GrpSubmitJobs=1")
    other = hold_a_job(cluster, "--account=project", "--qos=few")
    call = step.begin("true", account="project", qos="few").wait_for(WAITING)
    assert "QOSGrpSubmitJobsLimit" in call.err
    cluster("scancel", other)
    assert call.finish().verdicts == ["success"]


@with_accounting
@ENFORCED
def test_more_cpus_on_a_node_than_the_qos_allows_is_rejected(step, cluster):
    add_qos(cluster, "small", "MaxTRESPerNode=cpu=2")
    call = step.run("true", account="project", qos="small", cpus_per_task=4)
    assert call.verdict == ("rejected", 64)
    assert "can never start" in call.reason
    assert "QOSMaxCpuPerNode" in call.reason
    cluster.await_empty()


@with_accounting
@ENFORCED
def test_a_qos_that_may_not_use_the_partition_is_rejected(step, cluster):
    add_qos(cluster, "low")
    cluster.add_partition("choosy", "AllowQos=normal")
    call = step.run("true", account="project", qos="low", partition="choosy")
    assert call.verdict == ("rejected", 64)
    assert "its QOS may not use the partition" in call.reason
    cluster.await_empty()


def fill_the_job_table(cluster):
    """Releases differ by one in how many jobs fit."""
    held = ("timeout", "4", "sbatch", "--hold", "-o", "/dev/null", "--wrap", "true")
    until(lambda: "retrying" in cluster.call(*held).stderr, "a full job table")


@SMALL_JOB_TABLE
def test_a_full_job_table_is_waited_for(step, cluster):
    fill_the_job_table(cluster)
    others = cluster.alive()
    call = step.begin("echo ran >>runs").wait_for(WAITING)
    cluster("scancel", *others)
    assert call.finish().verdicts == ["success"]
    assert step.lines("runs") == ["ran"]


@SMALL_JOB_TABLE
def test_a_job_table_that_stays_full_is_given_up_at_scheduler_timeout(step, cluster):
    """sbatch would go on trying for two minutes. A runner that let it would have no time for a second call."""
    fill_the_job_table(cluster)
    sbatch = step.shim("sbatch")
    call = step.run("true", scheduler_timeout="10s", retries=0)
    assert call.verdict == ("infrastructure", 75)
    assert "scheduler-timeout" in call.reason
    assert len(sbatch()) > 1


@pytest.mark.long
def test_a_job_whose_reservation_is_deleted_is_rejected(step, cluster):
    settings = ("StartTime=now+1hour", "Duration=60", "Nodes=n1", f"Users={cluster('id', '-un')}")
    cluster("scontrol", "create", "reservation", "ReservationName=slot", *settings)
    call = step.begin("true", reservation="slot", time=5, sbatch_args="--begin=now+1hour")
    call.wait_for("has waited")
    # Slurm deletes no reservation that a job waits for, but it does let one end.
    cluster("scontrol", "update", "ReservationName=slot", "StartTime=now", "EndTime=now+1")
    assert call.finish().verdict == ("rejected", 64)
    assert "reservation" in call.reason
    cluster.await_empty()


@pytest.mark.parametrize("option", ["--export=NONE", "--export=ALL,A=b", "--get-user-env"])
def test_an_account_that_cannot_log_in_is_told_so_and_no_node_is_blamed(user_step, cluster, option):
    """Plain sbatch shows whether this release runs such a job."""
    plain = ("sbatch", "--parsable", "--no-requeue", "-D", "/", "-o", "/dev/null", option, "--wrap", "true")
    job = cluster("setpriv", f"--reuid={USER}", "--regid=nogroup", "--init-groups", *plain)
    cluster.await_empty()
    call = user_step.run("true", sbatch_args=option)
    assert call.verdict == (("success", 0) if cluster.state(job) == "COMPLETED" else ("rejected", 64))
    assert "the account's shell is /usr/sbin/nologin" in call.text
    assert f"Remove {option.partition('=')[0]}" in call.text


def test_an_export_that_needs_no_login_costs_no_notice(user_step):
    call = user_step.run("true", sbatch_args="--export=ALL")
    assert call.verdict == ("success", 0)
    assert "nologin" not in call.text


def test_doctor_names_a_shell_that_cannot_log_in(user_step):
    call = user_step.cli("doctor", sbatch_args="--export=NONE")
    assert "the account's shell is /usr/sbin/nologin" in call.out
    assert "Fix: Remove --export, or give the account a login shell." in call.out


def test_a_wrapper_that_submits_and_then_fails_runs_the_job_once(step):
    sbatch = step.shim("sbatch", '"$real" "$@" >/dev/null; echo "Code 17 from the site"; exit 3')
    call = step.run("echo ran >>runs")
    assert call.verdicts == ["success"]
    assert "Code 17 from the site" in call.err
    assert step.lines("runs") == ["ran"]
    assert len(sbatch()) == 1


@pytest.mark.parametrize("state, word", [("DOWN", "down"), ("DRAIN", "drained"), ("INACTIVE", "inactive")])
def test_doctor_warns_of_a_closed_partition_and_queues_nothing_there(step, cluster, state, word):
    cluster.add_partition("closed", f"State={state}")
    call = step.cli("doctor", "--submit", "--json", partition="closed")
    assert call.code == 0
    assert check_of(call, "request")["status"] == "warn"
    assert f"partition closed is {word}" in check_of(call, "request")["detail"]
    assert check_of(call, "folders")["status"] == "warn"


def test_doctor_is_content_with_one_partition_that_is_up(step, cluster):
    cluster.add_partition("closed", "State=DOWN")
    assert check_of(step.cli("doctor", "--json", partition="closed,ci"), "request")["status"] == "ok"


def test_a_script_may_say_wait(step):
    step.write("job.sh", "#!/bin/sh\n#SBATCH -W\nexit 3\n")
    assert step.cli("run", script="job.sh").verdict == ("failure", 3)


def test_extra_reaches_slurm_under_its_own_name(step):
    """Before 23.02 there is no --extra, and sbatch itself takes it for --extra-node-info."""
    sbatch = step.shim("sbatch")
    assert step.run("true", sbatch_args="--extra=1").verdict == ("success", 0)
    assert "--extra=1" in sbatch()[0].split()


def test_a_script_gets_its_arguments_and_keeps_its_directives(step):
    step.write("job.sh", '#!/bin/sh\n#SBATCH --nodes=2\nprintf "%s\\n" "$SLURM_JOB_NUM_NODES" "$@"\n')
    call = step.cli("run", script="job.sh", script_args="--fast 'a b' $HOME {0}")
    assert call.out.splitlines() == ["2", "--fast", "a b", "$HOME", "{0}"]


def test_a_batch_script_that_is_run_as_a_command_costs_a_notice(step):
    step.write("job.sh", '#!/bin/sh\n#SBATCH --nodes=2\necho "$1 on $SLURM_JOB_NUM_NODES"\n')
    call = step.run("bash job.sh fast")
    assert call.out == "fast on 1\n"
    assert "Give it as script, and its arguments as script-args" in call.err


def test_a_steps_sbatch_args_name_what_they_drop_of_a_profiles(step):
    step.write(".github/slurm.yml", "profiles: {gpu: {sbatch-args: --gres=gpu:1}}")
    call = step.run("true", profile="gpu", sbatch_args="--nice=5")
    assert call.verdict == ("success", 0)
    assert "which drops --gres" in call.err
