//! The frames of `wfx rpc`. Their types belong to the command, which is no library, so its files are compiled here.
#![allow(dead_code, reason = "only what reads frames is used")]

#[path = "../../../host/cli/src/frames.rs"]
mod frames;
#[path = "../../../host/cli/src/rpc/wire.rs"]
mod wire;

pub fn frames(input: &[u8]) {
    for frame in input.split(|&byte| byte == b'\n') {
        let Ok(frames::Envelope { id, params, result, .. }) = serde_json::from_slice(frame) else { continue };
        // The id goes back out in a reply, which must stay one line.
        assert!(id.is_none_or(|id| !id.as_str().contains(['\n', '\r'])));
        let resumed = params.and_then(|params| params.decode::<wire::Start>().ok()?.resume);
        for result in resumed.into_iter().flatten().map(|entry| entry.result).chain(result) {
            if let Ok(Ok(answer)) = wire::report(&result, true).map(|report| report.answer) {
                assert_eq!(wfx_core::Json::parse(answer.as_str()).ok(), Some(answer));
            }
        }
    }
}
