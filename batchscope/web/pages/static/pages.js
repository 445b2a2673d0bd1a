// What the pages do besides charts. They all work without it, by their buttons and links.

const REFRESH_MILLISECONDS = 60_000;

// Arrow keys change a closed dropdown at each step, so by keyboard only Enter submits.
for (const select of document.querySelectorAll("form select")) {
  let byKeyboard = false;
  select.addEventListener("pointerdown", () => (byKeyboard = false));
  select.addEventListener("keydown", (event) => {
    byKeyboard = true;
    if (event.key === "Enter") select.form.requestSubmit();
  });
  select.addEventListener("change", () => byKeyboard || select.form.requestSubmit());
}

// After Back, a browser would put the later choices into the earlier view's form.
addEventListener("pageshow", () => setTimeout(() => [...document.forms].forEach((form) => form.reset())));

const ownZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
const zoneLink = document.getElementById("own-zone");
if (ownZone && ownZone !== zoneLink.dataset.shown) {
  const address = new URL(location);
  address.searchParams.set("tz", ownZone);
  Object.assign(zoneLink, { href: address, textContent: `Use ${ownZone}`, hidden: false });
}

// The keyboard can scroll only what it can focus.
function makeScrollable() {
  for (const element of document.querySelectorAll(".card, pre")) {
    if (element.scrollWidth > element.clientWidth) element.tabIndex = 0;
  }
}
makeScrollable();
for (const name of ["resize", "toggle"]) addEventListener(name, makeScrollable, true);

// New data, with the form, the zoom, the focus and the place on the page kept.
async function refresh() {
  const reply = await fetch(location).catch(() => null);
  if (!reply?.ok) return;
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  const chartsOf = (part) => [...part.querySelectorAll("[data-figure]")];
  const linksOf = (part) => [...part.querySelectorAll("a")];
  for (const part of document.querySelectorAll("[data-refreshed]")) {
    const next = fresh.getElementById(part.id);
    if (!next) continue;
    // Both schedulers have a chart of jobs by state, so a title alone does not name one.
    const zooms = Map.groupBy(chartsOf(part), (chart) => chart.ariaLabel);
    const [focused, top] = [linksOf(part).indexOf(document.activeElement), scrollY];
    chartsOf(part).forEach((chart) => Plotly.purge(chart));
    part.replaceChildren(...next.childNodes);
    await Promise.all(chartsOf(part).map((chart) => drawChart(chart, zooms.get(chart.ariaLabel)?.shift()?.zoom)));
    linksOf(part)[focused]?.focus({ preventScroll: true });
    scrollTo(scrollX, top);
  }
  makeScrollable();
}
if (document.querySelector("[data-refreshed]")) setInterval(refresh, REFRESH_MILLISECONDS);

async function reloadOnceFilled() {
  const reply = await fetch(location).catch(() => null);
  if (reply?.ok && !(await reply.text()).includes('id="awaiting-data"')) location.reload();
}
if (document.getElementById("awaiting-data")) setInterval(reloadOnceFilled, 10_000);
