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
use crate::engine::base::symbols::{
    Name,
    Site,
    SiteId, //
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

/// Whether the latest get of a site has been followed by its usual put, other than `put`.
fn is_answered(object: &Object, get: &Tally, put: Key) -> bool {
    let mut puts = object.tallies.iter().filter(|it| it.key.is(Role::Put));
    puts.any(|it| it.key != put && it.partner() == get.key && it.last > get.last)
}

impl Ledger {
    /// The get that a put at `site` releases, if any can be meant.
    pub(super) fn choose_get(&self, object: &mut Object, site: SiteId) -> Option<Key> {
        let put = self.symbols.site(site);
        let tag_of = |tally: &Tally| self.symbols.site(tally.key.site()).tag;
        let same_tag = |tally: &Tally| tally.key.is(Role::Get) && tag_of(tally) == put.tag;
        if let Some(get) = self.likeliest(object, site, &put, same_tag) {
            return Some(get);
        }

        // A tag that has been taken, and has nothing out, is being dropped once too often.
        if put.tag != Name::NONE && object.tallies.iter().any(same_tag) {
            return None;
        }
        let fits =
            |it: &Tally| put.tag == Name::NONE || [Name::NONE, put.tag].contains(&tag_of(it));
        let get = self.likeliest(object, site, &put, fits)?;
        // Untagged references have no tag to be short of, so taking one spoils nothing.
        if get.is(Role::TokenGet) || self.symbols.site(get.site()).tag != Name::NONE {
            object.set(Object::MIXED, true);
        }
        Some(get)
    }

    fn likeliest(
        &self,
        object: &mut Object,
        site: SiteId,
        put: &Site,
        fits: impl Fn(&Tally) -> bool,
    ) -> Option<Key> {
        let own = Key::new(site, Role::Put);
        let earlier = object.tallies.find(own).map_or(0, |it| it.total);
        let hint = self.symbols.hint(site);
        let symbols = &self.symbols;
        let candidates = object.tallies.iter().filter(|it| it.held() > 0 && fits(it));
        let has_choice = candidates.clone().nth(1).is_some();
        let path = has_choice.then(|| symbols.path(site, put.stack));
        let mut best = None;
        let mut rivals = 0u32;
        for tally in candidates {
            let (get, place) = (tally.key.site(), symbols.site(tally.key.site()));
            let affinity = match earlier == 0 && get == hint && get != SiteId::NONE {
                true => Affinity::Learned,
                false => affinity(put, &place, get),
            };
            // Where gets can be inline, most puts are for gets that we never saw.
            if object.count == Count::Open && affinity < Affinity::SameModule {
                continue;
            }
            let kinship = path.as_ref().map_or(0, |it| {
                it.kinship(&symbols.path(get, object.stack_of(get, &place)))
            });
            let answered = earlier < CAREFUL_PUTS && is_answered(object, tally, own);
            let rank = (
                affinity,
                kinship,
                !answered,
                tally.key == object.last_get,
                tally.last,
            );
            if best.is_none_or(|(best, _)| rank > best) {
                best = Some((rank, tally.key));
            }
            rivals = rivals.saturating_add(1);
        }

        let (_, get) = best?;
        if rivals == 1 && object.count != Count::Open && !object.is(Object::PARTIAL) {
            object.tallies.find(get)?.set_sure();
            self.symbols.set_hint(site, get.site());
        }
        Some(get)
    }
}
