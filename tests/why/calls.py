"""Synthetic calls that went wrong, most of them modelled on public bug reports.

Each is a function that gives the bad call or its healthy twin, with the words that a diagnosis
must have. The labels are model-labelled.
"""

from tests.logs import Log
from tracekit.replay.model.messages import content

FLASH = "gemini-3.1-flash-live-preview"
QUIET = 30
START, END = ({"realtimeInput": {mark: {}}} for mark in ("activityStart", "activityEnd"))
TOOLS = [{"functionDeclarations": [{"name": "find_order"}, {"name": "save_note"}]}]

CALLS = {}


def conveys(*words, only_beside_its_twin=False):
    def add(make):
        CALLS[make.__name__] = make, words, only_beside_its_twin
        return make

    return add


def generation(**settings):
    return {"generationConfig": {"responseModalities": ["AUDIO"], **settings}}


def detection(**settings):
    return {"realtimeInputConfig": {"automaticActivityDetection": settings}}


class Talk(Log):
    """A spoken call, whose microphone streams in `asks`, `pause` and `answers`."""

    def __init__(self, model=FLASH, credential=None, **setup):
        super().__init__()
        self.model, self.count = model, 0
        transcripts = {"inputAudioTranscription": {}, "outputAudioTranscription": {}}
        self.config = {**generation(), "tools": TOOLS, **transcripts, **setup}
        if credential:
            self.line("client", event="open", credential=credential)
        self.setup(model, **self.config)

    def pause(self, ms):
        manual = "disabled" in str(self.config)
        marks = [line["message"] for line in self.lines if line.get("message") in (START, END)]
        return self.wait(ms) if manual and marks[-1:] == [END] else self.voice(ms, QUIET)

    def asks(self, words=None, ms=1200, noticed_ms=700):
        self.count += 1
        return self.voice(ms).pause(noticed_ms).heard(words or f"Question number {self.count}?")

    def said(self, *pieces, ms=600):
        for piece in pieces:
            self.server(content(outputTranscription={"text": piece})).say(ms)
        return self

    def answers(self, words=None, after_ms=400, ms=1000, prompt=None):
        self.count += 1
        self.pause(after_ms).said(words or f"This is answer {self.count}.", ms=ms)
        return self.ends(ms, prompt)

    def ends(self, ms=1000, prompt=None):
        usage = {"usageMetadata": {"promptTokenCount": prompt}} if prompt else {}
        return self.done().pause(ms).server(content(turnComplete=True) | usage).pause(500)

    def reconnects(self, **setup):
        self.close().on(self.conn + 1)
        config = {key: value for key, value in (self.config | setup).items() if value is not None}
        return self.setup(self.model, **config)

    def resumes(self, **setup):
        return self.handle().reconnects(sessionResumption={"handle": "handle-1"}, **setup)


@conveys("same thing", "in one turn")
def sentence_repeats_inside_one_turn(bad):
    talk = Talk().asks().pause(400)
    for _ in range(3 if bad else 1):
        talk.said("I have noted ", "that for you.").pause(1000)
    return talk.call(name="save_note").result(name="save_note").answers("Anything else?")


@conveys("spoke", "again after", "SILENT")
def speaks_before_and_after_a_result(bad):
    talk = Talk("gemini-live-2.5-flash-native-audio").asks().call(name="save_note")
    talk.said("I saved your note, is there more?", ms=3000).result(name="save_note").ends(3000)
    if bad:
        return talk.answers("Your note is saved. Anything else?", ms=3000)
    talk.lines = [line for line in talk.lines if "toolResponse" not in line.get("message", {})]
    return talk.result(name="save_note", scheduling="SILENT")


@conveys("same text twice")
def typed_message_is_sent_twice(bad):
    talk = Talk().user("What are your hours?")
    if bad:
        talk.client({"realtimeInput": {"text": "What are your hours?"}}).answers()
    return talk.answers()


@conveys("repeats", "reply")
def greeting_is_said_again_after_a_reconnection(bad):
    talk = Talk().user("Greet the caller.").answers("Hello, please join the meeting.").asks()
    talk.answers().resumes()
    if bad:
        talk.client({"realtimeInput": {"text": "Continue."}})
        talk.answers("Hello, please join the meeting.")
    return talk.asks().answers()


@conveys("no audio", "new connection")
def microphone_is_not_sent_after_resuming(bad):
    talk = Talk().asks().answers().resumes()
    return talk.wait(15_000) if bad else talk.asks().answers()


@conveys("transcribed in Devanagari")
def transcript_is_in_another_script(bad):
    return Talk().asks().answers().asks("मेरा ऑर्डर कहाँ है" if bad else None).answers()


@conveys("answers in Han", "en-US")
def reply_changes_language(bad):
    talk = Talk(**generation(speechConfig={"languageCode": "en-US"})).asks().answers()
    return talk.asks().answers("您的订单明天送到。" if bad else None)


@conveys("short sound", "no reply")
def single_words_are_ignored(bad):
    talk = Talk().asks().answers()
    for _ in range(2 * bad):
        talk.voice(300).pause(3500)
    return talk.asks().answers()


@conveys("starts", "again", "interrupt")
def greeting_restarts_at_the_callers_hello(bad):
    talk = Talk().user("Greet the caller.").pause(400)
    if bad:
        talk.said("Hi, this is the clinic ", ms=2000).voice(400).interrupted().turn()
        talk.pause(600).heard("Hello?").pause(300)
    return talk.said("Hi, this is the clinic ", "about your visit.", ms=1500).ends(3000)


@conveys("ran dry", "Buffer")
def speech_stalls_in_mid_sentence(bad):
    talk = Talk().asks().pause(400).said("Your order ").pause(2400 if bad else 200)
    return talk.said("comes tomorrow.").ends(1200)


@conveys("activityEnd")
def turns_are_manual_and_never_marked(bad):
    talk = Talk(**detection(disabled=True))
    if bad:
        return talk.voice(1200).pause(8000)
    return talk.client(START).pause(200).voice(1200).pause(200).client(END).heard().answers()


@conveys("automatic activity detection")
def marks_are_sent_while_detection_is_on(bad):
    talk = Talk() if bad else Talk(**detection(disabled=True))
    return talk.client(START).pause(200).voice(1200).pause(200).client(END).heard().answers()


@conveys("misses the first words")
def activity_starts_late(bad):
    talk = Talk(**detection(disabled=True))
    talk = talk.voice(600).client(START) if bad else talk.client(START).pause(200).voice(600)
    return talk.voice(900).pause(200).client(END).heard().answers()


@conveys("while the caller is speaking")
def activity_ends_in_mid_sentence(bad):
    talk = Talk(**detection(disabled=True)).client(START).pause(200).voice(1000)
    talk = talk.client(END).client(START).voice(900) if bad else talk.voice(900)
    return talk.pause(200).client(END).heard().answers()


@conveys("audio_stream_end")
def microphone_stops_with_the_speech(bad):
    talk = Talk().voice(1200)
    talk = talk.wait(5000).pause(600) if bad else talk.pause(700)
    return talk.heard().answers()


@conveys("silenceDurationMs is 3000")
def pause_setting_is_long(bad):
    ms = 3000 if bad else 500
    return Talk(**detection(silenceDurationMs=ms)).asks(noticed_ms=ms).answers()


@conveys("thinkingLevel (HIGH)")
def thinking_is_slow(bad):
    talk = Talk(**generation(thinkingConfig={"thinkingLevel": "HIGH" if bad else "MINIMAL"}))
    return talk.asks().answers(after_ms=4500 if bad else 400)


@conveys("prompt grows", "context_window_compression")
def replies_slow_down_as_the_prompt_grows(bad):
    talk = Talk()
    for turn in range(5):
        talk.asks().answers(after_ms=400 + 500 * turn * bad, prompt=2000 + 12_000 * turn * bad)
    return talk


@conveys("NO_INTERRUPTION")
def caller_cannot_interrupt(bad):
    talk = Talk(realtimeInputConfig={"activityHandling": "NO_INTERRUPTION"} if bad else {})
    talk.asks().pause(400).said("A long answer.", ms=5000).done().pause(1000).voice(300)
    if bad:
        return talk.voice(1700).pause(2000).turn()
    return talk.interrupted().turn().asks().answers()


@conveys("own text cut a reply off")
def reminder_cuts_the_reply_off(bad):
    talk = Talk().asks().pause(400).said("A long answer.", ms=5000).pause(3000)
    talk = talk if bad else talk.ends(2000)
    talk.client({"realtimeInput": {"text": "One minute is left."}})
    return (talk.interrupted().turn() if bad else talk).answers()


@conveys("only a placeholder")
def reply_is_a_placeholder(bad):
    return Talk().asks().answers("<no speech detected>" if bad else None)


@conveys("never louder than")
def microphone_is_too_quiet(bad):
    return Talk().voice(6000, peak=200) if bad else Talk().asks().answers()


@conveys("lacks", "voiceName", "tools")
def resumed_setup_is_bare(bad):
    voice = {"voiceConfig": {"prebuiltVoiceConfig": {"voiceName": "Kore"}}}
    talk = Talk(**generation(speechConfig=voice)).asks().answers()
    return talk.resumes(**({**generation(), "tools": None} if bad else {})).asks().answers()


@conveys("conversation seems lost", "token")
def token_ignores_the_handle(bad):
    talk = Talk(credential="ephemeral").asks().answers(prompt=600).asks().answers(prompt=1500)
    return talk.resumes().asks().answers(prompt=620 if bad else 1900)


@conveys("find_order", "open")
def result_is_dropped_during_a_reconnection(bad):
    talk = Talk().asks().call(name="find_order").pause(1000)
    if bad:
        return talk.handle().close("server", 1011).on(2).setup(FLASH, **talk.config).pause(8000)
    return talk.result(name="find_order").answers()


@conveys("same arguments")
def tool_is_called_in_a_loop(bad):
    talk = Talk().asks()
    for number in range(4 if bad else 1):
        talk.call(f"c{number}", "find_order", {"id": 7}).result(f"c{number}", "find_order")
    return talk.answers()


@conveys("maxOutputTokens", only_beside_its_twin=True)
def replies_are_cut_by_a_limit(bad):
    talk = Talk(**generation(maxOutputTokens=30)) if bad else Talk()
    return talk.asks().answers(ms=1000 if bad else 4000)


@conveys("seed")
def unknown_setting_is_refused(bad):
    talk = Talk(**generation(seed=7)) if bad else Talk().asks().answers()
    talk.lines = talk.lines[:1] if bad else talk.lines
    return talk.close("server", 1011, "Internal error encountered.") if bad else talk
