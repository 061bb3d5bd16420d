//! The client's own limits: descriptors, and a kernel that refuses io_uring.

use loadstone_results::Verdict;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::harness::{DRIVERS, Mock, errors, small_run};

#[test]
fn a_low_soft_limit_on_descriptors_is_raised() {
    let mock = Mock::start("--ttft 100ms");
    small_run(&mock.url, "--concurrency 150 --requests 300").after("ulimit -Sn 64").exits(0).served(300);
}

#[test]
fn a_hard_limit_that_is_too_low_is_refused_with_a_number_that_suffices() {
    let mock = Mock::start("--ttft 100ms");
    let limited =
        |limit: &str| small_run(&mock.url, "--concurrency 150 --requests 300").after(&format!("ulimit -n {limit}"));
    let ended = limited("100").exits(2).says("hard limit is 100");
    assert_eq!(mock.requests().len(), 0);
    let needed = ended.stderr.split_once("needs ").unwrap().1.split(' ').next().unwrap();
    limited(needed).exits(0).served(300);
}

#[test]
fn descriptors_held_by_a_stalled_server_are_reported_as_that() {
    for driver in DRIVERS {
        let mock = Mock::start("--fault stall --fault-after 10");
        let flags = format!("--no-probe --model mock --rate 100 --duration 2s --drain 100ms --driver {driver}");
        let ended = small_run(&mock.url, &flags).after("ulimit -n 64").exits(0);
        let stage = ended.stage();
        assert_eq!((stage.all.requests.succeeded, stage.all.requests.failed), (10, 0));
        assert!(errors(&stage).iter().any(|(kind, _)| *kind == "held_by_stalled_server"), "{:?}", stage.errors);
        ended.gives_reason("stalled");
    }
}

#[test]
fn running_out_of_descriptors_is_the_clients_fault_and_fails_a_strict_run() {
    let mock = Mock::start("--itl 150ms");
    for (driver, flag, code) in [("auto", "", 0), ("epoll", "--strict", 4)] {
        let flags = format!("--rate 1000 --arrival even --requests 200 --driver {driver} {flag}");
        let ended = small_run(&mock.url, &flags).after("ulimit -n 64").exits(code);
        let stage = ended.stage();
        assert_eq!((stage.verdict, stage.all.requests.failed), (Verdict::ClientLimited, 0));
        assert_eq!(errors(&stage), [("no_descriptors", stage.all.requests.unsent)]);
        ended.gives_reason("descriptors");
        let share_sent = stage.all.requests.succeeded as f64 / 200.0;
        assert!(stage.rate.achieved <= 1.05 * 1000.0 * share_sent, "{:?} {:?}", stage.rate, stage.all.requests);
    }
}

/// Refuses io_uring to this thread and the processes that it starts, as a container's default profile does.
fn refuse_io_uring(errno: i32) {
    let (rules, refusal) = ([(nix::libc::SYS_io_uring_setup, Vec::new())], SeccompAction::Errno(errno as u32));
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(rules.into(), SeccompAction::Allow, refusal, architecture).unwrap();
    seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
}

#[test]
fn auto_falls_back_to_epoll_where_io_uring_is_refused() {
    for errno in [nix::libc::EPERM, nix::libc::ENOSYS, nix::libc::ENOMEM] {
        let confined = std::thread::spawn(move || {
            refuse_io_uring(errno);
            let mock = Mock::start("");
            let ended = small_run(&mock.url, "--concurrency 1 --requests 2").exits(0).says("io_uring is not available");
            ended.served(2);
            assert_eq!(ended.summary().client.driver, "epoll");
            small_run(&mock.url, "--concurrency 1 --requests 2 --driver uring").exits(2).says("--driver uring");
        });
        confined.join().unwrap();
    }
}
