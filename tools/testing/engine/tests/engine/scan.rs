// SPDX-License-Identifier: GPL-2.0

//! The scanner on made-up code. host/test_scanner.py has it read real modules.

use crate::{
    engine::scan::{Code, Helper, Memory, Operation},
    rig::for_seeds,
};

const START: usize = 0x1000;
const HELPERS: [usize; Helper::COUNT] = [0x9000, 0x9100, 0x9200, 0x9300, 0x9400, 0x9500];

/// `lock xadd %eax,0x18(%rdi)`, and `test %eax,%eax`.
const XADD: [u8; 5] = [0xf0, 0x0f, 0xc1, 0x47, 0x18];
const TEST: [u8; 2] = [0x85, 0xc0];

/// Runs `work` on code whose reader panics at any byte outside it.
fn with_code<R>(bytes: &[u8], work: impl FnOnce(&Code<'_>) -> R) -> R {
    work(&Code {
        range: START..START + bytes.len(),
        read: &|address, buffer| {
            buffer.copy_from_slice(&bytes[address - START..][..buffer.len()]);
            true
        },
    })
}

fn scan(bytes: &[u8]) -> Vec<(usize, Operation)> {
    let mut found = Vec::new();
    with_code(bytes, |code| {
        code.scan(&HELPERS, |address, operation| {
            found.push((address - START, operation))
        })
    });
    found
}

/// Adds a call of `target`.
fn calling(code: &[u8], target: usize) -> Vec<u8> {
    let offset = target.wrapping_sub(START + code.len() + 5) as u32;
    [code, &[0xe8], &offset.to_le_bytes()].concat()
}

#[test]
fn an_atomic_instruction_is_a_site_only_if_it_leads_to_the_warning() {
    let checked = [&XADD[..], &TEST].concat();
    let memory = Memory {
        displacement: 0x18,
        base: 7,
        index: Memory::NONE,
        scale: 0,
    };
    let site = Operation::Atomic {
        compares: false,
        len: 5,
        source: 0,
        memory,
    };
    let warning = Operation::Call(Helper::Warn);
    assert_eq!(
        scan(&calling(&checked, HELPERS[0])),
        [(0, site), (7, warning)]
    );

    // Those of an `atomic_t`, with another call or another atomic instruction before some warning.
    assert_eq!(
        scan(&calling(&calling(&checked, 0x8000), HELPERS[0])),
        [(12, warning)]
    );
    assert_eq!(
        scan(&calling(&[&checked[..], &checked].concat(), HELPERS[0])),
        [(7, site), (14, warning)]
    );
}

#[test]
fn a_call_into_the_padding_before_a_helper_counts() {
    assert_eq!(
        scan(&calling(&[], HELPERS[3] - 9)),
        [(0, Operation::Call(Helper::PutAndLock))]
    );
    assert_eq!(scan(&calling(&[], HELPERS[3] - 16)), []);
}

#[test]
fn a_loop_around_a_sleep_gives_the_count_that_it_reads() {
    // The call, `cmpl $1,0x18(%rbx)`, a branch back to the call, and then `mov 0x20(%rbx),%eax`.
    let bytes = [
        &calling(&[], 0x8000)[..],
        &[0x83, 0x7b, 0x18, 0x01, 0x75, 0xf5, 0x8b, 0x43, 0x20],
    ]
    .concat();
    let mut read = Vec::new();
    with_code(&bytes, |code| {
        code.polled(START + 5, |memory, _| {
            read.push((memory.base, memory.displacement))
        })
    });
    assert_eq!(read, [(3, 0x18)]);
}

#[test]
fn malformed_code_is_never_read_out_of_bounds() {
    let pieces: [&[u8]; 8] = [
        &XADD,
        &TEST,
        &[0xf0, 0x41, 0x0f, 0xb1],
        &[0x74],
        &[0xeb],
        &[0xe9],
        &[0x0f, 0x88],
        &[0x66; 15],
    ];
    let mut sites = 0;
    for_seeds(3000, |rng| {
        let mut bytes = Vec::new();
        while rng.u8(..40) != 0 {
            match rng.u8(..6) {
                0 => bytes = calling(&bytes, HELPERS[rng.usize(..2)]),
                1 | 2 => bytes.push(rng.u8(..)),
                _ => bytes.extend(pieces[rng.usize(..pieces.len())]),
            }
        }
        bytes.truncate(bytes.len().saturating_sub(rng.usize(..5)));
        for (offset, operation) in scan(&bytes) {
            assert!(offset < bytes.len());
            assert_eq!(Operation::unpack(operation.pack()), Some(operation));
            sites += usize::from(matches!(operation, Operation::Atomic { .. }));
        }
        let mut anywhere = || START - 8 + rng.usize(..bytes.len() + 16);
        with_code(&bytes, |code| {
            code.polled(anywhere(), |_, _| {});
            code.leads_to(anywhere(), anywhere());
            code.calls(anywhere(), HELPERS[0]);
        });
    });
    assert!(sites > 500, "{sites}");
}
