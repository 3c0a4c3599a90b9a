"""Starts the user's client against the local server, and collects the result.

job           one run of a script, as it is handed to the process that plays it
runner        plays scripts to a command, by whichever of the next two ways it can
command       starts the command anew for each script, in real time
forking       keeps one Python process with its imports done, and has it fork for each script
fork_server   that process,
preparing     how it does those imports, and
forked        each of its forks, which runs the client and the server on the virtual clock
stopping      ends tracekit and all that it started, on a signal
variables     what tells a client where the server is
inside        what changes in every Python under test: its Live connections and its ports
app           finds where the app listens, and dials it
console       the terminal and the output of a client that runs unseen
supervision   plays a script to a process, and then ends the process
hosted        a server inside the client's own process
in_process    plays a script to the body of a `with` block
function      plays scripts to a function, as `runner` does to a command
outcome       what came of a script: its ending, traces and findings
"""
