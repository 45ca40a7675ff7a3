//! An OTLP collector on loopback, which keeps every span.

use std::io::Read;

use flate2::read::GzDecoder;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use prost::Message;
use serde_json::Value;

use super::model::{Model, Reply, Request};

pub struct Collector {
    server: Model,
    url: String,
}

#[derive(Debug)]
pub struct Span {
    pub name: String,
    /// Ids are in hex.
    pub trace: String,
    pub id: String,
    pub parent: String,
    pub start: u64,
    pub end: u64,
    /// The description, if the span is an error.
    pub error: Option<String>,
    pub attributes: Value,
    pub resource: Value,
}

impl Collector {
    pub fn start() -> Self {
        Self::answering(Reply::Http(200, "content-type: application/x-protobuf\r\n".into(), String::new()))
    }

    pub fn answering(reply: Reply) -> Self {
        let server = Model::script([reply]);
        Self { url: format!("http://{}", server.address), server }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The variables that send spans here, however busy the machine is.
    pub fn variables(&self) -> [(&str, &str); 2] {
        [("OTEL_EXPORTER_OTLP_ENDPOINT", self.url()), ("OTEL_EXPORTER_OTLP_TIMEOUT", "60000")]
    }

    pub fn requests(&self) -> Vec<Request> {
        self.server.requests()
    }

    /// In the order in which they ended.
    pub fn spans(&self) -> Vec<Span> {
        let mut spans = Vec::new();
        for request in self.requests() {
            for group in ExportTraceServiceRequest::decode(&*body(request)).unwrap().resource_spans {
                let resource = object(group.resource.unwrap().attributes);
                spans.extend(group.scope_spans.into_iter().flat_map(|scope| scope.spans).map(|span| Span {
                    name: span.name,
                    trace: hex::encode(span.trace_id),
                    id: hex::encode(span.span_id),
                    parent: hex::encode(span.parent_span_id),
                    start: span.start_time_unix_nano,
                    end: span.end_time_unix_nano,
                    error: span.status.filter(|status| status.code() == StatusCode::Error).map(|status| status.message),
                    attributes: object(span.attributes),
                    resource: resource.clone(),
                }));
            }
        }
        spans
    }
}

fn body(request: Request) -> Vec<u8> {
    if !request.head.contains("content-encoding: gzip") {
        return request.bytes;
    }
    let mut body = Vec::new();
    GzDecoder::new(&*request.bytes).read_to_end(&mut body).unwrap();
    body
}

fn object(attributes: Vec<KeyValue>) -> Value {
    let field = |attribute: KeyValue| {
        let value = match attribute.value.unwrap().value.unwrap() {
            any_value::Value::StringValue(text) => Value::from(text),
            any_value::Value::IntValue(number) => number.into(),
            any_value::Value::DoubleValue(number) => number.into(),
            any_value::Value::BoolValue(flag) => flag.into(),
            other => panic!("an attribute is {other:?}"),
        };
        (attribute.key, value)
    };
    attributes.into_iter().map(field).collect()
}
