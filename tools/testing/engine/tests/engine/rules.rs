// SPDX-License-Identifier: GPL-2.0

//! For each rule of blame, and each term of its score, a story that is blamed wrongly without it.
//!
//! A story is a list of steps, each with how often it is repeated. `+take<probe` is a get in `take`, which
//! `probe` called, and `-drop<probe` is a put. `other:` before a function puts it in another module, and
//! `:` in the kernel itself.

use crate::{
    engine::{
        finding::{Basis, Type},
        object::Count,
        symbols::{Site, SiteId},
        Birth, Category, Ending, Token,
    },
    rig::{once, Rig},
};

const KEY: usize = 1;

struct Story {
    rig: Rig,
    count: i32,
    ends_at_zero: bool,
}

impl Story {
    fn of(category: Category, count: Count, maker: Option<&str>) -> Self {
        let (rig, initial) = (Rig::new(), maker.is_some());
        let story = Self {
            rig,
            count: initial.into(),
            ends_at_zero: initial,
        };
        let mut birth = Birth {
            count,
            initial: initial.into(),
            ..story.rig.birth(KEY, category)
        };
        if let Some(path) = maker.map(|maker| story.path(maker)) {
            birth.site = story.rig.symbols.plain(path);
            birth.stack = story.rig.symbols.site(path).stack;
        }
        story.rig.create(birth).unwrap();
        story
    }

    /// A driver's count that starts at zero.
    fn atomic() -> Self {
        Self::of(Category::Driver, Count::Atomic, None)
    }

    /// A driver's count whose first reference is taken by `maker`.
    fn kref(maker: &str) -> Self {
        Self::of(Category::Driver, Count::Refcount, Some(maker))
    }

    /// A count that has inline gets, which are not seen.
    fn device() -> Self {
        Self {
            count: 1000,
            ..Self::of(Category::Device, Count::Open, None)
        }
    }

    fn path(&self, path: &str) -> SiteId {
        let frame = |name: &str| {
            let (module, function) = name.split_once(':').unwrap_or(("ulp", name));
            self.rig.site(&Site {
                module: self.rig.name(module.as_bytes()),
                function: self.rig.name(function.as_bytes()),
                size: 1,
                flags: if module == "core" { Site::CORE } else { 0 },
                ..Site::default()
            })
        };
        let frames = Vec::from_iter(path.split('<').map(frame));
        self.rig.with_stack(frames[0], self.rig.stack(&frames))
    }

    fn then(mut self, times: usize, steps: &str) -> Self {
        for step in steps
            .split(' ')
            .cycle()
            .take(times * steps.split(' ').count())
        {
            let (site, is_get) = (self.path(&step[1..]), step.starts_with('+'));
            assert!(match is_get {
                true => self.rig.get(KEY, site, self.count, None),
                false => self.rig.put(KEY, site, self.count, None),
            });
            self.count += if is_get { 1 } else { -1 };
            if self.count == 0 && self.ends_at_zero {
                self.rig.checks().end(KEY, site, 0, Ending::Zero);
            }
        }
        self
    }

    /// The functions that hold the object, likeliest culprit first.
    fn holders(&self) -> String {
        let claims = self.rig.claims().into_iter();
        let claims =
            claims.map(|claim| format!("{}={}", self.rig.function(claim.keeper), claim.unpaired));
        Vec::from_iter(claims).join(" ")
    }

    fn basis(&self) -> Basis {
        self.rig.claims()[0].basis
    }

    /// The type, the blamed function and the basis of the only finding.
    fn verdict(&self) -> (Type, String, Basis) {
        let [finding] = &self.rig.findings()[..] else {
            panic!("there is not exactly one finding");
        };
        let blame = finding.facts.blame;
        (
            finding.facts.kind(),
            self.rig.function(blame.keeper),
            blame.basis,
        )
    }
}

#[test]
fn same_function_proves_a_leak() {
    let story = Story::atomic()
        .then(5, "+send -send")
        .then(2, "+probe -probe")
        .then(1, "+probe");
    assert_eq!(
        (story.holders(), story.basis()),
        ("probe=1".into(), Basis::Totals)
    );
}

#[test]
fn same_function_takes_its_own_get_before_one_in_a_function_that_it_calls() {
    // `run` is under way again, so its puts add up with the leaks and not with its own gets.
    let story = Story::atomic().then(6, "+run +take<keep<run -run");
    assert_eq!(story.then(1, "+run").holders(), "take=6 run=1");
}

#[test]
fn same_function_may_call_another_for_its_get() {
    let story = Story::atomic().then(5, "+find<send -send");
    let story = story.then(2, "+find<probe -probe").then(1, "+find<probe");
    assert_eq!(
        (story.holders(), story.basis()),
        ("probe=1".into(), Basis::Totals)
    );
}

#[test]
fn helpers_lead_to_the_function_even_if_a_worker_takes_its_gets() {
    // `complete` always takes the get of `probe`, which leaves the put of `probe` with that of `submit`.
    let story = Story::atomic().then(8, "+take<submit +take<probe -drop<complete -drop<probe");
    let story = story.then(
        1,
        "+take<submit +take<probe -drop<complete -drop<probe +take<probe",
    );
    let story = story.then(1, "+take<submit -drop<complete");
    assert_eq!(
        (story.holders(), story.basis()),
        ("probe=1".into(), Basis::Order)
    );
}

#[test]
fn a_put_in_another_function_leaves_the_totals_no_proof() {
    // The same events come about if `submit` leaks, and `probe` hands its last reference to `complete`.
    let story = Story::atomic()
        .then(5, "+submit -complete +probe -probe")
        .then(1, "+probe");
    assert_eq!(
        (story.holders(), story.basis()),
        ("probe=1".into(), Basis::Order)
    );
    let story = story.then(5, "+probe");
    assert_eq!(
        (story.holders(), story.basis()),
        ("probe=6".into(), Basis::Totals)
    );
}

#[test]
fn the_cores_own_puts_do_not_spoil_a_proof_about_a_client() {
    let story = Story::device().then(1, "+configure -core:disable");
    assert_eq!(
        (story.holders(), story.basis()),
        ("configure=1".into(), Basis::Totals)
    );
}

#[test]
fn a_gap_in_the_recording_leaves_the_totals_no_proof() {
    let story = Story::atomic().then(1, "+send -send +probe");
    story.rig.lose_track(KEY, crate::engine::Reason::SitePool);
    assert_eq!(
        (story.holders(), story.basis()),
        ("probe=1".into(), Basis::Order)
    );
}

#[test]
fn owner_drops_the_first_reference() {
    let story = Story::kref("add").then(1, "+probe -remove");
    assert_eq!(story.holders(), "probe=1");
}

#[test]
fn owner_comes_after_the_last_get() {
    let story = Story::kref("add").then(1, "+open -close +send -send");
    assert_eq!(story.holders(), "add=1");
}

#[test]
fn owner_is_no_client() {
    let story = Story::kref("add").then(1, "+other:open -other:close");
    assert_eq!(story.holders(), "add=1");
}

#[test]
fn owner_puts_through_a_shared_helper_only_at_the_end() {
    let story = Story::kref("add").then(1, "+send -drop<send +open -drop<close");
    assert_eq!(story.holders(), "add=1");
    story
        .rig
        .checks()
        .end(KEY, story.path("free"), 1, Ending::Destroy);
    assert_eq!(story.verdict(), (Type::Leak, "open".into(), Basis::Order));
}

#[test]
fn find_or_make_blames_the_caller_of_the_lookup() {
    let story = Story::kref("find<first")
        .then(5, "+find<connect")
        .then(5, "-release");
    assert_eq!(story.holders(), "connect=1");
}

#[test]
fn common_caller_outweighs_equal_totals() {
    // `lock` and `complete` have both run 4 times.
    let story = Story::atomic()
        .then(1, "+other:send")
        .then(3, "+other:receive");
    let story = story
        .then(3, "+lock<update -unlock<update")
        .then(1, "+lock<update");
    assert_eq!(story.then(4, "-complete").holders(), "lock=1");
}

#[test]
fn crowd_is_settled_by_equal_totals() {
    let mut story = Story::atomic();
    // Each worker comes late, so the running guess gives it the get of the next function.
    for number in 0..20 {
        story = story.then(number + 5, &format!("+start{number}"));
    }
    story = story.then(1, "+leak");
    for number in 0..20 {
        story = story.then(number + 5, &format!("-finish{number}"));
    }
    assert_eq!(story.holders(), "leak=1");
}

#[test]
fn same_entry_adds_up_the_puts_that_the_kernel_calls_from_two_places() {
    let hold = |story: Story, number| story.then(1, &format!("+hold{number}"));
    let story = (0..12).fold(Story::atomic(), hold).then(40, "+start");
    let story = story.then(9, "+probe -probe").then(1, "+probe");
    let story = story
        .then(37, "-finish<:worker")
        .then(3, "-finish<:rescuer");
    assert_eq!(story.then(12, "-empty_list").holders(), "probe=1");
}

#[test]
fn same_entry_adds_up_gets_too_and_each_path_keeps_what_it_holds() {
    let story = Story::atomic().then(5, "+send -send");
    let story = story.then(1, "+poll<:thread").then(2, "+poll<:irq");
    let story = story.then(9, "+poll<:irq -poll<:irq +poll<:thread -poll<:thread");
    assert_eq!(
        (story.holders(), story.basis()),
        ("poll=2 poll=1".into(), Basis::Totals)
    );
}

#[test]
fn same_entry_is_not_for_paths_that_come_from_different_modules() {
    let story = Story::atomic().then(5, "+take<:walk<open");
    let story = story.then(1, "+take<:walk<probe").then(5, "-close");
    let claims = story.rig.claims();
    assert_eq!(Vec::from_iter(claims.iter().map(|it| it.gets)), [1]);
}

#[test]
fn emptied_list_cancels_more_gets_than_a_set_can_have() {
    let hold = |story: Story, number| story.then(1, &format!("+hold{number}"));
    let story = (0..6).fold(Story::atomic(), hold).then(9, "+probe -probe");
    let story = (6..12).fold(story.then(1, "+probe"), hold);
    assert_eq!(story.then(12, "-other:empty_list").holders(), "probe=1");
}

#[test]
fn emptied_list_leaves_other_modules_holders_out() {
    let hold = |story: Story, number| story.then(1, &format!("+hold{number}"));
    let story = Story::atomic()
        .then(1, "+core:lend -user")
        .then(7, "+core:make");
    let story = (0..6).fold(story, hold);
    let story = (6..12).fold(story.then(9, "+probe -probe").then(1, "+probe"), hold);
    assert_eq!(story.then(12, "-empty_list").holders(), "probe=1 make=7");
}

#[test]
fn balanced_set_may_have_several_gets_and_puts() {
    let story = Story::atomic()
        .then(30, "+send")
        .then(20, "+receive")
        .then(3, "+probe");
    let story = story.then(46, "-complete").then(4, "-cancel");
    assert_eq!(story.holders(), "probe=3");
}

#[test]
fn whole_site_cancels_all_the_callers_of_one_get() {
    let make = |story: Story, number| story.then(1, &format!("+make<caller{number}"));
    let story = (0..12).fold(Story::atomic(), make).then(1, "+probe");
    let story = story.then(7, "-free<sent").then(5, "-free<timed_out");
    assert_eq!(story.holders(), "probe=1");
}

#[test]
fn score_prefers_gets_at_one_site() {
    let story = Story::atomic().then(2, "+open").then(1, "+probe +scan");
    assert_eq!(story.then(2, "-close").holders(), "probe=1 scan=1");
}

#[test]
fn balanced_set_leaves_the_first_reference_out() {
    let story = Story::kref("add")
        .then(10, "+send -complete")
        .then(1, "+receive -complete +probe");
    let story = story.then(1, "+other:open -other:close");
    assert_eq!(story.holders(), "probe=1 add=1");
}

#[test]
fn score_prefers_a_small_set() {
    let story = Story::atomic()
        .then(2, "+probe")
        .then(3, "+query")
        .then(5, "+submit");
    let story = story.then(9, "+open").then(5, "-complete");
    assert_eq!(story.holders(), "open=9 query=3 probe=2");
}

#[test]
fn score_prefers_one_module() {
    let story = Story::atomic().then(3, "+other:probe").then(3, "+submit");
    let story = story.then(9, "+open").then(3, "-complete");
    assert_eq!(story.holders(), "open=9 probe=3");
}

#[test]
fn score_prefers_the_usual_partner() {
    let story = Story::atomic()
        .then(3, "+probe")
        .then(3, "+submit -complete");
    assert_eq!(story.holders(), "probe=3");
}

#[test]
fn score_leaves_a_get_to_its_usual_put() {
    let story = Story::atomic()
        .then(4, "+submit -complete")
        .then(1, "+submit")
        .then(5, "+arm");
    let story = story.then(9, "+open").then(5, "-fire");
    assert_eq!(story.holders(), "open=9 submit=1");
}

#[test]
fn score_prefers_gets_that_come_before_the_put() {
    let story = Story::atomic()
        .then(3, "+submit")
        .then(2, "+probe")
        .then(3, "-complete")
        .then(1, "+probe");
    assert_eq!(story.holders(), "probe=3");
}

#[test]
fn score_distrusts_a_function_that_drops_most_of_its_own() {
    let story = Story::atomic()
        .then(9, "+probe -probe")
        .then(1, "+submit +probe -complete");
    assert_eq!(story.holders(), "probe=1");
}

#[test]
fn usual_partner_takes_the_whole_put() {
    let story = Story::atomic()
        .then(20, "+submit -complete")
        .then(5, "+submit +probe -complete");
    let story = story.then(2, "+submit");
    assert_eq!(story.holders(), "probe=5 submit=2");
}

#[test]
fn running_guess_decides_for_a_shared_put() {
    let story = Story::atomic()
        .then(1, "+receive")
        .then(20, "+send -complete +receive -complete");
    let story = story.then(1, "+send -complete").then(5, "+send -complete");
    assert_eq!(
        (story.holders(), story.basis()),
        ("receive=1".into(), Basis::Order)
    );
}

#[test]
fn running_guess_gives_a_put_to_its_own_module_first() {
    // The core hands a reference to the driver, so neither module can be settled by itself.
    let story = Story::atomic().then(1, "+core:lend -user");
    // The guess has `fill` holding the core's 20 references, and the rule "crowd" has `copy` holding them.
    let story = story.then(20, "+core:fill +core:copy -core:unfill");
    let hold = |story: Story, number| story.then(1, &format!("+hold{number}"));
    let story = (0..12).fold(story, hold).then(11, "-empty_list");
    assert_eq!(story.holders(), "hold0=1 copy=20");
}

#[test]
fn own_module_settles_a_driver_as_if_the_core_were_idle() {
    let make = |story: Story, number: usize| story.then(number + 1, &format!("+core:make{number}"));
    let story = (0..10).fold(Story::atomic(), make);
    let story = story.then(2, "+send").then(3, "+receive").then(1, "+probe");
    let story = story.then(5, "-complete");
    assert!(story.holders().starts_with("probe=1 make9=10 "));
}

#[test]
fn a_drivers_put_undoes_another_drivers_get_before_one_of_the_cores() {
    let story = Story::atomic().then(1, "+other:open +other:send +core:make -close");
    assert_eq!(story.holders(), "open=1 make=1");
}

#[test]
fn unseen_gets_explain_a_put_that_finds_no_get() {
    let story = Story::device().then(1, "+probe -other:close");
    assert_eq!(story.holders(), "probe=1");
}

#[test]
fn unseen_gets_explain_a_put_that_outruns_its_partner() {
    // `complete` also drops inline gets. One of those puts takes the leak in the running guess.
    let story = Story::device()
        .then(5, "+submit -complete")
        .then(1, "+probe -complete -complete");
    assert_eq!(story.holders(), "probe=1");
}

#[test]
fn a_token_settles_its_get_even_where_others_are_unseen() {
    let (story, mut token) = (Story::device(), Token::default());
    story.rig.get(KEY, story.path("open"), 1, Some(&mut token));
    assert_eq!(story.holders(), "open=1");
    story.rig.put(KEY, story.path("close"), 2, Some(&mut token));
    assert_eq!(story.holders(), "");
}

#[test]
fn children_are_named_in_place_of_the_core() {
    let story = Story::of(Category::Gid, Count::Probed, None).then(3, "+core:resolve");
    for key in [2, 3] {
        story.rig.object(key, Category::Ah, &[once(KEY)]);
    }
    assert_eq!(story.holders(), "resolve=1");
    story.rig.object(4, Category::Cm, &[once(KEY)]);
    let story = story.then(9, "+core:resolve");
    let [claim] = story.rig.claims()[..] else {
        panic!("there is not exactly one claim")
    };
    assert_eq!((claim.unpaired, claim.beyond_children), (9, 3));
}

#[test]
fn overdrawn_names_the_function_that_dropped_too_many() {
    let story = Story::kref("add").then(3, "+take<send -drop<send");
    let story = story
        .then(3, "+take<probe -drop<probe")
        .then(1, "-drop<probe +take<send");
    assert_eq!(
        story.verdict(),
        (Type::UseAfterDestroy, "probe".into(), Basis::Order)
    );
}

#[test]
fn an_extra_put_in_a_worker_is_named_and_not_the_owner_who_notices() {
    let story = Story::kref("add")
        .then(5, "+submit -complete")
        .then(1, "-complete -remove");
    assert_eq!(
        story.verdict(),
        (Type::OverPut, "complete".into(), Basis::Order)
    );
}

#[test]
fn a_get_after_the_owner_has_let_go_is_at_fault_itself() {
    let story = Story::kref("add")
        .then(5, "+submit -complete")
        .then(1, "-remove +submit");
    assert_eq!(
        story.verdict(),
        (Type::UseAfterDestroy, "submit".into(), Basis::Caller)
    );
}

#[test]
fn a_spent_token_is_at_fault_whatever_the_totals_say() {
    // `complete` has run once more than `send`, but only because `receive` shares it.
    let story = Story::atomic()
        .then(5, "+send -complete")
        .then(1, "+receive +receive +receive -complete");
    let (rig, mut token) = (&story.rig, Token::default());
    rig.get(KEY, story.path("arm"), 2, Some(&mut token));
    rig.put(KEY, story.path("fire"), 3, Some(&mut token));
    rig.put(KEY, story.path("cancel"), 2, Some(&mut token));
    assert_eq!(
        story.verdict(),
        (Type::OverPut, "cancel".into(), Basis::Caller)
    );
}

#[test]
fn a_put_that_has_taken_a_tagged_get_leaves_the_totals_no_proof() {
    let story = Story::atomic();
    story
        .rig
        .get(KEY, story.rig.tagged("ulp", "arm", 1, "timer"), 0, None);
    story
        .rig
        .get(KEY, story.rig.tagged("ulp", "arm", 1, "timer"), 1, None);
    story.rig.put(KEY, story.path("close"), 2, None);
    story
        .rig
        .put(KEY, story.rig.tagged("ulp", "arm", 2, "timer"), 1, None);
    story
        .rig
        .get(KEY, story.rig.tagged("ulp", "send", 1, "io"), 0, None);
    assert_eq!(
        (story.holders(), story.basis()),
        ("send=1".into(), Basis::Order)
    );
}
