"""An analysed trace as people read it. The CLI, the debugger, the exports and the HTML page all
draw from here, and it knows none of their toolkits.

    diagnostics  a finding as text or JSON; `causes` nests consequences, `code` finds its lines
    ci           JUnit XML and GitHub annotations
    scan         one pass over a trace, which keeps its events, states, findings and timeline
    feed         the events for a scan, without their audio, from a file that may still grow
    stops        where each kind of event is, for jumps and breakpoints
    timeline     who was doing what and when, as lanes of `tracks`
    hearing/     what the caller heard and said, with speech that was lost, stale or late
    transcript   the words, each line at the time when it was spoken
    events       an event, or a run of routine ones, as a line
    state        the state at one step, beside what the app believed
    sections     the calls, latencies and cost, and what was not checked
    setup        a setup in one line
    waits        where the caller's time went, and how the prompt grew
    turn_ends    which turn each turnComplete ends
"""
