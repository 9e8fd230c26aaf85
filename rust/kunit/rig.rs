// SPDX-License-Identifier: GPL-2.0

//! A private recorder, and short ways to drive it and to read it.

use crate::{
    engine::{
        object::{
            Handle,
            Identity,
            Owner, //
        },
        symbols::{
            Site,
            SiteId, //
        },
        Birth,
        Category,
        Config,
        EventSink,
        FindingSink,
        Level,
        Mask,
        Parent,
        Recorder, //
    },
    os::{
        cpu,
        error,
        platform::Buffer, //
    },
    report::{
        DriverCounter,
        File,
        ModuleNames,
        Probes,
        Settings,
        Sources, //
    }, //
};
use kernel::{
    prelude::*,
    str::BStr, //
};

pub(super) struct Rig {
    recorder: KBox<Recorder>,
}

/// Nothing of a test goes to the log or to tracepoints.
struct Silent;

impl EventSink for Silent {}
impl FindingSink for Silent {}

impl Sources for Rig {
    fn recorder(&self) -> &Recorder {
        &self.recorder
    }

    fn settings(&self) -> Settings {
        Settings {
            debug_mask: Mask::ALL,
            stack_mask: Mask::NONE,
            debug_level: Level::Off,
            stuck_secs: 1,
            callers: 0,
            check_walks: false,
            growth_secs: 0,
            track: ModuleNames([0; ModuleNames::LEN]),
        }
    }

    fn probes(&self) -> error::Result<Probes> {
        Ok(Probes::default())
    }

    fn driver_counters(&self, _: usize, _: &mut dyn FnMut(DriverCounter<'_>)) -> bool {
        false
    }
}

impl core::ops::Deref for Rig {
    type Target = Recorder;

    fn deref(&self) -> &Recorder {
        &self.recorder
    }
}

/// Being a function of its own gives back the kilobytes of stack that a recorder takes.
#[inline(never)]
fn small_recorder() -> Result<KBox<Recorder>> {
    let place = KBox::new_uninit(GFP_KERNEL)?;
    let config = Config {
        cpus: cpu::ids(),
        ring_bytes: 4096,
        max_objects: 16,
        max_findings: 4,
        max_symbols: 512,
        origin: 0,
        key_offsets: [0; 4],
    };
    Ok(place.write(Recorder::new(config, &Silent).map_err(|_| ENOMEM)?))
}

/// Whether the words are the same, except that a wanted one may end in `*`.
fn matches(line: &[u8], wanted: &str) -> bool {
    let mut words = line.split(|it| *it == b' ');
    let fits = |wanted: &str| {
        words
            .next()
            .is_some_and(|word| match wanted.strip_suffix('*') {
                Some(start) => word.starts_with(start.as_bytes()),
                None => word == wanted.as_bytes(),
            })
    };
    wanted.split(' ').all(fits) && words.next().is_none()
}

impl Rig {
    pub(super) fn new() -> Result<Self> {
        let recorder = small_recorder()?;
        recorder.coverage.shown.set(Mask::ALL);
        recorder.coverage.cover(Mask::ALL);
        Ok(Self { recorder })
    }

    /// It reads `function+0x1/0x2 [ulp]`.
    pub(super) fn at(&self, function: &str) -> SiteId {
        self.site(&Site {
            module: self.name(b"ulp"),
            function: self.name(function.as_bytes()),
            place: 1,
            size: 2,
            ..Site::default()
        })
    }

    /// An object of the module `ulp` on `dev0`, whose id is its key.
    pub(super) fn birth<'a>(&self, key: usize, category: Category) -> Birth<'a> {
        Birth {
            key,
            identity: Identity {
                dev: self.name(b"dev0"),
                id: u32::try_from(key).ok(),
                ..Identity::of(category)
            },
            owner: Owner::Module(self.name(b"ulp")),
            site: self.at("make"),
            ..Birth::default()
        }
    }

    pub(super) fn add(&self, key: usize, category: Category, parents: &[Parent]) -> Result<Handle> {
        let birth = self.birth(key, category);
        self.create(Birth { parents, ..birth }).ok_or(ENOMEM)
    }

    /// Whether a file has exactly the lines `wanted`. If not, it goes to the log.
    pub(super) fn shows<'a>(&self, path: &str, wanted: impl IntoIterator<Item = &'a str>) -> bool {
        let Ok(mut bytes) = KVVec::from_elem(0, 16384, GFP_KERNEL) else {
            return false;
        };
        let mut text = Buffer::new(&mut bytes);
        let read = File::at(path.as_bytes()).map(|it| it.write(self, &mut text));

        let lines = text.bytes().split_inclusive(|it| *it == b'\n');
        let mut rest = lines.clone().map(|it| it.strip_suffix(b"\n"));
        let fits = |wanted| rest.next().flatten().is_some_and(|it| matches(it, wanted));
        let same = read == Some(Ok(())) && wanted.into_iter().all(fits) && rest.next().is_none();
        if !same {
            lines.for_each(|line| pr_err!("{}: {}\n", path, BStr::from_bytes(line)));
        }
        same
    }
}
