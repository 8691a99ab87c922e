//! Firing `cron` and `every`. Each schedule has one timer, and a time up to which it is dealt with.
//! That time only moves forward and commits with the facts that it fires, so none fires twice.

use std::collections::HashMap;

use factline_store::{Draft, Origin, statement};
use jiff::Timestamp;
use serde_json::json;

use super::{Scheduler, Timer};
use crate::{Deployment, Error, Mode, Name, Period, kinds};

/// How long a schedule holds back while the host is overloaded.
const PAUSE: Period = Period::seconds(1);

#[derive(Default)]
pub(super) struct Schedules {
    /// Nothing fires before the boot, as the playbook files may have changed while the host was down.
    booted: Option<Timestamp>,
    progress: HashMap<Name, Progress>,
}

struct Progress {
    through: Timestamp,
    timer: Option<Timestamp>,
}

impl Scheduler {
    pub(super) fn recover_schedules(&mut self) -> Result<(), Error> {
        let catalog = self.shared.catalog.read();
        for deployment in catalog.all().filter(|one| one.playbook.schedule().is_some()) {
            let sql = "SELECT through FROM schedules WHERE playbook = ?";
            let stored: Option<String> =
                self.shared.bus.log().row(sql, [deployment.name.to_string()], |row| row.get(0))?;
            let through = stored.and_then(|stored| stored.parse().ok()).unwrap_or(deployment.time);
            self.schedules.progress.insert(deployment.name.clone(), Progress { through, timer: None });
        }
        Ok(())
    }

    pub(super) fn start_schedules(&mut self, booted: Timestamp) {
        self.schedules.booted = Some(booted).filter(|_| self.mode == Mode::Host);
        let known: Vec<_> = self.schedules.progress.iter().map(|(name, one)| (name.clone(), one.through)).collect();
        known.iter().for_each(|(name, through)| self.arm(name, *through));
    }

    /// Has no schedule catch up on the times before `now`.
    pub(super) fn skip_schedules(&mut self, now: Timestamp) {
        let known: Vec<_> = self.schedules.progress.iter().map(|(name, one)| (name.clone(), one.through)).collect();
        known.iter().for_each(|(name, through)| self.advance(name, now.max(*through)));
    }

    /// Follows a deploy or a removal. A version with the same times goes on where the last one was;
    /// any other starts from its deploy.
    pub(super) fn reschedule(&mut self, name: &Name, before: Option<&Deployment>) {
        let installed = self.shared.catalog.read().get(name).cloned();
        let old = before.and_then(|one| one.playbook.schedule());
        let new = installed.as_ref().and_then(|one| Some((one.playbook.schedule()?, one.time)));
        match (old, new) {
            // The next host sees these facts again.
            _ if self.mode == Mode::Command => {}
            (None, None) => {}
            (Some(old), Some((new, _))) if new.has_times_of(old) => {}
            (_, Some((_, deployed))) => self.advance(name, deployed),
            (Some(_), None) => {
                self.set_schedule_timer(name, None);
                self.schedules.progress.remove(name);
                self.publisher.execute(statement!("DELETE FROM schedules WHERE playbook = ?", name.to_string()));
            }
        }
    }

    pub(super) fn fire_schedule(&mut self, name: &Name) {
        let now = Timestamp::now();
        if self.is_overloaded() {
            return self.set_schedule_timer(name, Some(PAUSE.after(now)));
        }
        let installed = self.shared.catalog.read().get(name).cloned();
        let schedule = installed.as_ref().and_then(|one| one.playbook.schedule());
        let (Some(schedule), Some(booted), Some(&Progress { through, .. })) =
            (schedule, self.schedules.booted, self.schedules.progress.get(name))
        else {
            return;
        };
        let is_active = installed.as_ref().is_some_and(|one| !one.is_suspended());
        for time in schedule.due(through, booted, now).into_iter().filter(|_| is_active) {
            let origin = Origin::system().in_namespace(name.namespace.clone());
            let draft = Draft::new(kinds::FIRED, origin, &json!({"scheduled_for": time, "playbook": name.name}));
            draft.into_iter().for_each(|draft| drop(self.append(draft)));
        }
        self.advance(name, now.max(through));
        // The next schedule must see the load that this one made.
        self.settle();
    }

    fn advance(&mut self, name: &Name, through: Timestamp) {
        self.publisher.execute(statement!(
            "REPLACE INTO schedules VALUES (?, ?)",
            name.to_string(),
            through.to_string()
        ));
        self.schedules.progress.entry(name.clone()).or_insert(Progress { through, timer: None }).through = through;
        self.arm(name, through);
    }

    fn arm(&mut self, name: &Name, through: Timestamp) {
        let installed = self.shared.catalog.read().get(name).filter(|_| self.schedules.booted.is_some()).cloned();
        let next = installed.and_then(|one| one.playbook.schedule()?.times_after(through).next());
        self.set_schedule_timer(name, next);
    }

    fn set_schedule_timer(&mut self, name: &Name, at: Option<Timestamp>) {
        let Some(progress) = self.schedules.progress.get_mut(name) else { return };
        if let Some(before) = std::mem::replace(&mut progress.timer, at) {
            self.timers.remove(&(before, Timer::Schedule(name.clone())));
        }
        self.timers.extend(at.map(|at| (at, Timer::Schedule(name.clone()))));
    }
}
