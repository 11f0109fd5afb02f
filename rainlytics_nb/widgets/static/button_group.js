function moveFocus(el, event) {
  const tabs = [...el.children];
  const index = tabs.indexOf(document.activeElement);
  const nextIndex = { ArrowLeft: index - 1, ArrowRight: (index + 1) % tabs.length, Home: 0, End: -1 }[event.key];
  if (nextIndex === undefined) return;
  event.preventDefault();
  tabs.at(nextIndex).focus();
}

function createTab(model, [label, name]) {
  const isSelected = model.get("value") === name;
  const button = createButton("rl-tab", () => setTrait(model, "value", name), label);
  return Object.assign(button, { role: "tab", ariaSelected: isSelected, tabIndex: isSelected ? 0 : -1 });
}

function createToggle(model, [label, name]) {
  const selected = model.get("value");
  const isSelected = selected.includes(name);
  const toggled = isSelected ? selected.filter((other) => other !== name) : [...selected, name];
  const button = createButton("rl-pill", () => setTrait(model, "value", toggled), label);
  return Object.assign(button, { ariaPressed: isSelected });
}

function render({ model, el }) {
  const isTabList = !Array.isArray(model.get("value"));
  const createOption = isTabList ? createTab : createToggle;
  Object.assign(el, { role: isTabList ? "tablist" : "group", ariaLabel: model.get("label") });
  if (isTabList) el.addEventListener("keydown", (event) => moveFocus(el, event));
  renderOnChange(model, el, ["value"], () => model.get("options").map((option) => createOption(model, option)));
}

export default { render };
