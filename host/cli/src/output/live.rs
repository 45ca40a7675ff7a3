//! The live view at the foot of a terminal: phases, each busy agent, tokens, tool calls and elapsed time.

use std::io::IsTerminal;

use console::{Term, style, truncate_str};
use wfx_core::{Counts, State, Usage};
use wfx_engine::{CallRow, CallState, Details, Tally, now};

use super::terminal::{cost, duration, safe_line, tokens, totals, until};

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
        if !std::io::stderr().is_terminal() || dumb || shared {
            return None;
        }
        Some(Self { drawn: 0, frame: 0 })
    }

    pub fn erase(&self) -> String {
        if self.drawn == 0 { String::new() } else { format!("\r\x1b[{}A\x1b[J", self.drawn) }
    }

    /// What to write to put `lines` in the scroll-back and the view under them.
    pub fn redraw(&mut self, lines: &str, state: &State) -> String {
        let (height, width) = Term::stderr().size();
        let room = usize::from(height).saturating_sub(2).max(3);
        let view = self.view(&Details::of(state, state.summary()), room, usize::from(width).saturating_sub(1));
        let screen = self.erase() + lines + &view.join("\n") + "\n";
        self.drawn = view.len();
        self.frame += 1;
        screen
    }

    /// At most `room` lines, none wider than `width`: a line that wrapped could not be erased.
    fn view(&self, run: &Details, room: usize, width: usize) -> Vec<String> {
        let mut phases: Vec<_> = run.by_phase.iter().map(|phase| self.phase(run, phase, width)).collect();
        // Phases with nothing going on make way first, oldest first.
        let mut excess = (phases.iter().map(Vec::len).sum::<usize>() + 1).saturating_sub(room);
        phases.retain(|lines| {
            let goes = excess > 0 && lines.len() == 1;
            excess -= usize::from(goes);
            !goes
        });
        let mut view = phases.concat();
        if view.len() >= room {
            let hidden = view.drain(room - 2..).count();
            view.push(dim(format!("    … and {hidden} more")));
        }
        let elapsed = duration(now().saturating_sub(run.summary.started_at));
        let figures = match run.summary.resumes_at {
            Some(time) if run.summary.waiting.is_some() && time > now() => format!("waiting until {}", until(time)),
            _ => totals(&run.summary),
        };
        view.push(fit(&safe_line(&run.summary.name), &format!("{elapsed}  {figures}"), width));
        view.iter().map(|line| truncate_str(line, width, "…").into_owned()).collect()
    }

    /// A heading, and a line for each call that is neither queued nor over.
    fn phase(&self, run: &Details, phase: &Tally, width: usize) -> Vec<String> {
        use CallState::*;
        let calls = run.call_list.iter().filter(|call| call.phase == phase.name);
        let open: Vec<_> = calls.filter(|call| !matches!(call.state, Done | Reused | Failed | Rejected)).collect();
        let Counts { total, failed, .. } = phase.calls;
        let mark = match (total, open.len(), failed) {
            (0, ..) => style('·').dim(),
            (_, 1.., _) => style(SPINNER[self.frame % SPINNER.len()]).cyan(),
            (_, 0, 0) => style('✓').green(),
            _ => style('✗').red(),
        };
        let title = style(safe_line(phase.name.as_deref().unwrap_or("calls"))).bold().for_stderr();
        let failures = if failed > 0 { format!(", {failed} failed") } else { String::new() };
        let tally = format!("{}/{total}{failures}  {}", total as usize - open.len(), used(phase.usage));
        let heading = fit(&format!("{} {title}", mark.for_stderr()), if total > 0 { &tally } else { "" }, width);
        let line = |call: &CallRow| {
            let since = call.spans.last().map_or(call.issued_at, |&(start, _)| start);
            let elapsed = duration(now().saturating_sub(since));
            let again = if call.tries > 1 { format!(" (attempt {})", call.tries) } else { String::new() };
            let detail = format!("{}{again} {elapsed}  {}", call.state, used(call.usage));
            fit(&format!("    {}", safe_line(&call.title)), &detail, width)
        };
        [heading].into_iter().chain(open.into_iter().filter(|call| call.state != Queued).map(line)).collect()
    }
}

/// The tokens of some calls, after their cost if that is known.
fn used(usage: Usage) -> String {
    match usage.cost() {
        Some(1..) => format!("{}  {}", cost(usage), tokens(usage)),
        _ => tokens(usage),
    }
}

/// A name and its figures. Where both do not fit, the name gives up as much as half the line.
fn fit(name: &str, figures: &str, width: usize) -> String {
    let figures = figures.trim_end();
    let room = width.saturating_sub(figures.len() + 2).max(width / 2);
    format!("{}  {}", truncate_str(name, room, "…"), dim(figures.into()))
}

fn dim(text: String) -> String {
    style(text).dim().for_stderr().to_string()
}
