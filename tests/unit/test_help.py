import re

import pytest

from slurm_action.cli.arguments import COMMANDS, help_text
from slurm_action.model.options import SPECS


def listed(*words):
    return re.findall(r"(?m)^  --([\w-]+)", help_text(words))


@pytest.mark.parametrize("name", COMMANDS)
def test_help_after_a_subcommand_shows_that_one_with_its_flags(name):
    words = [*name.split(), "--help"]
    assert help_text(words).startswith(f"usage: slurm-action {name}")
    assert help_text(words).count("usage:") == 1
    assert set(COMMANDS[name].flags) <= set(listed(*words))


def test_run_lists_every_option_once():
    assert sorted(listed("run", "-h")) == sorted({*SPECS, *COMMANDS["run"].flags} - {"ssh-key"})


def test_a_subcommand_lists_only_the_options_that_it_reads():
    assert listed("help", "classify") == ["config"]
    assert listed("cancel", "--help") == []


def test_the_first_word_of_several_subcommands_shows_them_all():
    assert re.findall(r"usage: slurm-action nodes (\w+)", help_text(["nodes", "-h"])) == [
        "list",
        "add",
        "remove",
    ]


def test_a_new_option_is_shown_under_its_group(monkeypatch):
    monkeypatch.setitem(SPECS, "brand-new", SPECS["shards"])
    assert "--brand-new" in help_text(["run", "--help"]).partition("Shards:")[2].partition("\n\n")[0]
