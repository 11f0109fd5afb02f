"""The widgets' shared building blocks: scripts, the stylesheet, text and button groups."""

from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import traitlets

from rainlytics_nb.errors import QuestionError, suggest_name
from rainlytics_nb.results.format import format_label

_STATIC_DIRECTORY = Path(__file__).parent / "static"


def read_script(name: str) -> str:
    """Return static/dom.js followed by static/`name`.js. A module that is sent as text can't import another."""
    return "\n".join((_STATIC_DIRECTORY / f"{stem}.js").read_text(encoding="utf-8") for stem in ("dom", name))


def add_classes[W: ipywidgets.DOMWidget](widget: W, *class_names: str) -> W:
    for name in class_names:
        widget.add_class(name)
    return widget


def create_box(class_name: str, *children: ipywidgets.Widget) -> ipywidgets.Box:
    return ipywidgets.Box(children, _dom_classes=class_name.split())


def init_root_box(box: ipywidgets.Box, *children: ipywidgets.Widget) -> None:
    """Set the children and the stylesheet of a box that can be a cell's whole output."""
    box.children = [add_classes(Stylesheet(), "rl-stylesheet"), *children]
    # The last two classes stop MathJax from parsing a path with two dollar signs as a formula.
    add_classes(box, "rl-widget", "tex2jax_ignore", "mathjax_ignore")


def set_visible(widget: ipywidgets.DOMWidget, is_visible: bool) -> None:
    widget.layout.display = None if is_visible else "none"


def escape_label(text: object) -> str:
    return escape(format_label(text))


class ActionWidget(anywidget.AnyWidget):
    """A widget whose front end sends messages of the form {"action": name, "value": value}."""

    def on_action(self, action: str, handler: Callable[[Any], object]) -> None:
        self.on_msg(lambda _, message, __: handler(message["value"]) if message["action"] == action else None)


class Stylesheet(anywidget.AnyWidget):
    """A hidden child that loads the CSS, and suppresses JupyterLab's shortcuts in its parent's controls."""

    _esm = _STATIC_DIRECTORY / "stylesheet.js"
    _css = _STATIC_DIRECTORY / "stylesheet.css"


class TextLines(ipywidgets.HTML):
    """Paragraphs of escaped text. The widget is hidden while it has none."""

    def __init__(self, class_name: str, role: str = "status") -> None:
        super().__init__()
        self._role = role
        add_classes(self, class_name).set_lines()

    def set_lines(self, *lines: str) -> None:
        self.lines = tuple(filter(None, lines))
        paragraphs = "".join(f"<p>{escape_label(line)}</p>" for line in self.lines)
        self.value = f'<div role="{self._role}">{paragraphs}</div>' if self.lines else ""
        set_visible(self, bool(self.lines))


class ButtonGroup(anywidget.AnyWidget):
    """Tabs if `value` is one name, and toggle buttons if it is a list of names."""

    _esm = read_script("button_group")

    label = traitlets.Unicode().tag(sync=True)
    #: Each button's label and name.
    options = traitlets.List[tuple[str, str]]().tag(sync=True)
    value = traitlets.Any().tag(sync=True)

    def __init__(self, label: str, options: list[tuple[str, str]], value: str | list[str]) -> None:
        self._is_tab_list, self._names = isinstance(value, str), [name for _, name in options]
        super().__init__(label=label, options=options, value=value)
        add_classes(self, "rl-tabs" if self._is_tab_list else "rl-toggles")

    @traitlets.validate("value")
    def _validate_value(self, proposal: dict[str, Any]) -> Any:
        value = proposal["value"]
        names = [value] if self._is_tab_list or isinstance(value, str) else list(value)
        for name in names:
            if name not in self._names:
                raise QuestionError(f"value {name!r} is not one of the options. {suggest_name(name, self._names)}")
        return value if self._is_tab_list else names
