// SPDX-License-Identifier: GPL-2.0

//! The words that describe a finding.

use super::named::named_enum;

named_enum! {
    /// What is wrong.
    Type {
        Busy = "busy",
        FreedInUse = "freed-in-use",
        Leak = "leak",
        OverPut = "over-put",
        UseAfterDestroy = "use-after-destroy",
        Miscount = "miscount",
        Stuck = "stuck",
        Growth = "growth",
    }
}

named_enum! {
    /// What a blame rests on. Documentation/blame.rst explains each.
    #[derive(Default)]
    Basis {
        #[default]
        None = "none",
        Exact = "exact",
        Totals = "totals",
        Order = "order",
        Rarity = "rarity",
        Child = "child",
        Maker = "maker",
        Caller = "caller",
        Provider = "provider",
        Client = "client",
        Events = "events",
        Aftermath = "aftermath",
        Undeleted = "undeleted",
    }
}

named_enum! {
    /// The kinds of event that a program has to acknowledge.
    EventKind {
        Completion = "completion",
        Async = "async",
        Cm = "cm",
    }
}

named_enum! {
    /// Which check found a leak.
    When {
        Destroy = "destroy",
        Removal = "removal",
        Unload = "unload",
        Close = "close",
    }
}

named_enum! {
    /// Whether a finding's fault still goes on. A full store drops resolved findings first, then
    /// unknown ones.
    #[derive(Default)]
    Status {
        #[default]
        Resolved = "resolved",
        /// We have lost sight of the finding's object, as when its category is switched off.
        Unknown = "unknown",
        Open = "open",
    }
}
