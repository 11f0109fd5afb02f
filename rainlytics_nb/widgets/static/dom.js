// String children become text nodes, so text from the logs is never parsed as HTML.
function createElement(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children.filter(Boolean));
  return element;
}

function createButton(className, onClick, ...children) {
  const button = createElement("button", className, ...children);
  // Ignore the second click of a double click: the first may have moved another button under the pointer.
  button.addEventListener("click", (event) => event.detail < 2 && onClick());
  return button;
}

function createChangeElement(change) {
  return createElement("span", `rl-change rl-${change?.verdict}`, change?.text);
}

function setTrait(model, name, value) {
  model.set(name, value);
  model.save_changes();
}

// Renders `buildChildren()` into `el` now and whenever one of `traitNames` changes, and preserves keyboard focus.
function renderOnChange(model, el, traitNames, buildChildren) {
  function renderChildren() {
    const listButtons = () => [...el.querySelectorAll("button")];
    const focusedIndex = listButtons().indexOf(document.activeElement);
    el.replaceChildren(...buildChildren().filter(Boolean));
    if (focusedIndex >= 0) (listButtons()[focusedIndex] ?? listButtons().at(-1))?.focus({ preventScroll: true });
  }
  for (const name of traitNames) model.on(`change:${name}`, renderChildren);
  renderChildren();
  return renderChildren;
}
