"""What a person does with shared state: `outage` and `nodes` show or change it."""

from __future__ import annotations

import json
from collections.abc import Sequence

from ...cluster_state import outages, quarantine
from ...cluster_state.store import Store
from ...model import hostlist
from ...model.options import Options
from ...model.verdict import Verdict
from ...model.world import World
from ...util.clock import format_moment
from ...util.errors import Rejected, Unavailable
from ...util.text import one_line
from ..arguments import Arguments


def outage_status(world: World, parsed: Arguments, options: Options, store: Store) -> int:
    me, reports = outages.identity(world.env), outages.current(store, options.outage_ttl)
    commit = me.commit
    stopping = outages.stopping(outages.counting_for(me, reports), commit, options.outage_witnesses)
    until = outages.open_until(stopping, commit, options.outage_witnesses) if stopping else None
    if "json" in parsed.flags:
        status = {"version": 1, "cluster": store.cluster, "open": bool(stopping), "until": until}
        _show_json(world, {**status, "reports": list(map(_as_json, reports))})
    else:
        heading = f"No outage is reported on {store.cluster}."
        if until:
            heading = f"An outage stops jobs on {store.cluster} until {format_moment(until)}."
        elif reports:
            heading = f"An outage on {store.cluster} stops only jobs like those below."
        _show_list(world, heading, [_describe(report) for report in reports])
    return Verdict.OUTAGE.meaning.exit_code if stopping else 0


def _as_json(report: outages.Report) -> dict[str, object]:
    return {key: value for key, value in report._asdict().items() if value or key != "only_for"}


def _describe(report: outages.Report) -> str:
    commit = "" if report.commit == report.witness else f" at {report.commit[:12]}"
    until = format_moment(report.expires)
    only_for = f", only for {report.only_for}" if report.only_for else ""
    return f"{report.kind} by {report.witness}{commit}{only_for}, until {until}: {report.reason}"


def outage_trip(world: World, parsed: Arguments, options: Options, store: Store) -> int:
    reason = world.redactor.text(parsed.flags["reason"])
    done = outages.report(store, outages.identity(world.env), reason, options.outage_ttl, "trip")
    until = format_moment(world.clock.time() + options.outage_ttl)
    return _changed(world, store, done, f"Every job on {store.cluster} is stopped until {until}.")


def outage_clear(world: World, _parsed: Arguments, _options: Options, store: Store) -> int:
    return _changed(world, store, outages.clear(store), f"No outage is reported on {store.cluster} now.")


def nodes_list(world: World, parsed: Arguments, _options: Options, store: Store) -> int:
    entries = quarantine.entries(store)
    if "json" in parsed.flags:
        _show_json(world, [entry._asdict() for entry in entries])
    else:
        lines = [f"{entry.node}, until {format_moment(entry.expires)}: {entry.reason}" for entry in entries]
        _show_list(world, f"Nodes of {store.cluster} in quarantine: {len(entries)}.", lines)
    return 0


def nodes_add(world: World, parsed: Arguments, options: Options, store: Store) -> int:
    nodes = _nodes_in(parsed.operands[0])
    done = quarantine.add(store, nodes, world.redactor.text(parsed.flags["reason"]), options.quarantine_ttl)
    until = format_moment(world.clock.time() + options.quarantine_ttl)
    return _changed(world, store, done, f"Quarantined {hostlist.in_brief(nodes)} until {until}.")


def nodes_remove(world: World, parsed: Arguments, _options: Options, store: Store) -> int:
    nodes = _nodes_in(parsed.operands[0])
    held = [entry.node for entry in quarantine.entries(store) if entry.node in nodes]
    said = f"Released {hostlist.in_brief(held)}." if held else f"{parsed.operands[0]} is not in quarantine."
    return _changed(world, store, quarantine.remove(store, nodes), said)


def _nodes_in(text: str) -> tuple[str, ...]:
    nodes = hostlist.expand(text)
    if not 0 < len(nodes) <= quarantine.MOST_NODES:
        raise Rejected(f"'{text}' is not a node's name, or a range of {quarantine.MOST_NODES} at most.")
    return nodes


def _show_json(world: World, content: object) -> None:
    world.console.result(json.dumps(content, indent=2))


def _show_list(world: World, heading: str, lines: Sequence[str]) -> None:
    world.console.result("\n".join([heading, *(f"  {one_line(line)}" for line in lines)]))


def _changed(world: World, store: Store, done: bool, said: str) -> int:
    if not done:
        raise Unavailable(f"Could not change the state folder {store.root}. Check its permissions and quota.")
    world.console.result(said)
    return 0
