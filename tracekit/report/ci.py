"""Results in the forms that CI systems read: JUnit XML and GitHub annotations."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from tracekit.report import code
from tracekit.report.causes import diagnose
from tracekit.report.diagnostics import render_all
from tracekit.rules.engine.rule import Finding, Severity
from tracekit.text import plain


@dataclass(frozen=True)
class Case:
    """One test case, for JUnit or for the HTML page."""

    name: str
    outcome: Literal["pass", "failure", "error", "skipped"]
    message: str = ""
    details: str = ""  # only JUnit has these, because they may quote source code or output
    traces: Sequence[Path] = ()
    rerun: str = ""  # the command that runs it again


def fails(finding: Finding, fail_on: str) -> bool:
    return fail_on != "never" and finding.severity.at_least(Severity(fail_on))


def trace_case(path: str, findings: Sequence[Finding], fail_on: str) -> Case:
    failed = dict.fromkeys(
        one.rule
        for diagnosis in diagnose(findings)
        for one in diagnosis.findings
        if fails(one, fail_on)
    )
    return Case(path, "failure" if failed else "pass", ", ".join(failed), render_all(findings))


def junit(suite_name: str, cases: Sequence[Case]) -> bytes:
    counts = Counter(case.outcome for case in cases)
    totals = {
        "tests": str(len(cases)),
        "failures": str(counts["failure"]),
        "errors": str(counts["error"]),
        "skipped": str(counts["skipped"]),
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name=suite_name)
    for case in cases:
        node = ElementTree.SubElement(
            suite, "testcase", classname=suite_name, name=plain(case.name)
        )
        if case.outcome != "pass":
            node = ElementTree.SubElement(node, case.outcome, message=plain(case.message))
        elif case.details:
            node = ElementTree.SubElement(node, "system-out")
        node.text = "\n".join(map(plain, case.details.split("\n"))) or None
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document


def github_annotations(findings: Sequence[Finding]) -> Iterator[str]:
    """One for each finding, causes first. A consequence with no place goes on its cause's line."""
    for diagnosis in diagnose(findings):
        cause = diagnosis.cause
        for one in diagnosis.findings:
            level = "notice" if one.severity is Severity.INFO else one.severity.value
            advice = one.help if one is cause else f"Caused by {cause.rule} at step {cause.seq}."
            line = _line_of(one) or _line_of(cause)
            step = f"{one.path}, step {one.seq}" if line else f"Step {one.seq}"
            where = line or f"file={_escaped(one.path, ':,')}"
            text = f"{_escaped(step)}: {_escaped(one.message)}%0A{_escaped(advice)}"
            yield f"::{level} {where},title={one.rule}::{text}"


def _line_of(finding: Finding) -> str | None:
    """GitHub wants a path from the root of the repository. A file that is at hand is preferred."""
    for place in finding.at:
        if file := code.locate(place):
            name = file.relative_to(code.project_root()).as_posix()
            return f"file={_escaped(name, ':,')},line={place.line}"
    return next((f"file={_escaped(one.file, ':,')},line={one.line}" for one in finding.at), None)


def _escaped(text: str, also: str = "") -> str:
    for character in "%" + also:
        text = text.replace(character, f"%{ord(character):02X}")
    return plain(text)
