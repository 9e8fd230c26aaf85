// SPDX-License-Identifier: GPL-2.0

//! The loaded module: start-up, settings, control, and the callbacks from C.
//!
//! It alone has global state, and hands each layer below what that needs.

mod callbacks;
mod control;

mod driver_abi;
mod files;
mod settings;
mod state;
mod track;
mod wrapped;

use crate::{
    os::{
        self,
        clock::Clock,
        debugfs::Tree,
        error::Result,
        log::PanicWatch,
        module::Watch,
        work::Workers, //
    },
    report::File, //
};

/// Fields are dropped from the first to the last, and each needs those below it.
pub(crate) struct Running {
    _files: Tree<File>,
    _recording: control::Recording,
    _modules: Watch,
    _workers: Workers,
    _panics: PanicWatch,
    _state: state::Installed,
    _clock: Clock,
}

impl Running {
    /// # Safety
    ///
    /// It is called once, by the module's init function, and the result is dropped by its exit.
    pub(crate) unsafe fn start() -> Result<Self> {
        // SAFETY: This runs once, and nothing has read the clock yet.
        let clock = unsafe { Clock::start() };
        // SAFETY: The order of the fields, and of these variables on failure, stops every callback
        // before the state goes; drivers that call us pin the module.
        let state = unsafe { state::install(os::params::locked(settings::config)?) }?;
        // SAFETY: This runs once.
        let panics = unsafe { PanicWatch::start() };
        let workers = Workers::start();
        let modules = Watch::start()?;
        let recording = control::Recording::start()?;
        Ok(Self {
            // SAFETY: This runs once.
            _files: unsafe { files::create() }?,
            _recording: recording,
            _modules: modules,
            _workers: workers,
            _panics: panics,
            _state: state,
            _clock: clock,
        })
    }
}
