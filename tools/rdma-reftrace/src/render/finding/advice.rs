// SPDX-License-Identifier: GPL-2.0

//! How sure a finding's blame is, and what to do about the finding.

use super::facts::{function_of, is_child, Facts};
use crate::format::text::shown;
use crate::render::page::capital;
use crate::shared::finding::{Basis, EventKind, Type, When};
use crate::shared::sentence::{article, noun};

const NEWER: &str = "this finding is of a later release than this tool; install a newer \
    rdma-reftrace, or read its lines with `findings --raw`.";

/// The nouns of the last child in the chain and of what that child holds, as `QP` and `CQ`.
fn child_and_parent(facts: &Facts) -> (String, String) {
    let children = facts.chain.iter().filter(|block| is_child(block));
    let mut categories = children.rev().map(|block| block.line.word(1));
    let child = categories.next().unwrap_or("object");
    let parent = categories.next().unwrap_or(facts.finding.category);
    (shown(noun(child)).into(), shown(noun(parent)).into())
}

/// How far the blame can be trusted, in a word or two, and why.
fn certainty(facts: &Facts, kind: Type, basis: Basis) -> (&'static str, String) {
    let (level, reason) = match basis {
        Basis::None => ("nobody is blamed", "The fault is real, but no culprit was seen."),
        // What a miscount names is only where to begin: the code at fault was not seen at all.
        _ if kind == Type::Miscount => (
            "the mismatch is certain, but not its cause",
            "Some code changed the count in a way that was not recorded.",
        ),
        _ if kind == Type::Growth => (
            "likely",
            "Load comes and goes, but here the least count has risen in six windows running. A load \
             that truly keeps rising looks the same.",
        ),
        _ if kind.is_of_a_call() && basis.is_from_pairing() && facts.line("object").get("tracked").is_some() => (
            "likely",
            "That put fits worst with the totals, and with the counts of this type that have ended well.",
        ),
        _ if kind.is_of_a_call() && basis.is_from_pairing() => (
            "likely",
            "The totals add up if that put ran once too often.",
        ),
        Basis::Exact => ("certain", "No other get can be the one without a put."),
        Basis::Totals => ("very likely", "This call path is short of puts, whichever gets the puts of other functions were for."),
        Basis::Order => (
            "likely",
            "Puts in other functions could have been for this get. This is the best fit to the \
             totals and the order of events.",
        ),
        Basis::Rarity => (
            "a guess",
            "The puts cannot be seen, so the call path that ran least often comes first.",
        ),
        Basis::Child => {
            let (child, parent) = child_and_parent(facts);
            let reason = format!("{} {child} holds its {parent}.", capital(article(&child)));
            return ("certain", reason);
        }
        Basis::Maker if facts.when() == Some(When::Close) => {
            ("certain", "Whoever makes one has to release it, and this one was never released.")
        }
        Basis::Maker if facts.when() == Some(When::Unload) => {
            ("certain", "A module has to destroy what it made before it unloads.")
        }
        Basis::Maker => (
            "the fault is certain, but not the culprit",
            "No holder was seen, so only the code that made the object is named.",
        ),
        Basis::Caller => (
            "the fault is certain",
            "This call ran into it, but the mistake may be in one of the earlier events.",
        ),
        Basis::Aftermath => (
            "likely",
            "The module's object is left over, and so is a fault of a count that should have released it.",
        ),
        Basis::Undeleted => ("certain", "A GID entry holds its netdev until the core deletes the entry."),
        Basis::Provider => ("certain", "The call into the adapter's driver was recorded."),
        Basis::Client => ("certain", "The removal is inside that client's remove callback."),
        Basis::Events => (
            "certain",
            "The thread sleeps in the library until every event is acknowledged.",
        ),
    };
    (level, reason.into())
}

pub fn how_sure(facts: &Facts) -> String {
    let (Some(kind), Some(basis)) = (facts.kind, facts.basis) else {
        let basis = shown(facts.head.get("basis").unwrap_or("not given"));
        return format!("not known; the basis of the blame is {basis}.");
    };
    let (level, reason) = certainty(facts, kind, basis);
    let mut text = match facts.head.get("partial") {
        Some("1") if basis != Basis::None => format!(
            "{level} as far as it was recorded, but a holder or its name may have been missed. \
             {reason}"
        ),
        Some("1") => format!("{level}. {reason} A holder or its name may have been missed."),
        _ => format!("{level}. {reason}"),
    };
    text.extend(
        function_of(&facts.head, "runner_up").map(|other| match kind {
            Type::FreedInUse => {
            let (child, parent) = child_and_parent(facts);
            format!(" Either the {child} was kept too long, or {other}() freed the {parent} too early.")
        }
_ if basis == Basis::Aftermath => format!(" Otherwise look at {other}(), which made the object."),
            _ if matches!(basis, Basis::Maker | Basis::Child) => format!(" It had a library make the object, in {other}()."),
            _ if kind.is_of_a_call() => format!(" The call that ran into the fault, in {other}(), came later."),
_ => format!(" The next suspect, {other}(), comes close."),
        }),
    );
    text
}

fn for_events(facts: &Facts) -> String {
    let kind = facts.line("events").get("type");
    let call = match kind.and_then(|name| EventKind::from_name(name.as_bytes())) {
        Some(EventKind::Completion) => " with ibv_ack_cq_events()",
        Some(EventKind::Async) => " with ibv_ack_async_event()",
        Some(EventKind::Cm) => " with rdma_ack_cm_event()",
        None => "",
    };
    format!("acknowledge each event of the object{call} before destroying it.")
}

fn keeper(facts: &Facts) -> String {
    let function = function_of(&facts.head, "blame_function");
    function.map_or("the code above".into(), |function| function + "()")
}

/// For a fault of any type that the blamed holder or maker has caused.
fn for_holder(facts: &Facts, basis: Basis) -> String {
    let keeper = keeper(facts);
    let (child, parent) = child_and_parent(facts);
    let object = shown(noun(facts.finding.category));
    let is_of_process = facts
        .child()
        .is_some_and(|block| block.line.get("pid").is_some());
    match basis {
        Basis::Exact | Basis::Totals | Basis::Order => {
            format!("find the path after {keeper} that skips the put; error paths often do.")
        }
        Basis::Rarity => "check each call site above for a path that skips the put. A site that \
                          always leaks has as many gets as the count."
            .into(),
        Basis::Child if facts.kind == Some(Type::Stuck) && is_of_process => format!(
            "end the process that has the {child} open. That may not be its maker; `why` names it."
        ),
        Basis::Child if matches!(facts.kind, Some(Type::Leak | Type::Growth)) => {
            format!("destroy the {child} first; its {parent} may be left only because of it.")
        }
        Basis::Child => format!("destroy the {child} before its {parent}."),
        Basis::Maker if facts.kind == Some(Type::Busy) => {
            format!("look for code that raises the {object}'s use count and does not lower it.")
        }
        Basis::Maker | Basis::Caller => {
            format!("make sure that every path destroys the {object} that {keeper} made.")
        }
        Basis::Provider => "look for errors of the adapter or its firmware in the kernel log, and \
                            send a snapshot to its vendor."
            .into(),
        Basis::Client => format!("see what {keeper} waits for, in /proc/PID/stack of the task."),
        Basis::Events => for_events(facts),
        Basis::Aftermath => format!("find the path on which {keeper} keeps a reference, or drops one that it does not hold."),
        Basis::Undeleted => "remove the RDMA device, which frees its GID entries, and report this to the maintainers of the RDMA core.".into(),
        Basis::None if facts.head.get("older").is_some() => {
            "begin with the owners of what is still there. To see the holder next time, load the \
             module at boot."
                .into()
        }
        Basis::None if facts.kind == Some(Type::Busy) => {
            format!("destroy whatever was made on the {object} by other means, and try again.")
        }
        Basis::None => "see what the task waits for, in /proc/PID/stack. To record a module's own \
                        gets the next time, name it in the parameter `track`."
            .into(),
    }
}

pub fn what_to_do(facts: &Facts) -> String {
    let (Some(kind), Some(basis)) = (facts.kind, facts.basis) else {
        return NEWER.into();
    };
    match kind {
        Type::OverPut | Type::UseAfterDestroy if basis.is_from_pairing() => {
            format!(
                "find the path on which {} drops a reference that it does not hold.",
                keeper(facts)
            )
        }
        Type::OverPut => {
            "pair each put above with its get, and remove the put that has none.".into()
        }
        Type::UseAfterDestroy => {
            "stop this code before the destroy, or have it hold a reference until it is done."
                .into()
        }
        Type::Miscount => "look for code that changes the count directly, or without the \
                           reftrace wrappers."
            .into(),
        Type::Busy | Type::FreedInUse | Type::Leak | Type::Stuck | Type::Growth => {
            for_holder(facts, basis)
        }
    }
}
