// SPDX-License-Identifier: GPL-2.0

//! What a finding says in words: its sentence, and its warnings.

use super::{
    fields::Text,
    line::Out, //
};
use crate::{
    engine::{
        cause::Cause,
        finding::{
            Basis,
            Facts,
            Finding,
            Holding, //
        },
        object::{
            Identity,
            Owner, //
        },
        symbols::Name,
        text::Escaped,
        Mask, //
    },
    shared::sentence::{
        Child,
        Object,
        Party,
        Sentence,
        Warning, //
    }, //
};
use core::fmt::{
    Display,
    Formatter,
    Result, //
};

/// A name in a sentence.
#[derive(Clone, Copy)]
enum Word<'a> {
    Symbol(&'a Text<'a>, Name),
    Task(&'a [u8]),
}

impl Display for Word<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Symbol(text, name) => text.name(*name).fmt(f),
            Self::Task(name) => Escaped(name).fmt(f),
        }
    }
}

/// What the sentence needs of the first chain of holders. It is small enough to be copied out of the store.
#[derive(Clone, Copy, Default)]
pub(super) struct ChainEnd {
    /// The last child in the chain, as a [`Child`] with no names yet.
    child: Option<(Identity, u32, bool, bool)>,
    /// How many references the call path at the end of the chain holds.
    references: Option<u64>,
}

impl ChainEnd {
    pub(super) fn of(finding: &Finding) -> Self {
        let mut end = Self::default();
        for holder in finding.chain() {
            match &holder.holding {
                Holding::Child { child, count } => {
                    end.child = Some((
                        child.identity,
                        *count,
                        holder.depth == 0,
                        child.failure.is_some(),
                    ));
                }
                Holding::Site(claim) => end.references = claim.count,
            }
        }
        end
    }
}

impl Text<'_> {
    fn word(&self, name: Name) -> Option<Word<'_>> {
        (name != Name::NONE).then_some(Word::Symbol(self, name))
    }

    fn named(&self, identity: &Identity) -> Object<'static, Word<'_>> {
        Object {
            category: identity.category.name(),
            id: identity.id,
            name: self.word(identity.name),
            dev: self.word(identity.dev),
        }
    }

    fn party<'a>(&'a self, owner: &'a Owner) -> Option<Party<Word<'a>>> {
        Some(match owner {
            Owner::Module(module) => Party {
                name: self.word(*module)?,
                pid: None,
            },
            Owner::Process(process) => Party {
                name: Word::Task(process.comm.text()),
                pid: Some(process.pid),
            },
        })
    }

    /// The same sentence that the tool makes from the finding's lines.
    #[inline(never)]
    pub(super) fn sentence(&self, out: Out<'_>, facts: &Facts, end: &ChainEnd) -> Result {
        let ((kind, when), noticer, owner) =
            (facts.cause.class(), &facts.noticer, &facts.subject.owner);
        let sentence = Sentence {
            kind,
            when,
            basis: facts.blame.basis,
            status: facts.life.status,
            object: self.named(&facts.subject.identity),
            process: self.party(owner).filter(|party| party.pid.is_some()),
            noticer: Some(Party {
                name: Word::Task(noticer.comm.text()),
                pid: Some(match noticer.process {
                    0 => noticer.task.pid(),
                    process => process,
                }),
            }),
            culprit: self.party(&facts.blame.culprit),
            function: self.word(self.symbols.site(facts.blame.keeper).stem),
            child: end
                .child
                .map(|(identity, count, is_direct, has_failed)| Child {
                    object: self.named(&identity),
                    count,
                    is_direct,
                    has_failed,
                }),
            references: end.references,
            events: match facts.cause {
                Cause::Unacknowledged { events, .. } => Some(events),
                _ => None,
            },
            grown_to: facts.cause.rise().map(|rise| rise.count),
            destroyer: self.word(self.symbols.site(self.destroyer(facts)).stem),
        };
        write!(out, "{sentence}")
    }
}

/// The dangers that follow from a fault, and the reason why nobody is blamed for it.
pub(super) fn warnings(facts: &Facts) -> impl Iterator<Item = Warning> {
    let subject = &facts.subject;
    let is_older = facts.cause.is_older();
    let dangles = facts.is_left_by_its_owner() && Mask::VERBS.has(subject.identity.category);
    let why_no_culprit = match facts.cause {
        Cause::Refused(_) if subject.failure.is_some() => Warning::ProviderRefused,
        _ if subject.found && !is_older => Warning::NoCulpritOfOlder,
        _ => Warning::NoCulprit,
    };
    let warnings = [
        dangles.then_some(Warning::DanglingName),
        (facts.blame.basis == Basis::None).then_some(why_no_culprit),
        is_older.then_some(Warning::OlderWait),
    ];
    warnings.into_iter().flatten()
}
