//! A scriptable model on loopback. It streams OpenAI's Chat and Responses formats and Anthropic's, by the path asked
//! for, and keeps every request.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

pub const KEY: &str = "sk-made-up-0123456789";
/// What each whole reply reports.
pub const INPUT_TOKENS: u64 = 10;
pub const OUTPUT_TOKENS: u64 = 5;

pub struct Model {
    /// As `127.0.0.1:port`.
    pub address: String,
    shared: Arc<Shared>,
}

struct Shared {
    answer: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    requests: Mutex<Vec<Request>>,
    closed: AtomicBool,
}

#[derive(Clone, Debug)]
pub struct Request {
    /// From 0.
    pub number: usize,
    pub path: String,
    pub head: String,
    pub body: Value,
    /// The body as it came.
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug)]
pub enum Reply {
    Text(String),
    /// A call of the named tool, with arguments that need not be JSON.
    Tool(String, String),
    /// Text that ends for this reason.
    Stopped(&'static str),
    /// A stream that closes halfway.
    Cut,
    /// Text that comes a character at a time, with this pause before each.
    Slow(String, Duration),
    /// Nothing, until the client hangs up.
    Silent,
    /// Nothing, and the connection closes.
    Dropped,
    /// A status, header lines that each end in CRLF, and a body.
    Http(u16, String, String),
    /// A reply that reports these counts in the place of the usual ones.
    Counted(Box<Reply>, Tokens),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tokens {
    /// The input that was neither read from the cache nor written to it.
    pub fresh: u64,
    pub read: u64,
    pub written: u64,
    pub output: u64,
}

impl Tokens {
    pub fn input(self) -> u64 {
        self.fresh + self.read + self.written
    }
}

impl Reply {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    pub fn tool(name: &str, arguments: Value) -> Self {
        Self::Tool(name.into(), arguments.to_string())
    }

    pub fn error(status: u16, kind: &str, message: &str) -> Self {
        let body = json!({"type": "error", "error": {"type": kind, "code": kind, "message": message}});
        Self::Http(status, "content-type: application/json\r\n".into(), body.to_string())
    }
}

impl Model {
    pub fn start(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::listen("127.0.0.1:0", answer)
    }

    pub fn listen(address: &str, answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let shared = Arc::new(Shared { answer: Box::new(answer), requests: Mutex::default(), closed: false.into() });
        let model = Self { address: listener.local_addr().unwrap().to_string(), shared: shared.clone() };
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !shared.closed.load(Ordering::SeqCst)) {
                let shared = shared.clone();
                thread::spawn(move || shared.serve(&stream));
            }
        });
        model
    }

    /// Gives the replies in order, and then the last one for ever.
    pub fn script(replies: impl Into<Vec<Reply>>) -> Self {
        let replies = replies.into();
        Self::start(move |request| replies[request.number.min(replies.len() - 1)].clone())
    }

    /// Makes this the server behind `openai/…` and `anthropic/…`.
    pub fn serve<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("OPENAI_BASE_URL", format!("http://{}/v1", self.address)).env("OPENAI_API_KEY", KEY);
        command.env("ANTHROPIC_BASE_URL", format!("http://{}", self.address)).env("ANTHROPIC_API_KEY", KEY)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn last(&self) -> Request {
        self.requests().pop().expect("no request came")
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.shared.closed.store(true, Ordering::SeqCst);
        _ = TcpStream::connect(&self.address);
    }
}

impl Request {
    /// Whether `text` is anywhere in the body's JSON.
    pub fn has(&self, text: &str) -> bool {
        self.body.to_string().contains(text)
    }

    pub fn tools(&self) -> Vec<&str> {
        let tools = self.body["tools"].as_array().into_iter().flatten();
        let tools = tools.flat_map(|tool| tool["tools"].as_array().map_or(std::slice::from_ref(tool), Vec::as_slice));
        tools.filter_map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str()).collect()
    }

    /// The group of tools in which Codex offers this one.
    fn namespace_of(&self, name: &str) -> Option<&Value> {
        let holds =
            |group: &&Value| group["tools"].as_array().is_some_and(|all| all.iter().any(|it| it["name"] == name));
        self.body["tools"].as_array()?.iter().find(holds).map(|group| &group["name"])
    }

    /// The output of each tool call in the history.
    pub fn results(&self) -> Vec<String> {
        let messages = self.body.get("messages").unwrap_or(&self.body["input"]).as_array().into_iter().flatten();
        let parts = messages.flat_map(|message| message["content"].as_array().into_iter().flatten().chain([message]));
        let results = parts.filter_map(|part| match part["type"].as_str().or(part["role"].as_str())? {
            "tool" | "tool_result" => Some(&part["content"]),
            "function_call_output" => Some(&part["output"]),
            _ => None,
        });
        let text = |part: &Value| part["text"].as_str().map_or_else(|| part.to_string(), String::from);
        let whole = |result: &Value| match result {
            Value::String(text) => text.clone(),
            parts => parts.as_array().into_iter().flatten().map(text).collect::<Vec<_>>().join("\n"),
        };
        results.map(whole).collect()
    }
}

impl Shared {
    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(stream);
        while let Some(request) = self.receive(&mut reader)? {
            let reply = match request.head.starts_with("HEAD") {
                true => Reply::Http(404, String::new(), String::new()),
                false => (self.answer)(&request),
            };
            let (reply, tokens) = match reply {
                Reply::Counted(reply, tokens) => (*reply, tokens),
                reply => {
                    let read = if request.path.contains("/messages") { 4 } else { 0 };
                    (reply, Tokens { fresh: INPUT_TOKENS - read, read, written: 0, output: OUTPUT_TOKENS })
                }
            };
            let events = events(&request, &reply, tokens);
            let open = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";
            let (status, headers, body) = match reply {
                Reply::Http(status, headers, body) => (status, headers, body),
                Reply::Silent => return io::copy(&mut reader, &mut io::sink()).map(drop),
                Reply::Dropped => return Ok(()),
                Reply::Cut => {
                    return stream.write_all(&[open, events[..events.len() - 2].concat().as_bytes()].concat());
                }
                Reply::Slow(_, pause) => {
                    stream.write_all(open)?;
                    return events.iter().try_for_each(|event| {
                        thread::sleep(pause);
                        stream.write_all(event.as_bytes())
                    });
                }
                _ => (200, "content-type: text/event-stream\r\n".into(), events.concat()),
            };
            let response = format!("HTTP/1.1 {status} -\r\n{headers}content-length: {}\r\n\r\n{body}", body.len());
            stream.write_all(response.as_bytes())?;
        }
        Ok(())
    }

    fn receive(&self, reader: &mut impl BufRead) -> io::Result<Option<Request>> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if reader.read_line(&mut head)? == 0 {
                return Ok(None);
            }
        }
        let length = head.lines().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        let mut bytes = Vec::new();
        reader.take(length.unwrap_or(0)).read_to_end(&mut bytes)?;
        let (path, body) = (head.split(' ').nth(1).unwrap().into(), serde_json::from_slice(&bytes).unwrap_or_default());
        let mut requests = self.requests.lock().unwrap();
        let request = Request { number: requests.len(), path, head, body, bytes };
        requests.extend((!request.head.starts_with("HEAD")).then(|| request.clone()));
        Ok(Some(request))
    }
}

/// A reply in no format yet.
struct Said<'a> {
    id: String,
    tool: Option<&'a str>,
    /// The text or the tool's arguments.
    pieces: Vec<String>,
    stop: Option<&'static str>,
    tokens: Tokens,
}

fn events(request: &Request, reply: &Reply, tokens: Tokens) -> Vec<String> {
    let (tool, pieces, stop) = match reply {
        Reply::Text(text) => (None, vec![text.clone()], None),
        Reply::Tool(name, arguments) => (Some(name.as_str()), vec![arguments.clone()], None),
        Reply::Slow(text, _) => (None, text.chars().map(String::from).collect(), None),
        Reply::Stopped(reason) => (None, vec!["half an ans".into()], Some(*reason)),
        Reply::Cut => (None, vec!["half an ans".into()], None),
        Reply::Silent | Reply::Dropped | Reply::Http(..) | Reply::Counted(..) => return Vec::new(),
    };
    let said = Said { id: format!("id{}", request.number), tool, pieces, stop, tokens };
    let named = |event: Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    if request.path.contains("/messages") {
        anthropic(&said, &request.body["model"]).into_iter().map(named).collect()
    } else if request.path.contains("/responses") {
        responses(&said, tool.and_then(|name| request.namespace_of(name))).into_iter().map(named).collect()
    } else {
        chat(&said).iter().map(|chunk| format!("data: {chunk}\n\n")).chain(["data: [DONE]\n\n".into()]).collect()
    }
}

fn chat(Said { id, tool, pieces, stop, tokens }: &Said) -> Vec<Value> {
    let delta = |piece| match tool {
        Some(name) => json!({"tool_calls": [{"index": 0, "id": id, "function": {"name": name, "arguments": piece}}]}),
        None => json!({"content": piece}),
    };
    let reason = stop.unwrap_or(if tool.is_some() { "tool_calls" } else { "stop" });
    let cache = json!({"cached_tokens": tokens.read, "cache_write_tokens": tokens.written});
    let usage =
        json!({"prompt_tokens": tokens.input(), "prompt_tokens_details": cache, "completion_tokens": tokens.output});
    let end = json!({"choices": [{"delta": {}, "finish_reason": reason}], "usage": usage});
    pieces.iter().map(|piece| json!({"choices": [{"delta": delta(piece)}]})).chain([end]).collect()
}

fn anthropic(Said { id, tool, pieces, stop, tokens }: &Said, model: &Value) -> Vec<Value> {
    let (block, kind, field, reason) = match tool {
        Some(name) => (
            json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
            "input_json_delta",
            "partial_json",
            "tool_use",
        ),
        None => (json!({"type": "text", "text": ""}), "text_delta", "text", "end_turn"),
    };
    let usage = json!({
        "input_tokens": tokens.fresh, "cache_read_input_tokens": tokens.read,
        "cache_creation_input_tokens": tokens.written, "output_tokens": 1,
    });
    let message =
        json!({"id": id, "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage});
    let mut events = vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
    ];
    let delta = |piece| json!({"type": "content_block_delta", "index": 0, "delta": {"type": kind, field: piece}});
    events.extend(pieces.iter().map(delta));
    let (stop, usage) = (json!({"stop_reason": stop.unwrap_or(reason)}), json!({"output_tokens": tokens.output}));
    events.extend([
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": stop, "usage": usage}),
        json!({"type": "message_stop"}),
    ]);
    events
}

fn responses(Said { id, tool, pieces, tokens, .. }: &Said, namespace: Option<&Value>) -> Vec<Value> {
    let whole = pieces.concat();
    let item = match tool {
        Some(name) => {
            json!({"type": "function_call", "call_id": id, "name": name, "namespace": namespace, "arguments": whole})
        }
        None => {
            json!({"type": "message", "id": id, "role": "assistant", "content": [{"type": "output_text", "text": whole}]})
        }
    };
    let usage = json!({
        "input_tokens": tokens.input(), "output_tokens": tokens.output, "total_tokens": tokens.input() + tokens.output,
        "input_tokens_details": {"cached_tokens": tokens.read, "cache_write_tokens": tokens.written},
    });
    let response = |status| json!({"id": id, "status": status, "model": "mock", "output": [], "usage": usage});
    let mut events = vec![
        json!({"type": "response.created", "response": response("in_progress")}),
        json!({"type": "response.output_item.added", "output_index": 0, "item": item}),
    ];
    let delta =
        |piece| json!({"type": "response.output_text.delta", "output_index": 0, "content_index": 0, "delta": piece});
    events.extend(pieces.iter().filter(|_| tool.is_none()).map(delta));
    events.extend([
        json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        json!({"type": "response.completed", "response": response("completed")}),
    ]);
    events
}
