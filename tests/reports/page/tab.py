"""Reading and working a page as its reader does."""

from pathlib import Path

MODELS = Path(__file__).parents[3] / "models"
TIMES = "\N{MULTIPLICATION SIGN}"

_ALL_ROWS = """() => {
  const rows = [], next = document.querySelector("#later");
  for (;; next.click()) {
    for (const row of document.querySelector("#tensors tbody").rows)
      rows.push([...row.cells].map((cell) => cell.textContent));
    if (next.getAttribute("aria-disabled") === "true") return rows;
  }
}"""


class Tab:
    def __init__(self, page):
        self.page, self.complaints, self._address = page, [], None
        page.on("console", lambda message: self.complaints.append(message.text))
        page.on("pageerror", lambda error: self.complaints.append(error.stack))
        page.on("request", lambda r: r.url == self._address or self.complaints.append(r.url))

    def open(self, path):
        self._address = path.as_uri()
        self.page.goto(self._address)
        return self

    def follow(self, fragment):
        """Load the page anew with this text after the `#`, as someone who got a link does."""
        self.page.goto("about:blank")
        self.page.goto(f"{self._address}#{fragment}")

    def type(self, **sizes):
        for name, size in sizes.items():
            self.page.get_by_label(name, exact=True).fill(str(size))
            self.press("Enter")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def text(self, selector):
        return " ".join(self.page.locator(selector).first.text_content().split())

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def shapes(self):
        """Return each tensor's shape at the typed sizes, from every page of the table."""
        self.page.locator("#search").dispatch_event("input")
        return {row[0]: row[-1].replace(TIMES, "x") for row in self.page.evaluate(_ALL_ROWS)}
