// The address holds the reader's place: a suite's table as filtered and sorted, and the open case.
const dialog = document.querySelector("dialog");
const tables = new Map();
const placeAt = (hash) => Object.fromEntries(new URLSearchParams(hash.slice(1)));
const here = () => placeAt(location.hash);
const address = (place) => "#" + new URLSearchParams(Object.entries(place).filter(([, value]) => value));

function go(place, how = "pushState") {
  try {
    history[how](null, "", address(place));
  } catch {
    // Safari allows only so many a minute, and typing can pass that.
  }
  draw(placeAt(address(place)));
}

function draw(place) {
  for (const [name, table] of tables) if (name === place.suite || !place.suite) table.draw(place.suite ? place : {});
  const suite = suites.find(({ name }) => name === place.suite);
  if (!place.suite || (suite && !place.case)) return dialog.close();
  const item = suite?.byId.get(place.case);
  const absent = [
    h("h2", { id: "case-title" }, "Not in this report"),
    h("p", suite ? `${suite.name} has no case “${place.case}” here.` : `There is no suite “${place.suite}” here.`),
    h("p.aside", "The link may be from another run, or this run may have left it out."),
  ];
  const top = h("p.masthead", h("b", place.suite), button("Close", leave));
  dialog.replaceChildren(h("article", top, item ? caseStory(suite, item) : absent));
  if (!dialog.open) dialog.showModal();
  else top.lastChild.focus();
  dialog.scrollTop = 0;
}

function leave() {
  const place = here();
  go(tables.has(place.suite) ? { ...place, case: null } : {});
}

// Brings the reader to a suite's table: the page, the keyboard's focus, and the column that it is sorted by.
function showTable(place) {
  const node = tables.get(place.suite)?.node;
  if (!node) return;
  node.scrollIntoView();
  const box = node.querySelector(".scroll");
  box.focus({ preventScroll: true });
  const sorted = box.querySelector("[aria-sort]");
  box.scrollLeft = 0;
  if (sorted) box.scrollLeft = sorted.getBoundingClientRect().right - box.getBoundingClientRect().right;
}

dialog.addEventListener("cancel", leave);
dialog.addEventListener("click", (event) => event.target === dialog && leave());
addEventListener("hashchange", () => draw(here()));
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#suite=']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const place = placeAt(link.hash);
  go(place);
  if (!place.case) showTable(place);
});

document.querySelectorAll(".suite").forEach((section, index) => {
  const [suite, node] = [suites[index], section.querySelector(".cases")];
  if (node) tables.set(suite.name, { node, draw: caseTable(section, suite) });
  if (section.querySelector(".items")) itemTracer(section, suite);
  commonEdits(section, suite);
});
for (const table of tables.values()) table.draw({});
draw(here());
// After a reload or Back, the browser restores the scroll itself.
if (performance.getEntriesByType("navigation")[0]?.type === "navigate") showTable(here());
