//! What this machine or pod allows: cores, a CPU quota, descriptors and ports.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use loadstone_plan::Nanos;
use nix::fcntl::{FcntlArg, fcntl};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::time::{ClockId, clock_gettime};
use nix::unistd::Pid;

/// More connections than one process has a use for; it bounds the descriptor table at 8 MB.
const MOST_DESCRIPTORS: u64 = 1 << 20;
/// The kernel counts a core's time in ticks of 10 ms.
const SHORTEST_LOAD_SAMPLE: Duration = Duration::from_millis(40);

pub struct Machine {
    /// The cores that this process may run on.
    pub cores: Vec<usize>,
    pub quota: Option<Quota>,
    pub descriptors: u64,
    /// For each pair of a local address and a destination.
    pub ports: u64,
    load_sample: (Instant, Vec<u64>),
}

/// The tightest CPU limit among the process's control groups.
#[derive(Debug, PartialEq)]
pub struct Quota {
    pub cores: f64,
    group: PathBuf,
}

impl Machine {
    /// Also raises the soft limit on descriptors as far as it goes.
    pub fn inspect() -> Machine {
        let cores = core_affinity::get_core_ids().unwrap_or_default().iter().map(|core| core.id).collect();
        let ports = read("/proc/sys/net/ipv4/ip_local_port_range");
        let ports = match ports.split_whitespace().flat_map(str::parse::<u64>).collect::<Vec<_>>()[..] {
            [low, high] => (high + 1).saturating_sub(low),
            _ => u16::MAX.into(),
        };
        Machine {
            cores,
            quota: Quota::find(Path::new("/sys/fs/cgroup"), &read("/proc/self/cgroup")),
            descriptors: raise_descriptor_limit(),
            ports,
            load_sample: (Instant::now(), busy_ticks()),
        }
    }

    /// The smaller of the affinity and the quota.
    pub fn usable_cores(&self) -> f64 {
        (self.cores.len().max(1) as f64).min(self.quota.as_ref().map_or(f64::MAX, |quota| quota.cores))
    }

    /// The allowed cores, the least busy since the machine was inspected first. The model server shares the node.
    pub(crate) fn cores_by_load(&self) -> Vec<usize> {
        let mut cores = self.cores.clone();
        if cores.len() > 1 {
            let (began, before) = &self.load_sample;
            std::thread::sleep(SHORTEST_LOAD_SAMPLE.saturating_sub(began.elapsed()));
            let (before, after) = if began.elapsed() > 10 * SHORTEST_LOAD_SAMPLE {
                // A long start-up kept one of the cores busy itself.
                let before = busy_ticks();
                std::thread::sleep(SHORTEST_LOAD_SAMPLE);
                (before, busy_ticks())
            } else {
                (before.clone(), busy_ticks())
            };
            let busy = |core: usize| {
                after.get(core).zip(before.get(core)).map_or(0, |(after, before)| after.saturating_sub(*before))
            };
            // Among equals the higher, as the low ones take most interrupts.
            cores.sort_by_key(|core| (busy(*core), std::cmp::Reverse(*core)));
        }
        cores
    }

    /// For how long the quota has held the control group back so far.
    pub(crate) fn throttled(&self) -> Nanos {
        let stat = self.quota.as_ref().map(|quota| read(quota.group.join("cpu.stat"))).unwrap_or_default();
        let value = |key: &str| stat.lines().find_map(|line| line.strip_prefix(key)?.trim().parse().ok());
        value("throttled_usec").map(Nanos::micros).or(value("throttled_time").map(Nanos)).unwrap_or_default()
    }
}

impl Quota {
    /// `membership` is the text of `/proc/self/cgroup`.
    fn find(mount: &Path, membership: &str) -> Option<Quota> {
        let hierarchies = membership.lines().filter_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            let has_cpu = controllers.is_empty() || controllers.split(',').any(|name| name == "cpu");
            has_cpu.then(|| {
                (mount.join(if controllers.is_empty() { "" } else { "cpu" }), Path::new(path.trim_start_matches('/')))
            })
        });
        // A limit can be on any ancestor, and a container may see its own group as the root.
        let groups = hierarchies.flat_map(|(root, path)| path.ancestors().map(move |ancestor| root.join(ancestor)));
        groups.filter_map(Quota::of).min_by(|a, b| a.cores.total_cmp(&b.cores))
    }

    fn of(group: PathBuf) -> Option<Quota> {
        let limit = ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"].map(|name| read(group.join(name))).join(" ");
        // No limit is `max` in version 2 and -1 in version 1.
        let mut numbers = limit.split_whitespace().map(str::parse::<u64>);
        let (time, period) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
        Some(Quota { cores: time as f64 / period as f64, group })
    }
}

/// Keeps the calling thread, and those that it starts, on `cores`. Where that is not allowed, it runs anywhere.
pub fn confine(cores: &[usize]) {
    let mut set = CpuSet::new();
    if cores.iter().try_for_each(|core| set.set(*core)).is_ok() {
        sched_setaffinity(Pid::from_raw(0), &set).ok();
    }
}

pub(crate) fn process_cpu_time() -> Nanos {
    clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID).map_or(Nanos::ZERO, |time| Duration::from(time).into())
}

/// An absent file reads as empty: sandboxes leave out parts of `/proc` and `/sys`.
fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

/// By core.
fn busy_ticks() -> Vec<u64> {
    let mut busy = Vec::new();
    for line in read("/proc/stat").lines().skip(1).map_while(|line| line.strip_prefix("cpu")) {
        if let [core, user, nice, system, _idle, _waiting, interrupts, soft, ..] =
            line.split(' ').flat_map(str::parse::<u64>).collect::<Vec<_>>()[..]
        {
            busy.resize(core as usize, 0);
            busy.push(user + nice + system + interrupts + soft);
        }
    }
    busy
}

fn raise_descriptor_limit() -> u64 {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or((1024, 1024));
    let wanted = hard.min(MOST_DESCRIPTORS);
    let limit = if setrlimit(Resource::RLIMIT_NOFILE, wanted, hard).is_ok() { wanted } else { soft.min(wanted) };
    // Each time that the table of a process with threads grows, the caller stalls for milliseconds. Grow it now.
    if let Ok(highest) = fcntl(std::io::stderr(), FcntlArg::F_DUPFD_CLOEXEC(limit as i32 - 1)) {
        nix::unistd::close(highest).ok();
    }
    limit
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quota(files: &[(&str, &str)], membership: &str) -> Option<f64> {
        let mount = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = mount.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Quota::find(mount.path(), membership).map(|quota| quota.cores)
    }

    #[test]
    fn the_tightest_quota_on_the_way_to_the_root_is_found_in_either_version() {
        assert_eq!(quota(&[("cpu.max", "200000 100000\n")], "0::/\n"), Some(2.0));
        assert_eq!(quota(&[("cpu.max", "max 100000\n")], "0::/\n"), None);
        let nested = [("pod/cpu.max", "50000 100000\n"), ("pod/box/cpu.max", "400000 100000\n")];
        assert_eq!(quota(&nested, "0::/pod/box\n"), Some(0.5));
        let old = [("cpu/cpu.cfs_quota_us", "150000\n"), ("cpu/cpu.cfs_period_us", "100000\n")];
        assert_eq!(quota(&old, "5:cpuset:/\n4:cpu,cpuacct:/kubepods/pod1/hidden\n0::/\n"), Some(1.5));
        assert_eq!(quota(&[("cpu/cpu.cfs_quota_us", "-1\n"), old[1]], "4:cpu:/\n"), None);
    }
}
