function createSparkline({ line, area }) {
  const createSvgElement = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const svg = createSvgElement("svg");
  const attributes = { class: "rl-sparkline", viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true };
  for (const entry of Object.entries(attributes)) svg.setAttribute(...entry);
  for (const pathData of [area, line]) svg.appendChild(createSvgElement("path")).setAttribute("d", pathData);
  return svg;
}

function createCard(card, model) {
  const previous = createElement("span", "rl-previous", card.detail);
  const children = [
    createElement("span", "rl-label", card.label),
    createElement("span", "rl-value", card.value),
    card.mark && createElement("span", "rl-detail", createChangeElement(card.mark), " ", previous),
    card.interval && createElement("span", "rl-detail", card.interval),
    card.sparkline && createSparkline(card.sparkline),
  ];
  const isButton = model.get("value") !== null;
  const element = isButton
    ? createButton("rl-card", () => setTrait(model, "value", card.name), ...children)
    : createElement("div", "rl-card", ...children);
  element.title = card.description;
  element.dataset.name = card.name;
  if (isButton) Object.assign(element, { disabled: !card.has_value, ariaPressed: card.name === model.get("value") });
  return element;
}

function render({ model, el }) {
  renderOnChange(model, el, ["cards", "value"], () => model.get("cards").map((card) => createCard(card, model)));
}

export default { render };
