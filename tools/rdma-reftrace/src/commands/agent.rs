// SPDX-License-Identifier: GPL-2.0

//! `agent`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{ensure, Result};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::run::ours::shares_pids;
use super::Outcome;
use crate::agent::module::{Module, Tracepoints};
use crate::agent::{Sizes, Tracer, Watch};
use crate::format::snapshot::Part;
use crate::output::note;
use crate::source::Live;

/// How long a stack may wait in a ring that is far from full.
const PATIENCE: Duration = Duration::from_millis(100);

#[derive(clap::Args, Debug)]
pub struct Args {
    #[command(flatten)]
    sizes: Sizes,
    #[command(flatten)]
    live: Live,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let capture = args.live.capture(&[Part::Status])?;
    let tracepoints = Tracepoints::of(capture.text(Part::Status))?;
    ensure!(
        shares_pids(),
        "the agent has to see every process; start it in the host's PID namespace"
    );
    let mut module = Module::open()?;
    let is_stopped = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&is_stopped))?;
    }
    let mut tracer = Tracer::open(tracepoints, Watch::Host, args.sizes)?;
    note("the agent is ready; objects made from now on get their program's stack");
    while !is_stopped.load(Ordering::SeqCst) {
        module.tell(&tracer.step(PATIENCE)?)?;
    }
    module.tell(&tracer.finish()?)?;
    Ok(Outcome::Clean)
}
