"""Replaces private values before they are stored.

redactor         one trace's events, header and tags
walker           a message beside `protocol.shape`, which says what stays in clear
private_values   all the rest, by the content level and `keep`
keep             which `keep` paths can match
text, masks      digests, and the private parts of text that is kept
pieces           masks across the pieces of a transcript
reasons          the service's wording in a close reason, apart from what it quotes
vocabulary       the words of that wording, and of the protocol's field names
printable        reasons for findings, whatever the file holds
"""
