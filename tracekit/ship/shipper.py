"""One pass over the trace folder: check what has ended, upload it, and delete what is safe."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from tracekit.bucket import layout
from tracekit.bucket.objects import CloudStore, FolderStore, StoreError
from tracekit.errors import TracekitError
from tracekit.index import listing
from tracekit.settings import Settings
from tracekit.ship import calls
from tracekit.ship.calls import CheckedCall
from tracekit.ship.journal import Journal, JournalError, Note
from tracekit.ship.upload import upload
from tracekit.trace import conversation

SETTLE_S = 3  # a client that reconnects does so at once, and its call should be judged whole
RESUME_S = 120  # how long a sampled-out call that could be resumed stays on the disk
COUNTS_EVERY_S = 30
_AT_A_TIME = 64
_UPLOADS_AT_ONCE = 16

Outcome = Literal["shipped", "sampled_out", "over_budget", "refused"]


@dataclass(frozen=True)
class Policy:
    delete: bool = False
    sample: float = 1.0
    with_content: bool = False
    disk_budget: int = 10**9  # bytes that may wait out an outage, with `delete`


class Observer:
    """What a shipper tells as it goes. This one tells nobody."""

    def checked(self, call: CheckedCall, seen: int) -> None:
        """`seen` of its events were told of before, if the conversation has grown since."""

    def handled(self, outcome: Outcome) -> None: ...

    def warn(self, problem: str) -> None: ...

    def progress(self, done: int, total: int) -> None: ...

    def passed(self, backlog: "Backlog") -> None: ...


class Backlog(NamedTuple):
    """What a pass left."""

    waiting: int = 0  # traces that have ended and are not in the store
    size: int = 0  # theirs, in bytes
    open: int = 0  # calls that are still going on
    outage: StoreError | None = None


class Shipper:
    def __init__(
        self,
        folder: Path,
        store: CloudStore | FolderStore,
        policy: Policy,
        settings: Settings,
        observer: Observer | None = None,
    ) -> None:
        self.tally: Counter[Outcome] = Counter()
        self._folder, self._store, self._policy = folder, store, policy
        self._settings, self._observer = settings, observer or Observer()
        self._refused: dict[str, str] = {}  # stamps, so that each is reported once
        self._counts_sent = time.monotonic()
        self._outage: StoreError | None = None
        self._items: dict[str, listing.Item] = {}
        self._notes: dict[str, Note] = {}

    def ship(self, patient: bool = False, open_calls_too: bool = False) -> Backlog:
        """`patient` leaves to a later pass what is better done a little later."""
        if not self._folder.is_dir():
            return Backlog()
        try:
            return self._pass(self._folder, patient, open_calls_too)
        except JournalError as error:  # on a full disk, shipping is what makes room
            problem = f"{error}; going on without this record of what has been shipped"
            self._observer.warn(problem)
            return self._pass(None, False, open_calls_too)

    def _pass(self, journal_in: Path | None, patient: bool, open_calls_too: bool) -> Backlog:
        items = listing.of_folder(self._folder).items
        self._items = {name: one for name, one in items.items() if not layout.is_counts(name)}
        self._outage, still_open = None, []
        journal = Journal(journal_in, self._store.identity, self._policy.sample)
        with closing(journal), ThreadPoolExecutor(_UPLOADS_AT_ONCE) as pool:
            self._notes = journal.notes()
            journal.forget(self._notes.keys() - items.keys())
            due = sorted(filter(self._is_due, self._items), key=self._faults_first)
            for start in range(0, len(due), _AT_A_TIME):
                names = due[start : start + _AT_A_TIME]
                still_open += self._check(journal, names, patient)
                self._upload(journal, pool, names, patient)
                self._observer.progress(start + len(names), len(due))
            if open_calls_too:
                list(pool.map(self._try_upload, still_open))
            if not patient or time.monotonic() - self._counts_sent > COUNTS_EVERY_S:
                self._send_counts(journal)
            if self._outage and self._policy.delete:
                self._keep_to_budget(journal)
        waiting = self._waiting()
        size = sum(self._items[name].stamp[0] for name in waiting)
        backlog = Backlog(len(waiting), size, len(still_open), self._outage)
        self._observer.passed(backlog)
        return backlog

    def _stamp(self, name: str) -> str:
        return str(self._items[name].stamp)

    def _note(self, name: str) -> Note | None:
        note = self._notes.get(name)
        return note if note and note.stamp == self._stamp(name) else None

    def _files(self, name: str) -> list[Path]:
        return [self._folder / file for file in self._items[name].files]

    def _is_due(self, name: str) -> bool:
        if self._refused.get(name) == self._stamp(name) or not self._items[name].stamp[0]:
            return False
        return self._policy.delete or not (note := self._note(name)) or note.state == "waiting"

    def _faults_first(self, name: str) -> bool:
        return not (note := self._note(name)) or note.healthy

    def _waiting(self) -> list[str]:
        notes = ((name, self._note(name)) for name in self._items if self._is_due(name))
        return [name for name, note in notes if note and note.state == "waiting"]

    def _check(self, journal: Journal, names: list[str], patient: bool) -> list[str]:
        """Makes a note for each new one that has ended, and gives those that have not."""
        notes, counts, still_open = {}, [], []
        for name in (name for name in names if not self._note(name)):
            with self._refusing(name):
                files = self._files(name)
                calls.require_shippable(files, self._policy.with_content)
                settling = patient and 0 <= calls.idle_seconds(files[-1]) < SETTLE_S
                if settling or not calls.is_over(files[-1]):
                    still_open.append(name)
                    continue
                earlier = self._notes.get(name)
                notes[name] = Note(self._stamp(name), "waiting", False, False, 0)
                if call := self._read(name):
                    self._observer.checked(call, earlier.events if earlier else 0)
                    begun = earlier is not None and earlier.state == "shipped"
                    kept = begun or not call.is_healthy or call.is_in_sample(self._policy.sample)
                    facts = call.is_healthy, call.may_resume, call.analysis.events
                    notes[name] = Note(self._stamp(name), "waiting" if kept else "counted", *facts)
                    if not kept:
                        counts.append(call.record())
                        self._handled("sampled_out")
        journal.write(notes, counts)
        self._notes |= notes
        return still_open

    def _read(self, name: str) -> CheckedCall | None:
        """A trace that the rules cannot get through is one that someone will want to see."""
        with suppress(Exception):
            return CheckedCall.read(self._files(name), self._settings)
        return None

    def _upload(
        self, journal: Journal, pool: ThreadPoolExecutor, names: list[str], patient: bool
    ) -> None:
        notes = {name: note for name in names if (note := self._note(name))}
        # One that an earlier run shipped is confirmed again before it is deleted.
        wanted = [name for name, note in notes.items() if note.state != "counted"]
        results = zip(wanted, list(pool.map(self._try_upload, wanted)), strict=True)
        shipped = {name: notes[name]._replace(state="shipped") for name, ok in results if ok}
        journal.write(shipped)
        self._notes |= shipped
        for name, note in notes.items():
            if name in shipped and note.state == "waiting":
                self._handled("shipped")
            if self._policy.delete and (name in shipped or note.state == "counted"):
                with self._refusing(name):
                    in_time = patient and note.state == "counted" and note.may_resume
                    if not (in_time and calls.idle_seconds(self._files(name)[-1]) < RESUME_S):
                        self._delete(name)

    def _try_upload(self, name: str) -> bool:
        with self._refusing(name):
            for file in self._files(name):
                if self._outage:
                    return False
                upload(self._store, file)
            return True
        return False

    def _delete(self, name: str) -> None:
        """Unless it has changed since the pass began, so that something in it was not uploaded."""
        files = self._files(name)
        if listing.stamp_of(map(str, conversation.files(files[0]))) == self._items[name].stamp:
            for file in reversed(files):
                file.unlink(missing_ok=True)

    def _send_counts(self, journal: Journal) -> None:
        try:
            for day, counted in () if self._outage else journal.unsent_counts():
                name, data = layout.pack_counts(counted)
                self._store.write(f"{day}/{name}", data)
            self._counts_sent = time.monotonic()
        except StoreError as error:
            self._outage = error

    def _keep_to_budget(self, journal: Journal) -> None:
        """Healthy calls go first, and then the oldest. Each is still counted."""
        waiting = sorted(self._waiting(), key=lambda name: not self._notes[name].healthy)
        over = sum(self._items[name].stamp[0] for name in waiting) - self._policy.disk_budget
        for name in waiting:
            if over <= 0:
                return
            call, note = self._read(name), self._notes[name]._replace(state="counted")
            journal.write({name: note}, [call.record()] if call and not call.is_rest else [])
            self._notes[name] = note
            over -= self._items[name].stamp[0]
            with self._refusing(name):
                self._delete(name)
            self._handled("over_budget")

    @contextmanager
    def _refusing(self, name: str) -> Iterator[None]:
        """One trace's problem does not stop the others."""
        try:
            yield
        except StoreError as error:
            self._outage = error
        except (TracekitError, OSError) as error:
            if all(file.exists() for file in self._files(name)):  # else another shipper took it
                self._observer.warn(str(error))
                self._handled("refused")
            self._refused[name] = self._stamp(name)

    def _handled(self, outcome: Outcome) -> None:
        self.tally[outcome] += 1
        self._observer.handled(outcome)
