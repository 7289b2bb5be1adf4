"""HTML for notebooks."""

import difflib
import html

_LINE_STYLES = {"+": "background: #2ea04326", "-": "background: #f8514926", "@": "opacity: .6"}


def render_code(text: str) -> str:
    return f"<pre>{html.escape(text)}</pre>"


def render_page(page: str) -> str:
    """Put `page` in a frame, so that its script and styles cannot reach the notebook."""
    style = "width: 100%; height: 36rem; border: 0"
    return f'<iframe title="lanefold report" sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


class Diff:
    """The unified diff of two stages, functions, programs or texts. It is true if they differ."""

    def __init__(self, before: object, after: object) -> None:
        before_lines, after_lines = str(before).splitlines(), str(after).splitlines()
        self.lines = list(difflib.unified_diff(before_lines, after_lines, "before", "after", lineterm=""))

    def __bool__(self) -> bool:
        return bool(self.lines)

    def __str__(self) -> str:
        return "\n".join(self.lines)

    def _repr_html_(self) -> str:
        rows = (f'<div style="{_LINE_STYLES.get(line[0], "")}">{html.escape(line)}</div>' for line in self.lines[2:])
        return f"<pre>{''.join(rows)}</pre>"
