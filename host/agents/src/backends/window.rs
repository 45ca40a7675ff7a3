//! Learns how many requests a provider admits at once.
//!
//! The window widens by one with each good reply. A rate limit narrows it to the requests that are still in flight,
//! since the provider did admit those. From then on it tries one more at growing intervals, and widens freely again
//! once a try succeeds.

const FIRST_WIDTH: u32 = 16;
/// The fewest and the most windows of good replies between two tries.
const MIN_ROUNDS: u32 = 2;
const MAX_ROUNDS: u32 = 8;

pub struct Window {
    width: u32,
    in_flight: u32,
    refusals: u64,
    /// The good replies that it takes to widen by one, and how many have come.
    interval: u32,
    replies: u32,
    /// Whether it has widened since the last refusal.
    is_trying: bool,
}

/// The state of the window when a request entered it.
#[derive(Clone, Copy)]
pub struct Ticket {
    in_flight: u32,
    refusals: u64,
}

impl Default for Window {
    fn default() -> Self {
        Self { width: FIRST_WIDTH, in_flight: 0, refusals: 0, interval: 1, replies: 0, is_trying: false }
    }
}

impl Window {
    pub fn width(&self) -> u32 {
        self.width
    }

    /// Lets a request in if there is room. A provider that has never refused one gets as many as the operator allows.
    pub fn enter(&mut self) -> Option<Ticket> {
        if self.refusals > 0 && self.in_flight >= self.width {
            return None;
        }
        self.in_flight += 1;
        Some(Ticket { in_flight: self.in_flight, refusals: self.refusals })
    }

    pub fn leave(&mut self) {
        self.in_flight -= 1;
    }

    pub fn succeeded(&mut self, ticket: Ticket) {
        if self.is_trying && ticket.in_flight >= self.width && ticket.refusals == self.refusals {
            self.interval = 1;
        }
        self.replies += 1;
        if self.replies >= self.interval {
            self.width = self.width.saturating_add(1);
            self.replies = 0;
            self.is_trying = true;
        }
    }

    /// Call this before the refused request leaves.
    pub fn refused(&mut self) {
        let admitted = self.in_flight.saturating_sub(1).max(1);
        self.width = if self.refusals == 0 { admitted } else { self.width.min(admitted) };
        if self.is_trying {
            self.interval *= 2;
        }
        self.interval = self.interval.clamp(MIN_ROUNDS * self.width, MAX_ROUNDS * self.width);
        self.refusals += 1;
        self.replies = 0;
        self.is_trying = false;
    }

    /// For a refused request that stays in flight, as a CLI does while it retries. Each narrows the window by one more.
    pub fn refused_and_stays(&mut self) {
        let narrower = self.width.saturating_sub(1).max(1);
        self.refused();
        self.width = self.width.min(narrower);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fills the window against a server that admits so many at once. Returns how many were answered and refused.
    fn round(window: &mut Window, admitted: usize) -> (usize, usize) {
        let tickets: Vec<_> = (0..window.width()).filter_map(|_| window.enter()).collect();
        let (answered, refused) = tickets.split_at(admitted.min(tickets.len()));
        for _ in refused {
            window.refused();
            window.leave();
        }
        for &ticket in answered {
            window.succeeded(ticket);
            window.leave();
        }
        (answered.len(), refused.len())
    }

    #[test]
    fn each_refusal_of_a_request_that_stays_narrows_it() {
        let mut window = Window::default();
        assert_eq!((0..16).filter_map(|_| window.enter()).count(), 16);
        for _ in 0..10 {
            window.refused_and_stays();
        }
        assert_eq!(window.width(), 6);
    }

    #[test]
    fn it_keeps_a_narrow_server_full_and_widens_once_the_limit_is_gone() {
        let mut window = Window::default();
        assert_eq!(round(&mut window, 6), (6, 10));
        let rounds: Vec<_> = (0..33).map(|_| round(&mut window, 6)).collect();
        assert!(rounds.iter().all(|(answered, _)| *answered == 6));
        assert!(rounds.iter().map(|(_, refused)| refused).sum::<usize>() <= 5, "{rounds:?}");
        assert!((0..16).any(|_| round(&mut window, 64).0 == 64));
    }
}
