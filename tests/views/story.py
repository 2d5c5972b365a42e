"""A log written event by event, for tests of what each event means."""

from muster.model import events
from muster.model.base import SECOND
from muster.model.details import MemberCounts, Placed
from muster.model.events import Entry
from muster.model.queues import QueueSpec
from muster.model.states import AppState, EndReason, Fate


class Story:
    """It begins with the queues root and root.a, and the node n1."""

    def __init__(self):
        self.entries = []
        self._time = 0
        self._placements = 0
        self.queue("root", leaf=False)
        self.queue("root.a")
        self.node("n1")

    @property
    def next_seq(self):
        return len(self.entries) + 1

    def at(self, seconds):
        self._time = seconds * SECOND
        return self

    def add(self, event):
        self.entries.append(Entry(self.next_seq, self._time, self.next_seq, event))

    def queue(self, path, leaf=True, draining=False, **spec):
        self.add(events.QueueDefined(spec=QueueSpec(path=path, leaf=leaf, **spec), draining=draining))

    def node(self, name, capacity=None, cordoned=False):
        capacity = capacity or {"vcore": 8000, "nvidia.com/gpu": 4000}
        settings = {"attributes": {}, "address": None, "start_timeout": None}
        self.add(events.NodeAdded(node=name, capacity=capacity, cordoned=cordoned, **settings))

    def app(self, name, queue="root.a", user="ada", tags=None):
        app = {"app": name, "submission": self.next_seq}
        plain = {"groups": (), "rejection": None, "gang": None, "allowances": (), "auto_complete": False}
        self.add(events.AppSubmitted(**app, user=user, tags=tags or {}, queue=queue, **plain))
        self.state(app, AppState.NEW)
        return app

    def state(self, app, state, previous=None, result=None, failure=None):
        unread = {"deadline": None, "user": "ada", "queue": None, "tags": {}, "members": MemberCounts()}
        change = {"state": state, "previous": previous, "reason": "a test", "result": result, "failure": failure}
        self.add(events.AppStateChanged(**app, **change, **unread))

    def ask(self, app, name, size, count=1, placeholder=False, **fields):
        ask = {**app, "ask": name, "ask_id": self.next_seq, "placeholder": placeholder}
        self.add(events.AskAdded(**ask, size=size, count=count, priority=0, **fields))
        return ask

    def place(self, ask, index=0, node="n1", devices=(), attempt=0, replaces=None):
        self._placements += 1
        where = {"node": node, "devices": devices, "replaces": replaces}
        member = Placed(placement=self._placements, index=index, attempt=attempt, **where)
        self.add(events.MembersPlaced(**ask, members=[member], ends_by=None))
        return self._placements

    def stop(self, ask, placement, reason, preemption=None):
        self.add(
            events.MembersStopping(**ask, placements=[placement], reason=reason, confirm_by=None, preemption=preemption)
        )

    def release(self, ask, placement, reason=EndReason.FINISHED, fate=Fate.SUCCEEDED, exit_code=0):
        ending = {"reason": reason, "fate": fate, "exit_code": exit_code, "cause": "exited", "preemption": None}
        self.add(events.MembersReleased(**ask, placements=[placement], **ending))

    def wait(self, line, reason, *asks):
        self.add(events.AsksWaiting(line=line, joined=[ask["ask_id"] for ask in asks], reason=reason))
