import pytest

from tracekit.yaml_file import parse_yaml

LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


def test_values_are_those_that_json_would_give():
    text = "\ufeffday: &day 2027-03-05\r\n\r\nagain: *day\r\n4: true\r\n"
    assert parse_yaml(text.encode()) == {"day": "2027-03-05", "again": "2027-03-05", "4": True}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (LAUGHS, "over 100,000 values"),
        ("[" * 5000, "nested more than 100"),
        ("&a [*a]", "nested more than 100"),
        ("a: 1\n b: 2", "line 2"),
        ("a: !!binary AAAA", "JSON cannot hold"),
    ],
    ids=["aliases", "depth", "cycle", "syntax", "binary"],
)
def test_what_cannot_be_read_is_named(text, problem):
    with pytest.raises(ValueError, match=problem):
        parse_yaml(text.encode())
