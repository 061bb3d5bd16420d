//! An even sample of a stage's successful requests, for the questions that depend on their order.

use loadstone_plan::Nanos;

use crate::Record;

const CAPACITY: usize = 1 << 16;
/// The trend is taken over this many stretches of the stage, after its first quarter.
const STRETCHES: usize = 6;
const FEWEST_PER_STRETCH: usize = 4;
/// Under an overload of x%, the wait grows by x% of the time that passes.
const LEAST_OVERLOAD: f64 = 0.01;

#[derive(Clone, Copy)]
struct Point {
    due: Nanos,
    first_output: Nanos,
}

#[derive(Default)]
pub(crate) struct Sample {
    points: Vec<Point>,
    seen: u64,
    /// Every 2^n-th request is kept.
    thinning: u32,
}

impl Sample {
    #[inline]
    pub fn add(&mut self, record: &Record) {
        self.seen += 1;
        if self.seen.trailing_zeros() < self.thinning {
            return;
        }
        self.points.extend(record.first_output_from_due().map(|first_output| Point { due: record.due, first_output }));
        if self.points.len() == CAPACITY {
            let mut keep = true;
            self.points.retain(|_| {
                keep = !keep;
                keep
            });
            self.thinning += 1;
        }
    }

    /// Whether the wait for a first output rose steadily from each stretch of the stage to the next.
    pub fn queue_is_growing(&self) -> bool {
        let (first, last) = self
            .points
            .iter()
            .fold((Nanos::NEVER, Nanos::ZERO), |(first, last), point| (first.min(point.due), last.max(point.due)));
        // An empty server fills up at first, at any load.
        let from = first + last.since(first) / 4;
        let width = last.since(from) / STRETCHES as i64 + Nanos(1);
        let mut stretches = [(0.0, 0); STRETCHES];
        for point in self.points.iter().filter(|point| point.due >= from) {
            let (sum, count) = &mut stretches[((point.due - from).0 / width.0) as usize];
            (*sum, *count) = (*sum + point.first_output.as_secs(), *count + 1);
        }
        let means = stretches.map(|(sum, count)| sum / count as f64);
        let (rise, span) = (means[STRETCHES - 1] - means[0], width.as_secs() * (STRETCHES - 1) as f64);
        let dips = means.windows(2).filter(|pair| pair[1] <= pair[0]).count();
        stretches.iter().all(|(_, count)| *count >= FEWEST_PER_STRETCH)
            && dips <= 1
            && rise > LEAST_OVERLOAD * span
            && rise > means[0] / 2.0
            && means[STRETCHES / 2] > means[0] + rise / 4.0
    }
}
