// SPDX-License-Identifier: GPL-2.0

//! The running guess: chooses a partner for each put that has no token, as the put happens.
//!
//! A put's *partner* is the get that it undoes. Among the gets that have references out, it is:
//!
//! 1. one with the put's tag, or with no tag if the put has none;
//! 2. of those, one in the same function, or else one in the same module ([`Affinity`]);
//! 3. of those, the one whose call path meets the put's soonest (`Path::kinship`);
//! 4. of those, one in the RDMA core if the put is, and otherwise one outside it;
//! 5. of those, the one that ran last.
//!
//! Say that `submit` and then `probe` each take a reference. A put in `probe` undoes the get in `probe`,
//! by step 2. A put in the worker `complete` is related to neither, so by step 5 it undoes the get in
//! `probe` too. That may be wrong, which is why `verdict::blame` starts again from the totals.
//!
//! # Short cuts
//!
//! The whole search, [`Ledger::choose_get`], is too slow for every put. A put that follows directly on a
//! get by its usual partner needs no search (shortcuts.rs). Otherwise the put looks only at its *rivals*:
//! the gets that steps 1 to 4 rank at least as high as its usual partner. If one of the rivals has a
//! reference out, no other get could win.

use super::{
    object::{
        Count,
        Object, //
    },
    tally::{
        Key,
        Role,
        Tally, //
    },
    Ledger, //
};
use crate::engine::base::{
    symbols::{
        Name,
        Site,
        SiteId,
        StackId,
        SITE_BITS, //
    },
    unwind::hash, //
};

/// For its first so many runs on an object, a put also avoids gets that [`is_answered`]. A put that runs
/// more often cannot afford that search, and needs it less, since its total says more.
const CAREFUL_PUTS: u64 = 8;

/// How the code of a put is related to the code of a get. Each variant is likelier than the one before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Affinity {
    /// The get came before the recording, and the put's site does not tell whose reference it drops.
    Remote,
    OtherModule,
    /// The get came before the recording, so its code is not known.
    Unknown,
    SameModule,
    SameFunction,
    /// On some object, this put has undone this get when no other get had a reference out.
    Learned,
}

fn affinity(put: &Site, get: &Site, get_id: SiteId) -> Affinity {
    match (put.is(Site::ANONYMOUS), get_id == SiteId::NONE) {
        (true, true) => Affinity::Remote,
        (true, false) => Affinity::SameModule,
        (false, true) => Affinity::Unknown,
        _ if put.module != get.module => Affinity::OtherModule,
        _ if put.stem == get.stem && put.stem != Name::NONE => Affinity::SameFunction,
        _ => Affinity::SameModule,
    }
}

/// All that the call paths of a put and a get say about the two as partners. It takes about a thousand
/// instructions to work out, so it is cached. From the highest bits down, it holds their [`Affinity`],
/// their kinship and three flags.
#[derive(Clone, Copy)]
struct Relation(u32);

impl Relation {
    const SAME_TAG: u32 = 1 << 0;
    const GET_IS_TAGGED: u32 = 1 << 1;
    /// Both are in the RDMA core, or neither is. It is the lowest bit of the rank.
    const SAME_SIDE: u32 = 1 << 2;
    const KINSHIP_SHIFT: u32 = 3;
    const AFFINITY_SHIFT: u32 = 16;

    fn is(self, flag: u32) -> bool {
        self.0 & flag != 0
    }

    /// Greater is likelier.
    fn rank(self) -> u32 {
        self.0 / Self::SAME_SIDE
    }

    fn learned(self) -> Self {
        let rest = self.0 & ((1 << Self::AFFINITY_SHIFT) - 1);
        Self((Affinity::Learned as u32) << Self::AFFINITY_SHIFT | rest)
    }

    /// Where gets can be inline code, most puts are for gets that we never saw. A put is then not taken
    /// to undo a get of another module's.
    fn is_possible(self, object: &Object) -> bool {
        object.count != Count::Open || self.0 >> Self::AFFINITY_SHIFT >= Affinity::SameModule as u32
    }

    /// Whether `get` has the put's tag and no token. The put looks at other gets only if no such get is out.
    fn is_preferred(self, get: Key) -> bool {
        get.is(Role::Get) && self.is(Self::SAME_TAG)
    }
}

/// Whether another put than `put`, whose usual partner is `get`, has run since `get` last did. What
/// `get` still has out is then probably an old leak, and not what `put` is dropping.
fn is_answered(object: &Object, get: &Tally, put: Key) -> bool {
    let mut puts = object
        .tallies
        .iter()
        .filter(|tally| tally.key.is(Role::Put));
    puts.any(|other| other.key != put && other.partner() == get.key && other.last > get.last)
}

/// Whether the whole search has to see a put that undoes `get`, while none of its other rivals has a reference
/// out. It takes a note of the first such put, which gives the affinity `Learned`.
#[inline(always)]
pub(super) fn is_news_alone(get: &Tally, usual_partner: Key) -> bool {
    get.key != usual_partner && !get.is_sure()
}

impl Ledger {
    #[inline(always)]
    fn relation(&self, object: &Object, put: SiteId, get: SiteId) -> Relation {
        // The first reference has the object's birth stack. Any other get has its stack in its id.
        let birth = (get == object.site).then_some(object.stack);
        let pair = (put.0 as usize) << SITE_BITS | get.0 as usize;
        let key = birth.map_or(pair, |stack| hash(0, &[pair, stack.0 as usize]));
        Relation(self.symbols.relations.get(key).unwrap_or_else(|| {
            let relation = self.relate(put, get, birth);
            self.symbols.relations.set(key, relation);
            relation
        }))
    }

    #[cold]
    #[inline(never)]
    fn relate(&self, put_id: SiteId, get_id: SiteId, birth: Option<StackId>) -> u32 {
        let symbols = &self.symbols;
        let (put, get) = (symbols.site(put_id), symbols.site(get_id));
        let get_path = symbols.path(get_id, birth.unwrap_or(get.stack));
        let is_same_side = put.is(Site::ANONYMOUS) || put.is(Site::CORE) == get.is(Site::CORE);
        let flag = |flag, on| if on { flag } else { 0 };
        (affinity(&put, &get, get_id) as u32) << Relation::AFFINITY_SHIFT
            | symbols.path(put_id, put.stack).kinship(&get_path) << Relation::KINSHIP_SHIFT
            | flag(Relation::SAME_SIDE, is_same_side)
            | flag(Relation::SAME_TAG, put.tag == get.tag)
            | flag(Relation::GET_IS_TAGGED, get.tag != Name::NONE)
    }

    /// The partner of a put at `site`. `None` if no get that it could undo has a reference out.
    pub(super) fn choose_get(&self, object: &mut Object, site: SiteId) -> Option<Key> {
        if let Some(get) = self.likeliest(object, site, Relation::is_preferred) {
            return Some(get);
        }

        // If gets with this tag have run and none is out, this put is one too many.
        let is_tagged = self.symbols.site(site).tag != Name::NONE;
        let relation = |get: Key| self.relation(object, site, get.site());
        let mut gets = object.tallies.iter().filter(|tally| tally.key.is_get());
        if is_tagged && gets.any(|get| relation(get.key).is_preferred(get.key)) {
            return None;
        }
        drop(gets);
        let get = self.likeliest(object, site, |relation, _| {
            !is_tagged || relation.is(Relation::SAME_TAG) || !relation.is(Relation::GET_IS_TAGGED)
        })?;
        // The put takes a get that has another tag or a token, so those no longer prove who holds
        // what. Taking a plain get does no such harm.
        if get.is(Role::TokenGet) || self.symbols.site(get.site()).tag != Name::NONE {
            object.set(Object::MIXED, true);
        }
        Some(get)
    }

    /// Works out the rivals of a put that has run [`CAREFUL_PUTS`] times, unless they are known.
    pub(super) fn find_rivals(&self, object: &mut Object, put: Key) {
        let is_due = |put: &&mut Tally| put.total >= CAREFUL_PUTS && put.rivals() == 0;
        let Some(partner) = object
            .tallies
            .find(put)
            .filter(is_due)
            .map(|put| put.partner())
        else {
            return;
        };
        let rank = |get: Key| {
            let relation = get
                .is_get()
                .then(|| self.relation(object, put.site(), get.site()));
            let relation = relation
                .filter(|relation| relation.is_preferred(get) && relation.is_possible(object));
            relation.map(Relation::rank)
        };
        let rivals =
            rank(partner).and_then(|own| object.tallies.places_of(|get| rank(get) >= Some(own)));
        if let Some((rivals, put)) = rivals.zip(object.tallies.find(put)) {
            put.set_rivals(rivals);
        }
    }

    /// The short cut: the partner that `choose_get` would take, if that is among the put's `rivals`.
    /// `None` leaves the put to the whole search.
    #[inline(never)]
    pub(super) fn likeliest_rival(
        &self,
        object: &Object,
        put: SiteId,
        partner: Key,
        rivals: u32,
    ) -> Option<Key> {
        let mut holders = object.tallies.holders_at(rivals).peekable();
        let mut best = holders.next()?;
        if holders.peek().is_none() {
            return (!is_news_alone(best, partner)).then_some(best.key);
        }
        let rank = |get: &Tally| self.rank_of_rival(object, put, get);
        let mut highest = rank(best);
        for other in holders {
            let rank = rank(other);
            if (rank, other.last) > (highest, best.last) {
                (highest, best) = (rank, other);
            }
        }
        // The whole search also has to see the first put that undoes a get, which shows that the get's
        // callers are balanced.
        (best.total != best.held().into()).then_some(best.key)
    }

    /// Greater is likelier. Of two that are equal, the one that ran last is.
    #[inline(always)]
    fn rank_of_rival(&self, object: &Object, put: SiteId, get: &Tally) -> u32 {
        let relation = self.relation(object, put, get.key.site());
        relation.rank() << 1 | u32::from(get.key == object.last_get)
    }

    /// The likeliest partner among the gets that have references out and that `fits` allows.
    fn likeliest(
        &self,
        object: &mut Object,
        site: SiteId,
        fits: impl Fn(Relation, Key) -> bool,
    ) -> Option<Key> {
        let own = Key::new(site, Role::Put);
        let earlier = object.tallies.find(own).map_or(0, |put| put.total);
        let hint = self.symbols.hint(site);
        let mut best = None;
        let mut candidates = 0u32;
        for tally in object.tallies.holders() {
            let get = tally.key.site();
            let relation = match self.relation(object, site, get) {
                relation if earlier == 0 && get == hint && get != SiteId::NONE => {
                    relation.learned()
                }
                relation => relation,
            };
            if !fits(relation, tally.key) || !relation.is_possible(object) {
                continue;
            }
            let answered = earlier < CAREFUL_PUTS && is_answered(object, tally, own);
            let is_latest = tally.key == object.last_get;
            let rank = (relation.rank(), !answered, is_latest, tally.last);
            if best.is_none_or(|(best, _)| rank > best) {
                best = Some((rank, tally.key));
            }
            candidates = candidates.saturating_add(1);
        }

        let (_, get) = best?;
        if candidates == 1 && object.count != Count::Open && !object.is(Object::PARTIAL) {
            object.tallies.find(get)?.set_sure();
            self.symbols.set_hint(site, get.site());
        }
        Some(get)
    }
}
