"""Reads the displays' HTML as a browser would."""

from html.parser import HTMLParser

HOSTILE = "<script>alert('x')</script>\"&"
_TAGS = {"div", "span", "b", "pre", "table", "tr", "th", "td"} | {
    "svg",
    "g",
    "rect",
    "path",
    "text",
    "title",
}


class Page(HTMLParser):
    """Fails on a tag that we do not write, or that is left open."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.texts, self._open = [], [], []
        self.feed(html)
        self.close()
        assert not self._open

    def handle_starttag(self, tag, attrs):
        assert tag in _TAGS
        self._open.append(tag)
        self.elements.append((tag, dict(attrs)))

    def handle_endtag(self, tag):
        assert self._open.pop() == tag

    def handle_data(self, data):
        self.texts.append(data.strip())

    @property
    def text(self):
        return " ".join(filter(None, self.texts))

    def find(self, tag):
        return [attributes for name, attributes in self.elements if name == tag]
