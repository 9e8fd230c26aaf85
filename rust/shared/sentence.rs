// SPDX-License-Identifier: GPL-2.0

//! The sentence that opens a finding, in the kernel log and in the tool, and a finding's warnings.
//!
//! A sentence says what happened, which follows from the finding's [`Type`], and then why, which
//! follows from its [`Basis`]:
//!
//! ```text
//! server[200] could not destroy CQ 4 on mlx5_0, because QP 20 still uses it.
//! ```
//!
//! It uses only what the finding's lines in debugfs have, so the tool can make the same sentence
//! from a snapshot. `N` is a name that is ready to print: the caller has escaped it.

use super::{
    finding::{
        Basis,
        EventKind,
        Status,
        Type,
        When, //
    },
    kinds::{
        Category,
        Trait, //
    }, //
};
use core::fmt::{
    Display,
    Formatter,
    Result, //
};

/// An object, which prints as `CQ 4 on mlx5_0`, `device rxe0` or `netdev eth0`.
#[derive(Clone, Copy)]
pub(crate) struct Object<'a, N> {
    /// [`Category::name`]. It is text because the tool can meet a category of a later release.
    pub(crate) category: &'a str,
    pub(crate) id: Option<u32>,
    pub(crate) name: Option<N>,
    pub(crate) dev: Option<N>,
}

/// A task or a process, which prints as `server[200]`, or a module, which has no `pid`.
#[derive(Clone, Copy)]
pub(crate) struct Party<N> {
    pub(crate) name: N,
    pub(crate) pid: Option<u32>,
}

/// The last `held-by` line in a finding's first chain of holders.
#[derive(Clone, Copy)]
pub(crate) struct Child<'a, N> {
    pub(crate) object: Object<'a, N>,
    /// How many children the line stands for.
    pub(crate) count: u32,
    /// It holds the finding's object itself, and not another child of that object.
    pub(crate) is_direct: bool,
    /// The line has an `errno`: the adapter's driver has refused to destroy the child.
    pub(crate) has_failed: bool,
}

/// A finding's `events` line.
#[derive(Clone, Copy)]
pub(crate) struct Events {
    pub(crate) kind: EventKind,
    pub(crate) delivered: u32,
    pub(crate) acknowledged: u32,
}

/// What a finding's sentence is made of. A fact that is `None` is left out of the sentence.
#[derive(Clone, Copy)]
pub(crate) struct Sentence<'a, N> {
    pub(crate) kind: Type,
    pub(crate) when: Option<When>,
    pub(crate) basis: Basis,
    /// Only an open finding is told in the present tense.
    pub(crate) status: Status,
    pub(crate) object: Object<'a, N>,
    /// The process that owns the object, if a process does.
    pub(crate) process: Option<Party<N>>,
    /// The task of the `noticed` line, with the id of its process: `tgid`, or else `pid`.
    pub(crate) noticer: Option<Party<N>>,
    /// `blame`.
    pub(crate) culprit: Option<Party<N>>,
    /// `blame_function`.
    pub(crate) function: Option<N>,
    pub(crate) child: Option<Child<'a, N>>,
    /// The `count` of the `held-at` line that ends the first chain of holders.
    pub(crate) references: Option<u64>,
    pub(crate) events: Option<Events>,
    /// For a growth, `count`.
    pub(crate) grown_to: Option<u32>,
    /// `destroyed_by`.
    pub(crate) destroyer: Option<N>,
}

/// What a category's objects are called, such as "CM id" for `cm`.
pub(crate) fn noun(category: &str) -> &str {
    Category::from_name(category.as_bytes()).map_or(category, |known| known.noun())
}

/// A noun in the plural: "QPs", "GID entries".
pub(crate) struct Plural<'a>(pub(crate) &'a str);

impl Display for Plural<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self.0.strip_suffix('y') {
            Some(stem) => write!(f, "{stem}ies"),
            None => write!(f, "{}s", self.0),
        }
    }
}

/// "an" before a vowel, and before initials that are spoken with one: "an MR", but "a MAD object".
pub(crate) fn article(noun: &str) -> &'static str {
    let is_vowel = |letter: &u8| matches!(letter | 0x20, b'a' | b'e' | b'i' | b'o' | b'u');
    match noun.as_bytes() {
        [b'u', b'm', ..] => "a",
        [first, ..] if is_vowel(first) => "an",
        [b'F' | b'H' | b'L' | b'M' | b'N' | b'R' | b'S' | b'X' | b'm' | b'r', second, ..]
            if !is_vowel(second) =>
        {
            "an"
        }
        _ => "a",
    }
}

impl<N: Display> Object<'_, N> {
    /// Writes the object without the device that it is on: `CQ 4`.
    fn write_alone(&self, f: &mut Formatter<'_>) -> Result {
        let noun = noun(self.category);
        match (self.own_name(), self.id, &self.name) {
            (Some(name), ..) | (None, None, Some(name)) => write!(f, "{noun} {name}"),
            (None, Some(id), Some(name)) => write!(f, "{noun} {id} ({name})"),
            (None, Some(id), None) => write!(f, "{noun} {id}"),
            (None, None, None) => write!(f, "{} {noun}", article(noun)),
        }
    }

    /// The name of an object that is known by its name alone, as a device or a netdev is.
    fn own_name(&self) -> Option<&N> {
        match Category::from_name(self.category.as_bytes())? {
            Category::Device => self.dev.as_ref(),
            category => self.name.as_ref().filter(|_| category.is(Trait::OwnName)),
        }
    }

    fn write_device(&self, f: &mut Formatter<'_>) -> Result {
        match (&self.dev, self.own_name()) {
            (Some(dev), None) => write!(f, " on {dev}"),
            _ => Ok(()),
        }
    }
}

impl<N: Display> Display for Object<'_, N> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        self.write_alone(f)?;
        self.write_device(f)
    }
}

impl<N: Display> Display for Party<N> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{}", self.name)?;
        self.pid.map_or(Ok(()), |pid| write!(f, "[{pid}]"))
    }
}

impl<N: Display> Display for Child<'_, N> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self.count {
            0 | 1 => self.object.write_alone(f),
            count => write!(f, "{count} {}", Plural(noun(self.object.category))),
        }
    }
}

/// Who is blamed: `connect() in my_ulp`, `my_ulp` or `server[200]`.
struct Culprit<'a, N>(Option<&'a N>, Option<&'a Party<N>>);

impl<N: Display> Display for Culprit<'_, N> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match (self.0, self.1) {
            (Some(function), Some(party)) if party.pid.is_some() => {
                write!(f, "{function}() for {party}")
            }
            (Some(function), Some(module)) => write!(f, "{function}() in {module}"),
            (Some(function), None) => write!(f, "{function}()"),
            (None, Some(party)) => write!(f, "{party}"),
            (None, None) => f.write_str("unknown code"),
        }
    }
}

impl<N: Display> Sentence<'_, N> {
    fn culprit(&self) -> Culprit<'_, N> {
        Culprit(self.function.as_ref(), self.culprit.as_ref())
    }

    fn tense(&self, present: &'static str, past: &'static str) -> &'static str {
        match self.status {
            Status::Open => present,
            Status::Resolved | Status::Unknown => past,
        }
    }

    /// The process whose destroy was refused. A kernel client's destroy runs in whichever task
    /// happens to call the client, so that task is not named.
    fn refused_process(&self) -> Option<&Party<N>> {
        let is_refusal = self.kind == Type::Busy && self.process.is_some();
        self.actor().filter(|_| is_refusal)
    }

    /// Who ran into the fault. A thread of the object's own process goes by that process's name.
    fn actor(&self) -> Option<&Party<N>> {
        match (&self.noticer, &self.process) {
            (Some(task), Some(process)) if task.pid == process.pid => Some(process),
            (task, _) => task.as_ref(),
        }
    }

    /// The child that the adapter's driver has refused to destroy.
    fn failed_child(&self) -> Option<&Child<'_, N>> {
        self.child.as_ref().filter(|child| child.has_failed)
    }

    /// Whether a growth is of references to one object, and not of objects.
    pub(crate) fn is_of_references(&self) -> bool {
        self.basis.is_from_pairing() && self.child.is_none()
    }

    /// Writes what happened. Returns the words that lead from there to a holder.
    fn write_fault(&self, f: &mut Formatter<'_>) -> core::result::Result<&str, core::fmt::Error> {
        let object = &self.object;
        let (written, link) = match self.kind {
            Type::Busy => match self.refused_process() {
                Some(task) => (write!(f, "{task} could not destroy {object}"), BECAUSE),
                None => (write!(f, "{object} could not be destroyed"), BECAUSE),
            },
            Type::FreedInUse => (write!(f, "{object} was freed while in use"), ": "),
            Type::Leak => (self.write_leak(f), ": "),
            Type::OverPut => (write!(f, "{object} was put once too often"), "; "),
            Type::UseAfterDestroy => (self.write_late_use(f), "; "),
            Type::Miscount => {
                let recorded = "the gets and puts that were recorded";
                let written = write!(f, "the count of {object} did not match {recorded}");
                (written, "; ")
            }
            Type::Stuck => (self.write_wait(f), BECAUSE),
            Type::Growth => (self.write_growth(f), ": "),
        };
        written.map(|()| link)
    }

    fn write_late_use(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{} was used after ", self.object)?;
        match &self.destroyer {
            Some(function) => write!(f, "{function}() destroyed it"),
            None => f.write_str("its destroy"),
        }
    }

    fn write_leak(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{} ", self.object)?;
        match (self.when, &self.culprit) {
            (Some(When::Destroy), _) => f.write_str("was destroyed with references still out"),
            (Some(When::Removal), _) => f.write_str("outlived its device"),
            (Some(When::Close), _) if self.object.category == Category::Rw.name() => {
                f.write_str("outlived its QP")
            }
            (Some(When::Close), _) => f.write_str("outlived its context or device"),
            // The module that unloaded is the one blamed, unless the adapter's driver is.
            (Some(When::Unload), Some(module)) if self.basis != Basis::Provider => {
                write!(f, "was not released when {module} unloaded")
            }
            (Some(When::Unload), _) => f.write_str("was not released when its module unloaded"),
            (None, _) => f.write_str("was leaked"),
        }
    }

    fn write_wait(&self, f: &mut Formatter<'_>) -> Result {
        match self.actor() {
            Some(task) => write!(f, "{task}")?,
            None => f.write_str("a task")?,
        }
        let doing = match self.basis {
            Basis::Provider if self.failed_child().is_none() => "on",
            Basis::Client => "detaching a client from",
            _ => "tearing down",
        };
        let is = self.tense("is", "was");
        write!(f, " {is} stuck {doing} {}", self.object)
    }

    fn write_growth(&self, f: &mut Formatter<'_>) -> Result {
        if self.is_of_references() {
            write!(f, "references to {}", self.object)?;
        } else {
            write!(f, "{}", Plural(noun(self.object.category)))?;
            self.object.write_device(f)?;
        }
        write!(f, " {} piling up", self.tense("keep", "kept"))?;
        self.grown_to
            .map_or(Ok(()), |count| write!(f, " (at least {count})"))
    }

    /// Writes why it happened. `link` leads to a holder.
    fn write_cause(&self, f: &mut Formatter<'_>, link: &str) -> Result {
        let culprit = self.culprit();
        let has_not = self.tense("has not", "had not");
        match self.basis {
            Basis::None => f.write_str("; the cause is not known"),
            basis if basis.is_from_pairing() && self.kind.is_of_a_call() => {
                write!(f, "; the extra put probably came from {culprit}")
            }
            Basis::Exact | Basis::Totals => self.write_references(f, link, ""),
            Basis::Order => self.write_references(f, link, "probably "),
            Basis::Rarity => self.write_references(f, "; ", "possibly "),
            Basis::Child => self.write_child(f, link),
            Basis::Maker if self.kind == Type::Growth => {
                write!(f, "; they were made by {culprit}")
            }
            Basis::Maker => write!(f, "; it was made by {culprit}"),
            Basis::Caller => write!(f, "; the call came from {culprit}"),
            Basis::Provider => {
                write!(f, "{BECAUSE}the adapter's driver, {culprit}, ")?;
                match (self.failed_child(), self.kind) {
                    (Some(child), _) => write!(f, "failed to destroy {child}"),
                    (None, Type::Stuck) => write!(f, "{has_not} returned"),
                    (None, _) => f.write_str("failed to destroy it"),
                }
            }
            Basis::Client => write!(f, "{BECAUSE}{culprit} {has_not} returned"),
            Basis::Aftermath => {
                write!(f, ", probably because {culprit} got one of the module's own reference counts wrong")
            }
            Basis::Undeleted => {
                write!(f, "{BECAUSE}{culprit} {has_not} deleted ")?;
                match &self.child {
                    Some(child) => write!(f, "{child}, which {} it", self.uses(child.count)),
                    None => f.write_str("a GID entry"),
                }
            }
            Basis::Events => {
                let Some(events) = self.events else {
                    return write!(f, "{BECAUSE}the program {has_not} acknowledged its events");
                };
                let kind = match events.kind {
                    EventKind::Completion => "completion",
                    EventKind::Async => "asynchronous",
                    EventKind::Cm => "CM",
                };
                let (acknowledged, delivered) = (events.acknowledged, events.delivered);
                let plural = if delivered == 1 { "" } else { "s" };
                write!(f, "{BECAUSE}the program {} ", self.tense("has", "had"))?;
                write!(
                    f,
                    "acknowledged {acknowledged} of {delivered} {kind} event{plural}"
                )
            }
        }
    }

    fn write_references(&self, f: &mut Formatter<'_>, link: &str, doubt: &str) -> Result {
        let (culprit, holds) = (self.culprit(), self.tense("holds", "held"));
        write!(f, "{link}{culprit} {doubt}still {holds} ")?;
        match self.references {
            // A growth goes on after its holders were counted, and has given its own count.
            _ if self.kind == Type::Growth && self.child.is_none() => f.write_str("them")?,
            Some(count @ 2..) => write!(f, "{count} references")?,
            _ => f.write_str("a reference")?,
        }
        match &self.child {
            Some(child) => write!(f, " to {child}, which {} it", self.uses(child.count)),
            None => Ok(()),
        }
    }

    fn write_child(&self, f: &mut Formatter<'_>, link: &str) -> Result {
        f.write_str(link)?;
        match &self.child {
            Some(child) => write!(f, "{child}")?,
            None => f.write_str("another object")?,
        }
        let pid = |party: Option<&Party<N>>| party.and_then(|party| party.pid);
        let maker = pid(self.culprit.as_ref());
        if maker.is_none() || maker != pid(self.refused_process()) {
            write!(f, ", made by {},", self.culprit())?;
        }
        let child = self.child.as_ref();
        let uses = self.uses(child.map_or(1, |child| child.count));
        write!(f, " still {uses} it")?;
        match child.is_none_or(|child| child.is_direct) {
            true => Ok(()),
            false => f.write_str(" indirectly"),
        }
    }

    fn uses(&self, users: u32) -> &'static str {
        self.tense(if users > 1 { "use" } else { "uses" }, "used")
    }
}

const BECAUSE: &str = ", because ";

impl<N: Display> Display for Sentence<'_, N> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let link = self.write_fault(f)?;
        self.write_cause(f, link)?;
        f.write_str(".")
    }
}

impl Type {
    /// Whether a get or a put is at fault, so that whoever holds the object is only a bystander.
    pub(crate) fn is_of_a_call(self) -> bool {
        matches!(self, Self::OverPut | Self::UseAfterDestroy)
    }
}

impl Basis {
    /// Whether the blame comes from matching gets with puts.
    pub(crate) fn is_from_pairing(self) -> bool {
        matches!(
            self,
            Self::Exact | Self::Totals | Self::Order | Self::Rarity
        )
    }
}

/// A danger that follows from a fault, or the reason why nobody is blamed for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Warning {
    /// The core keeps a pointer to the name of an object's module, which lies in that module.
    DanglingName,
    NoCulprit,
    NoCulpritOfOlder,
    ProviderRefused,
    OlderWait,
}

impl Warning {
    /// The `msg` of its `warning` line.
    pub(crate) const fn text(self) -> &'static str {
        match self {
            Self::DanglingName => {
                "do not run `rdma resource show` until this device is removed: it can read the \
                unloaded module's memory, and crash the kernel"
            }
            Self::NoCulprit => "nothing that we have seen explains this, so nobody is blamed",
            Self::NoCulpritOfOlder => {
                "nothing that we have seen explains this, so nobody is blamed; the object is older \
                than the recording, and its holder may be too"
            }
            Self::ProviderRefused => {
                "the adapter's driver refused the destroy, with the errno above; the process may \
                still use the object through a DEVX object or a bound memory window, which we \
                cannot see"
            }
            Self::OlderWait => {
                "this teardown began before rdma_reftrace was recording, so its holder is older \
                than the recording; to see who that is, load the module at boot"
            }
        }
    }
}
