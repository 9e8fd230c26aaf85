// SPDX-License-Identifier: GPL-2.0

//! Times the engine on the host, where caches and contention are real. Prints `key value` lines.
//!
//! Each rate is the best of several short runs, since other work can only slow one down.

#[allow(dead_code, unused_imports, reason = "only the hot path is used")]
#[path = "../../../../../rust/engine/mod.rs"]
mod engine;
mod os;
#[allow(dead_code, reason = "some of it serves only the kernel or the tool")]
#[path = "../../../../../rust/shared/mod.rs"]
mod shared;
#[path = "../../host/spin.rs"]
mod spin;

use engine::{
    object::{Count, Identity},
    symbols::{Site, SiteId},
    Birth, Category, Config, Hold, Mask, Parent, Reason, Recorder,
};
use std::{sync::Barrier, thread, time::Instant};

const PAIRS: usize = 400_000;
const LIVES: usize = 200_000;
const RUNS: usize = 9;
const MILLION: usize = 1_000_000;

/// The defaults of rust/module/settings.rs and rust/helpers/params.c.
fn recorder(cpus: u32) -> Box<Recorder> {
    let config = Config {
        cpus,
        ring_bytes: (4096 / cpus as usize).clamp(4, 256) * 1024,
        max_objects: 1 << 20,
        max_findings: 128,
        max_symbols: 25_600,
        origin: 0,
        key_offsets: [0; 4],
    };
    let recorder = Recorder::new(config, &crate::os::Os).unwrap();
    recorder.coverage.shown.set(Mask::DEFAULT);
    recorder.coverage.cover(Mask::DEFAULT);
    Box::new(recorder)
}

/// Addresses as a slab would give them.
fn key(object: usize) -> usize {
    0xffff_8881_0000_0000 + object * 192
}

fn site(recorder: &Recorder, place: u32) -> SiteId {
    recorder.site(&Site {
        module: recorder.name(b"bench"),
        place,
        ..Site::default()
    })
}

fn populate(objects: usize, create: impl Fn(&Recorder, usize)) -> Box<Recorder> {
    let recorder = recorder(2);
    for object in 0..objects {
        create(&recorder, object);
        if object % 256 == 0 {
            recorder.refill().unwrap();
        }
    }
    assert_eq!(recorder.live_objects() as usize, objects);
    recorder
}

fn create_count(recorder: &Recorder, object: usize) {
    recorder.create(Birth {
        key: key(object),
        count: Count::Refcount,
        initial: 1,
        site: site(recorder, 0),
        ..Birth::default()
    });
}

/// Each has a device, a PD and two CQs, for which the first four stand.
fn create_qp(recorder: &Recorder, object: usize) {
    let hold = Hold::Once;
    recorder.create(Birth {
        key: key(object),
        identity: Identity::of(Category::Qp),
        parents: &[0, 1, 2, 3].map(key).map(|key| Parent { key, hold }),
        ..Birth::default()
    });
}

/// Pairs a second, of a thread for each list of objects. With fewer than two objects or sites to
/// take turns, pairs fold.
fn rate(title: &str, recorder: &Recorder, sites: u32, threads: &[&[usize]]) -> f64 {
    let sites = (0..sites).map(|it| [1, 2].map(|role| site(recorder, it * 2 + role)));
    let sites: Vec<_> = sites.collect();
    best_rate(title, recorder, threads.len(), PAIRS, |cpu, run| {
        let objects = threads[cpu].iter().cycle().skip(run * PAIRS);
        let mut pairs = objects.zip(sites.iter().cycle()).peekable();
        pairs.peek();
        move || {
            for (object, [get, put]) in pairs.take(PAIRS) {
                assert!(recorder.get(key(*object), *get, 1, None));
                assert!(recorder.put(key(*object), *put, 2, None));
            }
        }
    })
}

/// Operations a second. `prepare` is given a CPU and the number of a run, and returns the work.
///
/// The threads are named after `title` and their number, by which `make profile` tells them apart.
fn best_rate<W: FnOnce()>(
    title: &str,
    recorder: &Recorder,
    threads: usize,
    operations: usize,
    prepare: impl Fn(usize, usize) -> W + Sync,
) -> f64 {
    let barrier = Barrier::new(threads);
    let time = |cpu: usize, run: usize| {
        os::CPU.set(cpu as u32);
        let work = prepare(cpu, run);
        barrier.wait();
        let start = Instant::now();
        work();
        (start, Instant::now())
    };
    let run = |run| {
        let (starts, ends): (Vec<_>, Vec<_>) = thread::scope(|scope| {
            let named = || thread::Builder::new().name(format!("{title}/{threads}"));
            let spawn = |cpu| named().spawn_scoped(scope, move || time(cpu, run)).unwrap();
            let workers: Vec<_> = (0..threads).map(spawn).collect();
            workers.into_iter().map(|it| it.join().unwrap()).unzip()
        });
        let time = *ends.iter().max().unwrap() - *starts.iter().min().unwrap();
        (operations * threads) as f64 / time.as_secs_f64()
    };
    let best = (0..RUNS).map(run).fold(0.0, f64::max);
    assert!(Reason::ALL
        .iter()
        .all(|it| recorder.coverage.drops.get(*it) == 0));
    best
}

/// Each thread makes and ends counts of its own.
fn lives() {
    let recorder = &*populate(1000, create_count);
    let site = site(recorder, 0);
    let [one, two] = [1, 2].map(|threads| {
        best_rate("lives", recorder, threads, LIVES, |cpu, _| {
            move || {
                for life in 0..LIVES {
                    let born = recorder.create(Birth {
                        key: key((cpu + 1) * MILLION + life % 4096),
                        count: Count::Refcount,
                        initial: 1,
                        site,
                        ..Birth::default()
                    });
                    recorder.destroy(born.unwrap(), Some(site));
                }
            }
        })
    });
    println!("native_lives_per_s_1_thread {one:.0}");
    println!("native_lives_per_s_2_threads {two:.0}");
    println!("native_2_threads_lives_ratio {:.2}", two / one);
}

/// Each thread borrows and returns the MRs of its own queue's pool, as an NVMe host does for each I/O. The
/// MRs of all queues were made in turn, so that neighbours in the ledger belong to different threads.
fn loans() {
    const POOL: usize = 128;
    let recorder = &*populate(2 * POOL, |recorder, object| {
        recorder.create(Birth {
            key: key(object),
            identity: Identity::of(Category::Mr),
            ..Birth::default()
        });
    });
    let borrower = site(recorder, 1);
    let lend = |mr| {
        assert!(recorder.lend(key(mr), borrower));
        assert_eq!(recorder.end_loan(key(mr)).unwrap().0, borrower);
    };
    (0..2 * POOL).for_each(lend);
    let [one, two] = [1, 2].map(|threads| {
        best_rate("loans", recorder, threads, PAIRS, |cpu, _| {
            move || (0..PAIRS).for_each(|io| lend(io % POOL * 2 + cpu))
        })
    });
    println!("native_loans_per_s_1_thread {one:.0}");
    println!("native_loans_per_s_2_threads {two:.0}");
    println!("native_2_threads_loans_ratio {:.2}", two / one);
}

fn threads() {
    let recorder = populate(1000, create_count);
    let folded = rate("folded", &recorder, 1, &[&[0]]);
    let one = rate("separate", &recorder, 2, &[&[1]]);
    let separate = rate("separate", &recorder, 2, &[&[2], &[3]]);
    let shared = rate("shared", &recorder, 2, &[&[4], &[4]]);
    println!("native_pairs_per_s_1_thread_folded {folded:.0}");
    println!("native_pairs_per_s_1_thread {one:.0}");
    println!("native_pairs_per_s_2_threads_separate {separate:.0}");
    println!("native_pairs_per_s_2_threads_shared {shared:.0}");
    println!("native_2_threads_separate_ratio {:.2}", separate / one);
    println!("native_2_threads_shared_ratio {:.2}", shared / one);
}

/// The same 1,000 objects are busy among few and among many; then all of the many are.
fn population() {
    let shuffled = |objects, busy| {
        let mut all: Vec<usize> = (0..objects).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut all);
        all.truncate(busy);
        all
    };
    let [few, many] = [1000, MILLION].map(|it| populate(it, create_count));
    let cost = |title, recorder, busy: Vec<usize>| 1e9 / 2.0 / rate(title, recorder, 1, &[&busy]);
    let small = cost("1k", &few, shuffled(1000, 1000));
    let large = cost("1m", &many, shuffled(MILLION, 1000));
    let cold = cost("1m_all_busy", &many, shuffled(MILLION, MILLION));
    println!("native_event_ns_1k_objects {small:.1}");
    println!("native_event_ns_1m_objects {large:.1}");
    println!("native_event_ns_1m_objects_all_busy {cold:.1}");
    println!("native_1m_objects_ratio {:.2}", large / small);
    println!("native_1m_objects_all_busy_ratio {:.2}", cold / small);
}

fn memory() {
    for cpus in [2, 256, 512] {
        let mebibytes = recorder(cpus).bytes() as f64 / f64::from(1 << 20);
        println!("memory_mib_{cpus}_cpus {mebibytes:.1}");
    }
    let each = |create: fn(&Recorder, usize)| {
        let [less, more] = [100_000, 200_000].map(|it| populate(it, create).bytes());
        (more - less) as f64 / 100_000.0
    };
    println!("memory_bytes_per_count {:.0}", each(create_count));
    println!("memory_bytes_per_qp {:.0}", each(create_qp));
}

fn main() {
    threads();
    lives();
    loans();
    population();
    memory();
}
