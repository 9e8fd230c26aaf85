# SPDX-License-Identifier: GPL-2.0
"""The agent, with programs of awkward shapes, and when things go wrong."""

import random
import re
from xml.etree import ElementTree

import pytest

from harness import PROJECT
from harness.features import RXE_WINDOWS, needs
from harness.lines import one
from harness.marks import marked, place

BIN = "/usr/local/bin"
PLUGIN = marked("shapes/plugin.c", "plugin")


@pytest.fixture
def watched(rig):
    rig.record()
    rig.start_agent()
    return rig


def counts(rig):
    return {key: int(it) for key, it in one(rig.guest.read("status"), "agent").fields.items()}


def places(rig, filters="--category mr"):
    (it,) = rig.await_stacks(filters)
    return [place(frame) for frame in it["frames"]]


def test_a_thread_in_a_library_that_is_unloaded_again(watched):
    watched.hold(f"plugin_host {BIN}/libplugin.so")
    found = places(watched)
    assert found[found.index(PLUGIN) + 1] == marked("shapes/plugin_host.c", "thread")


def test_a_process_that_was_there_first_and_whose_files_were_replaced(rig):
    rig.record()
    rig.sh(f"mkdir -p /tmp/old; cp {BIN}/plugin_host {BIN}/libplugin.so /tmp/old")
    pid = rig.hold("/tmp/old/plugin_host /tmp/old/libplugin.so --wait")
    rig.sh(f"cd /tmp/old; rm *; cp {BIN}/leaky plugin_host; cp {BIN}/healthy libplugin.so")
    rig.start_agent()
    rig.sh(f"kill -USR1 {pid}")
    assert {PLUGIN, marked("shapes/plugin_host.c", "thread")} <= set(places(rig))


def test_a_program_that_is_replaced_while_it_runs(watched):
    watched.sh(f"cp {BIN}/plugin_host /tmp/replaced")
    pid = watched.hold(f"/tmp/replaced {BIN}/libplugin.so --wait")
    watched.sh(f"rm /tmp/replaced; cp {BIN}/leaky /tmp/replaced; kill -USR1 {pid}")
    assert marked("shapes/plugin_host.c", "thread") in places(watched)


def test_a_containers_own_file_and_not_the_hosts_of_that_name(watched):
    watched.sh(f"mkdir -p /tmp/app; cp {BIN}/leaky /tmp/app/server")
    inside = f"mount -t tmpfs none /tmp/app; cp {BIN}/hoarder /tmp/app/server"
    watched.hold(f"unshare -m -p -f --kill-child sh -c '{inside}; exec /tmp/app/server staging'")
    sites = [it["program_site"] for it in watched.await_stacks("--category mr")]
    assert {(place(it), it["module"]) for it in sites} == {
        (marked("hoarder.c", "helper"), "/tmp/app/server")
    }


def test_the_units_capabilities_are_enough_for_a_tenants_private_file(rig):
    unit = (PROJECT / "tools/rdma-reftrace/fleet/rdma-reftrace-agent.service").read_text()
    allowed = ",+".join(["-all", *re.findall(r"\bCAP_(\w+)", unit)]).lower()
    rig.record()
    rig.start_agent(under=f"setpriv --no-new-privs --bounding-set={allowed}")
    rig.sh(f"chmod 666 /dev/infiniband/*; install -o 65534 -m 700 {BIN}/hoarder /tmp/private")
    tenant = "prlimit --memlock=unlimited setpriv --reuid=65534 --regid=65534 --clear-groups"
    rig.hold(f"{tenant} /tmp/private staging --fixed")
    sites = {place(it["program_site"]) for it in rig.await_stacks("--category mr")}
    assert sites == {marked("hoarder.c", "helper")}


def test_a_process_that_ended_before_the_agent_looked(rig):
    rig.record()
    agent = rig.start_agent()
    rig.afterwards("pkill -9 -x hoarder; while pgrep -x hoarder; do sleep 0.1; done")
    rig.sh(f"kill -STOP {agent}")
    rig.join(rig.hold("hoarder fork"))
    rig.sh(f"kill -CONT {agent}")
    assert marked("hoarder.c", "inherited") in places(rig)


@pytest.mark.parametrize(
    ("program", "function", "source", "mark"),
    [
        ("pool_cpp", "net::Pool<4>::open", "shapes/pool.cpp", "cpp"),
        ("pool_rs", "pool::open_pool", "shapes/pool.rs", "rust"),
    ],
    ids=["cpp", "rust"],
)
def test_names_are_demangled(rig, program, function, source, mark):
    rig.record()
    (row,) = rig.json(f"run -- {program}")["reclaimed"]
    assert (row["stack"][0]["function"], place(row["stack"][0])) == (function, marked(source, mark))


def test_a_stripped_program_is_named_later_from_a_snapshot(watched):
    watched.sh(f"strip -o /tmp/stripped {BIN}/hoarder")
    watched.hold("/tmp/stripped staging")
    site = watched.await_stacks("--category mr")[0]["program_site"]
    assert site["function"] is None
    assert site["build_id"] in watched.sh(f"readelf -n {BIN}/hoarder").stdout
    watched.tool("snapshot stripped.snap")
    for given, expected in [("hoarder", marked("hoarder.c", "helper")), ("leaky", ("", None))]:
        later = watched.json(f"objects --from stripped.snap -c mr --debug-info {BIN}/{given}")
        assert place(later["objects"][0]["program_site"]) == expected


def test_stacks_outlast_a_restart(rig):
    rig.record()
    agent = rig.start_agent()
    rig.hold(f"plugin_host {BIN}/libplugin.so")
    before = places(rig)
    assert rig.sh("rmmod rdma_reftrace", check=False).returncode != 0
    rig.kill(agent)
    rig.start_agent()
    rig.hold("hoarder staging")
    assert len(rig.await_stacks("--category mr")) == 49
    assert places(rig, "--category mr --owner plugin_host") == before


def test_a_program_never_waits_and_the_loss_is_counted(rig):
    rig.record()
    agent = rig.start_agent("--buffer-kb 64")
    rig.sh(f"kill -STOP {agent}; taskset 1 hoarder exit --fixed; kill -CONT {agent}")
    # The kernel reports a loss together with the next birth.
    rig.sh("sleep 1; taskset 1 pool_cpp")
    births = (100 + 2) + 2
    rig.guest.wait_for(lambda: sum(counts(rig).values()) == births)
    assert counts(rig)["lost"] > 50


def test_malformed_programs_cost_only_their_own_names(rig):
    rig.record()
    agent = rig.start_agent()
    rig.sh(f"cp {BIN}/hoarder whole")
    whole = (rig.guest.dir / "whole").read_bytes()
    sections = rig.sh("readelf -SW whole").stdout.replace("[ ", "[").splitlines()
    spans = {it[1]: (int(it[4], 16), int(it[5], 16)) for it in map(str.split, sections[5:-5])}
    chance = random.Random(1)
    names = [".eh_frame", ".eh_frame_hdr", ".debug_info", ".debug_line", ".symtab", ".strtab"]
    for start, size in [*(spans[it] for it in names), (0x28, 8), (len(whole) - 1500, 1500)]:
        damaged = bytearray(whole)
        for _ in range(size // 8 + 1):
            damaged[start + chance.randrange(size)] = chance.randrange(256)
        (rig.guest.dir / f"damaged{start}").write_bytes(damaged)
        rig.sh(f"install damaged{start} /tmp; /tmp/damaged{start} exit --fixed")
    rig.hold(f"plugin_host {BIN}/libplugin.so")
    assert PLUGIN in places(rig)
    rig.guest.wait_for(lambda: sum(counts(rig).values()) == 8 * 102 + 3)
    rig.sh(f"kill -0 {agent}")


@needs(RXE_WINDOWS)
def test_a_redacted_snapshot_has_nothing_of_the_program(watched):
    """The Soft-RoCE of 5.10, which has no windows, never completes a write with a stale key."""
    watched.hold("mishaps stale-key --hold")
    watched.hold("mishaps group --hold")
    watched.await_findings("busy")
    (mr,) = watched.await_stacks("--category mr")
    watched.sh("rdma-reftrace snapshot plain; rdma-reftrace snapshot --redact redacted")
    plain, redacted = ((watched.guest.dir / it).read_text() for it in ("plain", "redacted"))
    keys = [f"key={mr['lkey']} ", mr["address"]]
    for secret in ["mishaps", "destroy_member", "verbs.h", "/usr/", *keys]:
        assert secret in plain
        assert secret not in redacted

    def shape(name):
        groups = watched.json(f"objects --from {name} --group-by stack")["groups"]
        return sorted((it["count"], [frame["line"] or 0 for frame in it["stack"]]) for it in groups)

    assert shape("redacted") == shape("plain")


def test_the_flame_graph_of_the_host(watched):
    watched.hold("hoarder staging")
    watched.await_stacks("--category mr")
    image = ElementTree.fromstring(watched.tool("flame --bytes").stdout)
    tips = [it.text for it in image.findall(".//{*}g/{*}title")]
    assert [it for it in tips if "send_checkpoint" in it and "(32 MiB, 99.5%)" in it]
