"""The result of `check`, in each of its formats."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree

import click

from tracekit.analysis.run import Report
from tracekit.report.diagnostics import render
from tracekit.rules.engine.rule import Finding, NotChecked, Severity
from tracekit.text import counted, plain


@dataclass(frozen=True)
class Case:
    """One JUnit test case."""

    name: str
    outcome: Literal["pass", "failure", "error", "skipped"]
    message: str = ""
    details: str = ""


def fails(finding: Finding, fail_on: str) -> bool:
    return fail_on != "never" and finding.severity.at_least(Severity(fail_on))


def print_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        click.echo(render(finding, colour=True) + "\n")


def print_not_checked(skipped: Iterable[NotChecked], traces: int) -> None:
    """One entry for each thing that the user could add, with the rules that it would turn on."""
    rules: defaultdict[str, dict[str, None]] = defaultdict(dict)
    paths: defaultdict[str, set[str]] = defaultdict(set)
    for one in skipped:
        reason = one.reason.removeprefix("in part; ")
        rules[reason][one.rule + (" (in part)" if reason != one.reason else "")] = None
        paths[reason].add(one.path)
    if rules:
        click.secho("Not checked:", bold=True)
    for reason, names in rules.items():
        where = f" in {len(paths[reason])} of {traces}" if len(paths[reason]) < traces else ""
        click.echo(f"  {', '.join(names)}{where}")
        click.secho(f"    {reason}", dim=True)


def counts(findings: Sequence[Finding]) -> str:
    total = Counter(finding.severity for finding in findings)
    nouns = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "note"}
    found = [counted(total[level], noun) for level, noun in nouns.items() if total[level]]
    return ", ".join(found) or "no findings"


def tally(findings: Sequence[Finding], traces: int) -> str:
    return f"Checked {counted(traces, 'trace')}: {counts(findings)}."


def junit_case(path: str, report: Report, fail_on: str) -> Case:
    failed = dict.fromkeys(one.rule for one in report.findings if fails(one, fail_on))
    details = "\n\n".join(map(render, report.findings))
    return Case(path, "failure" if failed else "pass", ", ".join(failed), details)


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


def github_annotation(finding: Finding) -> str:
    def escaped(text: str, also: str = "") -> str:
        for character in "%" + also:
            text = text.replace(character, f"%{ord(character):02X}")
        return plain(text)

    level = "notice" if finding.severity is Severity.INFO else finding.severity.value
    place = f"file={escaped(finding.path, ':,')},title={finding.rule}"
    return f"::{level} {place}::Step {finding.seq}: {escaped(finding.message)}%0A{finding.help}"
