// SPDX-License-Identifier: GPL-2.0

//! A reader follows routes, with no lock, while they are added, forgotten and recycled.

use crate::{
    engine::unwind::{Question, Route, Routes, Unwinder},
    os::{
        platform::{Frame, Step},
        stack::RUNNING,
    },
};
use std::sync::Arc;

const QUESTION: Question = Question(2);

/// A return address whose frame is one word, which is the address in its caller.
const CALLEE: usize = 1 << 24 | size_of::<usize>();

#[repr(align(256))]
struct Stack([usize; 32]);

/// Two stacks that part at their second address.
static STACKS: [Stack; 2] = [
    Stack([2 << 24 | Step::LAST.0 as usize; 32]),
    Stack([3 << 24 | Step::LAST.0 as usize; 32]),
];

fn frame(stack: usize) -> Frame {
    // SAFETY: It is in a static stack, and the models recycle routes only after their reader has ended.
    unsafe { Frame::new(CALLEE, STACKS[stack].0[1..].as_ptr().addr(), 0) }
}

fn walk(stack: usize) -> Route {
    let (from, words) = (frame(stack), STACKS[stack].0.as_ptr_range());
    RUNNING.with_borrow_mut(|running| running.bounds = words.start.addr()..words.end.addr());
    let mut route = Route::new(&from);
    Unwinder::new()
        .unwrap()
        .walk(&from, &mut [0; 2], &mut route);
    route
}

fn find(routes: &Routes, stack: usize) -> Option<u32> {
    routes.find_quickly(QUESTION, &frame(stack))
}

/// The answer for a stack is its number. `write` gets the routes, a way to add one, and the reader.
fn race(write: fn(&Routes, &dyn Fn(usize), loom::thread::JoinHandle<()>)) {
    let walks = [0, 1].map(walk);
    loom::model(move || {
        let routes = Arc::new(Routes::new().unwrap());
        let reader = loom::thread::spawn({
            let routes = routes.clone();
            move || {
                for stack in [1, 0] {
                    assert!(find(&routes, stack).is_none_or(|answer| answer == stack as u32));
                }
            }
        });
        let add = |stack: usize| routes.add(routes.ticket(), QUESTION, &walks[stack], stack as u32);
        write(&routes, &add, reader);
        assert_eq!([0, 1].map(|stack| find(&routes, stack)), [Some(0), Some(1)]);
    });
}

#[test]
fn a_reader_sees_a_whole_route_or_none() {
    race(|_, add, reader| {
        [0, 1].into_iter().for_each(add);
        reader.join().unwrap();
    });
}

#[test]
fn a_reader_is_safe_on_a_route_that_is_forgotten_and_then_recycled() {
    race(|routes, add, reader| {
        add(0);
        routes.forget();
        add(1);
        // SAFETY: It waits for the only reader.
        unsafe { routes.recycle(|| reader.join().unwrap()) };
        [1, 0].into_iter().for_each(add);
    });
}
