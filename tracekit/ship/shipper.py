"""One pass over the trace folder: check what has ended, upload it, and delete what is safe."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from tracekit.bucket import ids, layout
from tracekit.bucket.erasures import Erasures
from tracekit.bucket.objects import CloudStore, Denied, ObjectStore, StoreError
from tracekit.errors import TracekitError
from tracekit.index import listing
from tracekit.index.progress import Progress
from tracekit.settings import Settings
from tracekit.ship import calls
from tracekit.ship.calls import CheckedCall
from tracekit.ship.journal import FOLDER, Journal, JournalError, Note
from tracekit.ship.rows import RowSender
from tracekit.ship.upload import upload
from tracekit.trace import conversation

SETTLE_S = 3  # a client that reconnects does so at once, and its call should be judged whole
RESUME_S = 120  # how long a sampled-out call that could be resumed stays on the disk
ROWS_EVERY_S = 30
DENIED_AGAIN_S = 60  # how long before a trace that the store refused is offered again
_AT_A_TIME = 64
_UPLOADS_AT_ONCE = 16
_MOST_DENIALS = 32  # in a row. More than that is about the credentials, and not about any trace

Outcome = Literal["shipped", "sampled_out", "over_budget", "refused", "erased"]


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


class _Warnings(Progress):
    def __init__(self, observer: Observer) -> None:
        self._observer = observer

    def skipped(self, path: Path | str, why: str) -> None:
        self._observer.warn(f"skipped {path}: {why}")


class Shipper:
    def __init__(
        self,
        folder: Path,
        store: ObjectStore,
        policy: Policy,
        settings: Settings,
        observer: Observer | None = None,
    ) -> None:
        self.tally: Counter[Outcome] = Counter()
        self.has_open_calls = False
        self._folder, self._store, self._policy = folder, store, policy
        self._settings, self._observer = settings, observer or Observer()
        self._refused: dict[str, str] = {}  # stamps, so that each is reported once
        self._denied: dict[str, float] = {}  # when the store last refused each
        self._denials = 0  # since it last took one
        self._erasures = Erasures(store)
        self._rows = RowSender(store, self._erasures, _Warnings(self._observer))
        self._rows_sent = -float("inf")
        self._outage: StoreError | None = None
        self._items: Mapping[str, listing.Item] = {}
        self._notes: dict[str, Note] = {}

    def ship(self, patient: bool = False, open_calls_too: bool = False) -> Backlog:
        """`patient` leaves to a later pass what is better done a little later. With
        `open_calls_too`, those are uploaded as far as they have come, and again once they end."""
        if not self._folder.is_dir():
            return Backlog()
        try:
            return self._pass(self._folder, patient, open_calls_too)
        except JournalError as error:  # on a full disk, shipping is what makes room
            problem = f"{error}; going on without this record of what has been shipped"
            self._observer.warn(problem)
            return self._pass(None, False, open_calls_too)

    def merge(self) -> None:
        near = self._folder / FOLDER
        self._rows.merge(near if near.is_dir() else None)

    def _pass(self, journal_in: Path | None, patient: bool, open_calls_too: bool) -> Backlog:
        self._items = listing.of_folder(self._folder).items
        self._outage, self._denials, still_open = None, 0, []
        journal = Journal(journal_in, self._store.identity, self._policy.sample)
        with closing(journal), ThreadPoolExecutor(_UPLOADS_AT_ONCE) as pool:
            self._notes = journal.notes()
            journal.forget(self._notes.keys() - self._items.keys())
            due = sorted(filter(self._is_due, self._items), key=self._faults_first)
            for start in range(0, len(due), _AT_A_TIME):
                names = due[start : start + _AT_A_TIME]
                still_open += self._check(journal, names, patient)
                self._upload(journal, pool, names, patient)
                self._observer.progress(start + len(names), len(due))
            if not patient or time.monotonic() - self._rows_sent > ROWS_EVERY_S:
                self._send_rows(journal)
            self.has_open_calls = bool(still_open)
            if open_calls_too:
                self._upload_open(journal, pool, still_open)
            if (self._outage or self._denied) and self._policy.delete and journal_in:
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

    def _faults_first(self, name: str) -> tuple[bool, bool]:
        """And last, those that the store has refused, so that they hold up no others."""
        return name in self._denied, not (note := self._note(name)) or note.healthy

    def _waiting(self) -> list[str]:
        notes = ((name, self._note(name)) for name in self._items if self._is_due(name))
        return [name for name, note in notes if note and note.state == "waiting"]

    def _check(self, journal: Journal, names: list[str], patient: bool) -> list[str]:
        """Makes a note for each new one that has ended, and gives those that have not."""
        notes, records, still_open = {}, [], []
        for name in (name for name in names if not self._note(name)):
            with self._refusing(name):
                files = self._files(name)
                calls.require_shippable(files, self._policy.with_content)
                settling = patient and 0 <= calls.idle_seconds(files[-1]) < SETTLE_S
                if settling or not calls.is_over(files[-1]):
                    still_open.append(name)
                    continue
                earlier, call = self._notes.get(name), self._read(name)
                notes[name] = Note(self._stamp(name), "waiting", False, False, 0)
                if call:
                    self._observer.checked(call, earlier.events if earlier else call.stored_events)
                    begun = call.stored_events or (earlier and earlier.state == "shipped")
                    kept = begun or not call.is_healthy or call.is_in_sample(self._policy.sample)
                    facts = call.is_healthy, call.may_resume, call.analysis.events
                    notes[name] = Note(self._stamp(name), "waiting" if kept else "counted", *facts)
                    records.append(call.record)
                    if not kept:
                        self._handled("sampled_out")
        journal.write(notes, records)
        self._notes |= notes
        return still_open

    def _read(self, name: str) -> CheckedCall | None:
        """A trace that the rules cannot get through is one that someone will want to see."""
        files = self._files(name)
        if self._outage and layout.part_of(files[0].name) > 1:
            raise self._outage  # its earlier files may be in the store
        try:
            return CheckedCall.read(files, self._settings, self._store)
        except StoreError:
            raise
        except Exception:
            return None

    def _upload(
        self, journal: Journal, pool: ThreadPoolExecutor, names: list[str], patient: bool
    ) -> None:
        notes = {name: note for name in names if (note := self._note(name))}
        # One that an earlier run shipped is confirmed again before it is deleted.
        wanted = [name for name, note in notes.items() if note.state in ("waiting", "shipped")]
        retry_before = time.monotonic() - DENIED_AGAIN_S * patient
        wanted = [name for name in wanted if self._denied.get(name, retry_before) <= retry_before]
        done = self._store_all(journal, pool, wanted)
        journal.write(changed := {name: notes[name]._replace(state=done[name]) for name in done})
        self._notes |= changed
        if journal.folder is None:  # its rows are only in memory
            self._send_rows(journal)
        rows_are_safe = journal.folder is not None or not self._outage
        for name, note in notes.items():
            if name in done and note.state != done[name]:
                self._handled(done[name])
            not_wanted = note.state in ("counted", "erased") and rows_are_safe
            if self._policy.delete and (name in done or not_wanted):
                with self._refusing(name):
                    in_time = patient and note.state == "counted" and note.may_resume
                    if not (in_time and calls.idle_seconds(self._files(name)[-1]) < RESUME_S):
                        self._delete(name)

    def _upload_open(self, journal: Journal, pool: ThreadPoolExecutor, names: list[str]) -> None:
        """They have no rows yet. A reader makes those, and finds that the call is cut off."""
        seen = {name: note.events if (note := self._notes.get(name)) else 0 for name in names}
        journal.write({name: Note("open", "shipped", False, False, seen[name]) for name in names})
        self._store_all(journal, pool, names)

    def _store_all(
        self, journal: Journal, pool: ThreadPoolExecutor, names: list[str]
    ) -> dict[str, Literal["shipped", "erased"]]:
        """What became of those that are settled. One that a marker names is not, or not left."""
        keys = {}
        for name in names:
            with self._refusing(name):
                keys[name] = calls.key_of(self._files(name)[0])
        erased = self._erased(keys)
        wanted = [name for name in keys if name not in erased]
        results = zip(wanted, list(pool.map(self._try_upload, wanted)), strict=True)
        stored = {name: found for name, found in results if found}
        for name, found in stored.items():
            if layout.call_of(found[0]) != layout.call_of(keys[name]):
                journal.withdraw(keys[name])  # they would pass for those of the other trace
        for name in self._erased({name: keys[name] for name in stored}):
            erased.add(name)
            with suppress(StoreError):  # readers obey the marker, and the next prune removes it
                self._store.delete([ids.pointer_to(keys[name]), *stored[name]])
        return {name: "erased" if name in erased else "shipped" for name in (*stored, *erased)}

    def _erased(self, keys: dict[str, str]) -> set[str]:
        try:
            for day in () if self._outage else set(map(layout.folder_of, keys.values())):
                self._erasures.catch_up(day)
        except StoreError as error:
            self._outage = error
        return {name for name, key in keys.items() if self._erasures.has(*layout.call_of(key))}

    def _try_upload(self, name: str) -> list[str]:
        """The keys of its files, or none if it failed."""
        with self._refusing(name):
            keys = [upload(self._store, file) for file in self._files(name) if not self._outage]
            if not self._outage:
                if isinstance(self._store, CloudStore):
                    with suppress(Denied):  # then it is found by listing
                        ids.publish(self._store, keys[0])
                self._denials = 0
                self._denied.pop(name, None)
                return keys
        return []

    def _delete(self, name: str) -> None:
        """Unless it has changed since the pass began, so that something in it was not uploaded."""
        files = self._files(name)
        if listing.stamp_of(map(str, conversation.files(files[0]))) == self._items[name].stamp:
            for file in reversed(files):
                file.unlink(missing_ok=True)

    def _send_rows(self, journal: Journal) -> None:
        try:
            if not self._outage and journal.unsent_days():
                self._rows.send(journal)
                self._rows_sent = time.monotonic()
        except StoreError as error:
            self._outage = error

    def _keep_to_budget(self, journal: Journal) -> None:
        """Healthy calls go first, and then the oldest. The rows of each are still sent."""
        waiting = sorted(self._waiting(), key=lambda name: not self._notes[name].healthy)
        over = sum(self._items[name].stamp[0] for name in waiting) - self._policy.disk_budget
        for name in waiting:
            if over <= 0:
                return
            self._notes[name] = note = self._notes[name]._replace(state="counted")
            journal.write({name: note})
            over -= self._items[name].stamp[0]
            with self._refusing(name):
                self._delete(name)
            self._handled("over_budget")

    @contextmanager
    def _refusing(self, name: str) -> Iterator[None]:
        """One trace's problem does not stop the others."""
        try:
            yield
        except Denied as error:
            self._denials += 1
            if self._denials > _MOST_DENIALS:
                self._outage = error
            elif name not in self._denied:
                self._observer.warn(str(error))
                self._handled("refused")
            self._denied[name] = time.monotonic()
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
