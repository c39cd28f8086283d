//! Concurrency groups for a part of a run: a frame takes a seat with its `Enter` node, and leaves it when it ends.

use serde::Deserialize;

use crate::{
    Command, Expr, Fact, FiringId, FrameId, Outcome, RunId, Seat, Status, Terms,
    expr::EvalError,
    limits,
    state::{Phase, Run, Stop},
};

impl Run {
    pub(super) fn ask_for_seat(&mut self, id: FiringId, terms: &Expr) -> Result<(), EvalError> {
        let faulty = |cause: String| EvalError(format!("the concurrency group: {cause}"));
        let terms = terms.evaluate(&self.scene(id))?;
        crate::masked::refuse(&terms)?;
        let Some(terms) = Option::<Terms>::deserialize(&*terms).map_err(|error| faulty(error.to_string()))? else {
            self.end_attempt(id, Outcome::of(Status::Success).into());
            return Ok(());
        };
        let (frame, group) = (self.firings[&id].frame, terms.group.clone());
        if !(1..=limits::GROUP_NAME_BYTES).contains(&group.len()) || terms.limit == 0 {
            return Err(faulty(format!("it needs a limit, and a name of 1 to {} bytes", limits::GROUP_NAME_BYTES)));
        }
        if self.frames[&frame].seat.is_some() {
            return Err(faulty("a flow can enter only one".into()));
        }
        let is_held = |around| self.frames[&around].seat.is_some_and(|seat| self.seats[&seat].terms.group == group);
        if self.frames_around(frame).any(is_held) || self.group() == Some(&group) {
            let message = format!("it would wait for ever: the workflow around it holds the group `{group}`");
            self.end_attempt(id, Outcome::failure("concurrency.deadlock", message).into());
            return Ok(());
        }
        self.seats.insert(id, Seat { terms, since: self.now, granted: false, frame, key: self.key_of(id) });
        self.frame_mut(frame).seat = Some(id);
        self.enter(id, Phase::InLine);
        self.arm_timeout(id);
        self.command(Command::TakeSeat(id));
        self.fact(Fact::SeatAwaited { firing: id, node: self.name_of(id), group });
        Ok(())
    }

    /// Puts a fork in line for the seats that it was waiting for. Not while it is queued: a run that has the fork's
    /// own group might need one of them, and each would wait for the other.
    pub(super) fn renew_seats(&mut self) {
        for (id, seat) in &mut self.seats {
            seat.since = self.now;
            self.effects.commands.push(Command::TakeSeat(*id));
        }
    }

    /// The frame, and each above it.
    fn frames_around(&self, frame: FrameId) -> impl Iterator<Item = FrameId> {
        std::iter::successors(Some(frame), |below| Some(self.firings[&self.frames[below].owner?].frame))
    }

    pub(super) fn is_in_line(&self, id: FiringId) -> bool {
        self.firings.get(&id).is_some_and(|firing| matches!(firing.phase, Phase::InLine))
    }

    pub(super) fn grant_seat(&mut self, id: FiringId) {
        self.seats.entry(id).and_modify(|seat| seat.granted = true);
        self.end_attempt(id, Outcome::of(Status::Success).into());
    }

    /// Cancels the frame. Those around it go on, and end as cancelled unless they fail.
    pub(super) fn unseat(&mut self, id: FiringId, by: &RunId) {
        let frame = self.seats[&id].frame;
        for around in self.frames_around(frame).collect::<Vec<_>>() {
            let around = self.frame_mut(around);
            around.tally.unseated_by = Some(by.clone());
            if let Some(owner) = around.owner
                && let Phase::Fanning(progress) = &mut self.firing_mut(owner).phase
            {
                progress.unseated = true;
            }
        }
        self.stop_frame(frame, Stop::Cancel);
    }

    pub(super) fn leave_seat(&mut self, frame: FrameId, tainted: bool) {
        let Some((id, seat)) = self.frames[&frame].seat.and_then(|id| self.seats.remove_entry(&id)) else { return };
        self.command(Command::LeaveSeat { group: seat.terms.group, seat: id });
        self.fact(Fact::SeatLeft { firing: id, keep: (!tainted).then_some(seat.key) });
    }
}
