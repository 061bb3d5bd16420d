//! Starts servers and clients, each on its own core, and collects what they say.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use core_affinity::CoreId;
use serde_json::Value;
use tempfile::TempDir;
use wait4::Wait4;

use crate::Options;
use crate::workloads::PROMPT_TOKENS;

pub struct Rig<'a> {
    pub options: &'a Options,
    binary: PathBuf,
    server_core: CoreId,
    client_core: CoreId,
}

/// Ends with this value.
pub struct Server {
    pub process: Child,
    pub port: u16,
}

#[derive(Clone, Copy)]
pub enum Client<'a> {
    Floor,
    /// With this driver.
    Loadstone(&'a str),
    /// The bare client on this runtime.
    Runtime(&'a str),
}

/// A `loadstone run` under way.
pub struct Running {
    pub process: Child,
    folder: TempDir,
    began: Instant,
}

#[derive(Default)]
pub struct Finished {
    /// Null for other clients than loadstone.
    pub summary: Value,
    pub cores_used: Option<f64>,
    pub megabytes: f64,
}

impl<'a> Rig<'a> {
    pub fn new(options: &'a Options) -> anyhow::Result<Rig<'a>> {
        let [server_core, .., client_core] = core_affinity::get_core_ids().unwrap_or_default()[..] else {
            bail!("the server and the client need a core each");
        };
        let binary = match &options.binary {
            Some(binary) => binary.clone(),
            None => {
                ensure!(!cfg!(debug_assertions), "run this with --release");
                let built = Command::new(env!("CARGO")).args(["build", "--release", "-p", "loadstone"]).status()?;
                ensure!(built.success(), "loadstone did not build");
                std::env::current_exe()?.with_file_name("loadstone")
            }
        };
        Ok(Rig { options, binary, server_core, client_core })
    }

    pub fn seconds(&self) -> u32 {
        self.options.seconds.unwrap_or(4)
    }

    pub fn drivers(&self) -> impl Iterator<Item = Client<'a>> {
        self.options.drivers.iter().map(|driver| Client::Loadstone(driver))
    }

    /// The floor first.
    pub fn clients(&self) -> Vec<Client<'a>> {
        let runtimes =
            ["monoio", "glommio"].into_iter().filter(|_| self.options.runtimes.is_some()).map(Client::Runtime);
        [Client::Floor].into_iter().chain(self.drivers()).chain(runtimes).collect()
    }

    /// The server to judge by.
    pub fn judge(&self, ttft_ms: u32, itl_ms: u32) -> anyhow::Result<Server> {
        let Some(judge) = &self.options.judge else { return self.mock(free_port()?, ttft_ms, itl_ms, &[]) };
        let port = free_port()?;
        self.serve(
            Command::new(judge)
                .args([port.into(), ttft_ms, itl_ms, PROMPT_TOKENS as u32].map(|number| number.to_string())),
            port,
        )
    }

    pub fn mock(&self, port: u16, ttft_ms: u32, itl_ms: u32, flags: &[String]) -> anyhow::Result<Server> {
        let timing = [format!("--port={port}"), format!("--ttft={ttft_ms}ms"), format!("--itl={itl_ms}ms")];
        self.serve(Command::new(&self.binary).args(["mock", "--driver=epoll"]).args(timing).args(flags), port)
    }

    fn serve(&self, command: &mut Command, port: u16) -> anyhow::Result<Server> {
        core_affinity::set_for_current(self.server_core);
        let server = Server { process: command.stdout(Stdio::null()).spawn()?, port };
        let listening = (0..500).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        ensure!(listening, "the server did not come up");
        Ok(server)
    }

    /// Runs a client at an even `rate`, or in a closed loop if that is zero.
    pub fn run(
        &self,
        client: Client<'_>,
        server: &Server,
        rate: u32,
        output_tokens: u32,
        seconds: u32,
    ) -> anyhow::Result<Finished> {
        core_affinity::set_for_current(self.client_core);
        let numbers = [server.port.into(), rate, seconds].map(|number| number.to_string());
        let mut command = match (client, &self.options.floor, &self.options.runtimes) {
            (Client::Loadstone(driver), ..) => {
                return self
                    .start(driver, &format!("http://127.0.0.1:{}", server.port), rate, output_tokens, seconds, &[])?
                    .finish();
            }
            (Client::Runtime(runtime), _, Some(binary)) => {
                let mut command = Command::new(binary);
                command.arg(runtime);
                command
            }
            (_, Some(floor), _) => Command::new(floor),
            _ => return crate::floor::run(server.port, rate, seconds).map(|()| Finished::default()),
        };
        let (began, usage) = (Instant::now(), command.args(numbers).spawn()?.wait4()?);
        ensure!(usage.status.success(), "{client} failed");
        Ok(Finished::of(&usage, began, Value::Null))
    }

    pub fn start(
        &self,
        driver: &str,
        url: &str,
        rate: u32,
        output_tokens: u32,
        seconds: u32,
        flags: &[&str],
    ) -> anyhow::Result<Running> {
        core_affinity::set_for_current(self.client_core);
        let folder = tempfile::tempdir()?;
        let load = if rate > 0 {
            format!("--rate={rate} --arrival=even")
        } else {
            format!("--concurrency={}", crate::workloads::IN_FLIGHT)
        };
        let fixed = format!(
            "run --url={url} --model=mock --api=completions --scenario=D({PROMPT_TOKENS},{output_tokens}) {load} --duration={seconds}s --driver={driver}"
        );
        let mut command = Command::new(&self.binary);
        command
            .args(fixed.split(' '))
            .args(flags)
            .args(self.options.tokenizer.iter().map(|name| format!("--tokenizer={name}")));
        command
            .arg("--out")
            .arg(folder.path().join("out"))
            .stdout(Stdio::null())
            .stderr(std::fs::File::create(folder.path().join("log"))?);
        Ok(Running { process: command.spawn()?, folder, began: Instant::now() })
    }
}

impl Running {
    pub fn finish(mut self) -> anyhow::Result<Finished> {
        let usage = self.process.wait4()?;
        let log = || std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        let summary = std::fs::read(self.folder.path().join("out/summary.json")).with_context(log)?;
        Ok(Finished::of(&usage, self.began, serde_json::from_slice(&summary)?))
    }
}

impl Finished {
    fn of(usage: &wait4::ResUse, began: Instant, summary: Value) -> Finished {
        let cores_used = (usage.rusage.utime + usage.rusage.stime).div_duration_f64(began.elapsed());
        Finished { summary, cores_used: Some(cores_used), megabytes: usage.rusage.maxrss as f64 / 1e6 }
    }

    /// A figure of the first stage, by its JSON pointer.
    pub fn figure(&self, pointer: &str) -> anyhow::Result<f64> {
        number(&self.summary["stages"][0], pointer).with_context(|| self.summary["reasons"].to_string())
    }
}

impl Server {
    /// What the server has seen since it was last asked. Lateness is against an even grid at `rate`.
    pub fn stats(&self, rate: u32, skip: u32) -> anyhow::Result<Value> {
        let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
        let mut reply = agent.get(format!("http://127.0.0.1:{}/stats?rate={rate}&skip={skip}", self.port)).call()?;
        Ok(serde_json::from_str(&reply.body_mut().read_to_string()?)?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

impl std::fmt::Display for Client<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Client::Floor => formatter.write_str("floor"),
            Client::Loadstone(driver) => write!(formatter, "loadstone, {driver}"),
            Client::Runtime(runtime) => write!(formatter, "bare client, {runtime}"),
        }
    }
}

pub fn number(json: &Value, pointer: &str) -> anyhow::Result<f64> {
    json.pointer(pointer).and_then(Value::as_f64).with_context(|| format!("there is no figure at {pointer}"))
}

pub fn free_port() -> anyhow::Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}
