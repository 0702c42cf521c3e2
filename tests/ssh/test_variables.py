"""What a step finds over SSH: the workflow's variables, GitHub's folders, and the runner's files."""

import shutil

from tests.support.allocation import Held
from tests.support.as_action import started_by_a_runner
from tests.support.small_disk import small_disk


def test_the_workflows_variables_travel_but_for_secrets_and_the_runners_paths(runner, site):
    runner.write("check.sh", "env >seen")
    # sshd has its own mounts, so this one is the runner's alone.
    with small_disk(runner.folder / "tools") as tools:
        (tools / "bin").mkdir()
        workflow = {
            "SANITIZE": "1",
            "BUILD": f"{runner.workspace}/build",
            "API_TOKEN": "stays-behind",
            "DATABASE": "postgres://me:stays-behind@example.org/db",
            "LISTED_TOKEN": "is-listed",
            "TOOLS": tools / "bin",
            "LIBRARIES": f"{tools}/bin:/usr/lib",
        }
        program = started_by_a_runner(runner, workflow, [tools / "bin", runner.workspace / "bin"])
        call = runner.run("sh check.sh", program=program, fetch="seen", ssh_env="LISTED_TOKEN")
    seen = dict(line.split("=", 1) for line in runner.lines("seen"))
    assert {name: seen[name] for name in workflow if name in seen} == {
        "SANITIZE": "1",
        "BUILD": f"{seen['PWD']}/build",
        "LISTED_TOKEN": "is-listed",
        "LIBRARIES": "/usr/lib",
    }
    assert seen["PATH"].startswith(f"{seen['PWD']}/bin:/usr")
    [notice] = [line for line in call.err.splitlines() if "notice" in line]
    assert "API_TOKEN, DATABASE stayed on the runner" in notice
    assert "from TOOLS, LIBRARIES, PATH." in notice
    files = [path for path in site.home.rglob("*") if path.is_file() and path.name != "seen"]
    assert not [path for path in files if b"stays-behind" in path.read_bytes()]
    assert not [path for path in files if b"is-listed" in path.read_bytes()]


def test_each_path_that_github_sets_is_a_real_one_on_the_cluster(runner, site):
    folders = {
        name: runner.folder / name for name in ("RUNNER_TEMP", "RUNNER_TOOL_CACHE", "GITHUB_ACTION_PATH")
    }
    files = {name: runner.folder / name for name in ("GITHUB_EVENT_PATH", "GITHUB_STATE")}
    for path in (*folders.values(), folders["RUNNER_TEMP"] / "made"):
        path.mkdir()
    files["GITHUB_EVENT_PATH"].write_text('{"number": 7}\n')
    runner.env |= {
        **folders,
        **files,
        "GITHUB_WORKSPACE": runner.workspace,
        "RUNNER_WORKSPACE": runner.folder,
    }
    of_the_step = {"GITHUB_ARTIFACTS": runner.folder / "artifacts", "MADE": folders["RUNNER_TEMP"] / "made"}
    names = " ".join([*folders, *files, *of_the_step, "GITHUB_WORKSPACE", "RUNNER_WORKSPACE"])
    text = f"""for name in {names}; do [[ -e ${{!name}} && ${{!name}} == "$HOME"/* ]] || echo "$name=${{!name}}"; done
        cat "$GITHUB_EVENT_PATH"; test -d "$RUNNER_TOOL_CACHE"; echo >>"$GITHUB_STATE"; echo >>"${{RUNNER_TEMP:?}}/a" """
    single = runner.run(text, program=started_by_a_runner(runner, of_the_step))
    held = Held(runner)
    step = held.shell(f'{text}; wc -l <"$RUNNER_TEMP/a"', env=of_the_step)
    held.release()
    assert (single.out, single.code, step.out) == ('{"number": 7}\n', 0, '{"number": 7}\n2\n')


def test_what_is_removed_on_the_runner_goes_and_what_a_job_made_stays(runner):
    runner.env["RUNNER_TEMP"] = runner.folder / "temp"
    for name in ("a", "b", "both/sent", "only/deep/sent", "linked/kept"):
        runner.write(name, "")
    listing = "find . -mindepth 1 | sort | cut -c3- | paste -sd' '"
    runner.run("touch both/made fetched; mv linked elsewhere; ln -s elsewhere linked", fetch="fetched")
    (runner.workspace / "a").unlink()
    assert "a" not in runner.run(listing).out.split()
    held = Held(runner)
    for name in ("b", "fetched"):
        (runner.workspace / name).unlink()
    for name in ("both", "only", "linked"):
        shutil.rmtree(runner.workspace / name)
    assert held.shell(listing).out == "both both/made elsewhere elsewhere/kept\n"
    held.release()


def test_a_secret_stays_under_any_name(runner):
    runner.env["RUNNER_TEMP"] = runner.folder / "temp"
    runner.run("echo ::add-mask::plain-words")
    workflow = {"CACHE_KEY": "feature-x", "GITHUB_REF": "refs/heads/feature-x", "MASKED": "plain-words"}
    workflow |= {"API_TOKEN": "stays-behind", "GITHUB_CLONE": "bot:stays-behind"}
    call = runner.run(
        'echo "$GITHUB_REF,$GITHUB_CLONE,$MASKED"', program=started_by_a_runner(runner, workflow)
    )
    assert call.out == "refs/heads/feature-x,,\n"
    assert "API_TOKEN, CACHE_KEY, MASKED, GITHUB_CLONE stayed on the runner" in call.err


def test_a_path_that_the_command_uses_is_never_emptied_and_tools_that_stay_are_named(runner):
    runner.env["RUNNER_TEMP"] = temp = runner.folder / "temp"
    (temp / "venv/bin").mkdir(parents=True)
    (temp / "venv/bin/python").touch()
    with small_disk(runner.folder / "disk") as disk:
        (disk / "out").mkdir()
        program = started_by_a_runner(runner, {"OUT": disk / "out"}, [temp / "venv/bin"])
        call = runner.run('echo "rm $OUT/*"', program=program)
    assert call.out == f"rm {disk}/out/*\n"
    assert "lacks the files in the runner's RUNNER_TEMP to which PATH points" in call.err


def test_a_variable_of_ssh_env_that_is_not_set_costs_a_notice(runner):
    call = runner.run("true", ssh_env="ABSENT")
    assert (call.verdict, "ABSENT is in ssh-env, but is not set" in call.err) == (("success", 0), True)
