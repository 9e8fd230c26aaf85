// SPDX-License-Identifier: GPL-2.0

//! A private recorder, and short ways to drive it and to read it.

use crate::{
    api::{
        counters::Groups,
        testing, //
    },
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
        Mask,
        Parent,
        Recorder, //
    },
    observe::hooks::Hooks,
    state::{
        state,
        State, //
    },
    sys::{
        buffer::Buffer,
        cpu, //
    }, //
};
use kernel::{
    new_mutex,
    prelude::*,
    str::BStr,
    sync::SetOnce, //
};

/// The state borrows the recorder, so it is dropped first.
pub(super) struct Rig {
    state: KBox<State>,
    recorder: KBox<Recorder>,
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
        origin: 0,
    };
    Ok(place.write(Recorder::new(config).map_err(|_| ENOMEM)?))
}

/// Reports are written for the live state, which is static.
///
/// # Safety
///
/// The result is not used once `value` has gone.
unsafe fn forever<T>(value: &T) -> &'static T {
    // SAFETY: The caller promises this.
    unsafe { core::ptr::NonNull::from(value).as_ref() }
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
        recorder.show(Mask::ALL);
        recorder.cover(Mask::ALL);
        // SAFETY: Only the state keeps this reference, and the box is dropped after it.
        let borrowed = unsafe { forever(&*recorder) };
        let hooks = Hooks::new(borrowed)?;
        let state = State {
            recorder: borrowed,
            clock: state().ok_or(ENODEV)?.clock,
            traffic: SetOnce::new(),
            hooks: KBox::pin_init(new_mutex!(hooks), GFP_KERNEL)?,
            groups: KBox::pin_init(new_mutex!(Groups::default()), GFP_KERNEL)?,
        };
        let state = KBox::new(state, GFP_KERNEL)?;
        Ok(Self { state, recorder })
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
        // SAFETY: `read` keeps nothing once it has returned.
        let state = unsafe { forever(&*self.state) };
        let read = testing::read(state, path.as_bytes(), &mut text);

        let lines = text.bytes().split_inclusive(|it| *it == b'\n');
        let mut rest = lines.clone().map(|it| it.strip_suffix(b"\n"));
        let fits = |wanted| rest.next().flatten().is_some_and(|it| matches(it, wanted));
        let same = read.is_ok() && wanted.into_iter().all(fits) && rest.next().is_none();
        if !same {
            lines.for_each(|line| pr_err!("{}: {}\n", path, BStr::from_bytes(line)));
        }
        same
    }
}
