// SPDX-License-Identifier: GPL-2.0

//! Registers at a probe, as typed values.

pub(crate) type Registers = [usize; super::bindings::RR_ARGUMENTS as usize];

/// Whether a register holds what a signature says that it does. The worst comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Check {
    Fail,
    /// This call proves nothing, as when a pointer is null. Its handler is not run.
    Unsure,
    /// The handler can run, but something is left to check at the next call.
    Again,
    Pass,
}

impl From<bool> for Check {
    fn from(passed: bool) -> Self {
        match passed {
            true => Self::Pass,
            false => Self::Fail,
        }
    }
}

/// The type of an argument or a result.
pub(crate) trait Value {
    type Ref<'a>;

    /// `None` makes the handler be skipped.
    ///
    /// # Safety
    ///
    /// `word` is a value of this type. If it is a pointer, it is null, an error, or valid for `'a`.
    unsafe fn from_word<'a>(word: usize) -> Option<Self::Ref<'a>>;

    /// Looks at `word`, which may be anything at all, in a way that cannot fault.
    fn check(word: usize) -> Check;
}

macro_rules! plain_values {
    ($($type:ty => $convert:expr,)+) => {$(
        impl Value for $type {
            type Ref<'a> = Self;

            #[inline(always)]
            unsafe fn from_word<'a>(word: usize) -> Option<Self::Ref<'a>> {
                Some($convert(word))
            }

            /// Any word is one.
            fn check(_: usize) -> Check {
                Check::Pass
            }
        }
    )+};
}

plain_values! {
    () => |_| (),
    usize => |word| word,
    u32 => |word| word as u32,
    i32 => |word| word as i32,
}

/// A result that is zero or an error number.
pub(crate) enum Status {}

impl Value for Status {
    type Ref<'a> = i32;

    #[inline(always)]
    unsafe fn from_word<'a>(word: usize) -> Option<Self::Ref<'a>> {
        Some(word as i32)
    }

    fn check(word: usize) -> Check {
        (-4095..=0).contains(&(word as i32)).into()
    }
}

/// The types of a function's first arguments.
pub(crate) trait Arguments {
    type Refs<'a>;

    /// # Safety
    ///
    /// As for [`Value::from_word`], for each.
    unsafe fn from_registers<'a>(registers: &Registers) -> Option<Self::Refs<'a>>;

    fn check(registers: &Registers) -> Check;

    /// Copies only those registers that hold these arguments.
    fn keep(registers: &Registers) -> Registers;
}

macro_rules! argument_lists {
    ($(($($type:ident $index:literal),*))+) => {$(
        impl<$($type: Value),*> Arguments for ($($type,)*) {
            type Refs<'a> = ($($type::Ref<'a>,)*);

            #[inline(always)]
            unsafe fn from_registers<'a>(_registers: &Registers) -> Option<Self::Refs<'a>> {
                Some(($({
                    // SAFETY: The caller promises this.
                    unsafe { $type::from_word(_registers[$index]) }?
                },)*))
            }

            fn check(_registers: &Registers) -> Check {
                Check::Pass $(.min($type::check(_registers[$index])))*
            }

            #[inline(always)]
            fn keep(_registers: &Registers) -> Registers {
                let mut _kept = Registers::default();
                $(_kept[$index] = _registers[$index];)*
                _kept
            }
        }
    )+};
}

argument_lists! { () (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) }
