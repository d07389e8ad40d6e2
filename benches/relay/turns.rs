//! Relays take short turns at one workload, so that a change in the machine's speed meets them all.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::Options;
use crate::fleet::Fleet;
use crate::lane::Target;
use crate::load::Load;
use crate::process::Process;
use crate::workloads::Workload;

/// A turn ends when its processes have rested this long, which is more than one tick of the kernel's accounting.
const AFTERMATH: Duration = Duration::from_millis(5);

/// What one side did in all its turns.
#[derive(Default)]
pub struct Tally {
    /// Seconds of CPU for one request, in each turn.
    pub cpu: Vec<f64>,
    /// Requests a second, in each turn.
    pub throughput: Vec<f64>,
    /// Seconds, for every request.
    pub latency: Vec<f64>,
    pub peak_bytes: f64,
}

impl Tally {
    /// The ratio of each round.
    pub fn cpu_over(&self, baseline: &Self) -> Vec<f64> {
        self.cpu.iter().zip(&baseline.cpu).map(|(ours, theirs)| ours / theirs).collect()
    }
}

pub struct Side<'a> {
    /// All that are charged for the work. The load goes to the first.
    pub processes: Vec<&'a Process>,
    pub load: Load,
}

impl<'a> Side<'a> {
    /// Connects, and takes an uncounted turn, which opens upstream connections and sessions.
    pub async fn warm(
        options: &Options,
        (process, target): (&'a Process, Target),
        fleet: &Fleet,
        workload: &Workload,
    ) -> Result<Self> {
        let mut load = process.with_log(Load::connect(&target, fleet, workload).await)?;
        process.with_log(load.run(options.turn()).await)?;
        Ok(Self { processes: vec![process], load })
    }

    pub async fn turn(&mut self, length: Duration, tally: &mut Tally) -> Result<()> {
        let before = self.processes.iter().map(|process| process.cpu()).collect::<Result<Vec<_>>>()?;
        let start = Instant::now();
        let times = self.processes[0].with_log(self.load.run(length).await)?;
        let elapsed = start.elapsed();
        let (mut spent, count) = (Duration::ZERO, times.len() as f64);
        for (process, before) in self.processes.iter().zip(&before) {
            // Work that follows the replies, such as exporting spans, is charged too.
            process.idle_for(AFTERMATH).await?;
            spent += process.cpu()?.since(before);
        }
        tally.cpu.push(spent.as_secs_f64() / count);
        tally.throughput.push(count / elapsed.as_secs_f64());
        tally.latency.extend(times);
        tally.peak_bytes = self.processes[0].peak_bytes()?;
        Ok(())
    }
}

/// A side that fails drops out, and the others go on.
pub async fn take(options: &Options, rounds: u32, sides: Vec<Result<Side<'_>>>) -> Vec<Result<Tally>> {
    let mut sides: Vec<_> = sides.into_iter().map(|side| Ok((side?, Tally::default()))).collect();
    for which in order(rounds, sides.len()) {
        if let Ok((side, tally)) = &mut sides[which]
            && let Err(error) = side.turn(options.turn(), tally).await
        {
            sides[which] = Err(error);
        }
    }
    sides.into_iter().map(|side| side.map(|(_, tally)| tally)).collect()
}

/// Whose turn it is. Going first by rotation cancels a drift in the machine's speed.
pub fn order(rounds: u32, sides: usize) -> impl Iterator<Item = usize> {
    (0..rounds as usize).flat_map(move |round| (0..sides).map(move |place| (round + place) % sides))
}
