// SPDX-License-Identifier: GPL-2.0

//! Puts traps on the `refcount_t` operations of other modules, as those come and go and as `track` changes.
//!
//! A *tracked* module gets a trap on each get and put. One more trap, on the kernel's function that warns of a
//! wrong count, serves all modules. It cannot see who has jumped there by a tail call, so each such jump gets a
//! trap too, in every module that uses the RDMA stack. hits.rs handles them all.

mod hits;
mod sleepers;

use super::Observer;
use crate::{
    engine::{
        coverage::TrackStatus,
        families::Standing,
        scan::{
            Code,
            Helper,
            Operation, //
        },
        symbols::{
            is_core,
            Name, //
        }, //
    },
    os::{
        error::{
            Error,
            Result,
            EILSEQ, //
        },
        memory,
        module::{
            self,
            Module, //
        },
        platform::{
            List,
            Os,
            Platform, //
        },
        trap::{
            self,
            Facts,
            Traps, //
        }, //
    }, //
};
use core::ops::Range;

pub(super) use sleepers::Sleepers;

/// How many modules may lie between a user of the RDMA stack and its core.
const LIBRARY_DEPTH: u8 = 3;

/// The kernel's functions that free the objects of other subsystems. A put that leads to one is not on a
/// count of the module's own, and gets no trap.
const FOREIGN_RELEASES: &[&[u8]] = &[
    b"__put_net",
    b"__put_task_struct",
    b"__put_task_struct_rcu_cb",
    b"__put_user_ns",
    b"__sk_free",
    b"dma_fence_release",
    b"fib6_info_destroy_rcu",
    b"free_fib_info",
    b"in6_dev_finish_destroy",
    b"in_dev_finish_destroy",
    b"inet6_ifa_finish_destroy",
    b"neigh_destroy",
    b"sk_free",
];

/// What the settings say about one module.
#[derive(Clone, Copy)]
pub(crate) enum Choice {
    /// The category `driver` is off.
    Off,
    /// `track` neither names the module, nor has `auto`.
    Unnamed,
    Auto,
    Named,
}

/// Gives the choice for the module of some name.
type Chooser<'a> = &'a dyn Fn(&[u8]) -> Choice;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Warnings,
    /// Its families have a budget.
    Budgeted,
    Whole,
}

impl Mode {
    fn of(name: &[u8], is_user: bool, choice: Choice) -> Option<Self> {
        match choice {
            Choice::Off => None,
            Choice::Named => Some(Self::Whole),
            // Its counts are taken only to set up and end connections, and explain many hangs.
            Choice::Auto if name == b"rdma_cm" => Some(Self::Whole),
            Choice::Auto if is_user && !is_core(name) => Some(Self::Budgeted),
            Choice::Auto | Choice::Unnamed => (is_user && !is_core(name)).then_some(Self::Warnings),
        }
    }
}

/// Whether `module` calls the RDMA core, by itself or through so many other modules.
fn uses_rdma(module: &Module, depth: u8) -> bool {
    let leads_there = |library: &Module| {
        depth
            .checked_sub(1)
            .is_some_and(|depth| uses_rdma(library, depth))
    };
    module
        .libraries()
        .any(|library| is_core(library.name()) || leads_there(&library))
}

fn is_foreign(code: &Code<'_>, site: usize, warning: usize) -> bool {
    let is_release = |address| {
        Os::with_symbol(address, |symbol| {
            FOREIGN_RELEASES.contains(&symbol.function)
        }) == Some(true)
    };
    let mut is_foreign = false;
    code.sequels(site, |sequel, _| {
        is_foreign |= sequel != warning && is_release(sequel)
    });
    is_foreign
}

/// A module that has traps.
struct Probed {
    name: Name,
    is_user: bool,
    mode: Mode,
    text: Range<usize>,
    /// Its init functions' code, until those have run.
    init: Range<usize>,
    sites: u32,
    failed: u32,
}

impl Probed {
    fn has(&self, trap: &Facts) -> bool {
        self.text.contains(&trap.address) || self.init.contains(&trap.address)
    }

    /// Puts traps on one stretch of the module's code.
    fn probe(&mut self, range: Range<usize>, traps: &mut Traps, observer: &Observer) -> Result {
        let (code, helpers) = (
            Code {
                range,
                read: &memory::peek_into,
            },
            trap::refcount_helpers(),
        );
        let ([warning, ..], mut sites, mut result) = (helpers, List::default(), Ok(()));
        // A trap changes the code, so all sites are found first.
        code.scan(&helpers, |address, operation| {
            let is_warning = operation == Operation::Call(Helper::Warn);
            let is_wanted = match is_warning {
                true => !code.calls(address, warning),
                false => self.mode != Mode::Warnings && !is_foreign(&code, address, warning),
            };
            if is_wanted {
                result = result.and(sites.push((address, operation, is_warning)));
            }
        });
        result?;
        for &(address, operation, is_warning) in sites.iter() {
            let point = match is_warning {
                true => 0,
                false => observer.recorder.families.add(
                    address,
                    self.name,
                    self.mode == Mode::Budgeted,
                )?,
            };
            match traps.add(&Facts {
                address,
                operation: operation.pack(),
                point,
            }) {
                Ok(()) => self.sites = self.sites.saturating_add(1),
                // The bytes were part of another instruction.
                Err(EILSEQ) => {}
                Err(_) => self.failed = self.failed.saturating_add(1),
            }
        }
        Ok(())
    }
}

pub(crate) struct Tracking {
    traps: Traps,
    modules: List<Probed>,
    /// Whether the function that warns has its trap.
    sees_warnings: bool,
}

impl Tracking {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            traps: Traps::new()?,
            modules: List::default(),
            sees_warnings: false,
        })
    }

    fn find(&mut self, module: &Module) -> Option<&mut Probed> {
        self.modules
            .iter_mut()
            .find(|probed| module.contains(probed.text.start))
    }

    fn attach(&mut self, observer: &Observer, module: &Module, choose: Chooser<'_>) -> Result {
        let (recorder, is_user) = (observer.recorder, uses_rdma(module, LIBRARY_DEPTH));
        let is_rdma_library = |library: &Module| {
            is_user && !is_core(library.name()) && uses_rdma(library, LIBRARY_DEPTH)
        };
        for library in module.libraries().filter(is_rdma_library) {
            recorder
                .users
                .add(recorder.name(module.name()), recorder.name(library.name()));
        }

        let (text, mode) = (
            module.text(false),
            Mode::of(module.name(), is_user, choose(module.name())),
        );
        let Some(mode) = mode.filter(|_| trap::exist() && !text.is_empty()) else {
            return Ok(());
        };
        let (name, init) = (
            recorder.name(module.name()),
            if module.is_coming() {
                module.text(true)
            } else {
                0..0
            },
        );
        // It stays for as long as the module has traps, even if no count of the module's is ever seen.
        recorder.symbols.pin_name(name, true);
        recorder.users.add_user(name);
        self.modules.push(Probed {
            name,
            is_user,
            mode,
            text: text.clone(),
            init: init.clone(),
            sites: 0,
            failed: 0,
        })?;
        let Some(probed) = self.modules.iter_mut().last() else {
            return Ok(());
        };
        let result = recorder.families.arming(name, || {
            let mut ranges = [text, init].into_iter();
            ranges.try_for_each(|range| probed.probe(range, &mut self.traps, observer))
        });
        result.inspect_err(|_| probed.failed = probed.failed.saturating_add(1))
    }

    /// Takes away all that we have of the modules that are `unwanted`.
    fn detach(&mut self, observer: &Observer, is_unwanted: impl Fn(&Probed) -> bool) {
        let (recorder, unwanted) = (
            observer.recorder,
            self.modules.iter().filter(|probed| is_unwanted(probed)),
        );
        self.traps
            .remove(|trap| unwanted.clone().any(|probed| probed.has(trap)));
        let is_lost = |module: Name| unwanted.clone().any(|probed| probed.name == module);
        if recorder
            .families
            .active()
            .any(|(_, family)| is_lost(family.module()))
        {
            recorder.forget_counts(|family| is_lost(family.module()));
        }
        for probed in unwanted {
            recorder.families.remove(probed.name);
            recorder.symbols.pin_name(probed.name, false);
        }
        self.modules.retain(|probed| !is_unwanted(probed));
    }

    fn see_warnings(&mut self, observer: &Observer, is_wanted: bool) {
        let [address, ..] = trap::refcount_helpers();
        if !is_wanted {
            self.traps.remove(|trap| trap.address == address);
            self.sees_warnings = false;
        } else if !self.sees_warnings {
            let operation = Operation::Call(Helper::Warn).pack();
            let added = self.traps.add(&Facts {
                address,
                operation,
                point: 0,
            });
            self.sees_warnings = added.is_ok();
            if let Err(errno) = added.map_err(Error::to_errno) {
                observer.recorder.own_error(format_args!(
                    "cannot probe {}: error {errno}",
                    Helper::Warn.name()
                ));
            }
        }
    }

    /// Brings the traps into line with the settings. May sleep.
    ///
    /// # Safety
    ///
    /// A [`module::Watch`] exists, and each module that leaves waits for the lock around `self`.
    pub(crate) unsafe fn update(&mut self, observer: &Observer, choose: Chooser<'_>) -> Result {
        self.detach(observer, |probed| {
            let buffer = &mut [0; 64];
            let name = observer.recorder.symbols.text(probed.name, buffer);
            Mode::of(name, probed.is_user, choose(name)) != Some(probed.mode)
        });
        self.see_warnings(
            observer,
            trap::exist() && !matches!(choose(b""), Choice::Off),
        );
        let mut result = Ok(());
        let visit = |module: &Module| {
            if self.find(module).is_none() {
                result = result.and(self.attach(observer, module, choose));
            }
        };
        // SAFETY: The caller promises this, and we hold that lock.
        unsafe { module::for_each(visit) }?;
        result
    }

    /// Call it before a module's init function runs, and again afterwards.
    pub(crate) fn module_loading(
        &mut self,
        observer: &Observer,
        module: &Module,
        choose: Chooser<'_>,
    ) -> Result {
        match self.find(module) {
            None => return self.attach(observer, module, choose),
            Some(probed) if !module.is_coming() => {
                let init = core::mem::take(&mut probed.init);
                self.traps.remove(|trap| init.contains(&trap.address));
            }
            Some(_) => {}
        }
        Ok(())
    }

    /// A module has run its exit function, and has been checked for leaks.
    pub(crate) fn module_left(&mut self, observer: &Observer, module: &Module) {
        self.detach(observer, |probed| module.contains(probed.text.start));
    }

    /// Takes away the traps and the counts of the families that have been dropped. May sleep.
    pub(crate) fn remove_dropped(&mut self, observer: &Observer) {
        let recorder = observer.recorder;
        self.traps
            .remove(|trap| trap.point != 0 && !recorder.families.is_followed(trap.point));
        recorder.forget_counts(|family| family.standing() != Standing::Followed);
    }

    /// Whether `address` is in a module whose gets and puts are followed.
    fn follows(&self, address: usize) -> bool {
        let mut tracked = self
            .modules
            .iter()
            .filter(|probed| probed.mode != Mode::Warnings);
        tracked.any(|probed| probed.text.contains(&address) || probed.init.contains(&address))
    }

    pub(crate) fn status(&self) -> impl Iterator<Item = TrackStatus> + '_ {
        let unsupported = TrackStatus {
            module: Name::NONE,
            state: "unsupported",
            sites: 0,
            failed: 0,
        };
        let modules = self.modules.iter().map(|probed| TrackStatus {
            module: probed.name,
            state: match probed.mode {
                Mode::Warnings => "warnings",
                Mode::Budgeted => "budgeted",
                Mode::Whole => "whole",
            },
            sites: probed.sites,
            failed: probed.failed,
        });
        modules.chain((!trap::exist()).then_some(unsupported))
    }
}
