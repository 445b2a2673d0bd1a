for (const element of document.querySelectorAll("[data-figure]")) {
  const { data, layout } = JSON.parse(element.dataset.figure);
  Plotly.newPlot(element, data, layout, { responsive: true, displayModeBar: false });
}

for (const select of document.querySelectorAll("form select")) {
  select.addEventListener("change", () => select.form.submit());
}
