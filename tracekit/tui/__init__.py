"""The debugger. It shows what `analysis` concludes, and has no protocol logic of its own.

    launch    opens what the user named, and refuses bad input before the screen appears
    workspace which traces are meant, and how each is opened; `pacing` reads them in slices
    editor    opens a line of code in $EDITOR
    app       the Textual app, with `themes`, `keys` and `app.tcss`
    model/    a trace, indexed for moving about in it; knows nothing of Textual
    widgets/  one panel each, all drawn from one `model.cursor.Cursor`
    screens/  the debugger, the session list, triage, the SQL console and their dialogs

Text from a trace goes through `text.plain` into `Content`, and is never parsed as markup.
"""
