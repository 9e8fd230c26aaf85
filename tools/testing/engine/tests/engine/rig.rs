// SPDX-License-Identifier: GPL-2.0

//! A recorder with everything on, and short ways to drive it and to read it.

use crate::{
    engine::{
        blame::Claim,
        finding::{Finding, Type},
        inspect::{Among, Inspector},
        object::{Count, Handle, Identity, Owner, Process},
        symbols::{Name, Site, SiteId, NAME_MAX},
        Birth, Category, Config, DeviceCounts, Hold, Mask, Parent, Reason, Recorder, Tenant,
    },
    os::REFILL_WANTED,
};
use fastrand::Rng;
use std::collections::BTreeSet;

pub(crate) const CONFIG: Config = Config {
    cpus: 4,
    ring_bytes: 4096,
    max_objects: 1 << 16,
    max_findings: 128,
    max_symbols: 4096,
    origin: 0,
    key_offsets: [0; 4],
};

/// Runs `test` once for each of the first seeds, and names the one that fails.
pub fn for_seeds(seeds: u64, mut test: impl FnMut(&mut Rng)) {
    struct Seed(u64);
    impl Drop for Seed {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("the seed was {}", self.0);
            }
        }
    }
    for seed in (0..seeds).map(Seed) {
        test(&mut Rng::with_seed(seed.0));
    }
}

pub(crate) fn once(key: usize) -> Parent {
    let hold = Hold::Once;
    Parent { key, hold }
}

pub(crate) fn member(key: usize) -> Parent {
    let hold = Hold::Member;
    Parent { key, hold }
}

pub(crate) fn process(pid: u32, job: u32) -> Process {
    Process {
        pid,
        tenant: Tenant::new(0, job),
        ..Process::default()
    }
}

/// An RDMA stack with nothing under way.
pub struct Idle;

impl DeviceCounts for Idle {
    fn settle(&mut self) {}

    fn spare_references(&mut self, _: usize) -> Option<i64> {
        None
    }
}

pub(crate) struct Rig(pub Box<Recorder>);

impl std::ops::Deref for Rig {
    type Target = Recorder;

    fn deref(&self) -> &Recorder {
        &self.0
    }
}

impl Rig {
    pub fn new() -> Self {
        Self::with(CONFIG)
    }

    pub fn with(config: Config) -> Self {
        let recorder = Recorder::new(config, &crate::os::Os).unwrap();
        recorder.coverage.shown.set(Mask::ALL);
        recorder.coverage.cover(Mask::ALL);
        Self(Box::new(recorder))
    }

    /// Does what the module's worker would.
    pub fn upkeep(&self) {
        if REFILL_WANTED.take() {
            self.refill().unwrap();
        }
    }

    pub fn tagged(&self, module: &str, function: &str, line: u32, tag: &str) -> SiteId {
        self.site(&Site {
            module: self.name(module.as_bytes()),
            function: self.name(function.as_bytes()),
            file: self.name(b"ulp.c"),
            tag: self.name(tag.as_bytes()),
            place: line,
            flags: Site::REFCOUNT,
            ..Site::default()
        })
    }

    /// An untagged site in the module `ulp`.
    pub fn at(&self, function: &str) -> SiteId {
        self.tagged("ulp", function, 1, "")
    }

    /// A call in the first of these functions of `ulp`, as it is reached through the others.
    pub fn through(&self, functions: &[&str]) -> SiteId {
        let frame = |function: &&str| {
            self.site(&Site {
                module: self.name(b"ulp"),
                function: self.name(function.as_bytes()),
                size: 1,
                ..Site::default()
            })
        };
        let frames = Vec::from_iter(functions.iter().map(frame));
        self.with_stack(frames[0], self.stack(&frames))
    }

    pub fn function(&self, site: SiteId) -> String {
        self.text(self.symbols.site(site).stem)
    }

    /// An object of the module `ulp` on the device `dev0`.
    pub fn birth<'a>(&self, key: usize, category: Category) -> Birth<'a> {
        Birth {
            key,
            identity: Identity {
                dev: self.name(b"dev0"),
                ..Identity::of(category)
            },
            owner: Owner::Module(self.name(b"ulp")),
            site: self.at(category.name()),
            ..Birth::default()
        }
    }

    pub fn object(&self, key: usize, category: Category, parents: &[Parent]) -> Handle {
        let birth = self.birth(key, category);
        self.create(Birth { parents, ..birth }).unwrap()
    }

    pub fn object_of(
        &self,
        owner: &Process,
        key: usize,
        category: Category,
        parents: &[Parent],
    ) -> Handle {
        let (owner, birth) = (Owner::Process(owner), self.birth(key, category));
        self.create(Birth {
            owner,
            parents,
            ..birth
        })
        .unwrap()
    }

    pub fn text(&self, name: Name) -> String {
        String::from_utf8(self.symbols.text(name, &mut [0; NAME_MAX]).into()).unwrap()
    }

    /// A driver's count, which starts at one.
    pub fn counted(&self, key: usize) -> Handle {
        let birth = Birth {
            count: Count::Refcount,
            initial: 1,
            ..self.birth(key, Category::Driver)
        };
        self.create(birth).unwrap()
    }

    pub fn each(&self, among: Among, mut visit: impl FnMut(&mut Inspector)) {
        let mut inspector = Inspector::new(among).unwrap();
        while inspector.advance(self) {
            visit(&mut inspector);
        }
    }

    pub fn serials(&self, among: Among) -> BTreeSet<u64> {
        let mut serials = BTreeSet::new();
        self.each(among, |it| {
            assert!(serials.insert(it.summary.identity.serial))
        });
        serials
    }

    /// The holders of all objects, likeliest culprit first for each.
    pub fn claims(&self) -> Vec<Claim> {
        let mut claims = Vec::new();
        self.each(Among::Held, |it| {
            claims.extend(std::iter::from_fn(|| it.next_claim()));
        });
        claims
    }

    pub fn findings(&self) -> Vec<Finding> {
        self.checks().finish_backlog();
        self.checks().review();
        let mut number = 0;
        let next = || {
            let mut finding = Finding::new().unwrap();
            number = self.findings.after(number, &mut finding)?;
            Some(finding)
        };
        std::iter::from_fn(next).collect()
    }

    /// The type and the culprit of each finding.
    pub fn verdicts(&self) -> Vec<(Type, SiteId)> {
        let all = self.findings().into_iter().map(|finding| finding.facts);
        all.map(|facts| (facts.kind(), facts.blame.site)).collect()
    }

    pub fn dropped(&self) -> Vec<(Reason, u64)> {
        let counts = Reason::ALL.map(|it| (it, self.coverage.drops.get(it)));
        counts.into_iter().filter(|it| it.1 != 0).collect()
    }
}
