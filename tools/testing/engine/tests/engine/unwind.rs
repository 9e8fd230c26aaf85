// SPDX-License-Identifier: GPL-2.0

//! The cached walk stays within its stack, whatever that holds.

use crate::{
    engine::unwind::{hash, Unwinder},
    os::{
        platform::{Frame, Step},
        STACK, STEPS,
    },
    rig::for_seeds,
};

const WORD: usize = size_of::<usize>();

/// Walks a stack of these words, from a frame that returns to `ip`.
fn walk(unwinder: &Unwinder, ip: usize, fp: usize, stack: &[usize]) -> Vec<usize> {
    let sp = stack.as_ptr() as usize;
    STACK.set((sp, sp + size_of_val(stack)));
    let from = Frame { ip, sp, fp };
    let found = unwinder.walk(&from, &mut [0; 8]).to_vec();
    for depth in 1..=8 {
        if let Some(quick) = unwinder.hash(7, &from, depth) {
            let plain = hash(7, unwinder.walk(&from, &mut [0; 8][..depth]));
            assert_eq!(quick, plain, "the hash is of another walk");
        }
    }
    STACK.set((0, 0));
    found
}

#[test]
fn the_unwinder_is_asked_once_about_each_address_until_code_changes() {
    let (unwinder, last) = (Unwinder::new().unwrap(), 0x3000 | Step::LAST.0 as usize);
    let stack = [7, 0x2018, 7, 7, last, 0x4008];
    for asked in [3, 3] {
        assert_eq!(walk(&unwinder, 0x1010, 0, &stack), [0x1010, 0x2018, last]);
        assert_eq!(STEPS.get(), asked);
    }
    unwinder.forget();
    walk(&unwinder, 0x1010, 0, &stack);
    assert_eq!(STEPS.get(), 6);
}

#[test]
fn a_frame_pointer_is_not_believed_beyond_a_frame_that_may_have_changed_it() {
    let (linked, last) = (
        0x2000 | Step::LINKED.0 as usize,
        0x3000 | Step::LAST.0 as usize,
    );
    let (unwinder, stack) = (Unwinder::new().unwrap(), [linked, 7, 7, last]);
    let fp = stack[2..].as_ptr() as usize;
    assert_eq!(walk(&unwinder, linked, fp, &stack), [linked, last]);
    assert!(!walk(&unwinder, 0x1008, fp, &stack).contains(&last));
}

#[test]
fn a_stack_of_nonsense_is_never_left() {
    const OUTSIDE: usize = 0xbad08;
    let (unwinder, mut longest) = (Unwinder::new().unwrap(), 0);
    for_seeds(2000, |rng| {
        let mut memory = [OUTSIDE; 64];
        let start = memory.as_ptr() as usize;
        let mut word = || match rng.usize(..3) {
            0 => 0x1000 | Step::LINKED.0 as usize,
            1 => 0x1000 | rng.usize(1..12) * WORD,
            _ => start + rng.usize(..64) * WORD + rng.usize(..9) / 8,
        };
        memory[16..32].fill_with(&mut word);
        let found = walk(&unwinder, word(), word(), &memory[16..32]);
        assert!(!found.contains(&OUTSIDE), "{found:x?}");
        longest = longest.max(found.len());
    });
    assert!(longest > 3);
}
