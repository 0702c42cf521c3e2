"""What sbatch's refusals and squeue's reasons mean, in the words of Slurm 20.11 to 26.05."""

import pytest

from slurm_action.model.scheduler import Obstacle
from slurm_action.slurm import reasons, refusals, replies
from slurm_action.util.process import Finished

FAILED = "sbatch: error: Batch job submission failed: "
POLICY = FAILED + "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
RETRYING = "sbatch: error: Slurm temporarily unable to accept job, sleeping and retrying"
BANNER = "*** The cluster will be down for maintenance on 5 January ***"


def is_hopeless(state, reason, partition=""):
    return Obstacle.HOPELESS in replies.status_of(state, reason, partition).obstacle


def kind(code, out="", err=""):
    return replies.submitted_job(Finished(code, out, err), "ci-abc").kind


@pytest.mark.parametrize(
    "code, out, err, expected",
    [
        *[(0, out, "", "unsure") for out in ("", "null\n", "1.5\n", "0\n", "٧\n", "7\n8\n")],
        (-9, "", "", "unsure"),
        (1, "", FAILED + "Socket timed out on send/recv operation", "unsure"),
        (1, "", FAILED + "Zero Bytes were transmitted or received", "unsure"),
        (1, "", FAILED + "Unable to contact slurm controller (receive failure)", "unsure"),
        (1, "", FAILED + "Unable to contact slurm controller (send failure)", "unsure"),
        (1, "", FAILED + "Unexpected message received", "unsure"),
        (1, "", FAILED + "Unable to contact slurm controller (connect failure)", "transient"),
        (1, "", FAILED + "Slurm backup controller in standby mode", "transient"),
        (1, "", FAILED + "Rate limit exceeded", "transient"),
        (1, "", FAILED + "I/O error writing script/environment to file", "transient"),
        (1, "", FAILED + "Resource temporarily unavailable", "transient"),
        (1, "", FAILED + "Unable to create job record, MaxJobCount reached", "transient"),
        (1, "", "sbatch: error: Munge encode failed", "transient"),
        (1, "", FAILED + "Protocol authentication error", "transient"),
        (
            1,
            "",
            f"sbatch: error: QOSMaxSubmitJobPerUserLimit\n{FAILED}Job violates accounting/QOS policy",
            "transient",
        ),
        (1, "", f"sbatch: error: QOSMaxGRESPerJob\n{FAILED}Job violates accounting/QOS policy", "permanent"),
        (1, "", FAILED + "Invalid node name specified", "permanent"),
        (1, "", FAILED + "Requested node configuration is not available", "permanent"),
        (255, "", "sbatch: error: Invalid --time specification", "permanent"),
        (1, "Use two-factor authentication", FAILED + "Invalid partition name specified", "permanent"),
        (-9, "", RETRYING, "transient"),
        (None, "", "sbatch: error: Slurm job queue full, sleeping and retrying", "transient"),
        (-9, "", "sbatch: Job creation temporarily disabled, retrying", "transient"),
        (1, "", f"{RETRYING}\n{FAILED}Invalid qos specification", "permanent"),
        (1, "", "allocation failure: Required node not available (down, drained or reserved)", "permanent"),
        (1, "", "something new", "unclear"),
        (1, "", "", "unclear"),
        (1, "", "sbatch: please name a project", "unclear"),
        (1, "", "sbatch: error: something new", "unclear"),
        (1, "", f"sbatch: error: Ask the help desk\n{FAILED}Unspecified error", "unclear"),
        (255, "", "sbatch: option '--time' requires an argument", "permanent"),
        (1, "Submissions are paused.", "", "transient"),
        (3, "", "The scheduler is busy. Please try again later.", "transient"),
        (1, "", f"sbatch: error: Closed for maintenance\n{FAILED}Unspecified error", "transient"),
        (1, "", f"sbatch: error: Downtime until 17:00\n{FAILED}Access/permission denied", "transient"),
        (1, BANNER, FAILED + "Invalid partition name specified", "permanent"),
        (1, BANNER, FAILED + "Access/permission denied", "permanent"),
        (255, BANNER, "sbatch: unrecognized option '--nope'", "permanent"),
        (1, "", f"sbatch: error: {BANNER}\n{FAILED}Invalid partition name specified", "permanent"),
        (1, "", f"sbatch: error: {BANNER}\nsbatch: error: QOSMaxGRESPerJob\n{POLICY}", "permanent"),
        (0, "", FAILED + "Invalid partition name specified", "permanent"),
        (0, "", FAILED + "Rate limit exceeded", "transient"),
        (0, "", FAILED + "Socket timed out on send/recv operation", "unsure"),
        (0, "", "sbatch: error: Invalid --time specification", "permanent"),
        (0, "ERROR: give an account with -A", "", "unclear"),
        (0, "", "error: none", "unsure"),
        (1, "Hours left:\n12000\n", FAILED + "Invalid qos specification", "permanent"),
        (1, "ERROR: choose a project. Yours are:\n2001234\n", "", "unclear"),
        (1, BANNER, "ERROR: give an account with -A", "unclear"),
        (1, BANNER, "ERROR: no jobs are taken", "transient"),
        (1, "", "ERROR: the account database is down for maintenance", "transient"),
    ],
)
def test_what_sbatchs_refusals_mean(code, out, err, expected):
    assert kind(code, out, err) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Required partition not available (inactive or drain)",
        "Partition in DOWN state",
        "System submissions disabled",
        "Job can not start due to maintenance reservation.",
        "Required node not available (down, drained or reserved)",
        "Requested operation is presently disabled",
        "Requested reservation not usable now",
        "Requested nodes are busy",
        "Unable to create job record, try again",
        "MaxJobCount limit reached",
        "Communication connection failure",
        "Controller is in standby mode, try a different controller",
        "Incompatible versions of client and server code",
        "Invalid authentication credential",
        "Authentication credential expired",
        "Unable to connect to database",
        "Slurm internal error, contact system administrator",
    ],
)
def test_refusals_that_pass_with_time(text):
    assert kind(1, err=FAILED + text) == "transient"


@pytest.mark.parametrize(
    "text",
    [
        "User's group not permitted to use this partition",
        "Invalid account or account/partition combination specified",
        "Requested time limit is invalid (missing or exceeds some limit)",
        "Requested partition configuration not available now",
        "Memory required by task is not available",
        "Access denied to requested reservation",
        "Burst Buffer resource limit exceeded",
        "Job dependency problem",
    ],
)
def test_refusals_that_never_pass(text):
    assert kind(1, err=FAILED + text) == "permanent"


@pytest.mark.parametrize(
    "limit, expected",
    [
        ("QOSGrpSubmitJobsLimit", "transient"),
        ("AssocGrpSubmitJobsLimit", "transient"),
        ("AssocMaxSubmitJobLimit", "transient"),
        ("MaxSubmitJobsPerAccount", "transient"),
        ("QOSMaxCpuPerUserLimit", "permanent"),
        ("QOSMinGRES", "permanent"),
    ],
)
def test_only_a_limit_on_the_number_of_jobs_passes(limit, expected):
    assert kind(1, err=f"sbatch: error: {limit}\n{POLICY}") == expected


@pytest.mark.parametrize(
    "said, expected",
    [
        (RETRYING, True),
        (BANNER, True),
        (FAILED + "System submissions disabled", False),
        ("Munge encode", False),
    ],
)
def test_a_job_may_exist_unless_slurm_itself_said_no(said, expected):
    assert refusals.may_have_got_through(said) == expected


IN_ONE_PARTITION = [
    *("PartitionTimeLimit", "PartitionConfig", "BadConstraints", "MaxMemPerLimit", "AccountNotAllowed"),
    *("QOSNotAllowed", "InvalidQOS", "QOSMaxCpuPerJobLimit", "AssocMaxGRESPerJob", "QOSMinGRES"),
    *("QOSMaxCpuPerNode", "AssocMaxMemPerNode", "QOSMaxBillingMinutesPerJob"),
    "Job's QOS not permitted to use this partition (ci allows high not normal)",
    "Job's_account_not_permitted_to_use_this_partition_(ci_denies_a_including_a)",
    "uid 7 not in group permitted to use this partition (ci). groups allowed: staff",
]
NO_LOGIN = "user env retrieval failed requeued held"


@pytest.mark.parametrize("reason", IN_ONE_PARTITION)
def test_hopeless_reasons_unless_there_is_another_partition(reason):
    assert is_hopeless("PENDING", reason, partition="a")
    assert not is_hopeless("PENDING", reason, partition="a,b")


@pytest.mark.parametrize(
    "state, reason",
    [
        ("PENDING", "DependencyNeverSatisfied"),
        ("PENDING", "ReservationDeleted"),
        ("PENDING", "Reservation my_slot was deleted"),
        ("PENDING", "Reservation_slot_is_invalid"),
        ("PENDING", NO_LOGIN),
        ("RESV_DEL_HOLD", "JobHeldAdmin"),
    ],
)
def test_what_is_hopeless_in_any_partition(state, reason):
    assert reasons.is_queued(state)
    assert is_hopeless(state, reason, partition="a,b")


@pytest.mark.parametrize(
    "reason",
    [
        *("ReqNodeNotAvail, UnavailableNodes:n[2-4]", "ReqNodeNotAvail,_Reserved_for_maintenance"),
        *("PartitionDown", "PartitionNodeLimit", "JobHeldAdmin", "InvalidAccount", "QOSMaxJobsPerUserLimit"),
        *(
            "QOSMaxNodePerUserLimit",
            "MaxNodePerAccount",
            "AssocGrpCPUMinutesLimit",
            "AssocGrpBillingRunMinutes",
        ),
        *("SchedDefer", "Cleaning", "BurstBufferStageIn", "MpiPortsBusy", "MaxPoweredUpNodes", "Reservation"),
        "Nodes_required_for_job_are_DOWN,_DRAINED_or_reserved_for_jobs_in_higher_priority_partitions",
    ],
)
def test_reasons_that_often_pass_are_explained(reason):
    assert not is_hopeless("PENDING", reason)
    assert not reasons.explain(reason).startswith("Slurm says")


@pytest.mark.parametrize(
    "reason, expected",
    [
        ("launch_failed_requeued_held", True),
        ("launch failure limit exceeded requeued held", True),
        ("JobHoldMaxRequeue", True),
        (NO_LOGIN, False),
    ],
)
def test_a_failed_launch_is_the_nodes_doing(reason, expected):
    assert (Obstacle.FAILED_LAUNCH in replies.status_of("PENDING", reason).obstacle) == expected


def test_a_missing_login_environment_is_named():
    assert "nologin" in reasons.explain(NO_LOGIN)
