"""Reads .github/slurm.yml: defaults, profiles and rules.

It reads YAML's nodes and constructs nothing, so each value is the text as written (`12:00:00` is
no base-60 number, `no` no boolean), and each error has its line.
"""

from __future__ import annotations

import io
import os
import re
from collections.abc import Collection
from typing import NamedTuple

import yaml

from ..model.options import SPECS, Secrecy, read_value
from ..model.rules import BUILT_IN, KINDS, Rule
from ..slurm.sbatch_options import where_it_goes
from ..util import files
from ..util.errors import Rejected, suggestion

LARGEST_FILE = 128 * 1024
MOST_VALUES = 20_000
_TOP = ("defaults", "profiles", "rules")
_YAML_HINT = "Indent with spaces, and quote a value that starts with * or holds ': '."


class Config(NamedTuple):
    defaults: dict[str, str]
    profiles: dict[str, dict[str, str]]
    rules: tuple[Rule, ...]


def read_config(path: str) -> Config:
    try:
        content = files.read_at_most(path, LARGEST_FILE)
    except OSError as error:
        raise Rejected(
            f"Cannot read the config file {os.path.abspath(path)}: {error.strerror}. Check out the "
            "repository and start from its root, or correct the config option."
        ) from None
    if content is None:
        raise Rejected(f"{path} is over {LARGEST_FILE // 1024} KiB. Is it the right file?")
    try:
        return _Reader(path).config(yaml.compose(io.BytesIO(content), yaml.SafeLoader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise Rejected(f"{path}, line {line}: not valid YAML: {problem}. {_YAML_HINT}") from None
    except yaml.YAMLError:
        raise Rejected(f"{path} is not plain text in UTF-8. Save it as that.") from None
    except RecursionError:
        raise Rejected(f"{path} is nested too deeply, or an anchor holds itself. Flatten it.") from None


class _Reader:
    def __init__(self, path: str) -> None:
        self._path = path
        self._values = 0

    def config(self, root: yaml.Node | None) -> Config:
        top = self._mapping(root, _TOP)
        profiles = {name: self._options(node) for name, node in self._mapping(top.get("profiles")).items()}
        return Config(self._options(top.get("defaults")), profiles, self._rules(top.get("rules")))

    def _options(self, node: yaml.Node | None) -> dict[str, str]:
        options = {}
        for name, value in self._mapping(node, SPECS).items():
            if SPECS[name].secrecy is Secrecy.SECRET:
                raise self._error(
                    value, f"'{name}' must not be committed. Pass it from a secret, as an input."
                )
            if not SPECS[name].in_a_file:
                raise self._error(
                    value, f"'{name}' cannot stand here. Give it as an input, a flag or a variable."
                )
            text = "\n".join(self._texts(value)) if SPECS[name].is_list else self._text(value)
            try:
                read_value(name, text)
            except Rejected as error:
                raise self._error(value, str(error)) from None
            if text.strip():
                options[name] = text
        return options

    def _rules(self, node: yaml.Node | None) -> tuple[Rule, ...]:
        built_in = {rule.name: rule for rule in BUILT_IN}
        own = []
        for name, value in self._mapping(node).items():
            if not isinstance(value, yaml.ScalarNode):
                own.append(self._rule(name, value))
            elif value.value.lower() not in ("false", "no", "off"):
                raise self._error(value, f"Give the rule '{name}' a kind and contains, or write false.")
            elif name not in built_in:
                raise self._error(value, f"There is no built-in rule '{name}'. {suggestion(name, built_in)}")
            built_in.pop(name, None)
        return (*own, *built_in.values())

    def _rule(self, name: str, node: yaml.Node) -> Rule:
        keys = self._mapping(node, ("kind", "contains"))
        if len(keys) < 2:
            raise self._error(node, f"The rule '{name}' needs both kind and contains.")
        kind = self._text(keys["kind"]).lower()
        if kind not in KINDS:
            raise self._error(keys["kind"], f"Unknown kind '{kind}'. {suggestion(kind, KINDS)}")
        contains = tuple(self._texts(keys["contains"]))
        if not contains or not all(
            text.strip() and "\n" not in text and len(text) <= 1000 for text in contains
        ):
            raise self._error(keys["contains"], "Give contains one-line texts of 1 to 1,000 characters.")
        return Rule(name, kind, contains)

    def _mapping(self, node: yaml.Node | None, known: Collection[str] = ()) -> dict[str, yaml.Node]:
        if node is None or _is_null(node):
            return {}
        if not isinstance(node, yaml.MappingNode):
            raise self._error(node, "Expected lines of 'key: value' here.")
        self._count(node)
        merged: dict[str, yaml.Node] = {}
        own: dict[str, yaml.Node] = {}
        for key, value in node.value:
            name = self._text(key)
            if key.tag.endswith(":merge"):
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    merged = {**self._mapping(source, known), **merged}
            elif name in own:
                raise self._error(key, f"'{name}' is given twice. Keep one.")
            elif known and name not in known:
                hint = "Put it under defaults." if name in SPECS and known is _TOP else ""
                hint = hint or (where_it_goes(name) if known is SPECS else "")
                raise self._error(key, f"Unknown key '{name}'. {hint or suggestion(name, known)}")
            else:
                own[name] = value
        return {**merged, **own}

    def _texts(self, node: yaml.Node) -> list[str]:
        return [self._text(item) for item in (node.value if isinstance(node, yaml.SequenceNode) else [node])]

    def _text(self, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode):
            raise self._error(
                node, "Expected one value here. Start several lines with |, and quote ': ', [ or {."
            )
        self._count(node, 1 + len(node.value) // 100)
        if re.search(r"[\0\ud800-\udfff]", node.value):
            raise self._error(node, "This holds an escape that is no character. Put it in single quotes.")
        return "" if _is_null(node) else str(node.value)

    def _count(self, node: yaml.Node, values: int = 1) -> None:
        self._values += values
        if self._values > MOST_VALUES:
            raise self._error(node, f"Over {MOST_VALUES:,} values, with aliases expanded. Use fewer.")

    def _error(self, node: yaml.Node, message: str) -> Rejected:
        return Rejected(f"{self._path}, line {node.start_mark.line + 1}: {message}")


def _is_null(node: yaml.Node) -> bool:
    return node.tag.endswith(":null")
