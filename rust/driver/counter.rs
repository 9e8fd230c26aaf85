// SPDX-License-Identifier: GPL-2.0

//! Named 64-bit per-CPU counters.

use crate::{
    abi,
    glue,
    BUILT, //
};
use kernel::{
    error::to_result,
    prelude::*,
    types::Opaque, //
};

/// A group of `N` counters, from [`counters!`](crate::counters).
///
/// # Invariants
///
/// The group names `N` counters.
pub struct Group<const N: usize>(Opaque<abi::CounterGroup>);

// SAFETY: Only the recorder touches the contents, and it does its own locking.
unsafe impl<const N: usize> Sync for Group<N> {}

impl<const N: usize> Group<N> {
    /// # Safety
    ///
    /// `counters` must be `N` words with one space between them.
    #[doc(hidden)]
    pub const unsafe fn new(name: &'static str, counters: &'static str) -> Self {
        let (name, counters) = if BUILT { (name, counters) } else { ("", "") };
        // INVARIANT: The caller promises it. Without `BUILT`, nothing reads the group.
        Self(Opaque::new(abi::CounterGroup::new(name, counters)))
    }

    /// # Safety
    ///
    /// `id` must be less than `N`.
    #[doc(hidden)]
    pub const unsafe fn counter(&'static self, id: u32) -> Counter {
        // INVARIANT: The caller promises it.
        Counter { group: &self.0, id }
    }

    /// Starts counting. The group goes away when the module unloads, or fails to load. May sleep.
    ///
    /// A second call changes nothing. Gives `EEXIST` if another group has the same name, and
    /// `EINVAL` if this one has an empty name or more than 1024 counters.
    pub fn register(&'static self) -> Result {
        if !BUILT {
            return Ok(());
        }
        // SAFETY: The group is static, so it lasts as long as the module that we name as its owner.
        to_result(unsafe {
            abi::__reftrace_counters_register(self.0.get(), glue::rdma_glue_module())
        })
    }

    /// Reads every counter, in the order declared. May sleep.
    pub fn read_all(&self) -> [u64; N] {
        let mut values = [0; N];
        if BUILT {
            // SAFETY: By the invariant there are `N` counters, and `values` has room for them.
            unsafe { abi::__reftrace_counters_read(self.0.get(), 0, N as u32, values.as_mut_ptr()) }
        }
        values
    }

    /// Prints every counter to the kernel log. May sleep.
    pub fn dump_all(&self) {
        if BUILT {
            // SAFETY: By the invariant there are `N` counters.
            unsafe { abi::__reftrace_counters_dump(self.0.get(), 0, N as u32) }
        }
    }

    /// Starts every counter again from zero. May sleep.
    pub fn reset(&self) {
        if BUILT {
            // SAFETY: The group is valid.
            unsafe { abi::__reftrace_counters_reset(self.0.get()) }
        }
    }
}

/// One counter of a [`Group`]. Nothing is counted before the group is registered.
///
/// # Invariants
///
/// `group` has a counter numbered `id`.
pub struct Counter {
    group: &'static Opaque<abi::CounterGroup>,
    id: u32,
}

// SAFETY: It only passes its group to the recorder, as a shared `Group` does.
unsafe impl Sync for Counter {}

impl Counter {
    /// Adds `amount`, in any context.
    #[inline]
    pub fn add(&self, amount: u64) {
        if BUILT {
            // SAFETY: By the invariant, the group has this counter.
            unsafe { abi::__reftrace_counter_add(self.group.get(), self.id, amount) }
        }
    }

    /// Adds one, in any context.
    #[inline]
    pub fn inc(&self) {
        self.add(1);
    }

    /// The sum over all CPUs, or 0 with `REFTRACE_DISABLE=1`. May sleep.
    #[inline]
    pub fn read(&self) -> u64 {
        let mut value = 0;
        if BUILT {
            // SAFETY: By the invariant the group has this counter, and there is room for one value.
            unsafe { abi::__reftrace_counters_read(self.group.get(), self.id, 1, &mut value) }
        }
        value
    }

    /// Prints the counter to the kernel log. May sleep.
    #[inline]
    pub fn dump(&self) {
        if BUILT {
            // SAFETY: By the invariant, the group has this counter.
            unsafe { abi::__reftrace_counters_dump(self.group.get(), self.id, 1) }
        }
    }
}

/// Declares a static that has a [`Counter`] field for each name, and dereferences to a [`Group`].
///
/// ```ignore
/// reftrace::counters! {
///     static STATS: Stats = "my_ulp" { sends, retries };
/// }
///
/// STATS.register()?;
/// STATS.retries.inc();
/// ```
#[macro_export]
macro_rules! counters {
    (
        $(#[$attribute:meta])*
        $vis:vis static $name:ident: $type:ident = $group:literal {
            $first:ident $(, $rest:ident)* $(,)?
        };
    ) => {
        #[doc = ::core::concat!("The counters of the group `", $group, "`.")]
        #[allow(missing_docs, dead_code)]
        $vis struct $type {
            $vis $first: $crate::Counter,
            $($vis $rest: $crate::Counter,)*
            __group: &'static <Self as ::core::ops::Deref>::Target,
        }

        impl ::core::ops::Deref for $type {
            type Target = $crate::Group<
                { [::core::stringify!($first) $(, ::core::stringify!($rest))*].len() }
            >;

            fn deref(&self) -> &Self::Target {
                self.__group
            }
        }

        $(#[$attribute])*
        $vis static $name: $type = {
            #[allow(non_camel_case_types)]
            enum __Id {
                $first,
                $($rest,)*
            }

            // SAFETY: The length and the words come from the same list of identifiers.
            static __GROUP: <$type as ::core::ops::Deref>::Target = unsafe {
                $crate::Group::new(
                    $group,
                    ::core::concat!(
                        ::core::stringify!($first) $(, " ", ::core::stringify!($rest))*
                    ),
                )
            };

            // SAFETY: So do the ids.
            unsafe {
                $type {
                    $first: __GROUP.counter(__Id::$first as u32),
                    $($rest: __GROUP.counter(__Id::$rest as u32),)*
                    __group: &__GROUP,
                }
            }
        };
    };
}
