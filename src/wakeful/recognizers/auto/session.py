"""One batch over several models. Lane n stands for lane n of each model's own session."""

from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any, NamedTuple

from wakeful.graph.protocols import Scratch
from wakeful.recognizers.auto.members import Member
from wakeful.speech.recognizer import Session, T, Work

_WAIT_SECONDS = 0.05  # for a model to load, before the engine gets to look for other work


class _MemberNeed(NamedTuple):
    session: Session
    need: Any


@dataclass(frozen=True, eq=False)
class AutoLane:
    session: "AutoSession"
    index: int

    def run(self, member: Member, start: Callable[[Any], Work[T]]) -> Work[T]:
        """Do a member's work in its own lane."""
        session = self.session.of(member)
        work, answer = start(session.lanes[self.index]), None
        try:
            while True:
                answer = yield _MemberNeed(session, work.send(answer))
        except StopIteration as end:
            result: T = end.value
            return result


class AutoSession:
    """A lane waits either for a step of one member's session, or for a member to load."""

    def __init__(self, lanes: int, width: int) -> None:
        self.scratch, self.width = Scratch(), width
        self.lanes = [AutoLane(self, index) for index in range(lanes)]
        self._sessions: dict[int, Session] = {}  # by the member's number

    def of(self, member: Member) -> Session:
        if member.number not in self._sessions:
            session = member.recognizer.new_session(len(self.lanes), self.width, None)
            session.scratch = self.scratch
            self._sessions[member.number] = session
        return self._sessions[member.number]

    def step(self, waiting: Mapping[AutoLane, _MemberNeed | Future[Member]]) -> dict[AutoLane, Any]:
        """A step of each member that has work. While all wait for a model, it answers none."""
        loading = {lane: need for lane, need in waiting.items() if isinstance(need, Future)}
        if len(loading) == len(waiting):
            wait(loading.values(), _WAIT_SECONDS, FIRST_COMPLETED)
        answers: dict[AutoLane, Any] = {lane: None for lane in loading if loading[lane].done()}
        needs = {lane: need for lane, need in waiting.items() if isinstance(need, _MemberNeed)}
        for session in self._sessions.values():
            lanes = {session.lanes[at.index]: at for at in needs if needs[at].session is session}
            if lanes:
                found = session.step({own: needs[lane].need for own, lane in lanes.items()})
                answers |= {lanes[own]: answer for own, answer in found.items()}
        return answers

    def share_done(self, lane: AutoLane, need: _MemberNeed | Future[Member]) -> float:
        if isinstance(need, Future):
            return 0.0
        return need.session.share_done(need.session.lanes[lane.index], need.need)
