// Each suite's case table and item traces, and the links to cases.
const suites = JSON.parse(document.getElementById("data").textContent);

// The names that a case is found by in the table's menu.
function groupsOf(item) {
  return [
    "all",
    item.change && "changed",
    item.lost && "lost",
    item.status === "unscored" && "unscored",
    item.status === "no_verdict" && "no verdict",
    item.layer && `layer ${item.layer}`,
    item.failed && "layer scorer",
    ...(item.findings ?? []).map((name) => `finding ${name}`),
    ...(item.tags ?? []).map((name) => `tag ${name}`),
  ].filter(Boolean);
}

function searchText(item) {
  const output = item.output ?? item.difference?.[1].map(([text]) => text).join("");
  item.searched ??= [item.id, item.state, item.tags, item.findings, item.input, output, item.reason].join(" ").toLowerCase();
  return item.searched;
}

function caseTable(section, suite) {
  const groups = new Map();
  for (const item of suite.cases) {
    for (const name of new Set(groupsOf(item))) (groups.get(name) ?? groups.set(name, []).get(name)).push(item);
  }
  const menu = h(
    "select",
    { "aria-label": "Show" },
    [...groups.keys()].sort().map((name) => h("option", { value: name }, `${name} (${number(groups.get(name).length)})`)),
  );
  const search = h("input", { type: "search", placeholder: "Filter by id or text", "aria-label": "Filter cases" });
  const head = headings(h("th", "Case"), h("th", "Status"), suite.metrics.map((name) => h("th.n", name)), h("th.n", "Tokens"));
  const table = pagedTable("cases", head, (item) =>
    h(
      "tr",
      h("th", { scope: "row" }, h("a", { href: caseLink(suite, item) }, item.id), item.change && h("small", item.change)),
      h("td", stateOf(item), item.findings && h("small", item.findings.join(", "))),
      suite.metrics.map((_, index) => h("td.n", scoreOf(item, index))),
      h("td.n.muted", number(item.tokens)),
    ),
  );

  function filter() {
    const wanted = search.value.trim().toLowerCase();
    table.show((groups.get(menu.value) ?? []).filter((item) => !wanted || searchText(item).includes(wanted)));
  }

  menu.addEventListener("change", filter);
  search.addEventListener("input", filter);
  for (const shortcut of section.querySelectorAll("[data-show]")) {
    shortcut.addEventListener("click", () => {
      menu.value = shortcut.dataset.show;
      search.value = "";
      filter();
      menu.focus();
      menu.scrollIntoView();
    });
  }
  section.querySelector(".cases").append(h("p.controls", search, menu), table.node);
  filter();
}

function itemTracer(section, suite) {
  let all;
  const search = h("input", { type: "search", placeholder: "Trace an item by name", "aria-label": "Trace an item" });
  const table = pagedTable("items", headings(h("th", "Item"), h("th", "Case"), h("th", "Trace")), (trace) =>
    h(
      "tr",
      h("th", { scope: "row" }, trace.name),
      h("td", h("a", { href: caseLink(suite, trace.item) }, trace.item.id)),
      h("td", traceSteps(trace)),
    ),
  );

  function show(matches) {
    all ??= suite.cases.flatMap(traces);
    table.show(all.filter(matches));
    table.node.hidden = false;
  }

  search.addEventListener("input", () => {
    const wanted = search.value.trim().toLowerCase();
    if (wanted) show((trace) => trace.name.toLowerCase().includes(wanted));
    else table.node.hidden = true;
  });
  for (const shortcut of section.querySelectorAll("[data-stage]")) {
    const { stage, reason } = shortcut.dataset;
    const dropped = (step) => step.stage === stage && step.reason !== undefined && step.reason === (reason ?? step.reason);
    shortcut.addEventListener("click", () => {
      search.value = "";
      show((trace) => trace.steps.some(dropped));
    });
  }
  table.node.hidden = true;
  section.querySelector(".items").append(h("p.controls", search), table.node);
}

const dialog = document.querySelector("dialog");

function followLink() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const suite = suites.find(({ name }) => name === asked.get("suite"));
  const item = suite?.cases.find(({ id }) => id === asked.get("case"));
  if (!item) return dialog.close();
  const top = h("p.masthead", h("b", suite.name), button("Close", () => dialog.close()));
  dialog.replaceChildren(h("article", top, caseStory(suite, item)));
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}

dialog.addEventListener("close", () => {
  if (!dialog.open && location.hash.startsWith("#suite=")) history.replaceState(null, "", location.href.split("#")[0]);
});
dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
addEventListener("hashchange", followLink);

document.querySelectorAll(".suite").forEach((section, index) => {
  if (section.querySelector(".cases")) caseTable(section, suites[index]);
  if (section.querySelector(".items")) itemTracer(section, suites[index]);
});
followLink();
