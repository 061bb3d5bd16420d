//! How many workers and connections a stage gets, and whether the machine can hold it at all.

use anyhow::ensure;
use loadstone_plan::{Checked, Nanos, Shape, Stage};
use loadstone_scenarios::Workload;

use crate::machine::Machine;

/// A worker's CPU time for one request and for one token's read, with room to spare for keeping time.
const SECONDS_PER_REQUEST: f64 = 20e-6;
const SECONDS_PER_TOKEN: f64 = 6e-6;
/// Where lengths and speeds are not known beforehand.
const USUAL_OUTPUT_TOKENS: u32 = 256;
const USUAL_TOKENS_PER_SECOND: f64 = 150.0;
/// Under a quota, spinning stops at this share of it.
const SPIN_SHARE_OF_QUOTA: f64 = 0.8;
/// Descriptors kept for the result files, the rings and the like.
const OTHER_DESCRIPTORS: u64 = 32;
const DESCRIPTORS_PER_WORKER: u64 = 4;
const MOST_WORKERS: u32 = 1024;
/// The reserve covers a hiccup of this length, beside the time to replace a connection.
const RESERVE_WINDOW: Nanos = Nanos::millis(10);

/// What the probe showed of the way to the server.
#[derive(Clone, Copy, Default)]
pub struct Timings {
    pub connect: Nanos,
    /// `None` without a probe.
    pub reply: Option<Nanos>,
}

/// Counts are for each worker, and reserves for each of its targets.
#[derive(Clone, Copy, Debug)]
pub struct Sizing {
    pub workers: u32,
    pub cpu_share: Option<f64>,
    pub most_connections: usize,
    /// Idle connections to have when the stage starts, and from then on.
    pub first_reserve: usize,
    pub reserve: usize,
    /// A server that has been silent for this long counts as stalled.
    pub stall_after: Nanos,
}

/// The part of [`Machine`] that sizing goes by.
#[derive(Clone, Copy)]
pub struct Capacity {
    pub usable_cores: f64,
    pub has_quota: bool,
    pub descriptors: u64,
    pub ports: u64,
}

impl From<&Machine> for Capacity {
    fn from(machine: &Machine) -> Capacity {
        let Machine { descriptors, ports, .. } = *machine;
        Capacity { usable_cores: machine.usable_cores(), has_quota: machine.quota.is_some(), descriptors, ports }
    }
}

impl Sizing {
    pub fn new(
        checked: &Checked,
        workload: &Workload,
        stage: &Stage,
        capacity: Capacity,
        targets: usize,
        timings: Timings,
    ) -> Sizing {
        let workers = workers(checked, workload, stage, capacity);
        let crowded = capacity.has_quota || f64::from(workers) > capacity.usable_cores;
        let most_connections = (connections_allowed(capacity, workers) / u64::from(workers)) as usize;
        let parts = u64::from(checked.shard.count * workers) * targets as u64;
        let at_once = workload.most_due_within(stage, RESERVE_WINDOW + timings.connect * 4).div_ceil(parts) as usize;
        let (first_reserve, reserve) = match stage.shape {
            Shape::Concurrency { .. } => (at_once + 1 + at_once / 32, 1 + at_once / 32),
            Shape::AllAtOnce => (at_once, 0),
            Shape::Rate { .. } | Shape::Trace { .. } => [(at_once + 1).min(most_connections / targets / 2); 2].into(),
        };
        Sizing {
            workers,
            cpu_share: Some(SPIN_SHARE_OF_QUOTA * capacity.usable_cores / f64::from(workers))
                .filter(|share| crowded && *share < 1.0),
            most_connections,
            first_reserve: first_reserve.min(most_connections / targets),
            reserve,
            stall_after: timings.reply.map_or(Nanos::SECOND, |reply| (reply * 4).max(Nanos::millis(50))),
        }
    }
}

fn workers(checked: &Checked, workload: &Workload, stage: &Stage, capacity: Capacity) -> u32 {
    let output =
        workload.classes().map(|class| class.output.map_or(USUAL_OUTPUT_TOKENS, |length| length.typical())).max();
    let busiest = workload.most_due_within(stage, Nanos::SECOND) as f64 / f64::from(checked.shard.count);
    let cores_needed = match stage.shape {
        Shape::Concurrency { .. } | Shape::AllAtOnce => busiest * USUAL_TOKENS_PER_SECOND * SECONDS_PER_TOKEN,
        Shape::Rate { .. } | Shape::Trace { .. } => {
            busiest * (SECONDS_PER_REQUEST + f64::from(output.unwrap_or(0)) * SECONDS_PER_TOKEN)
        }
    };
    // One core is left for the aggregator.
    let by_load = (cores_needed.ceil() as u32).min((capacity.usable_cores as u32).saturating_sub(1));
    // A worker with no share of a cap could send nothing.
    let most = stage.max_in_flight.map_or(MOST_WORKERS, |cap| checked.shard.share_of(cap.into()) as u32);
    checked.plan.client.cores.unwrap_or(by_load).min(most).clamp(1, MOST_WORKERS)
}

fn connections_allowed(capacity: Capacity, workers: u32) -> u64 {
    capacity.descriptors.saturating_sub(OTHER_DESCRIPTORS + DESCRIPTORS_PER_WORKER * u64::from(workers))
}

/// Refuses a stage that is sure to need more connections than there can be.
pub fn check_room(checked: &Checked, workload: &Workload, stage: &Stage, capacity: Capacity) -> anyhow::Result<()> {
    let workers = workers(checked, workload, stage, capacity);
    let (certain, remedy) = match stage.shape {
        Shape::Concurrency { .. } => (workload.most_due_within(stage, Nanos::ZERO), "lower --concurrency"),
        Shape::AllAtOnce => (workload.most_due_within(stage, Nanos::ZERO), "give --max-in-flight"),
        Shape::Rate { .. } | Shape::Trace { .. } => (1, "give fewer --cores"),
    };
    let needed = checked.shard.share_of(certain).next_multiple_of(workers.into());
    let allowed = connections_allowed(capacity, workers);
    ensure!(
        needed <= allowed,
        "the stage `{}` needs {} file descriptors, and the hard limit is {}: raise it (ulimit -Hn), or {remedy}",
        stage.shape,
        needed + OTHER_DESCRIPTORS + DESCRIPTORS_PER_WORKER * u64::from(workers),
        capacity.descriptors
    );
    Ok(())
}

/// The same for ports, of which each target has its own. Returns a warning if a rate is likely to need too many.
pub fn check_ports(
    checked: &Checked,
    workload: &Workload,
    stage: &Stage,
    capacity: Capacity,
    destinations: usize,
    timings: Timings,
) -> anyhow::Result<Option<String>> {
    let ports = capacity.ports * (checked.plan.server.source_address.len().max(1) * destinations) as u64;
    let needed = checked.shard.share_of(workload.most_due_within(stage, timings.reply.unwrap_or_default()));
    let allowed = connections_allowed(capacity, workers(checked, workload, stage, capacity));
    if matches!(stage.shape, Shape::Concurrency { .. } | Shape::AllAtOnce) {
        let shape = stage.shape;
        ensure!(
            needed <= ports,
            "the stage `{shape}` needs {needed} local ports, and there are {ports}: add addresses with --source-address"
        );
        return Ok(None);
    }
    Ok((needed > ports.min(allowed)).then(|| {
        format!(
            "At {} and the probe's latency, {needed} connections would be open, but there is room for only {allowed} by \
             descriptors (ulimit -Hn) and {ports} by ports (--source-address).",
            stage.shape
        )
    }))
}
