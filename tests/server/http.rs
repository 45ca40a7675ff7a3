//! A plain HTTP/1.0 client, and the API's calls as one tenant makes them.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::wait_for;

#[derive(Clone)]
pub struct Caller {
    pub address: String,
    /// Lines that each end in CRLF.
    pub headers: String,
    pub patience: Duration,
}

#[derive(Debug, PartialEq)]
pub struct Response {
    pub status: u16,
    pub body: Vec<u8>,
}

/// A response whose head has come.
pub struct Open {
    pub status: u16,
    pub body: BufReader<TcpStream>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Event {
    pub id: Option<u64>,
    pub name: Option<String>,
    pub data: Value,
}

impl Caller {
    pub fn at(address: &str) -> Self {
        Self { address: address.into(), headers: String::new(), patience: Duration::from_secs(120) }
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        Self { headers: format!("{}{name}: {value}\r\n", self.headers), ..self.clone() }
    }

    /// Sends `text` as it is.
    pub fn write(&self, text: &[u8]) -> io::Result<TcpStream> {
        let mut stream = TcpStream::connect(&self.address)?;
        stream.set_read_timeout(Some(self.patience))?;
        // A server may refuse a request, and close, before all of it is sent.
        _ = stream.write_all(text);
        Ok(stream)
    }

    pub fn head(&self, method: &str, path: &str, length: usize) -> String {
        format!("{method} {path} HTTP/1.0\r\n{}content-length: {length}\r\n\r\n", self.headers)
    }

    pub fn open(&self, method: &str, path: &str, body: &[u8]) -> io::Result<Open> {
        Open::of(self.write(&[self.head(method, path, body.len()).as_bytes(), body].concat())?)
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Response {
        self.open(method, path, body.as_ref()).and_then(Open::finish).unwrap()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Response {
        self.send("POST", path, body.to_string())
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.send("GET", path, "").ok()
    }

    /// Starts a run, and gives its path.
    #[track_caller]
    pub fn start(&self, script: &str) -> String {
        path_of(&self.post("/v1/runs", json!({"script": script})).ok())
    }

    /// Starts a run, and gives its summary once it is at rest.
    #[track_caller]
    pub fn run(&self, script: &str) -> Value {
        self.post("/v1/runs?wait=true", json!({"script": script})).ok()
    }

    #[track_caller]
    pub fn resume(&self, run: &str, body: Value) -> Value {
        self.post(&format!("{run}/resume?wait=true"), body).ok()
    }

    #[track_caller]
    pub fn is_live(&self, run: &str) -> bool {
        self.get(&format!("{run}/live"))["live"] == true
    }

    #[track_caller]
    pub fn at_rest(&self, run: &str) -> Value {
        wait_for("the run to come to rest", || !self.is_live(run));
        self.get(run)
    }

    pub fn follow(&self, run: &str) -> Open {
        let open = self.open("GET", &format!("{run}/events"), b"").unwrap();
        assert_eq!(open.status, 200);
        open
    }

    /// The journal of a run, once it is at rest.
    pub fn records(&self, run: &str) -> Vec<Value> {
        self.follow(run).filter(|event| event.id.is_some()).map(|event| event.data).collect()
    }

    #[track_caller]
    pub fn passes_audit(&self, run: &str) {
        let audit = self.post(&format!("{run}/replay"), json!({})).ok();
        assert_eq!(audit["audit"]["holds"], true, "{audit}");
    }
}

#[track_caller]
pub fn path_of(summary: &Value) -> String {
    format!("/v1/runs/{}", summary["run_id"].as_str().unwrap())
}

/// Asserts that the run completed, and gives its result.
#[track_caller]
pub fn result_of(summary: Value) -> Value {
    assert_eq!(summary["status"], "completed", "{summary}");
    summary["result"].clone()
}

impl Open {
    pub fn of(stream: TcpStream) -> io::Result<Self> {
        let (mut body, mut head) = (BufReader::new(stream), String::new());
        while !head.ends_with("\r\n\r\n") {
            if body.read_line(&mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(Self { status: head.split(' ').nth(1).unwrap().parse().unwrap(), body })
    }

    pub fn finish(mut self) -> io::Result<Response> {
        let mut body = Vec::new();
        self.body.read_to_end(&mut body)?;
        Ok(Response { status: self.status, body })
    }
}

impl Iterator for Open {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        let mut event = Event::default();
        for line in (&mut self.body).lines() {
            match line.unwrap().split_once(": ") {
                Some(("id", id)) => event.id = id.parse().ok(),
                Some(("event", name)) => event.name = Some(name.into()),
                Some(("data", data)) => event.data = serde_json::from_str(data).unwrap(),
                _ if !event.data.is_null() => return Some(event),
                _ => {}
            }
        }
        None
    }
}

impl Response {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text());
        serde_json::from_slice(&self.body).unwrap()
    }

    /// Asserts the status, and that the body holds `text`.
    #[track_caller]
    pub fn is(self, status: u16, text: &str) {
        let body = self.text();
        assert!(self.status == status && body.contains(text), "not {status} {text:?}: {} {body:.500}", self.status);
    }
}
