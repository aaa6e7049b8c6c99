//! What 10,000 children or signals of one function cost against 1,000, in time and in memory.
//!
//! Each run is a process of its own, so that its peak memory is its own. It uses the local store.

#![allow(clippy::print_stdout)]

use std::time::Instant;

use futures_util::future::try_join_all;
use gatefold::{BoxError, Context, Engine, Worker};
use gatefold_test_support::measure::{figures_of_child, median, peak_kib, scratch};

const REPEATS: usize = 5;
const CASES: [&str; 3] = ["children", "signals", "signals from another engine"];

async fn run(case: &str, count: u64) -> Result<(), BoxError> {
    let folder = scratch();
    let worker = Worker::new(Engine::open(folder.path()).await?);
    worker.register("child@1", async |_, number: u64| Ok(number))?;
    let function = worker.register("f@1", move |context: Context, has_children: bool| async move {
        if has_children {
            let children = (0..count).map(|number| context.child::<u64>("part", "child@1", &number));
            return Ok(try_join_all(children).await?.iter().sum());
        }
        let mut sum = 0;
        for _ in 0..count {
            sum += context.signal::<u64>("add").await?;
        }
        Ok(sum)
    })?;
    let sender = if case == CASES[2] {
        Engine::open(folder.path()).await?
    } else {
        worker.engine().clone()
    };
    let began = Instant::now();
    let run = function.start("r", &(case == CASES[0])).await?;
    for number in (0..count).filter(|_| case != CASES[0]) {
        sender.run("r")?.signal("add", &number).await?;
    }
    assert_eq!(run.result::<u64>().await?, (0..count).sum::<u64>());
    println!("{} {}", began.elapsed().as_secs_f64(), peak_kib());
    Ok(())
}

fn main() -> Result<(), BoxError> {
    if let [_, case, count] = &Vec::from_iter(std::env::args())[..] {
        return tokio::runtime::Runtime::new()?.block_on(run(case, count.parse()?));
    }
    for case in CASES {
        let pairs = [(); REPEATS].map(|()| ["1000", "10000"].map(|count| figures_of_child(&[case, count])));
        let [time, memory] = [0, 1].map(|figure| median(pairs.map(|[few, many]| many[figure] / few[figure])));
        let seconds = median(pairs.map(|[_, many]| many[0]));
        println!("{case}: {time:.1} times the time ({seconds:.1} s), and {memory:.1} times the peak memory");
    }
    Ok(())
}
