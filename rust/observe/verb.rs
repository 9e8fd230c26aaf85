// SPDX-License-Identifier: GPL-2.0

//! What a verbs object is to the ledger: its name, its parents, and its true owner.

use super::{
    device,
    regions,
    traffic,
    Call,
    Observer, //
};
use crate::{
    engine::{
        details::Details,
        event::Notice,
        object::{
            Handle,
            Identity,
            Owner, //
        },
        symbols::{
            is_core,
            Name,
            Site,
            SiteId,
            StackId, //
        },
        Birth,
        Category,
        Hold,
        Parent, //
    },
    rdma::{
        events::QP_RESET,
        Device,
        Pd,
        Qp,
        Resource,
        Verb, //
    }, //
};

/// A short list of edges.
#[derive(Clone, Copy)]
pub(super) struct Parents {
    edges: [Parent; 7],
    len: usize,
}

impl Parents {
    pub(super) fn new() -> Self {
        let none = Parent {
            key: 0,
            hold: Hold::Uncounted,
        };
        Self {
            edges: [none; 7],
            len: 0,
        }
    }

    pub(super) fn add(&mut self, key: Option<usize>, hold: Hold) {
        let (Some(key @ 1..), Some((used, free))) =
            (key, self.edges.split_at_mut_checked(self.len))
        else {
            return;
        };
        if let Some(same) = used.iter_mut().find(|it| it.key == key) {
            if hold == Hold::Once {
                same.hold = Hold::Twice;
            }
        } else if let Some(place) = free.first_mut() {
            *place = Parent { key, hold };
            self.len = self.len.saturating_add(1);
        }
    }

    pub(super) fn add_gids(&mut self, qp: &Qp) {
        qp.gid_keys()
            .into_iter()
            .for_each(|key| self.add(Some(key), Hold::Once));
    }

    pub(super) fn all(&self) -> &[Parent] {
        self.edges.get(..self.len).unwrap_or(&[])
    }
}

/// Who asked for an object, as far as the way of its birth tells.
#[derive(Clone, Copy)]
pub(super) enum Maker<'a> {
    Listed(&'a Resource),
    RunningProcess,
    Kernel,
}

impl Maker<'_> {
    /// A verb's `udata` is null when a kernel client is asking.
    pub(super) fn of(udata: usize) -> Self {
        match udata {
            0 => Self::Kernel,
            _ => Self::RunningProcess,
        }
    }
}

impl Verb<'_> {
    pub(super) fn category(self) -> Category {
        match self {
            Self::Context(_) => Category::Context,
            Self::Pd(_) => Category::Pd,
            Self::Cq(_) => Category::Cq,
            Self::Qp(_) => Category::Qp,
            Self::Srq(_) => Category::Srq,
            Self::Mr(_) => Category::Mr,
            Self::Mw(_) => Category::Mw,
            Self::Ah(_) => Category::Ah,
            Self::Xrcd(_) => Category::Xrcd,
            Self::Wq(_) => Category::Wq,
            Self::Cm(_) => Category::Cm,
        }
    }

    pub(super) fn handle(self, observer: &Observer) -> Option<Handle> {
        observer
            .follows(self.category())
            .then(|| observer.recorder.handle(self.key()))?
    }

    fn id(self, maker: Maker<'_>) -> Option<u32> {
        match (self, maker) {
            (Self::Qp(qp), Maker::Listed(resource)) => (!resource.is_hidden()).then(|| qp.number()),
            (_, Maker::Listed(resource)) => resource.id(),
            (Self::Mw(mw), _) => Some(mw.rkey()),
            (Self::Wq(wq), _) => Some(wq.number()),
            _ => None,
        }
    }

    fn parents(self, device: Option<&Device>) -> Parents {
        let mut parents = Parents::new();
        // A CM id keeps its device from going. The rest merely have to be gone by then.
        let on_device = match self {
            Self::Cm(_) => Hold::Uncounted,
            _ => Hold::Member,
        };
        parents.add(device.map(Device::key), on_device);
        parents.add(self.pd().map(Pd::key), Hold::Once);
        parents.add(self.context_key(), Hold::Uncounted);
        match self {
            Self::Qp(qp) if !qp.is_xrc_target() => {
                for cq in qp.cqs() {
                    parents.add(cq.map(|it| it.key()), Hold::Once);
                }
                parents.add(qp.srq().map(|it| it.key()), Hold::Once);
                parents.add_gids(qp);
            }
            Self::Srq(srq) => {
                parents.add(srq.cq().map(|it| it.key()), Hold::Once);
                parents.add(srq.xrcd().map(|it| it.key()), Hold::Once);
            }
            Self::Ah(ah) => parents.add(ah.gid().map(|it| it.key()), Hold::Once),
            Self::Wq(wq) => parents.add(wq.cq().map(|it| it.key()), Hold::Once),
            Self::Cm(id) => {
                parents.add(id.qp_key(), Hold::Uncounted);
                parents.add(Some(id.gid_key()), Hold::Once);
            }
            _ => {}
        }
        parents
    }

    /// The module that a kernel object is for, looking past the core.
    fn client(self, observer: &Observer, maker: Maker<'_>, stack: StackId) -> Name {
        let name_in = |resource: &Resource| observer.recorder.name(resource.module(&mut [0; 64]));
        let is_client = |name: &Name| !observer.recorder.symbols.is(*name, is_core);
        // An MR or an SRQ is listed under its PD's name, whoever made it.
        let own = match (self, maker) {
            (Self::Mr(_) | Self::Srq(_), _) => None,
            (_, Maker::Listed(resource)) => Some(name_in(resource)),
            _ => None,
        };
        let of_pd = self.pd().and_then(Pd::resource).map(name_in);
        // What the core makes for itself stays its own, whichever client's call led to that: a
        // pooled CQ, or the AH for a MAD that is still being retried when the client has gone.
        match (own, of_pd) {
            (Some(own), _) if is_client(&own) => own,
            (Some(core), None) => core,
            (_, Some(core)) if !is_client(&core) => core,
            _ => {
                let mut frames = observer
                    .recorder
                    .symbols
                    .frames(stack)
                    .map(|it| observer.recorder.symbols.site(it));
                let caller = frames.find(|it| !it.is(Site::CORE)).map(|it| it.module);
                let named = |name: &Name| *name != Name::NONE;
                caller
                    .filter(named)
                    .or(of_pd.filter(named))
                    .or(own)
                    .unwrap_or_default()
            }
        }
    }

    /// An XRC target can outlive the process that made it, so the core lists it as its own.
    fn is_shared_by_processes(self) -> bool {
        let Self::Qp(qp) = self else {
            return false;
        };
        let is_uverbs = |it: &Resource| it.module(&mut [0; 64]) == b"ib_uverbs";
        qp.is_xrc_target() && qp.resource().is_some_and(is_uverbs)
    }

    /// Puts it in the ledger. With no `call`, it was there before we looked.
    pub(super) fn enter(
        self,
        observer: &Observer,
        maker: Maker<'_>,
        call: Option<&Call<'_>>,
    ) -> Option<()> {
        let category = self.category();
        if !observer.follows(category) {
            return None;
        }
        let (key, device) = (self.key(), self.device());
        let identity = Identity {
            dev: device.map_or(Name::NONE, |it| device::known_name(observer, it)),
            id: self.id(maker),
            ..Identity::of(category)
        };
        let parents = self.parents(device);
        if let Self::Cq(cq) = self {
            traffic::watch_cq(observer, cq);
        }

        // A CM id is listed only when it is bound. Anything can be met again by a later catch-up.
        let may_be_known = call.is_none() || (category == Category::Cm && identity.id.is_some());
        if may_be_known && observer.recorder.confirm(key) {
            for parent in parents.all() {
                observer.recorder.link(key, *parent);
            }
            return observer.recorder.relabel(key, |it| {
                (it.dev, it.id) = (identity.dev, identity.id.or(it.id))
            });
        }

        let stack = call.map_or(StackId::NONE, Call::stack);
        let mut site = call.map_or(SiteId::NONE, Call::site);
        let process = match maker {
            Maker::Listed(resource) if resource.is_user() => {
                Some(observer.process(Some(resource), call.is_none()))
            }
            Maker::RunningProcess => Some(observer.process(None, false)),
            _ if call.is_some() && self.is_shared_by_processes() => {
                Some(observer.process(None, false))
            }
            _ => None,
        };
        let owner = match &process {
            Some(process) => Owner::Process(process),
            None => {
                let client = self.client(observer, maker, stack);
                let mut frames = observer.recorder.symbols.frames(stack);
                site = frames
                    .find(|it| observer.recorder.symbols.site(*it).module == client)
                    .unwrap_or(site);
                Owner::Module(client)
            }
        };
        let details = match (self, &owner) {
            (Self::Mr(mr), Owner::Process(_)) => {
                Details::Region(regions::of(observer, mr, call.is_some()))
            }
            (Self::Qp(_), _) if call.is_some() => Details::Last(Notice {
                kind: QP_RESET,
                number: 0,
            }),
            _ => Details::None,
        };
        let birth = Birth {
            details,
            key,
            identity,
            owner,
            site,
            stack,
            parents: parents.all(),
            found: call.is_none(),
            partial: call.is_none(),
            unlisted: matches!((self, maker), (Self::Qp(_), Maker::Listed(it)) if !it.is_valid()),
            ..Birth::default()
        };
        observer.create(birth).map(drop)
    }

    /// Its destruction begins. The function at hand frees it, so what ends it is the handle.
    pub(super) fn begin_destroy(self, call: &Call<'_>) -> Option<Handle> {
        let handle = self.handle(call)?;
        call.recorder.set_dying(handle, true);
        Some(handle)
    }
}
