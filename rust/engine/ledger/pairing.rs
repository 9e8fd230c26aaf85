// SPDX-License-Identifier: GPL-2.0

//! Decides, as it happens, which get a put without a token undoes.
//!
//! A tag settles it. Otherwise this is a first guess, the latest get of the most closely related
//! code and call path. `verdict::credit` corrects it from the totals when somebody asks.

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
        StackId, //
    },
    unwind::hash, //
};

/// How many of a site's first puts on an object are paired with extra care. Later ones are too
/// many to afford it, and have totals that speak for themselves.
const CAREFUL_PUTS: u64 = 8;

/// How likely it is that a put is meant for a get. Later is likelier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Affinity {
    /// A holder from before we looked, for a put that could be anybody's.
    Remote,
    OtherModule,
    /// A holder from before we looked.
    Unknown,
    SameModule,
    SameFunction,
    /// They have been seen to pair on another object.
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

/// How a put stands to a get, for all that their sites say. It takes about a thousand instructions
/// to work out, so it is cached. From the top: their affinity, their kinship, and two flags.
#[derive(Clone, Copy)]
struct Relation(u32);

impl Relation {
    const SAME_TAG: u32 = 1 << 0;
    const GET_IS_TAGGED: u32 = 1 << 1;
    const KINSHIP_SHIFT: u32 = 2;
    const AFFINITY_SHIFT: u32 = 16;

    fn is(self, flag: u32) -> bool {
        self.0 & flag != 0
    }

    /// Greater is likelier.
    fn rank(self) -> u32 {
        self.0 >> Self::KINSHIP_SHIFT
    }

    fn learned(self) -> Self {
        let rest = self.0 & ((1 << Self::AFFINITY_SHIFT) - 1);
        Self((Affinity::Learned as u32) << Self::AFFINITY_SHIFT | rest)
    }

    /// Where gets can be inline, most puts are for gets that we never saw.
    fn is_possible(self, object: &Object) -> bool {
        object.count != Count::Open || self.0 >> Self::AFFINITY_SHIFT >= Affinity::SameModule as u32
    }

    /// Whether `get` is among those that a put looks at first.
    fn is_preferred(self, get: Key) -> bool {
        get.is(Role::Get) && self.is(Self::SAME_TAG)
    }
}

/// Whether the latest get of a site has been followed by its usual put, other than `put`.
fn is_answered(object: &Object, get: &Tally, put: Key) -> bool {
    let mut puts = object.tallies.iter().filter(|it| it.key.is(Role::Put));
    puts.any(|it| it.key != put && it.partner() == get.key && it.last > get.last)
}

impl Ledger {
    #[inline(always)]
    fn relation(&self, object: &Object, put: SiteId, get: SiteId) -> Relation {
        // A birth's stack is the object's, where any other get's is its site's.
        let birth = (get == object.site).then_some(object.stack);
        let birth_word = birth.map_or(1, |it| it.0 as usize);
        let key = hash(0, &[put.0 as usize, get.0 as usize, birth_word]);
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
        let flag = |flag, on| if on { flag } else { 0 };
        (affinity(&put, &get, get_id) as u32) << Relation::AFFINITY_SHIFT
            | symbols.path(put_id, put.stack).kinship(&get_path) << Relation::KINSHIP_SHIFT
            | flag(Relation::SAME_TAG, put.tag == get.tag)
            | flag(Relation::GET_IS_TAGGED, get.tag != Name::NONE)
    }

    /// The get that a put at `site` releases, if any can be meant.
    pub(super) fn choose_get(&self, object: &mut Object, site: SiteId) -> Option<Key> {
        if let Some(get) = self.likeliest(object, site, Relation::is_preferred) {
            return Some(get);
        }

        // A tag that has been taken, and has nothing out, is being dropped once too often.
        let is_tagged = self.symbols.site(site).tag != Name::NONE;
        let relation = |get: Key| self.relation(object, site, get.site());
        let mut gets = object.tallies.iter().filter(|it| it.key.is_get());
        if is_tagged && gets.any(|it| relation(it.key).is_preferred(it.key)) {
            return None;
        }
        drop(gets);
        let get = self.likeliest(object, site, |it, _| {
            !is_tagged || it.is(Relation::SAME_TAG) || !it.is(Relation::GET_IS_TAGGED)
        })?;
        // Untagged references have no tag to be short of, so taking one spoils nothing.
        if get.is(Role::TokenGet) || self.symbols.site(get.site()).tag != Name::NONE {
            object.set(Object::MIXED, true);
        }
        Some(get)
    }

    /// Tells the tally of a put that has become usual which gets `choose_get` could take in place
    /// of its partner. While one of those has a reference out, no other need be looked at.
    pub(super) fn find_rivals(&self, object: &mut Object, put: Key) -> Option<()> {
        let tally = object.tallies.find(put)?;
        let (partner, is_due) = (tally.partner(), tally.total >= CAREFUL_PUTS);
        let is_known = tally.rivals() != 0;
        let rank = |get: Key| {
            let relation = get
                .is_get()
                .then(|| self.relation(object, put.site(), get.site()));
            let relation = relation.filter(|it| it.is_preferred(get) && it.is_possible(object));
            relation.map(Relation::rank)
        };
        let own = (is_due && !is_known).then(|| rank(partner))??;
        let rivals = object.tallies.places_of(|get| rank(get) >= Some(own))?;
        object.tallies.find(put)?.set_rivals(rivals);
        Some(())
    }

    /// The get that `choose_get` would take, if it is among the put's `rivals`.
    #[inline(never)]
    pub(super) fn likeliest_rival(
        &self,
        object: &Object,
        put: SiteId,
        partner: Key,
        rivals: u32,
    ) -> Option<Key> {
        let rank = |get: &Tally| {
            let relation = self.relation(object, put, get.key.site());
            (relation.rank(), get.key == object.last_get, get.last)
        };
        let mut holders = object.tallies.holders_at(rivals);
        let (mut best, mut is_alone) = (holders.next()?, true);
        for other in holders {
            is_alone = false;
            if rank(other) > rank(best) {
                best = other;
            }
        }
        // The search learns from a get's first release, and from the first that is beyond doubt.
        let is_news = match is_alone {
            true => best.key != partner && !best.is_sure(),
            false => best.total == best.held().into(),
        };
        (!is_news).then_some(best.key)
    }

    fn likeliest(
        &self,
        object: &mut Object,
        site: SiteId,
        fits: impl Fn(Relation, Key) -> bool,
    ) -> Option<Key> {
        let own = Key::new(site, Role::Put);
        let earlier = object.tallies.find(own).map_or(0, |it| it.total);
        let hint = self.symbols.hint(site);
        let mut best = None;
        let mut candidates = 0u32;
        for tally in object.tallies.holders() {
            let get = tally.key.site();
            let relation = match self.relation(object, site, get) {
                it if earlier == 0 && get == hint && get != SiteId::NONE => it.learned(),
                it => it,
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
