//! A server exports its tenants' runs as traces.

use rustix::process::Signal;

use super::site::Site;
use crate::support::collector::Collector;

#[test]
fn each_run_is_a_trace_of_its_own_with_its_tenant() {
    let (mut site, collector) = (Site::embedded(), Collector::start());
    site.variables.extend(collector.variables().map(|(name, value)| (name.into(), value.into())));
    site.variables.push(("TRACEPARENT".into(), "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01".into()));
    let (mut server, alice) = site.serve_one(&[]);
    let ids = [1, 2].map(|_| alice.run("export const meta = {name: 'ask'}\nreturn await agent('x')")["run_id"].take());
    server.signal(Signal::TERM);
    server.ends_well();

    let spans = collector.spans();
    assert_eq!(spans.len(), 6, "{spans:#?}");
    for id in ids {
        let run = spans.iter().find(|span| span.attributes["wfx.run.id"] == id).unwrap();
        assert_eq!((&run.attributes["wfx.tenant"], &*run.parent), (&"alice".into(), ""));
        let names: Vec<_> = spans.iter().filter(|span| span.trace == run.trace).map(|span| &span.name).collect();
        assert_eq!(names, ["chat small", "invoke_agent", "invoke_workflow ask"]);
    }
}
