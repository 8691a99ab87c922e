//! Which call of a step is meant: `notify`, `notify[3]`, `poll#2`, `poll[3]#2`.

use std::fmt::Write;

use crate::Playbook;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Path {
    /// The step's position in its playbook.
    pub step: usize,
    /// From 0, as `index` is.
    pub item: Option<u32>,
    /// From 1.
    pub round: Option<u32>,
}

impl Path {
    pub fn whole(step: usize) -> Self {
        Self { step, item: None, round: None }
    }

    pub fn is_whole(self) -> bool {
        self.item.is_none() && self.round.is_none()
    }

    pub fn text(self, playbook: &Playbook) -> String {
        let mut text = playbook.steps[self.step].id.to_string();
        self.item.map(|item| write!(text, "[{item}]"));
        self.round.map(|round| write!(text, "#{round}"));
        text
    }

    pub fn parse(text: &str, playbook: &Playbook) -> Option<Self> {
        let (text, round) = match text.split_once('#') {
            Some((text, round)) => (text, Some(round.parse().ok()?)),
            None => (text, None),
        };
        let (id, item) = match text.split_once('[') {
            Some((id, item)) => (id, Some(item.strip_suffix(']')?.parse().ok()?)),
            None => (text, None),
        };
        Some(Self { step: *playbook.positions.get(id)?, item, round })
    }
}
