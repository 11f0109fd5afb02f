// Redraws each static chart image with tooltips. The image stays in the page, for printing.
for (const block of document.querySelectorAll(".rl-chart-block")) {
  const { wide, narrow } = JSON.parse(block.querySelector("script").textContent);
  const container = block.querySelector(".rl-interactive");
  const narrowScreen = matchMedia("(max-width: 600px)");
  const renderChart = async () => {
    await vegaEmbed(container, (narrowScreen.matches && narrow) || wide, { actions: false, renderer: "svg" });
    block.classList.add("rl-is-interactive");
  };
  narrowScreen.addEventListener("change", renderChart);
  renderChart();
}
