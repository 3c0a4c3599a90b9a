"""Where a conversation stands after each event. No I/O and no clock.

    state      the axes: server, microphone, playback, connection, and what the app reports
    calls      the record of each tool call, and the table that holds them
    reducer    reduce(state, event) -> state, built from `turns` and `actions`
    steady     the same for many routine frames at once
    waiting    what the caller is waiting for, and since when
    measures   latencies per interaction
    speech     when each side's voice was there
    line       the same at the caller's own end, when the trace has that leg
    moments    what begins a wait, ends it, or hands it to someone else
    silences   each silence that the caller heard, divided among its owners
    sweep      finds those silences in the moments
    outcome    how the call ended
    meter      watches the steps, and gives the measures and the charges
    cost       tokens and prices per turn

States are immutable and share their structure, so keeping one per step is cheap.
"""
