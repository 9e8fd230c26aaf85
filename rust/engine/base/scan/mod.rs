// SPDX-License-Identifier: GPL-2.0

//! Finds the `refcount_t` operations in x86-64 code that has been loaded. It needs no symbols, no
//! relocations and no debug information.
//!
//! `refcount_inc()` and its like are inline code, but each compiles to one atomic instruction, followed by
//! a check that calls `refcount_warn_saturate()` if the old value was wrong:
//!
//! ```text
//!     lock xadd %eax,0x18(%rdi)
//!     test      %eax,%eax
//!     je        1f
//!     ...
//! 1:  call      refcount_warn_saturate
//! ```
//!
//! So an atomic instruction is such an operation if that call can be reached from it in a few steps, past
//! no other call and no other atomic instruction. No operation on an `atomic_t` leads there.

mod instruction;

use super::named::named_enum;
use core::ops::Range;
use instruction::{
    decode,
    Action,
    LONGEST, //
};

pub(crate) use instruction::Memory;

/// How many instructions and branches may lie between an operation and its warning.
const TO_WARNING: Reach = Reach {
    steps: 32,
    branches: 5,
};

/// The same between a put, or the test of a loop that waits, and the call that sleeps.
const TO_SLEEP: Reach = Reach {
    steps: 48,
    branches: 5,
};

/// The length of a direct call.
pub(crate) const CALL_LEN: usize = 5;

/// A kernel that tracks the depth of calls has them lead into the padding before their function.
fn leads_into(target: usize, function: usize) -> bool {
    function.wrapping_sub(target) < 16
}

named_enum! {
    /// The kernel's functions for a `refcount_t` that are not inline. Each takes the count first.
    Helper {
        Warn = "refcount_warn_saturate",
        PutIfLast = "refcount_dec_if_one",
        PutUnlessLast = "refcount_dec_not_one",
        PutAndLock = "refcount_dec_and_lock",
        PutAndLockIrq = "refcount_dec_and_lock_irqsave",
        PutAndMutex = "refcount_dec_and_mutex_lock",
    }
}

/// What the instruction at a site does to a count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    /// An `xadd`, or a `cmpxchg` if it `compares`, which is `len` bytes long. `source` is its register.
    Atomic {
        compares: bool,
        len: u8,
        source: u8,
        memory: Memory,
    },
    /// A call of a helper, or a jump to one.
    Call(Helper),
}

impl Operation {
    /// The operation as one word, which a probe can carry.
    pub(crate) fn pack(self) -> u64 {
        match self {
            Self::Call(helper) => helper as u64,
            Self::Atomic {
                compares,
                len,
                source,
                memory,
            } => {
                let (first, second) = (len << 4 | u8::from(compares), source << 4 | memory.scale);
                let low = u32::from_le_bytes([first, second, memory.base, memory.index]);
                u64::from(memory.displacement as u32) << 32 | u64::from(low)
            }
        }
    }

    #[inline(always)]
    pub(crate) fn unpack(word: u64) -> Option<Self> {
        let [first, second, base, index] = (word as u32).to_le_bytes();
        let memory = Memory {
            displacement: (word >> 32) as i32,
            base,
            index,
            scale: second & 3,
        };
        match first >> 4 {
            0 => Helper::from_number(first.into()).map(Self::Call),
            len => Some(Self::Atomic {
                compares: first & 1 != 0,
                len,
                source: second >> 4,
                memory,
            }),
        }
    }
}

/// How far a search may still go along one path.
#[derive(Clone, Copy)]
struct Reach {
    steps: u8,
    branches: u8,
}

/// An instruction that a search has come to.
#[derive(Clone, Copy)]
struct Step {
    action: Action,
    address: usize,
    /// The address of the instruction after it.
    next: usize,
}

impl Step {
    /// Where a call, a jump or a branch leads.
    fn target(&self) -> Option<usize> {
        match self.action {
            Action::Jump(offset) | Action::Branch(offset) | Action::Call(offset) => {
                Some(self.next.wrapping_add_signed(offset as isize))
            }
            _ => None,
        }
    }
}

/// A stretch of code.
pub(crate) struct Code<'a> {
    pub(crate) range: Range<usize>,
    /// Fills a buffer from an address, or returns false. It is asked only for bytes within `range`.
    pub(crate) read: &'a dyn Fn(usize, &mut [u8]) -> bool,
}

impl Code<'_> {
    /// As many of the bytes from `address` on as are in the range, and fit in `buffer`.
    fn bytes<'b>(&self, address: usize, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        let len = buffer.len().min(self.range.end.saturating_sub(address));
        let bytes = buffer.get_mut(..len)?;
        (self.range.contains(&address) && (self.read)(address, bytes)).then_some(bytes)
    }

    fn step(&self, address: usize) -> Option<Step> {
        let (action, len) = decode(self.bytes(address, &mut [0; LONGEST])?)?;
        Some(Step {
            action,
            address,
            next: address.wrapping_add(len),
        })
    }

    /// Follows each path from `address`. `visit` returns whether to go on past an instruction.
    fn follow(&self, mut address: usize, mut reach: Reach, visit: &mut dyn FnMut(&Step) -> bool) {
        while let Some(steps) = reach.steps.checked_sub(1) {
            let Some(step) = self.step(address).filter(|step| visit(step)) else {
                return;
            };
            (reach.steps, address) = (steps, step.next);
            match (step.action, step.target()) {
                (Action::Jump(_), Some(target)) => address = target,
                (Action::Branch(_), Some(target)) => {
                    let Some(branches) = reach.branches.checked_sub(1) else {
                        return;
                    };
                    reach.branches = branches;
                    self.follow(target, reach, visit);
                }
                _ => {}
            }
        }
    }

    /// Gives `found` each address outside this code that the operation at `site` leads to first, with the
    /// address of the instruction that names it. Such an address is the warning's, or that of a function
    /// which frees the object.
    pub(crate) fn sequels(&self, site: usize, mut found: impl FnMut(usize, usize)) {
        let Some(operation) = self.step(site) else {
            return;
        };
        self.follow(operation.next, TO_WARNING, &mut |step| {
            let named = match step.action {
                Action::Constant(constant) => Some(constant as usize),
                _ => step.target(),
            };
            if let Some(named) = named.filter(|named| !self.range.contains(named)) {
                found(named, step.address);
            }
            !matches!(step.action, Action::Call(_) | Action::Atomic { .. })
        });
    }

    fn operation(&self, address: usize, helpers: &[usize; Helper::COUNT]) -> Option<Operation> {
        let step = self.step(address)?;
        let helper = |target: usize| {
            Helper::from_number(helpers.iter().position(|each| leads_into(target, *each))?)
        };
        match step.action {
            Action::Call(_) | Action::Jump(_) => helper(step.target()?).map(Operation::Call),
            Action::Atomic {
                compares,
                source,
                memory,
            } => {
                let mut warns = false;
                self.sequels(address, |sequel, _| {
                    warns |= helper(sequel) == Some(Helper::Warn)
                });
                warns.then_some(Operation::Atomic {
                    compares,
                    len: step.next.wrapping_sub(address) as u8,
                    source,
                    memory,
                })
            }
            _ => None,
        }
    }

    /// Whether the instruction at `address` is a call of `function`. A jump to it is not.
    pub(crate) fn calls(&self, address: usize, function: usize) -> bool {
        let call = self
            .step(address)
            .filter(|step| matches!(step.action, Action::Call(_)));
        call.and_then(|call| call.target())
            .is_some_and(|target| leads_into(target, function))
    }

    /// Gives `found` each operation and its address. `helpers` has the address of each [`Helper`].
    ///
    /// It tries every byte, so the caller has yet to check that an instruction starts at each address.
    pub(crate) fn scan(
        &self,
        helpers: &[usize; Helper::COUNT],
        mut found: impl FnMut(usize, Operation),
    ) {
        const CHUNK: usize = 256;
        for start in self.range.clone().step_by(CHUNK) {
            let buffer = &mut [0; CHUNK];
            let bytes = (start..self.range.end).zip(self.bytes(start, buffer).unwrap_or(&[]));
            for (address, _) in bytes.filter(|(_, byte)| matches!(byte, 0xf0 | 0x3e | 0xe8 | 0xe9))
            {
                if let Some(operation) = self.operation(address, helpers) {
                    found(address, operation);
                }
            }
        }
    }

    /// Whether a short path leads from the instruction at `from` to the call that returns to `resume`, past no
    /// other atomic instruction.
    pub(crate) fn leads_to(&self, from: usize, resume: usize) -> bool {
        let mut does = false;
        self.follow(from, TO_SLEEP, &mut |step| {
            does |= step.next == resume && matches!(step.action, Action::Call(_));
            !does && (step.address == from || !matches!(step.action, Action::Atomic { .. }))
        });
        does
    }

    /// A task sleeps in the call that returns to `resume`. If that call is in a loop, as that of
    /// `wait_event()` is, this gives `found` each 32-bit operand that the loop reads. The address of the
    /// next instruction comes with each.
    pub(crate) fn polled(&self, resume: usize, mut found: impl FnMut(Memory, usize)) {
        self.follow(resume, TO_SLEEP, &mut |step| {
            match step.action {
                Action::Read(memory) if self.leads_to(step.next, resume) => {
                    found(memory, step.next)
                }
                _ => {}
            }
            step.next != resume && !matches!(step.action, Action::Atomic { .. })
        });
    }
}
