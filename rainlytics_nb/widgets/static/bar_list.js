const COLLAPSED_ROW_COUNT = 8;
// A list of up to this length is never collapsed: the expand button would be nearly as tall as the hidden rows.
const MAX_UNCOLLAPSED_ROWS = 11;
const MIN_TRUNCATED_LENGTH = 24;
const SUFFIX_LENGTH = 7;
const GRAPHEME_SEGMENTER = new Intl.Segmenter();
// Right-to-left text is displayed in the wrong order if it is split into two elements.
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufefc]/;

function createCells(texts, hasChange, change) {
  return [...texts.map((text) => createElement("span", "rl-cell", text)), hasChange && createChangeElement(change)];
}

// Similar paths usually differ at the end, so a long label is truncated in the middle.
function createLabel(label) {
  if (label.length < MIN_TRUNCATED_LENGTH || RIGHT_TO_LEFT.test(label)) return createElement("bdi", "rl-text", label);
  const { index } = GRAPHEME_SEGMENTER.segment(label).containing(label.length - SUFFIX_LENGTH);
  const spans = [label.slice(0, index), label.slice(index)].map((text) => createElement("span", "", text));
  return createElement("bdi", "rl-text rl-truncated", ...spans);
}

function createRow(row, hasChange, model) {
  const detail = row.detail && createElement("bdi", "rl-muted", row.detail);
  const name = createElement("span", "rl-name", createLabel(row.label), detail);
  name.style.setProperty("--rl-bar-width", `${row.bar_percent ?? 0}%`);
  const children = [name, ...createCells(row.cells, hasChange, row.change)];
  const selectRow = () => model.send({ action: "select", value: row.labels });
  const element = row.labels
    ? createButton("rl-list-row", selectRow, ...children)
    : createElement("div", "rl-list-row", ...children);
  element.title = [row.label, row.detail].filter(Boolean).join("\n");
  if (row.labels) element.ariaLabel = [row.label, row.detail, ...row.cells, row.change?.text].filter(Boolean).join(", ");
  return element;
}

function render({ model, el }) {
  let isExpanded = false;
  const toggleExpanded = () => ((isExpanded = !isExpanded), renderList());
  const renderList = renderOnChange(model, el, ["table"], () => {
    const { rows, headings, has_change: hasChange, expand_label: expandLabel } = model.get("table");
    if (!rows) return [];
    const headingCells = createCells(headings.slice(1), hasChange, { text: "Change" });
    const header = createElement("div", "rl-list-row rl-header", createElement("span", "", headings[0]), ...headingCells);
    const isCollapsible = rows.length > MAX_UNCOLLAPSED_ROWS;
    const visibleRows = isCollapsible && !isExpanded ? rows.slice(0, COLLAPSED_ROW_COUNT) : rows;
    const list = createElement("div", "rl-list", header, ...visibleRows.map((row) => createRow(row, hasChange, model)));
    list.style.setProperty("--rl-column-count", headings.length - 1 + hasChange);
    return [list, isCollapsible && createButton("rl-link", toggleExpanded, isExpanded ? "Show fewer" : expandLabel)];
  });
}

export default { render };
