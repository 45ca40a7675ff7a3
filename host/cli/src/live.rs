//! The live view at the foot of a terminal: phases, each busy agent, tokens, tool calls and elapsed time.

use std::io::IsTerminal;

use console::{Term, style, truncate_str};
use wfx_core::State;
use wfx_engine::{CallRow, CallState, Details, now};

use crate::terminal::{duration, safe_line, tokens, totals};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

pub struct Live {
    /// Lines on the screen.
    drawn: usize,
    frame: usize,
}

impl Live {
    /// `None` where the view could not keep its place on the screen.
    pub fn open(writes_stdout: bool) -> Option<Self> {
        let shared = writes_stdout && std::io::stdout().is_terminal();
        let dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        (std::io::stderr().is_terminal() && !dumb && !shared).then_some(Self { drawn: 0, frame: 0 })
    }

    pub fn erase(&self) -> String {
        if self.drawn == 0 { String::new() } else { format!("\r\x1b[{}A\x1b[J", self.drawn) }
    }

    /// What to write to put `lines` in the scroll-back and the view under them.
    pub fn redraw(&mut self, lines: &str, state: &State) -> String {
        let (height, width) = Term::stderr().size();
        let mut view = self.view(&Details::of(state, state.summary()));
        let room = usize::from(height).saturating_sub(2).max(2);
        if view.len() > room {
            let hidden = view.drain(room - 2..view.len() - 1).count();
            view.insert(room - 2, format!("    … and {hidden} more"));
        }
        let mut screen = self.erase() + lines;
        screen.extend(view.iter().map(|line| truncate_str(line, usize::from(width).saturating_sub(1), "…") + "\n"));
        (self.drawn, self.frame) = (view.len(), self.frame + 1);
        screen
    }

    fn view(&self, run: &Details) -> Vec<String> {
        let spinner = style(SPINNER[self.frame % SPINNER.len()]).cyan().for_stderr();
        let mut view = Vec::new();
        for phase in &run.by_phase {
            let calls: Vec<_> = run.call_list.iter().filter(|call| call.phase == phase.name).collect();
            let open = |call: &&&CallRow| {
                !matches!(call.state, CallState::Done | CallState::Reused | CallState::Failed | CallState::Rejected)
            };
            let left = calls.iter().filter(open).count();
            let mark = match (calls.len(), left, phase.calls.failed) {
                (0, ..) => style('·').dim().for_stderr(),
                (_, 1.., _) => spinner.clone(),
                (_, 0, 0) => style('✓').green().for_stderr(),
                _ => style('✗').red().for_stderr(),
            };
            let title = style(safe_line(phase.name.as_deref().unwrap_or("calls"))).bold().for_stderr();
            let tally = if calls.is_empty() {
                String::new()
            } else {
                format!("{}/{}  {}", calls.len() - left, calls.len(), tokens(phase.usage))
            };
            view.push(format!("{mark} {title}  {}", style(tally).dim().for_stderr()));
            for call in calls.iter().filter(open).filter(|call| call.state != CallState::Queued) {
                let elapsed = duration(now().saturating_sub(call.started_at.unwrap_or(call.issued_at)));
                let detail = style(format!("{} {elapsed}  {}", call.state, tokens(call.usage))).dim().for_stderr();
                view.push(format!("    {}  {detail}", safe_line(&call.title)));
            }
        }
        let elapsed = duration(now().saturating_sub(run.summary.started_at));
        view.push(
            style(format!("{}  {elapsed}  {}", safe_line(&run.summary.name), totals(&run.summary)))
                .dim()
                .for_stderr()
                .to_string(),
        );
        view
    }
}
