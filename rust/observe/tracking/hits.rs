// SPDX-License-Identifier: GPL-2.0

//! What happens when a module runs into one of our traps.

use super::super::Observer;
use crate::{
    engine::{
        cause::Cause,
        families::Standing,
        scan::{
            Code,
            Helper,
            Operation,
            CALL_LEN, //
        },
        symbols::Site,
        tracked::{
            Change,
            Hit, //
        },
        Category, //
    },
    os::{
        memory,
        platform::Frame,
        trap::{
            self,
            Trapped, //
        }, //
    }, //
};

/// The registers of a function's first two arguments, by their numbers in the instruction set.
const FIRST_ARGUMENT: u8 = 7;
const SECOND_ARGUMENT: u8 = 6;

/// `REFCOUNT_SUB_UAF`. It and the next reason for a warning are those of puts, and the earlier ones of gets.
const FIRST_OF_PUTS: u32 = 3;

/// After a warning, the kernel keeps a count at about this value, and warns at each further change.
const SATURATED: i32 = i32::MIN / 2;
const SATURATED_DRIFT: u32 = 1 << 20;

fn peek(count: usize) -> Option<i32> {
    memory::peek(count).map(i32::from_ne_bytes)
}

impl Observer {
    /// Works in a trap, where interrupts are off.
    pub(crate) fn trapped(&self, trapped: Trapped<'_>) -> Option<()> {
        let (facts, frame) = (trapped.facts, trapped.frame);
        match Operation::unpack(facts.operation)? {
            Operation::Atomic {
                compares,
                len,
                source,
                memory,
            } => {
                let next = facts.address.wrapping_add(len.into());
                let count = memory.address(next, |number| trapped.register(number));
                self.follow_count(facts.point, count, frame, || {
                    // SAFETY: All four are what the scanner has decoded at this address.
                    let (before, after) = unsafe { trapped.perform(count, source, len, compares) }?;
                    Some(Change { before, after })
                })
            }
            Operation::Call(Helper::Warn) => {
                let is_put = trapped.register(SECOND_ARGUMENT) as u32 >= FIRST_OF_PUTS;
                let cause = if is_put {
                    Cause::OverPut
                } else {
                    Cause::UseAfterDestroy
                };
                let caller = self.warned(&trapped)?;
                self.warning(trapped.register(FIRST_ARGUMENT), cause, &caller)
            }
            Operation::Call(helper) => {
                self.helper_called(helper, facts.point, trapped.register(FIRST_ARGUMENT), frame)
            }
        }
    }

    /// The frame of the code that has called for a warning, if that is in the RDMA stack or uses it.
    #[cold]
    fn warned(&self, trapped: &Trapped<'_>) -> Option<Frame> {
        let (recorder, [warning, ..]) = (self.recorder, trap::refcount_helpers());
        if trapped.facts.address != warning {
            return Some(*trapped.frame);
        }
        let caller = trapped.caller()?;
        let code = Code {
            range: caller.ip.wrapping_sub(CALL_LEN)..caller.ip,
            read: &memory::peek_into,
        };
        let site = code
            .calls(code.range.start, warning)
            .then(|| recorder.symbols.site(recorder.site_at(caller.ip)))?;
        (site.is(Site::CORE) || recorder.users.is_user(site.module)).then_some(caller)
    }

    #[inline(always)]
    fn follow_count(
        &self,
        point: u32,
        key: usize,
        frame: &Frame,
        perform: impl FnOnce() -> Option<Change>,
    ) -> Option<()> {
        let (recorder, families) = (self.recorder, &self.recorder.families);
        let Some(path) = recorder.hooked_path(Category::Driver, frame) else {
            return families
                .root(point)
                .map(|(_, root)| families.drop_family(root, Standing::Wrapped));
        };
        // Only a device's count comes back. Its puts are calls into the core, which a hook sees.
        let change = recorder.follow(&Hit { point, key, path }, perform)?;
        if change.after > change.before && recorder.coverage.shown.has(Category::Device) {
            recorder.get(
                key,
                recorder.hooked_path(Category::Device, frame)?,
                change.before,
                None,
            );
        }
        Some(())
    }

    /// The kernel's function makes the change a moment later. If another CPU comes between, the life is dropped
    /// as a mismatch.
    #[inline(never)]
    fn helper_called(&self, helper: Helper, point: u32, key: usize, frame: &Frame) -> Option<()> {
        let before = peek(key)?;
        let is_put = match helper {
            Helper::PutIfLast => before == 1,
            Helper::PutUnlessLast => before != 1,
            _ => true,
        };
        let after = before.wrapping_sub(is_put.into());
        self.follow_count(point, key, frame, || Some(Change { before, after }));
        // Such a function warns by itself, where we have no trap.
        (is_put && before == 0).then(|| self.warning(key, Cause::OverPut, frame))?
    }

    #[cold]
    #[inline(never)]
    fn warning(&self, key: usize, cause: Cause, frame: &Frame) -> Option<()> {
        let (recorder, is_news) = (
            self.recorder,
            peek(key)?.abs_diff(SATURATED) > SATURATED_DRIFT,
        );
        is_news.then(|| {
            let path =
                recorder.with_stack(recorder.site_at(frame.ip), recorder.caller_stack(frame));
            recorder.checks().refcount_warning(key, cause, path);
        })
    }
}
