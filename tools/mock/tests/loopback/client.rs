//! A blocking HTTP client that shows how a reply ended, and servers to point it at.

use std::{
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    net::{SocketAddr, TcpStream},
    thread,
    time::{Duration, Instant},
};

use loadstone_mock::{Options, Server};
use serde_json::{Value, json};

/// Only a broken test waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

pub const COMPLETIONS: &str = "/v1/completions";

pub struct Mock(SocketAddr);

/// Starts a server with no delays unless `flags` give some. `auto` is io_uring wherever that is allowed.
pub fn on_both_drivers(flags: &str, test: impl Fn(&Mock)) {
    for driver in ["auto", "epoll"] {
        let mut flags: Vec<_> = flags.split_whitespace().chain(["--port", "0", "--driver", driver]).collect();
        for delay in ["--ttft", "--itl"] {
            if !flags.contains(&delay) {
                flags.extend([delay, "0"]);
            }
        }
        let server = Server::bind(Options::parse_from_flags(&flags).unwrap()).unwrap();
        let mock = Mock(server.address());
        thread::spawn(|| server.run().unwrap());
        println!("with {flags:?}");
        test(&mock);
    }
}

impl Mock {
    pub fn socket(&self) -> TcpStream {
        let socket = TcpStream::connect(self.0).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
    }

    pub fn connect(&self) -> Client<TcpStream> {
        Client::over(self.socket())
    }

    pub fn get(&self, target: &str) -> Reply {
        self.connect().send_raw(&format!("GET {target} HTTP/1.1\r\n\r\n")).reply().unwrap()
    }

    pub fn post(&self, target: &str, body: &Value) -> Reply {
        self.connect().send(target, body).reply().unwrap()
    }

    pub fn wait_for_load(&self, running: usize, waiting: usize) {
        let deadline = Instant::now() + PATIENCE;
        let gauges = [("running", running), ("waiting", waiting)]
            .map(|(name, value)| format!("vllm:num_requests_{name}{{engine=\"0\",model_name=\"mock\"}} {value}\n"));
        loop {
            let metrics = self.get("/metrics").body;
            if gauges.iter().all(|gauge| metrics.contains(gauge)) {
                return;
            }
            assert!(Instant::now() < deadline, "wanted {gauges:?} in {metrics}");
            thread::sleep(Duration::from_millis(1));
        }
    }
}

pub fn completion(tokens: u32) -> Value {
    json!({"model": "mock", "prompt": "one two", "max_tokens": tokens, "stream": true})
}

pub struct Client<S>(BufReader<S>);

impl<S: Read + Write> Client<S> {
    pub fn over(stream: S) -> Self {
        Self(BufReader::new(stream))
    }

    pub fn send_raw(&mut self, wire: &str) -> &mut Self {
        // A write that fails shows in the reply that is read next.
        _ = self.0.get_mut().write_all(wire.as_bytes());
        self
    }

    pub fn send(&mut self, target: &str, body: &Value) -> &mut Self {
        let body = format!("{body:#}");
        self.send_raw(&format!("POST {target} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len()))
    }

    pub fn head(&mut self) -> io::Result<String> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head += &self.line()?;
        }
        Ok(head)
    }

    /// The last chunk is empty.
    pub fn chunk(&mut self) -> io::Result<String> {
        let size = usize::from_str_radix(self.line()?.trim_end(), 16).unwrap();
        let chunk = self.text(size)?;
        assert_eq!(self.line()?, "\r\n");
        Ok(chunk)
    }

    pub fn reply(&mut self) -> io::Result<Reply> {
        let head = self.head()?;
        let body = match head.lines().find_map(|line| line.strip_prefix("content-length: ")) {
            Some(length) => self.text(length.parse().unwrap())?,
            None => std::iter::repeat_with(|| self.chunk())
                .take_while(|chunk| !chunk.as_ref().is_ok_and(String::is_empty))
                .collect::<io::Result<_>>()?,
        };
        Ok(Reply { status: head[9..12].parse().unwrap(), head, body })
    }

    pub fn is_closed_in_good_order(&mut self) -> bool {
        self.0.fill_buf().is_ok_and(<[u8]>::is_empty)
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        match self.0.read_line(&mut line)? {
            0 => Err(ErrorKind::UnexpectedEof.into()),
            _ => Ok(line),
        }
    }

    fn text(&mut self, length: usize) -> io::Result<String> {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes)?;
        Ok(String::from_utf8(bytes).unwrap())
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Reply {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    /// The data of each event; `[DONE]` becomes a string.
    pub fn events(&self) -> Vec<Value> {
        let data = self.body.lines().filter_map(|line| line.strip_prefix("data: "));
        data.map(|data| if data == "[DONE]" { data.into() } else { serde_json::from_str(data).unwrap() }).collect()
    }

    /// The value at a JSON pointer, from each event that has one.
    pub fn each(&self, pointer: &str) -> Value {
        self.events().iter().filter_map(|event| event.pointer(pointer).cloned()).collect()
    }
}
