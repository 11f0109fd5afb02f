function createChip({ label, condition, key }, model) {
  const removeFilter = () => model.send({ action: "remove", value: key });
  const children = [createElement("span", "rl-muted", label), createElement("bdi", "", condition)];
  const chip = createButton("rl-chip", removeFilter, ...children);
  return Object.assign(chip, { ariaLabel: `Remove filter: ${label} ${condition}`, title: `${label} ${condition}` });
}

function render({ model, el }) {
  const toggleForm = () => setTrait(model, "is_form_open", !model.get("is_form_open"));
  renderOnChange(model, el, ["chips", "is_form_open"], () => [
    ...model.get("chips").map((chip) => createChip(chip, model)),
    Object.assign(createButton("rl-pill rl-add", toggleForm, "Filter"), {
      ariaExpanded: model.get("is_form_open"),
      ariaLabel: "Add a filter",
    }),
  ]);
}

export default { render };
