//! Gatefold against other durable engines and the bare disk, interleaved in one run.
//!
//! Each contender is a program that takes `FOLDER RUNS STEPS HANG_AT new|again`. It makes so many runs at once, each of
//! so many steps that return 1 KiB. It prints `took SECONDS`, or `reached` in step HANG_AT, and waits to be killed.

#![allow(clippy::print_stdout)]

mod contender;

use contender::{Contender, contenders};
use gatefold_test_support::measure::{self, median, scratch};

const REPEATS: usize = 5;
const NEVER: u32 = u32::MAX;
const ALONE: [u32; 3] = [1, 1000, NEVER];
const TOGETHER: [u32; 3] = [64, 50, NEVER];

/// A run of 10,000 steps, which gets one step further with each restart. Gatefold delays a step that keeps dying, on purpose.
fn long(restarts: usize) -> [u32; 3] {
    [1, 10_001 + REPEATS as u32, 10_000 + restarts as u32]
}

/// Steps a second, and the peak memory in MiB.
fn speed(contender: &Contender, work: [u32; 3]) -> [f64; 2] {
    let folder = scratch();
    let spoken = contender.until_it_speaks(folder.path(), work, "new");
    let seconds: f64 = spoken.line.strip_prefix("took ").unwrap().parse().unwrap();
    [f64::from(work[0] * work[1]) / seconds, spoken.peak_mib()]
}

fn compare() {
    let contenders = contenders();
    let killed = contenders.each_ref().map(|contender| {
        let folder = scratch();
        assert_eq!(
            contender.until_it_speaks(folder.path(), long(0), "new").line,
            "reached"
        );
        folder
    });
    let repeat = |number| {
        let floor = 1.0 / measure::disk_floor().as_secs_f64();
        let alone = contenders.each_ref().map(|contender| speed(contender, ALONE)[0]);
        let together = contenders.each_ref().map(|contender| speed(contender, TOGETHER));
        let restart = std::array::from_fn(|at| {
            let spoken = contenders[at].until_it_speaks(killed[at].path(), long(number + 1), "again");
            assert_eq!(spoken.line, "reached");
            spoken.after.as_secs_f64() * 1e3
        });
        (
            floor,
            [
                alone,
                together.map(|[rate, _]| rate),
                restart,
                together.map(|[_, mib]| mib),
            ],
        )
    };
    let repeats: Vec<(f64, [[f64; 5]; 4])> = (0..REPEATS).map(repeat).collect();
    let of = |figure: &dyn Fn(f64, &[[f64; 5]; 4]) -> f64| {
        median(repeats.iter().map(|(floor, figures)| figure(*floor, figures)))
    };
    print!("{:<28}", format!("median of {REPEATS}"));
    contenders
        .iter()
        .for_each(|contender| print!("{:>20}", contender.name));
    let works = [
        "steps/s, one run",
        "steps/s, 64 runs",
        "ms to restart",
        "peak MiB, 64 runs",
    ];
    for (row, work) in works.into_iter().enumerate() {
        print!("\n{work:<28}{:>20.0}", of(&|_, figures| figures[row][0]));
        for peer in 1..contenders.len() {
            let ratio = of(&|_, figures| figures[row][0] / figures[row][peer]);
            print!(
                "{:>10.0} {:>9}",
                of(&|_, figures| figures[row][peer]),
                format!("({ratio:.3})")
            );
        }
    }
    println!("\n\nIn brackets: Gatefold's figure over the peer's.");
    let (floor, share) = (of(&|floor, _| floor), of(&|floor, figures| figures[0][0] / floor));
    println!("The disk makes {floor:.0} syncs a second, and one run {share:.2} times as many steps.");
}

fn main() {
    measure::offline(&["gatefold", "durare"], compare);
}
