"""A page as a parser sees it."""

import base64
import gzip
import json
import re
from html.parser import HTMLParser
from pathlib import Path

_BLOCK = re.compile(r'data-name="(\w+)">([^<]*)')


class Page(HTMLParser):
    def __init__(self, path="call.html"):
        super().__init__()
        self.source = Path(path).read_text(encoding="utf-8")
        self.elements, self.text = [], ""
        self.blocks = [
            (name, gzip.decompress(base64.b64decode(text)))
            for name, text in _BLOCK.findall(self.source)
        ]
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += "" if self.cdata_elem else text

    @property
    def everything(self):
        return self.source.encode() + b"".join(data for _, data in self.blocks)

    def data(self, name):
        return json.loads(dict(self.blocks)[name])

    def values(self, attribute):
        return [found[attribute] for _, found in self.elements if attribute in found]
