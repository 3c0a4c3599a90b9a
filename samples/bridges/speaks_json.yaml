# The page of right.py's SpeaksJson.
hello: [{type: start}]
ready: {type: ready}
send: {type: audio, data: $audio}
flush: {type: hush}
