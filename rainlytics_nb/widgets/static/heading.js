const DRAWER_LABELS = { table: "Table", code: "Show code" };

function downloadCsv(fileName, bytes) {
  const href = URL.createObjectURL(new Blob([bytes], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  URL.revokeObjectURL(href);
}

function render({ model, el }) {
  // Every view of the widget receives the kernel's reply. Only the view that requested the file saves it.
  let isDownloadPending = false;
  model.on("msg:custom", (message, buffers) => {
    if (isDownloadPending) downloadCsv(message.name, buffers[0]);
    isDownloadPending = false;
  });
  const requestDownload = () => ((isDownloadPending = true), model.send({ action: "download", value: null }));
  const createDrawerButton = ([name, label]) => {
    const isOpen = model.get("drawer") === name;
    const button = createButton("rl-link", () => setTrait(model, "drawer", isOpen ? "" : name), label);
    return Object.assign(button, { ariaExpanded: isOpen });
  };
  const createToolbar = () => {
    const drawerButtons = Object.entries(DRAWER_LABELS).map(createDrawerButton);
    return createElement("span", "rl-toolbar", ...drawerButtons, createButton("rl-link", requestDownload, "CSV"));
  };
  renderOnChange(model, el, ["title", "drawer", "has_frame"], () => [
    createElement("h3", "", model.get("title")),
    Object.assign(createElement("span", "rl-progress", "Working…"), { role: "status" }),
    model.get("has_frame") && createToolbar(),
  ]);
}

export default { render };
