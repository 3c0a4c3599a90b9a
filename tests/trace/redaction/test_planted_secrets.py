"""Each kind of secret that docs/privacy.md names, in every position of a message, on disk."""

import random
import string
from pathlib import Path

import pytest

from tests.leaks import leaks
from tests.logs import Log, imported
from tracekit.protocol.shape import MESSAGE, Leaf


def made_up(seed):
    """Of each kind: the text to plant, and the part of it that must not be found."""
    chance = random.Random(seed)

    def some(count, alphabet=string.ascii_letters):
        return "".join(chance.choices(alphabet, k=count))

    def within(form, count, *alphabet):
        secret = some(count, *alphabet)
        return form.format(secret), secret

    secrets = [
        *(
            within(form, 35)
            for form in ("AIza{}", "ya29.{}", "auth_tokens/{}", "Bearer {}", "sk-{}")
        ),
        within("AKIA{}", 16, string.ascii_uppercase),
        within("postgres://user:{}@host/db", 12),
        within('{{"password": "{}"}}', 12),
        within("projects/{}/locations/us/ragCorpora/1", 12, string.ascii_lowercase),
    ]
    groups = [some(4, string.digits) for _ in range(4)]
    card = chance.choice([" ", ", ", " - ", "\u00a0"]).join(groups)
    personal = [
        (card, card),
        within("{}@mail.example", 12),
        within("+1 415 {}", 7, string.digits),
        within("Account ACC-{}", 9, string.digits),
    ]
    return secrets, personal, [within("Dear {}", 12)]


def positions(place, planted):
    """Messages with `planted` as each field, as an unknown key and value, and inside each."""
    yield from (planted, [planted], {planted: True}, {"future": [{"deep": planted}]})
    if isinstance(place, dict):
        for key, child in place.items():
            if child is not Leaf.BLOB:  # which `full` keeps as it is, being media
                yield from ({key: value} for value in positions(child, planted))
    elif place is Leaf.SCHEMA:
        yield {"properties": {planted: {"description": planted, "enum": [planted]}}}
        yield {"required": [planted], "type": planted, "items": {"default": planted}}


@pytest.mark.parametrize("content", ["hashed", "masked", "full"])
def test_none_is_on_disk(content):
    secrets, personal, words = made_up(content)
    hidden = {"hashed": secrets + personal + words, "masked": secrets + personal, "full": secrets}
    log = Log("gemini-3.8-live")
    for planted, _ in hidden[content]:
        for message in positions(MESSAGE, planted):
            if isinstance(message, dict):
                log.server(message)
        log.app("note", value=planted, more={planted: [planted]}).app("state", mic=planted)
        log.app("side_effect", call_id=planted, key=planted).call(args={planted: planted})
        log.result(response={"balances": {planted: 1}})
        log.close("server", 1008, f"Refused: {planted}").close("client", 4000, f'"{planted}"')
        if (planted, _) not in words:
            log.app(planted)
    assert len(log.lines) > 3000
    imported(log.write(), content=content)
    assert leaks([secret for _, secret in hidden[content]], Path("traces")) == []
