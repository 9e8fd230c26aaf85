// SPDX-License-Identifier: GPL-2.0

//! Registers at a probe, as typed values.

pub(crate) type Registers = [usize; crate::bindings::RR_ARGUMENTS as usize];

/// The type of an argument or a result.
pub(crate) trait Value {
    type Ref<'a>;

    /// `None` makes the handler be skipped.
    ///
    /// # Safety
    ///
    /// `word` is a value of this type. If it is a pointer, it is null, an error, or valid for `'a`.
    unsafe fn from_word<'a>(word: usize) -> Option<Self::Ref<'a>>;
}

macro_rules! plain_values {
    ($($type:ty => $convert:expr,)+) => {$(
        impl Value for $type {
            type Ref<'a> = Self;

            #[inline(always)]
            unsafe fn from_word<'a>(word: usize) -> Option<Self::Ref<'a>> {
                Some($convert(word))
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

/// A pointer that the handler wants to hear of even when it is null or an error.
impl<T: Value> Value for Option<T> {
    type Ref<'a> = Option<T::Ref<'a>>;

    #[inline(always)]
    unsafe fn from_word<'a>(word: usize) -> Option<Self::Ref<'a>> {
        // SAFETY: The caller promises this.
        Some(unsafe { T::from_word(word) })
    }
}

/// The types of a function's first arguments.
pub(crate) trait Arguments {
    type Refs<'a>;

    /// # Safety
    ///
    /// As for [`Value::from_word`], for each.
    unsafe fn from_registers<'a>(registers: &Registers) -> Option<Self::Refs<'a>>;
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
        }
    )+};
}

argument_lists! { () (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) }
