// SPDX-License-Identifier: GPL-2.0

//! The command line. The help, the man pages and the completions are all made from it.

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueHint};

use crate::commands::*;

#[derive(Debug, Parser)]
#[command(
    name = "rdma-reftrace",
    version,
    about,
    after_help = "\
Examples:
  rdma-reftrace check                    is this host all right? Type this first
  rdma-reftrace findings                 what the module has caught
  rdma-reftrace why rxe0                 what keeps a device from going away
  rdma-reftrace snapshot host1.snap      take the evidence with you
  rdma-reftrace why --from host1.snap d0

Exit status: 0 if clean; 1 if check, findings, diff or run found something; 2 if it could not do the
job, which includes finding nothing while something could not be seen."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Say whether this host is all right, and what to type next; start here
    #[command(after_help = "\
Exit status: 0 if all is right; 1 if a finding is open; 2 if that cannot be told.

Examples:
  rdma-reftrace check
  rdma-reftrace check --json --from host1.snap")]
    Check(check::Args),

    /// Show what is being recorded, and what was missed
    #[command(after_help = "\
Examples:
  rdma-reftrace status
  rdma-reftrace status --json --from host1.snap")]
    Status(status::Args),

    /// List the live objects
    #[command(after_help = "\
Examples:
  rdma-reftrace objects --category mr --older-than 1h
  rdma-reftrace objects --device rxe0 --group-by owner
  rdma-reftrace objects --cgroup 4411    a Slurm job, a pod or a container, by its id
  rdma-reftrace objects --cgroup training --group-by stack --sort bytes")]
    Objects(objects::Args),

    /// Show the tree of what holds an object
    #[command(after_help = "\
Examples:
  rdma-reftrace why rxe0         an RDMA device
  rdma-reftrace why d0           a netdev
  rdma-reftrace why rxe0/pd/3    the number is that of `rdma resource`
  rdma-reftrace why 17           a QP number; 0x11 works too
  rdma-reftrace why rkey=0x1f2e  an MR by its key, live or deregistered
  rdma-reftrace why conn         a driver's objects of this type
  rdma-reftrace why conn#40      one of them, by serial; so does serial=40")]
    Why(why::Args),

    /// Draw what holds an object, for Graphviz
    #[command(after_help = "\
Examples:
  rdma-reftrace graph rxe0 | dot -Tsvg >rxe0.svg")]
    Graph(graph::Args),

    /// Draw a flame graph of live objects or pinned bytes, by birth stack
    #[command(after_help = "\
Examples:
  rdma-reftrace flame --bytes --output pinned.svg
  rdma-reftrace flame --from tuesday.snap --since monday.snap >growth.svg")]
    Flame(flame::Args),

    /// List the recorded events
    #[command(after_help = "\
Examples:
  rdma-reftrace history --object rxe0/pd/3
  rdma-reftrace history --category qp,cm --follow --output events.log
  rdma-reftrace history --format perfetto --output host1.json")]
    History(history::Args),

    /// Show the faults that the module has caught; exit 1 if there are any
    #[command(after_help = "\
rdma-reftrace-reports(7) explains how to read a finding.

Examples:
  rdma-reftrace findings
  rdma-reftrace findings --open
  rdma-reftrace findings --raw           the lines of the debugfs file
  rdma-reftrace findings --newer-than 1d --lines")]
    Findings(findings::Args),

    /// Remove findings, and nothing else
    #[command(after_help = "\
Examples:
  rdma-reftrace clear 3 4
  rdma-reftrace clear --all")]
    Clear(clear::Args),

    /// Show the counters of the RDMA stack and of drivers
    #[command(after_help = "\
Examples:
  rdma-reftrace counters --owner nvme_rdma
  rdma-reftrace counters --category qp --group-by device")]
    Counters(counters::Args),

    /// Show the adapters' own counters; needs neither the module nor root
    #[command(after_help = "\
Examples:
  rdma-reftrace ports
  rdma-reftrace ports --device mlx5_0 --interval 10s
  rdma-reftrace ports --sysfs copy-of-sys/
  rdma-reftrace ports --from tuesday.snap --since monday.snap")]
    Ports(ports::Args),

    /// Watch objects and their growth by owner, port rates and findings
    #[command(after_help = "\
Keys: q quits; s sorts by growth, number or pinned bytes; g groups by owner, process, cgroup or job;
z counts growth from now; Up and Down scroll.

Examples:
  rdma-reftrace top --interval 5s
  rdma-reftrace top --once --group-by cgroup --sort bytes")]
    Top(top::Args),

    /// Save all that is recorded to one file, for --from and diff
    #[command(after_help = "\
Examples:
  rdma-reftrace snapshot host1.snap
  rdma-reftrace snapshot --redact for-the-vendor.snap
  ssh root@host1 rdma-reftrace snapshot - >host1.snap")]
    Snapshot(snapshot::Args),

    /// List the snapshots that the agent and the packages have saved
    #[command(after_help = "\
Examples:
  rdma-reftrace saved
  rdma-reftrace saved --json")]
    Saved(saved::Args),

    /// Show what grew between two snapshots, by birth site; exit 1 if anything did
    #[command(after_help = "\
Examples:
  rdma-reftrace diff monday.snap tuesday.snap
  rdma-reftrace diff monday.snap --group-by cgroup --sort bytes
  rdma-reftrace diff monday.snap --owner nvmet_rdma    against the live kernel")]
    Diff(diff::Args),

    /// Run a command; exit 1 if it left something behind or had a destroy refused
    #[command(after_help = "\
If nothing was found but the command itself failed, or something could not be seen, the exit
status is 2. With --strict it is also 2 if no object was checked, or a process outlived --settle.
Here --cgroup adds to what is checked: the processes in that cgroup count as the command's.

Examples:
  rdma-reftrace run -- ./verbs-test
  rdma-reftrace run --strict --suppressions rdma.supp -- make check
  rdma-reftrace run --strict --cgroup /ci.slice -- docker run --cgroup-parent ci.slice tests
  rdma-reftrace run --owner my_ulp -- sh -c 'modprobe my_ulp && rmmod my_ulp'")]
    Run(run::Args),

    /// Record where in its program each object is made, and save snapshots of findings
    #[command(after_help = "\
Examples:
  systemctl enable --now rdma-reftrace-agent
  rdma-reftrace agent --stack-kb 32      for programs with large stack frames")]
    Agent(agent::Args),

    /// Print Prometheus metrics, for node_exporter's textfile collector
    #[command(after_help = "\
Examples:
  rdma-reftrace metrics --output /var/lib/prometheus/node-exporter/rdma_reftrace.prom")]
    Metrics(metrics::Args),

    /// Print the completions for a shell
    #[command(after_help = "\
Examples:
  source <(rdma-reftrace completions bash)")]
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },

    /// Write the man pages into a directory
    #[command(hide = true)]
    Man {
        #[arg(value_hint = ValueHint::DirPath)]
        dir: PathBuf,
        /// Write only rdma-reftrace-reports(7), from this copy of Documentation/findings.rst
        #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
        reports: Option<PathBuf>,
    },

    #[command(name = crate::source::sysfs::HELPER, hide = true)]
    ReadPorts { root: PathBuf },

    #[command(name = crate::agent::helper::COMMAND, hide = true)]
    ReadProgram,

    #[command(name = saved::SAVE, hide = true)]
    SaveEvidence {
        folder: PathBuf,
        #[command(flatten)]
        live: crate::source::Live,
    },
}
