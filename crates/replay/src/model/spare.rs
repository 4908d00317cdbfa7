//! Spare room, by partition: what is idle once the waiting jobs within their soft limits are served.

use std::collections::BTreeMap;

use quota_engine::cluster::Capacity;

/// CPUs and GPUs. History says too little about the memory of nodes.
pub type Amount = [u64; 2];

pub fn amount(size: Capacity) -> Amount {
    [size.cpus, size.gpus]
}

pub fn covers(room: Amount, job: Amount) -> bool {
    job[0] <= room[0] && job[1] <= room[1]
}

pub struct Spare {
    all: Amount,
    busy: Amount,
    /// How many jobs of each size wait for nodes, and are within their soft limits.
    entitled: BTreeMap<Amount, u64>,
}

impl Spare {
    pub fn new(all: Capacity) -> Self {
        Self { all: amount(all), busy: [0; 2], entitled: BTreeMap::new() }
    }

    pub fn shift_running(&mut self, job: Amount, add: bool) {
        for (busy, more) in self.busy.iter_mut().zip(job) {
            *busy = if add { *busy + more } else { *busy - more };
        }
    }

    pub fn shift_entitled(&mut self, job: Amount, add: bool) {
        let count = self.entitled.entry(job).or_default();
        *count = if add { *count + 1 } else { *count - 1 };
        if *count == 0 {
            self.entitled.remove(&job);
        }
    }

    /// A waiting job that is too large for what is idle takes none of it.
    pub fn room(&self) -> Amount {
        let mut room = [0, 1].map(|at| self.all[at].saturating_sub(self.busy[at]));
        let mut rest = self.entitled.range(..=room).rev();
        while let Some((size, &count)) = rest.next().filter(|_| room[0] > 0) {
            let fitting = |at: usize| room[at].checked_div(size[at]).unwrap_or(count);
            let served = count.min(fitting(0)).min(fitting(1));
            room = [0, 1].map(|at| room[at] - served * size[at]);
        }
        room
    }
}
