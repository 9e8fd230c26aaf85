// SPDX-License-Identifier: GPL-2.0

//! Says whether the guilty function can be told from what the recorder was shown.
//!
//! It shares nothing with the engine. It reads the whole order of events, where the engine keeps
//! only totals, and it tries every explanation.
//!
//! To *explain* the events with a suspect, take away the gets that the suspect would have leaked, or
//! the put that it would have made too many. Then split the functions into *groups* that hand
//! references only to each other. A group has one tag, it never drops a reference that it does not
//! have, and after a leak it ends with none. A function that takes and drops undoes its own gets.
//!
//! An explanation with more groups is simpler, since fewer functions have to know of each other. A
//! program *can be decided* if the guilty function has a simpler explanation than any other has.

use super::program::{Fault, Mark, Program, Subject};

/// A function, and 1 if it takes a reference or -1 if it drops one.
type Step = (usize, i32);

/// A bit for each function.
type Group = usize;

struct Trace {
    steps: Vec<Step>,
    marks: [Mark; Group::BITS as usize],
    /// The functions that take references.
    takers: Group,
    /// The program ran to its end, so no reference is still in use.
    is_whole: bool,
}

fn members(group: Group) -> impl Iterator<Item = usize> + Clone {
    (0..Group::BITS as usize).filter(move |function| group & 1 << function != 0)
}

fn functions(steps: &[Step]) -> Group {
    steps.iter().fold(0, |all, step| all | 1 << step.0)
}

impl Trace {
    /// Leaves out each put that a function makes of its own reference, and the get too.
    fn handed_on(&self, steps: &[Step]) -> Option<Vec<Step>> {
        let mut rest: Vec<Step> = Vec::new();
        for &(function, change) in steps {
            if change < 0 && self.takers & 1 << function != 0 {
                rest.remove(rest.iter().rposition(|step| step.0 == function)?);
            } else {
                rest.push((function, change));
            }
        }
        Some(rest)
    }

    /// How many groups the simplest explanation with this suspect has, if there is any.
    fn simplicity(&self, suspect: usize, fault: Fault) -> Option<u32> {
        let mut steps = self.steps.clone();
        if fault == Fault::ExtraPut {
            steps.remove(steps.iter().position(|step| *step == (suspect, -1))?);
        }
        steps = self.handed_on(&steps)?;
        if let Fault::Leak(leaks) = fault {
            for _ in 0..leaks {
                steps.remove(steps.iter().rposition(|step| *step == (suspect, 1))?);
            }
        }
        // A function with nothing left to explain is a group by itself.
        let mut groups = (functions(&self.steps) & !functions(&steps)).count_ones();
        while let Some(mark) = steps.first().map(|step| self.marks[step.0]) {
            let (same, others): (Vec<_>, _) =
                steps.iter().partition(|step| self.marks[step.0] == mark);
            groups += Groups::of(same, self.is_whole).most_of_all()?;
            steps = others;
        }
        Some(groups)
    }
}

/// A search for the most groups among functions that have one tag. They are numbered from zero.
struct Groups {
    steps: Vec<Step>,
    is_whole: bool,
    takers: Group,
    /// For each set of functions, its gets less its puts, and what `most` has found for it.
    sums: Vec<i32>,
    known: Vec<Option<Option<u32>>>,
}

impl Groups {
    fn of(mut steps: Vec<Step>, is_whole: bool) -> Self {
        let all = functions(&steps);
        let mut own_sums = vec![0; all.count_ones() as usize];
        let mut takers = 0;
        for (function, change) in &mut steps {
            *function = (all & ((1 << *function) - 1)).count_ones() as usize;
            own_sums[*function] += *change;
            takers |= Group::from(*change > 0) << *function;
        }
        let mut sums = vec![0];
        for own in own_sums {
            (0..sums.len()).for_each(|set| sums.push(sums[set] + own));
        }
        let known = vec![None; sums.len()];
        Self {
            steps,
            is_whole,
            takers,
            sums,
            known,
        }
    }

    fn adds_up(&self, set: Group) -> bool {
        self.sums[set] == 0 || (self.sums[set] > 0 && !self.is_whole)
    }

    fn is_never_short(&self, set: Group) -> bool {
        let mut count = 0;
        self.steps
            .iter()
            .filter(|step| set & 1 << step.0 != 0)
            .all(|step| {
                count += step.1;
                count >= 0
            })
    }

    /// The most groups that `set` can be split into. `None` if it is not even one.
    fn most(&mut self, set: Group) -> Option<u32> {
        if let Some(known) = self.known[set] {
            return known;
        }
        let mut most = (self.adds_up(set) && self.is_never_short(set)).then_some(1);
        // Every group needs a function that takes, so there can be no more groups than those.
        let (limit, mut part) = ((set & self.takers).count_ones(), 0);
        let rest = set & (set - 1);
        while most.is_some_and(|most| most < limit) && part != rest {
            // This counts through the subsets of `rest`.
            part = part.wrapping_sub(rest) & rest;
            if self.adds_up(part) && self.adds_up(set ^ part) {
                most = most.max(
                    self.most(part)
                        .and_then(|one| Some(one + self.most(set ^ part)?)),
                );
            }
        }
        self.known[set] = Some(most);
        most
    }

    fn most_of_all(mut self) -> Option<u32> {
        self.most(self.sums.len() - 1)
    }
}

/// `seen` is how many events had happened when the finding was made.
pub fn can_be_decided(program: &Program, seen: usize) -> bool {
    let mut trace = Trace {
        steps: Vec::new(),
        marks: [Mark::Plain; Group::BITS as usize],
        takers: 0,
        is_whole: program.fault != Fault::ExtraPut,
    };
    for path in &program.paths {
        trace.marks[path.function] = path.mark;
        trace.takers |= Group::from(path.is_get) << path.function;
    }
    if trace.marks[program.guilty] == Mark::Token {
        return true;
    }
    let paths = program.events[..seen]
        .iter()
        .map(|event| &program.paths[event.path]);
    let plain = paths.filter(|path| path.mark != Mark::Token);
    trace.steps = plain
        .map(|path| (path.function, if path.is_get { 1 } else { -1 }))
        .collect();

    // One put by a new function, and then a get on the dead object: that is also how it looks when
    // the owner lets go as it should, and the get comes too late.
    let guilty_steps = trace.steps.iter().filter(|step| step.0 == program.guilty);
    let ends_in_get = program.paths[program.events[seen - 1].path].is_get;
    if !trace.is_whole && ends_in_get && guilty_steps.count() == 1 {
        return false;
    }

    // The owner is taken to have dropped the first reference, unless that is the planted leak. This
    // can only add to the programs that the engine has to get right.
    let owner = Group::from(trace.is_whole && program.subject == Subject::Kref);
    let guilty = trace.simplicity(program.guilty, program.fault);
    assert!(guilty.is_some(), "the truth is no explanation: {program:?}");
    let mut others = members(functions(&trace.steps) & !(1 << program.guilty) & !owner);
    others.all(|other| trace.simplicity(other, program.fault) < guilty)
}
