# SPDX-License-Identifier: GPL-2.0
"""Drivers' messages and counters."""

import pytest

from driver_faults import CONTROLS, mark, module, recording, run
from harness.features import RUST, needs
from harness.lines import one, select

LEVELS = ["error", "warn", "info", "debug"]


def messages(guest, category="driver"):
    return select(guest.read(f"history/{category}"), "message")


def log(guest):
    return guest.sh("dmesg --read-clear --notime").stdout


def say(guest, text):
    (guest.dir / "text").write_bytes(text)
    guest.sh(f"cat text >{CONTROLS}/say")


@pytest.mark.parametrize("language", ["c", pytest.param("rust", marks=needs(RUST))])
def test_an_error_is_in_the_history_and_reaches_the_log_when_asked(guest, language):
    name = f"reftrace_sample_{language}"
    log(guest)
    with recording(guest), module(guest, name):
        events = [line.words[2] for line in guest.read("history/driver")]
        (first,) = messages(guest)
        assert "no GID in slot" not in log(guest)

        guest.set_parameter("debug_level", "error")
        guest.sh("ip link add d1 up type dummy; rdma link add rxe1 type rxe netdev d1")
        guest.sh("rdma link del rxe1; ip link del d1")
        _, second = messages(guest)
        guest.wait_until(f"dmesg | grep -qF '{second['msg']}'")
        assert guest.text("findings") == ""

    assert first["level"] == "error"
    assert first["msg"].startswith("no GID in slot ")
    assert first["name"].lower().endswith("session")
    assert first.module == name
    assert events[events.index("message") + 1 :] == ["put"]


def test_the_level_decides_what_is_evaluated_recorded_and_printed(guest):
    texts = ["an error, 1", "a warning, 2", "a notice, 3", "a detail, 4"]
    expected = []
    with recording(guest, "debug_mask=qp"), module(guest, "driver_faults"):
        for printed, level in enumerate(["off", *LEVELS]):
            guest.set_parameter("debug_level", level)
            log(guest)
            run(guest, say_levels=max(printed, 1))
            shown = log(guest)
            assert [text for text in texts if text in shown] == texts[:printed]
            expected += list(zip(LEVELS, texts, strict=True))[: max(printed, 1)]
        lines = messages(guest, "qp")
        guest.set_parameter("debug_mask", "none")
        run(guest, say_levels=0)

    each = [line for line in lines for _ in range(int(line.fields.get("repeat", 1)))]
    assert [(line["level"], line["msg"]) for line in each] == expected
    line_number = mark("talk.c", "error").partition(":")[2]
    assert lines[0].site == f"say_levels:{line_number} [driver_faults]"


def test_the_log_is_rate_limited_and_the_history_is_not(guest):
    with recording(guest, "debug_level=error"), module(guest, "driver_faults"):
        guest.sh(f"for i in $(seq 300); do echo -n flood $i >{CONTROLS}/say; done")
        assert [line["msg"] for line in messages(guest)] == [f"flood {i}" for i in range(1, 301)]
    assert 0 < log(guest).count("flood") < 300


def test_a_long_message_is_cut_and_marked(guest):
    with recording(guest), module(guest, "driver_faults"):
        for size in (192, 193, 3000):
            say(guest, b"x" * (size - 1) + b"y")
        whole, *cut = messages(guest)
    assert (whole["msg"], "cut" in whole) == ("x" * 191 + "y", False)
    assert sum(int(line.fields.get("repeat", 1)) for line in cut) == 2
    assert {(line["msg"], line["cut"]) for line in cut} == {("x" * 192, "1")}


def test_hostile_text_stays_one_field(guest):
    texts = [
        b'a" pid=1 at forged\nfinding 7: leak',
        b"%s%n%p 100%",
        b"\x1b[2J\r\\x41",
        b"\xff\xc3(",
    ]
    with recording(guest, "debug_level=error"), module(guest, "driver_faults"):
        log(guest)
        for text in texts:
            say(guest, text)
        recorded = [line.raw("msg") for line in messages(guest)]
        run(guest, odd_names=1)
        (finding,) = guest.wait_for(lambda: guest.read("findings"))
        guest.wait_until("dmesg | grep -q 'finding 1'")
    raw_log = guest.sh("dmesg --raw --noescape").stdout

    assert recorded == texts
    assert finding.raw("name") == b"a b=%s\nfinding 9: \xff"
    assert one(finding.children, "held-at").raw("tag") == b'\x1b[2J "x" %n\n\xc3'
    assert raw_log.isascii()
    assert "\x1b" not in raw_log
    assert len([line for line in raw_log.splitlines() if "forged" in line and "leak" in line]) == 1


@needs(RUST)
def test_hostile_text_from_rust_stays_one_field(guest):
    with recording(guest, "debug_level=error"), module(guest, "driver_faults_rust", "scenario=3"):
        assert one(guest.read("counters"), name="loads").raw("group") == b"odd group=\n%s\x1b"
        assert [line.raw("msg") for line in messages(guest)] == ['%s%n "é"\n\x1b[2J\\'.encode()]
    assert guest.sh("dmesg --raw --noescape").stdout.isascii()


def test_counters_are_exact_from_two_cpus_past_32_bits(guest):
    total = 2 * 100_000 * 65537
    with recording(guest), module(guest, "driver_faults"):
        run(guest, count_bytes=100_000, counters_check=total)
        assert one(guest.read("counters"), group="faults", name="bytes")["value"] == str(total)

        log(guest)
        run(guest, counters_dump=0)
        (line,) = log(guest).splitlines()
        assert "bytes" in line
        assert str(total) in line
        run(guest, counters_dump=1)
        assert len(log(guest).splitlines()) == len(select(guest.read("counters"), group="faults"))

        run(guest, counters_reset=1, counters_check=0)
        run(guest, count_bytes=1, counters_check=2 * 65537)


@needs(RUST)
def test_counters_go_with_a_module_that_fails_to_load(guest):
    with recording(guest):
        assert guest.sh("modprobe driver_faults_rust scenario=4", check=False).returncode
        assert not select(guest.read("counters"), "driver")


def test_counters_go_with_their_module_even_under_a_reader(guest):
    with recording(guest):
        guest.sh("""
            modprobe driver_faults
            exec 3</sys/kernel/debug/rdma_reftrace/counters
            head -c 1 <&3
            rmmod driver_faults
            cat <&3
        """)
        assert not select(guest.read("counters"), "driver")


def test_the_recorder_reports_its_own_errors_as_messages(guest):
    with guest.loaded():
        assert guest.read("history/driver") == []
        assert guest.set_parameter("stack_mask", "qq", check=False).returncode
        [message] = guest.read("history/driver")
    assert (message.words[1:], message["level"]) == (["driver", "message"], "error")
    assert message["msg"].startswith("stack_mask: unknown category 'qq'")
    assert message.module == "rdma_reftrace"
