// SPDX-License-Identifier: GPL-2.0

//! A growing list on the platform's allocator.

use super::{
    Array,
    NoMemory, //
};

/// The items come first, in the order in which they were pushed, and then the free places.
pub(crate) struct List<T>(Option<Array<Option<T>>>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> List<T> {
    fn places(&mut self) -> &mut [Option<T>] {
        self.0.as_deref_mut().unwrap_or(&mut [])
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        let places = self.0.as_deref().unwrap_or(&[]);
        places.iter().map_while(Option::as_ref)
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.places().iter_mut().map_while(Option::as_mut)
    }

    /// May sleep. If it fails, the list is as it was.
    pub(crate) fn push(&mut self, item: T) -> Result<(), NoMemory> {
        let len = self.iter().count();
        if len == self.places().len() {
            let mut old = self.places().iter_mut();
            let room = len.saturating_mul(2).max(8);
            self.0 = Some(Array::new(room, || old.next()?.take())?);
        }
        *self.places().get_mut(len).ok_or(NoMemory)? = Some(item);
        Ok(())
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        let (places, mut kept) = (self.places(), 0);
        for index in 0..places.len() {
            let item = places.get_mut(index).and_then(Option::take).filter(&keep);
            if let Some(place) = places.get_mut(kept).filter(|_| item.is_some()) {
                *place = item;
                kept = kept.saturating_add(1);
            }
        }
    }
}
