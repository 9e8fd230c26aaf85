// SPDX-License-Identifier: GPL-2.0

//! Soft-RoCE's pool elements. Every packet takes several, so this category is off by default.

use super::{
    device,
    waits,
    Call,
    Glimpse,
    Hook,
    Observer, //
};
use crate::{
    engine::{
        object::{
            Count,
            Identity,
            Owner, //
        },
        shortcuts::{
            Get,
            Put, //
        },
        symbols::{
            SiteId,
            StackId, //
        },
        Birth,
        Category,
        Hold,
        Parent, //
    },
    rdma::{
        functions::*,
        RxeElement, //
    }, //
};

const RXE: &[Category] = &[Category::Rxe];

pub(super) const HOOKS: &[Hook] = &[
    Hook::required(RXE, __rxe_add_to_pool.on_return(added)),
    Hook::required(
        RXE,
        __rxe_cleanup.around_or(cleaning, waits::end_object, |call, it| {
            waits::end_early(call, cleaning(call, it))
        }),
    ),
    Hook::required(
        RXE,
        __rxe_get.on_return(|call, (it,), result| got(call, it.element(result)?)),
    ),
    Hook::required(
        RXE,
        rxe_pool_get_index.on_return(|call, (pool,), it| got(call, pool.element(it)?)),
    ),
    Hook::required(RXE, __rxe_put.on_entry_unless(is_usual_put, put)),
];

/// With no `call`, it was there before we looked.
#[cold]
fn enter(
    observer: &Observer,
    element: &RxeElement,
    refs: i32,
    call: Option<&Call<'_>>,
) -> Option<()> {
    let device = element
        .device()
        .filter(|_| observer.follows(Category::Rxe))?;
    let birth = Birth {
        key: element.key(),
        identity: Identity {
            dev: device::name(observer, device),
            id: Some(element.index()),
            name: observer.recorder.name(element.pool_name(&mut [0; 16])),
            ..Identity::of(Category::Rxe)
        },
        owner: Owner::Module(observer.recorder.name(device.driver())),
        count: Count::Probed,
        initial: refs.max(0) as u32,
        site: call.map_or(SiteId::NONE, Call::site),
        stack: call.map_or(StackId::NONE, Call::stack),
        parents: &[Parent {
            key: device.key(),
            hold: Hold::Member,
        }],
        found: call.is_none(),
        partial: call.is_none(),
        ..Birth::default()
    };
    observer.create(birth).map(drop)
}

fn added(call: &Call<'_>, ((), element): ((), &RxeElement), status: i32) -> Option<()> {
    (status == 0).then(|| enter(call, element, 1, Some(call)))?
}

fn cleaning(call: &Call<'_>, (element,): (&RxeElement,)) -> Option<waits::Ending> {
    let handle = call.recorder.handle(element.key());
    if let Some(handle) = handle {
        call.recorder.set_dying(handle, true);
        call.recorder
            .put_first(element.key(), call.site(), element.refs());
    }
    let subject = Identity::of(Category::Rxe);
    Some(waits::Ending {
        handle,
        wait: waits::begin(call, subject, handle, element.key()),
        is_clients: false,
    })
}

fn got(call: &Call<'_>, element: &RxeElement) -> Option<()> {
    let before = element.refs().wrapping_sub(1);
    if call.record_usual::<Get>(Category::Rxe, (element.key(), before)) {
        return Some(());
    }
    let site = call.reference_site(Category::Rxe)?;
    if !call.recorder.get(element.key(), site, before, None) {
        enter(call, element, before, None)?;
        call.recorder.get(element.key(), site, before, None);
    }
    Some(())
}

#[inline(always)]
fn is_usual_put(call: &Glimpse<'_>, (element,): (&RxeElement,)) -> bool {
    call.record_usual::<Put>(Category::Rxe, (element.key(), element.refs()))
}

fn put(call: &Call<'_>, (element,): (&RxeElement,)) -> Option<()> {
    // That one has been recorded already, since the compiler mostly inlines it.
    let symbols = &call.recorder.symbols;
    let is_cleanups = || symbols.is(symbols.site(call.site()).stem, |it| it == b"__rxe_cleanup");
    let site = call
        .reference_site(Category::Rxe)
        .filter(|_| !is_cleanups())?;
    call.recorder
        .put(element.key(), site, element.refs(), None)
        .then_some(())
}
