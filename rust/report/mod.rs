// SPDX-License-Identifier: GPL-2.0

//! Text for debugfs, the kernel log and tracepoints, as Documentation/files.rst describes it.

mod counters;
mod fields;
mod findings;
mod history;
pub(crate) mod live;
mod objects;
mod status;

pub(crate) use fields::Escaped;

use crate::{
    engine::{
        inspect::Among,
        Category,
        Mask, //
    },
    state::{
        state,
        State, //
    },
    sys::{
        buffer::Buffer,
        debugfs::{
            Records,
            Source,
            Tree, //
        }, //
    }, //
};
use kernel::prelude::*;

#[derive(Clone, Copy)]
pub(crate) enum File {
    Objects(Among),
    Stacks,
    Findings,
    Counters,
    Status,
    History(Mask),
}

pub(crate) static TOP: [(&CStr, File); 7] = [
    (c"objects", File::Objects(Among::Live)),
    (c"holders", File::Objects(Among::Held)),
    (c"graveyard", File::Objects(Among::Dead)),
    (c"stacks", File::Stacks),
    (c"findings", File::Findings),
    (c"counters", File::Counters),
    (c"status", File::Status),
];

static ALL_HISTORY: File = File::History(Mask::ALL);

#[expect(clippy::indexing_slicing, reason = "it is evaluated when compiling")]
static HISTORIES: [File; Category::COUNT] = {
    let mut files = [File::Status; Category::COUNT];
    let mut index = 0;
    while index < Category::COUNT {
        files[index] = File::History(Mask::of(&[Category::ALL[index]]));
        index += 1;
    }
    files
};

impl Source for File {
    fn open(&self) -> Result<KBox<dyn Records>> {
        self.records(state().ok_or(ENODEV)?)
    }
}

impl File {
    pub(crate) fn records(&self, state: &'static State) -> Result<KBox<dyn Records>> {
        fn boxed(records: Result<impl Records + 'static>) -> Result<KBox<dyn Records>> {
            Ok(KBox::new(records?, GFP_KERNEL)?)
        }
        let text = fields::Text::now(state);
        match *self {
            Self::Objects(among) => boxed(objects::Objects::new(text, among)),
            Self::Stacks => boxed(Ok(objects::Stacks::new(text))),
            Self::Findings => boxed(findings::Findings::new(text)),
            Self::Counters => boxed(Ok(counters::Counters::new(text))),
            Self::Status => boxed(status::Status::new(text)),
            Self::History(mask) => boxed(history::History::new(text, mask)),
        }
    }
}

/// Our files in debugfs, which go when this is dropped.
pub(crate) struct Files {
    _tree: Tree<File>,
}

impl Files {
    pub(crate) fn create(module: &'static ThisModule) -> Result<Self> {
        let tree = Tree::new(c"rdma_reftrace", module)?;
        for (name, file) in &TOP {
            tree.file(tree.root(), name, file)?;
        }
        let history = tree.directory(c"history")?;
        tree.file(history, c"all", &ALL_HISTORY)?;
        for (category, file) in Category::ALL.iter().zip(&HISTORIES) {
            let mut name = [0; 16];
            let name = Buffer::format(&mut name, format_args!("{}", category.name()));
            tree.file(history, name.c_str(), file)?;
        }
        Ok(Self { _tree: tree })
    }
}
