// SPDX-License-Identifier: GPL-2.0

//! What a verbs object is to the ledger: its name, its parents, and its true owner.

use super::{
    device,
    regions,
    topics::Topic,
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
            Mark,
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
    os::{
        thread,
        trace, //
    },
    rdma::{
        events::QP_RESET,
        Cq,
        Device,
        Gid,
        Pd,
        Resource,
        Srq,
        Verb,
        Xrcd, //
    }, //
};

/// An edge, if there is such a parent.
#[inline(always)]
pub(super) fn edge(key: Option<usize>, hold: Hold) -> Parent {
    let key = key.unwrap_or(0);
    Parent { key, hold }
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
    #[inline(always)]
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

    #[inline(always)]
    pub(super) fn handle(self, observer: &Observer) -> Option<Handle> {
        observer
            .follows(self.category())
            .then(|| observer.recorder.handle(self.key()))?
    }

    #[inline(always)]
    fn id(self, maker: Maker<'_>) -> Option<u32> {
        match (self, maker) {
            (Self::Qp(qp), Maker::Listed(resource)) => (!resource.is_hidden()).then(|| qp.number()),
            (_, Maker::Listed(resource)) => resource.id(),
            (Self::Mw(mw), _) => Some(mw.rkey()),
            (Self::Wq(wq), _) => Some(wq.number()),
            _ => None,
        }
    }

    #[inline(always)]
    fn parents(self) -> [Parent; 5] {
        // A CM id keeps its device from going. The rest merely have to be gone by then.
        let on_device = match self {
            Self::Cm(_) => Hold::Uncounted,
            _ => Hold::Member,
        };
        let (none, once) = (Parent::NONE, |key| edge(key, Hold::Once));
        let [first, second, third] = match self {
            Self::Pd(_) | Self::Cq(_) => [edge(self.context_key(), Hold::Uncounted), none, none],
            Self::Qp(qp) if !qp.is_xrc_target() => {
                let [send, receive] = qp.cqs();
                let cq = |cq: Option<&Cq>| once(cq.map(Cq::key));
                [cq(send), cq(receive), once(qp.srq().map(Srq::key))]
            }
            Self::Srq(srq) => [
                once(srq.cq().map(Cq::key)),
                once(srq.xrcd().map(Xrcd::key)),
                none,
            ],
            Self::Wq(wq) => [once(wq.cq().map(Cq::key)), none, none],
            Self::Cm(id) => [edge(id.qp_key(), Hold::Uncounted), none, none],
            _ => [none; 3],
        };
        let device = edge(self.device().map(Device::key), on_device);
        [device, once(self.pd().map(Pd::key)), first, second, third]
    }

    /// The keys of the GID entries that it holds, or zero.
    #[inline(always)]
    pub(super) fn gids(self) -> [usize; 2] {
        match self {
            Self::Qp(qp) if !qp.is_xrc_target() => qp.gid_keys(),
            Self::Ah(ah) => [ah.gid().map_or(0, Gid::key), 0],
            Self::Cm(id) => [id.gid_key(), 0],
            _ => [0; 2],
        }
    }

    /// The module that a kernel object is for, and the call in that module that has led to its birth.
    #[inline(never)]
    fn origin(
        self,
        observer: &Observer,
        maker: Maker<'_>,
        stack: StackId,
    ) -> (Name, Option<SiteId>) {
        let own = match (self, maker) {
            (Self::Mr(_) | Self::Srq(_), _) => 0,
            (_, Maker::Listed(resource)) => resource.module_key(),
            _ => 0,
        };
        let of_pd = self
            .pd()
            .and_then(Pd::resource)
            .map_or(0, Resource::module_key);
        let (symbols, facts) = (&observer.recorder.symbols, [stack.0 as usize, own, of_pd]);
        let key = Topic::Client.key(&facts);
        let client = symbols.remembered_name(key, || self.client(observer, maker, stack));

        let key = Topic::ClientsCall.key(&[stack.0 as usize, client.0 as usize]);
        let site = symbols.cached(key).unwrap_or_else(|| {
            let mut frames = symbols.frames(stack);
            let site = frames.find(|frame| symbols.site(*frame).module == client);
            symbols.cache(key, site.unwrap_or_default());
            site.unwrap_or_default()
        });
        (client, Some(site).filter(|site| *site != SiteId::NONE))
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
    #[inline(never)]
    fn is_shared_by_processes(self) -> bool {
        let Self::Qp(qp) = self else {
            return false;
        };
        let is_uverbs = |it: &Resource| it.module(&mut [0; 64]) == b"ib_uverbs";
        qp.is_xrc_target() && qp.resource().is_some_and(is_uverbs)
    }

    /// Whether a process owns it. With no `call`, it was there before we looked.
    #[inline(always)]
    fn is_of_process(self, maker: Maker<'_>, call: Option<&Call<'_>>) -> bool {
        match maker {
            Maker::Listed(resource) if resource.is_user() => true,
            Maker::RunningProcess => true,
            _ => call.is_some() && self.is_shared_by_processes(),
        }
    }

    /// All of its birth but its parents, and the process that owns it if one does.
    #[inline(always)]
    fn birth<'b>(
        self,
        observer: &Observer,
        maker: Maker<'_>,
        call: Option<&Call<'_>>,
        is_of_process: bool,
    ) -> Birth<'b> {
        let (stack, site) = match call {
            Some(call) => (call.stack(), call.site()),
            None => (StackId::NONE, SiteId::NONE),
        };
        let (client, clients_call) = match is_of_process {
            true => (Name::NONE, None),
            false => self.origin(observer, maker, stack),
        };
        let details = match self {
            Self::Mr(mr) if is_of_process => {
                Details::Region(regions::of(observer, mr, call.is_some()))
            }
            Self::Qp(_) if call.is_some() => Details::Last(Notice {
                kind: QP_RESET,
                number: 0,
            }),
            _ => Details::None,
        };
        Birth {
            details,
            key: self.key(),
            identity: self.identity(observer, maker),
            owner: Owner::Module(client),
            site: clients_call.unwrap_or(site),
            stack,
            fixtures: self.gids(),
            found: call.is_none(),
            partial: call.is_none(),
            unlisted: matches!((self, maker), (Self::Qp(_), Maker::Listed(it)) if !it.is_valid()),
            ..Birth::default()
        }
    }

    #[inline(always)]
    fn identity(self, observer: &Observer, maker: Maker<'_>) -> Identity {
        Identity {
            dev: match self.device() {
                Some(device) => device::known_name(observer, device),
                None => Name::NONE,
            },
            id: self.id(maker),
            ..Identity::of(self.category())
        }
    }

    /// Records its birth. Most births end here, in the nursery. Each kind that is born often gets its own
    /// copy of this, in which all that is about other kinds falls away.
    #[inline(always)]
    pub(super) fn born(self, call: &Call<'_>, maker: Maker<'_>) -> Option<()> {
        if !call.follows(self.category()) {
            return None;
        }
        let is_young = !matches!(self, Self::Cq(_) if call.follows(Category::Counters))
            && self.enter_nursery(call, maker).is_some();
        match is_young {
            true => Some(()),
            false => self.enter(call, maker, Some(call)),
        }
    }

    #[inline(always)]
    fn enter_nursery(self, call: &Call<'_>, maker: Maker<'_>) -> Option<Handle> {
        let is_of_process = self.is_of_process(maker, Some(call));
        let mark = match maker {
            _ if !is_of_process => None,
            // The agent has to be told more of the process than its mark.
            _ if trace::births_wanted() => return None,
            Maker::Listed(resource) if resource.is_user() => Some(resource.mark(call)),
            _ => Some(thread::own_mark(call)),
        };
        let mut birth = self.birth(call, maker, Some(call), is_of_process);
        let owner = match (mark, birth.owner) {
            (Some((pid, hash)), _) => Owner::Process(Mark::new(pid, hash)?),
            (None, Owner::Module(client)) => Owner::Module(client),
            (None, Owner::Process(_)) => return None,
        };
        let parents = self.parents();
        birth.parents = &parents;
        call.recorder.create_young(&birth, owner)
    }

    /// Puts it in the ledger, or brings its entry up to date. With no `call`, it was there before we looked.
    #[inline(never)]
    pub(super) fn enter(
        self,
        observer: &Observer,
        maker: Maker<'_>,
        call: Option<&Call<'_>>,
    ) -> Option<()> {
        if !observer.follows(self.category()) {
            return None;
        }
        if let Self::Cq(cq) = self {
            traffic::watch_cq(observer, cq);
        }

        // A CM id is listed only when it is bound. Anything can be met again by a later catch-up.
        let parents = &self.parents();
        if call.is_none() || (matches!(self, Self::Cm(_)) && self.id(maker).is_some()) {
            let Identity { dev, id, .. } = self.identity(observer, maker);
            if observer
                .recorder
                .complete(self.key(), (dev, id), parents, self.gids())
            {
                return Some(());
            }
        }

        let process = self.is_of_process(maker, call).then(|| match maker {
            Maker::Listed(resource) if resource.is_user() => {
                observer.process(Some(resource), call.is_none())
            }
            _ => observer.process(None, false),
        });
        let birth = self.birth(observer, maker, call, process.is_some());
        let owner = process.as_ref().map_or(birth.owner, Owner::Process);
        observer
            .create(Birth {
                owner,
                parents,
                ..birth
            })
            .map(drop)
    }

    /// Its destruction begins. The function at hand frees it, so what ends it is the handle.
    #[inline(always)]
    pub(super) fn begin_destroy(self, call: &Call<'_>) -> Option<Handle> {
        let (handle, _) = call
            .follows(self.category())
            .then(|| call.recorder.begin_destroy(self.key()))??;
        Some(handle)
    }
}
