"""Credentials that are exposed."""

from tracekit.protocol import parts as p
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, on
from tracekit.rules.engine.symptoms import Symptom


class ApiKeyInBrowser(Rule):
    """The proxy saw an `Origin` header with a long-lived API key.

    Anyone who opens the page can copy the key and spend on it.
    """

    name = "api-key-in-browser"
    severity = Severity.ERROR
    needs = (Need.ORIGIN,)
    gap_proof = True
    shows = (Symptom.EXPOSED_KEY,)
    help = "Create an ephemeral token on your server and give the browser only that."
    bad = """
        new GoogleGenAI({apiKey: GEMINI_API_KEY})
    """
    good = """
        new GoogleGenAI({apiKey: await fetchEphemeralToken()})
    """

    @on(p.Open)
    def _opened(self, part: p.Open) -> None:
        if part.browser and part.credential == "api_key":
            self.report(self.step.event, "A browser connected with a long-lived API key.")
