# SPDX-License-Identifier: GPL-2.0
"""What tools/vm/run and tools/vm/build promise, and make demo."""

import subprocess

import pytest

from harness import PROJECT
from harness.lines import one, parse
from harness.marks import marked
from harness.sources import succeed


@pytest.fixture
def vm(tmp_path, request):
    def call(tool, *arguments, stdin=b""):
        kernel = request.config.getoption("kernel")
        command = [PROJECT / "tools/vm" / tool, "--kernel", kernel, "--dir", tmp_path, *arguments]
        return subprocess.run(command, input=stdin, capture_output=True)

    return call


def test_run_passes_on_arguments_streams_files_and_status(vm, tmp_path):
    (tmp_path / "in").write_text("from the host")
    data = bytes(range(256)) * 1000
    script = """
        cat; printf '[%s]' "$@" >&2; cp in out
        { id -u; nproc; ls /sys/class/net; rdma link; ip -4 -o address show d0; } >facts
        modprobe --dry-run --first-time rdma_reftrace && exit 7
    """
    result = vm("run", "--", "sh", "-c", script, "sh", "a 'b'", "", "$c", stdin=data)
    assert result.returncode == 7, result.stderr
    assert result.stdout == data
    assert result.stderr.endswith(b"[a 'b'][][$c]")
    assert (tmp_path / "out").read_text() == "from the host"
    user, cpus, *netdevs, link, address = (tmp_path / "facts").read_text().splitlines()
    assert (user, cpus, netdevs) == ("0", "2", ["d0", "lo"])
    assert "rxe0/1 state ACTIVE" in link
    assert "192.0.2.1/24" in address


def test_a_file_that_is_read_while_it_is_written_stays_whole(vm, tmp_path):
    script = """
        for log in {1..30}; do
            for line in {1..10}; do echo "line $line"; done >$log &
            while kill -0 $! 2>/dev/null; do read -r -d '' text <$log; [ -s $log ]; done
        done
    """
    vm("run", "--parallel", "--", "bash", "-c", script)
    whole = "".join(f"line {line}\n" for line in range(1, 11))
    assert [log.read_text() for log in tmp_path.iterdir()] == [whole] * 30


def test_run_times_out(vm):
    result = vm("run", "--timeout", "1", "--", "sleep", "inf")
    assert result.returncode == 124
    assert b"timed out after 1 s" in result.stderr


@pytest.mark.parametrize(
    ("script", "logged"),
    [
        ("echo c >/proc/sysrq-trigger", b"Kernel panic"),
        ("echo '<3>BUG: KASAN: planted' >/dev/kmsg", b"BUG: KASAN: planted"),
    ],
    ids=["crash", "report"],
)
def test_a_kernel_fault_fails_the_run_and_prints_the_log(vm, script, logged):
    result = vm("run", "--", "sh", "-c", script)
    assert result.returncode == 125
    assert logged in result.stderr


def test_build_has_a_kernel_tree_and_the_verbs_headers(vm, tmp_path):
    (tmp_path / "a.c").write_text("#include <infiniband/verbs.h>\nint main(void) { return 9; }\n")
    result = vm("build", "--", "sh", "-ec", 'ls "$KDIR/Module.symvers"; cc a.c; ./a.out')
    assert result.returncode == 9, result.stderr
    assert (tmp_path / "a.out").exists()


@pytest.mark.parametrize(
    "option", ["--kernel=nonesuch", "--timeout=0", "--dir=/nonesuch", "--adapter=mlx4"]
)
def test_a_bad_option_is_refused_by_name(vm, option):
    result = vm("run", option, "--", "true")
    assert result.returncode == 2
    assert option.partition("=")[2].encode() in result.stderr.splitlines()[-1]


@pytest.mark.soak
def test_make_demo_shows_the_history_and_the_finding():
    output = succeed("make", "demo")
    assert "100 iters in" in output
    history, _, findings = output.partition("# cat /sys/kernel/debug/rdma_reftrace/findings\n")
    assert "hoarder.c:{} pin [hoarder]".format(marked("hoarder.c", "helper")[1]) in history
    assert " mr create " in history
    assert "task=ibv_rc_pingpong" in history
    finding = one(parse(findings), "busy", "pd", blame="leaky", dev="mlx5_1")
    assert finding.children[0].words == ["held-by", "mr"]
