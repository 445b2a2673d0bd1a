// Draws each chart, and makes its bars lead to their jobs.

const isTouch = matchMedia("(pointer: coarse)").matches;

function drawChart(element, zoom) {
  const { data, layout } = JSON.parse(element.dataset.figure);
  // A finger that moves over a chart scrolls the page.
  if (isTouch) layout.dragmode = false;
  if (zoom) for (const [axis, range] of Object.entries(zoom)) layout[axis].range = range;
  element.zoom = zoom;
  return Plotly.newPlot(element, data, layout, { responsive: true, displayModeBar: false }).then(() => {
    element.on("plotly_click", (click) => {
      const href = targetOf(element, click);
      if (href) location.assign(href);
    });
    element.on("plotly_relayout", (change) => {
      const axes = ["xaxis", "yaxis"].filter((axis) => `${axis}.range[0]` in change);
      if (axes.length) element.zoom = { ...element.zoom, ...Object.fromEntries(axes.map((a) => [a, element.layout[a].range])) };
      else if (Object.keys(change).some((key) => key.includes("range"))) element.zoom = undefined;
    });
    if (data.some((trace) => trace.meta || typeof trace.customdata?.[0] === "string")) element.classList.add("linked");
  });
}

function targetOf(element, { points, event }) {
  if (typeof points[0].customdata === "string") return points[0].customdata;
  // A click gives the whole stack, so its height says which bar was meant.
  const area = element.querySelector(".nsewdrag").getBoundingClientRect();
  const [low, high] = element.layout.yaxis.range;
  let height = low + ((area.bottom - event.clientY) / area.height) * (high - low);
  const point = points.toSorted((a, b) => a.curveNumber - b.curveNumber).find((each) => (height -= each.y) <= 0);
  const { href, period } = point?.data.meta ?? {};
  return href && `${href}&since=${point.customdata}&until=${point.customdata + period}`;
}

for (const element of document.querySelectorAll("[data-figure]")) drawChart(element);
