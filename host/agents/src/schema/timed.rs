//! Bounds the time and the stack of a check. The validator has no such limit, but it can be given any representation
//! of JSON, so it is given one that looks at the clock whenever it looks at the answer.

use std::borrow::Cow;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::time::{Duration, Instant};

use jsonschema::JsonType;
use jsonschema::json::{Array, Json, Node, NodeIdentity, Object, SerdeJson};
use serde_json::{Map, Number, Value};

const MAX_STACK: usize = 512 << 10;
/// A small check ends within these, so it cannot fail because the machine stalled.
const FREE_LOOKS: u32 = 256;

#[derive(Clone, Copy)]
struct Allowance {
    free_looks: u32,
    deadline: Instant,
    stack_base: usize,
}

thread_local! {
    static ALLOWANCE: Cell<Option<Allowance>> = const { Cell::new(None) };
}

/// Runs a check, or gives `None` if it takes longer than `time` or uses too much stack.
pub fn within<T>(time: Duration, check: impl FnOnce() -> T) -> Option<T> {
    let (deadline, stack_base) = (Instant::now() + time, stack_position());
    ALLOWANCE.set(Some(Allowance { free_looks: FREE_LOOKS, deadline, stack_base }));
    let checked = panic::catch_unwind(AssertUnwindSafe(check)).ok();
    ALLOWANCE.set(None);
    checked
}

fn stack_position() -> usize {
    let here = 0u8;
    std::ptr::from_ref(std::hint::black_box(&here)).addr()
}

fn look<T: ?Sized>(part: &T) -> &T {
    if let Some(left) = ALLOWANCE.get() {
        let late = left.free_looks == 0 && Instant::now() > left.deadline;
        if late || left.stack_base.abs_diff(stack_position()) > MAX_STACK {
            // The validator has no other way out. This unwinds without a panic's message.
            panic::resume_unwind(Box::new(()));
        }
        ALLOWANCE.set(Some(Allowance { free_looks: left.free_looks.saturating_sub(1), ..left }));
    }
    part
}

pub struct Timed;

impl Json for Timed {
    type Node<'a> = &'a Value;
    type PreparedKey = String;
    type StringBuffer = ();

    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>(buffer: &mut (), string: &str, f: impl FnOnce(&Value) -> T) -> T {
        SerdeJson::with_string_node(buffer, look(string), f)
    }
}

impl<'a> Node<'a, Timed> for &'a Value {
    type Object = &'a Map<String, Value>;
    type Array = &'a [Value];
    type Number = &'a Number;

    fn as_object(&self) -> Option<Self::Object> {
        Value::as_object(look(*self))
    }

    fn as_array(&self) -> Option<Self::Array> {
        Value::as_array(look(*self)).map(Vec::as_slice)
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        Value::as_str(look(*self)).map(Cow::Borrowed)
    }

    fn as_number(&self) -> Option<Self::Number> {
        Value::as_number(look(*self))
    }

    fn as_boolean(&self) -> Option<bool> {
        Value::as_bool(look(*self))
    }

    fn is_null(&self) -> bool {
        Value::is_null(look(*self))
    }

    fn json_type(&self) -> JsonType {
        Node::<SerdeJson>::json_type(&look(*self))
    }

    fn to_value(&self) -> Cow<'a, Value> {
        Cow::Borrowed(look(*self))
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Node::<SerdeJson>::identity(&look(*self))
    }
}

impl<'a> Object<'a, Timed> for &'a Map<String, Value> {
    type Node = &'a Value;
    type MemberName = &'a str;
    type MembersIter = std::iter::Map<serde_json::map::Iter<'a>, fn((&'a String, &'a Value)) -> (&'a str, &'a Value)>;

    fn len(&self) -> usize {
        Map::len(self)
    }

    fn get(&self, key: &String) -> Option<&'a Value> {
        Map::get(look(*self), key)
    }

    fn members(&self) -> Self::MembersIter {
        Map::iter(self).map(|(name, value)| (name, look(value)))
    }
}

impl<'a> Array<'a, Timed> for &'a [Value] {
    type Node = &'a Value;
    type ElementsIter = std::iter::Map<std::slice::Iter<'a, Value>, fn(&'a Value) -> &'a Value>;

    fn len(&self) -> usize {
        <[Value]>::len(self)
    }

    fn elements(&self) -> Self::ElementsIter {
        self.iter().map(look)
    }
}
