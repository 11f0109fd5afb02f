const RESIZE_DEBOUNCE_MS = 100;

// Each chart has its own copy of this module, so the imported library is cached on globalThis.
function loadVega(bundleModel) {
  return (globalThis[Symbol.for("rainlytics_nb.vega")] ??= import(
    URL.createObjectURL(new Blob([bundleModel.get("source")], { type: "text/javascript" }))
  ));
}

// Uses the text colour, which works in any theme of any notebook front end.
function isDarkTheme(el) {
  const [red, green, blue] = getComputedStyle(el).color.match(/[\d.]+/g).map(Number);
  return red + green + blue > 384;
}

// Returns each time bucket's start timestamp and the x coordinate of its centre.
function listBuckets(el) {
  return [...el.querySelectorAll("svg :is(.mark-rect, .mark-symbol) path")].flatMap((path) => {
    const start = path.__data__?.datum?.at;
    const { left, right } = path.getBoundingClientRect();
    return start === undefined ? [] : [{ start: +start, x: (left + right) / 2 }];
  });
}

function startTimeBrush(model, el, downEvent) {
  const plotRect = el.querySelector("svg path.background")?.getBoundingClientRect();
  if (downEvent.button !== 0 || !plotRect || downEvent.clientY > plotRect.bottom) return;
  const buckets = listBuckets(el);
  if (!buckets.length) return;
  const findNearestStart = (x) => buckets.reduce((a, b) => (Math.abs(b.x - x) < Math.abs(a.x - x) ? b : a)).start;
  const containerRect = el.getBoundingClientRect();
  const brush = createElement("div", "rl-brush");
  const controller = new AbortController();
  const addListener = (type, handler) => window.addEventListener(type, handler, { signal: controller.signal });
  const stopBrush = () => (brush.remove(), controller.abort());
  addListener("pointermove", (event) => {
    const x = Math.min(Math.max(event.clientX, plotRect.left), plotRect.right);
    Object.assign(brush.style, {
      left: `${Math.min(x, downEvent.clientX) - containerRect.left}px`,
      width: `${Math.abs(x - downEvent.clientX)}px`,
      top: `${plotRect.top - containerRect.top}px`,
      height: `${plotRect.height}px`,
    });
    el.append(brush);
  });
  addListener("pointercancel", stopBrush);
  addListener("pointerup", (event) => {
    stopBrush();
    model.send({ action: "zoom", value: [downEvent.clientX, event.clientX].map(findNearestStart).sort((a, b) => a - b) });
  });
}

async function render({ model, el, host, signal }) {
  const { vegaEmbed } = await loadVega(await host.getModel(model.get("vega")));
  let currentEmbed, isRenderedDark, resizeTimer, lastWidth;
  let latestRenderId = 0;

  async function renderChart() {
    if (!el.isConnected) return;
    const renderId = ++latestRenderId;
    const spec = model.get("spec");
    const theme = (isRenderedDark = isDarkTheme(el)) ? "dark" : "light";
    // Render into a detached element and then swap it in, to avoid a layout shift.
    const container = document.createElement("div");
    let embed;
    if (Object.keys(spec).length) {
      const options = {
        actions: false,
        renderer: "svg",
        theme: isRenderedDark ? "dark" : undefined,
        tooltip: { theme },
        config: { font: getComputedStyle(el).fontFamily },
      };
      try {
        embed = await vegaEmbed(container, { ...structuredClone(spec), ...model.get("themes")[theme] }, options);
      } catch (error) {
        Object.assign(container, { className: "rl-error", textContent: `Can't draw this chart: ${error.message}` });
      }
    }
    if (renderId !== latestRenderId || signal.aborted) return embed?.finalize();
    currentEmbed?.finalize();
    currentEmbed = embed;
    el.dataset.selection = model.get("selection_mode");
    el.replaceChildren(container);
  }

  const syncWidth = () => el.clientWidth && setTrait(model, "width", el.clientWidth);
  const resizeObserver = new ResizeObserver(() => {
    if (el.clientWidth === lastWidth) return;
    clearTimeout(resizeTimer);
    resizeTimer = setTimeout(syncWidth, lastWidth ? RESIZE_DEBOUNCE_MS : 0);
    // A notebook detaches off-screen cells, and a detached chart skips its updates.
    if (!lastWidth) renderChart();
    lastWidth = el.clientWidth;
  });
  resizeObserver.observe(el);
  // JupyterLab sets a theme's name before its stylesheet has loaded, so observe both.
  const syncTheme = () => el.isConnected && isDarkTheme(el) !== isRenderedDark && renderChart();
  const themeObserver = new MutationObserver(syncTheme);
  themeObserver.observe(document.body, { attributes: true });
  document.addEventListener("load", syncTheme, { capture: true, signal });
  model.on("change:spec", renderChart);
  el.addEventListener("pointerdown", (event) => el.dataset.selection === "time" && startTimeBrush(model, el, event));
  el.addEventListener("click", (event) => {
    const labels = event.target.__data__?.datum?.labels;
    if (labels && el.dataset.selection === "labels" && event.detail < 2) model.send({ action: "select", value: labels });
  });

  return () => {
    resizeObserver.disconnect();
    themeObserver.disconnect();
    clearTimeout(resizeTimer);
    currentEmbed?.finalize();
  };
}

export default { render };
