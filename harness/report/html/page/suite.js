// Each suite's case table and item traces.
const suites = JSON.parse(document.getElementById("data").textContent);
for (const suite of suites) suite.byId = new Map(suite.cases.map((item) => [item.id, item]));

// The names that a case is found by in the table's menu.
function groupsOf(item) {
  return [
    "all",
    ...(item.groups ?? []),
    item.status === "unscored" && "unscored",
    item.status === "no_verdict" && "no verdict",
    item.layer && `layer ${item.layer}`,
    item.failed && "layer scorer",
    ...(item.findings ?? []).map((name) => `finding ${name}`),
    ...(item.tags ?? []).map((name) => `tag ${name}`),
  ].filter(Boolean);
}

// Returns a test for the cases that have a text anywhere, their requests and replies included.
function searchFor(suite, wanted) {
  const has = (text) => text?.toLowerCase().includes(wanted);
  const inPieces = [];
  // A run comes after all that it names.
  for (const piece of suite.pieces) inPieces.push(isRun(piece) ? piece[0].some((name) => inPieces[name]) : has(piece[1]));
  const inCall = (call) => has(call.reply) || has(call.prompt) || call.request?.some((each) => inPieces[each]);
  return (item) =>
    has([item.id, item.state, item.tags, item.findings, item.input, item.expected, item.reason, item.reasons].join(" ")) ||
    has(outputOf(item)) ||
    [item.difference, item.labels].some((sides) => sides && has(textOf(sides[0]))) ||
    [item.calls, item.earlier].some((calls) => calls?.some(inCall));
}

// Returns the function that draws the table for a place: its `show`, `q`, `sort`, `reverse` and `page`.
function caseTable(section, suite) {
  const groups = new Map();
  for (const item of suite.cases) {
    for (const name of new Set(groupsOf(item))) (groups.get(name) ?? groups.set(name, []).get(name)).push(item);
  }
  let state = {};
  let drawn;
  const change = (fields, how) => go({ suite: suite.name, ...state, page: null, ...fields }, how);
  const menu = h(
    "select",
    { "aria-label": "Show" },
    [...groups.keys()].sort().map((name) => h("option", { value: name }, `${name} (${number(groups.get(name).length)})`)),
  );
  const search = h("input", { type: "search", placeholder: "Search ids, outputs, prompts and replies", "aria-label": "Filter cases" });
  const sorters = suite.metrics.map((name) =>
    h("th.n", button(name, () => change({ sort: name, reverse: state.sort === name && !state.reverse ? 1 : null }))),
  );
  const drawRow = (item) =>
    h(
      "tr",
      h("th", { scope: "row" }, caseLink(suite, item, state), item.groups?.includes("changed") && h("small", item.change)),
      suite.metrics.map((_, index) => h("td.n", scoreOf(item, index))),
      h("td", stateOf(item), item.findings && h("small", item.findings.join(", "))),
      h("td.n.muted", item.tokens),
    );
  const head = headings(h("th", "Case"), sorters, h("th", "Status"), h("th.n", "Tokens"));
  const table = pagedTable("cases", head, drawRow, (page) => change({ page }));
  menu.addEventListener("change", () => change({ show: menu.value }));
  search.addEventListener("input", () => change({ q: search.value }, "replaceState"));
  section.querySelector(".cases").append(h("p.controls", search, menu), table.node);

  return ({ show, q, sort, reverse, page }) => {
    state = { show, q, sort, reverse, page };
    if (drawn === JSON.stringify(state)) return; // the link that opened a case keeps the focus
    drawn = JSON.stringify(state);
    // A link from another run may name a group that is empty here, which is not all cases.
    if (show && ![...menu.options].some(({ value }) => value === show)) menu.append(h("option", { value: show }, `${show} (0)`));
    menu.value = show || "all";
    if (search.value !== (q ?? "")) search.value = q ?? "";
    const wanted = search.value.trim().toLowerCase();
    const rows = (groups.get(menu.value) ?? []).filter(wanted ? searchFor(suite, wanted) : Boolean);
    const column = suite.metrics.indexOf(sort);
    const rank = (item) => item.ranks[column] ?? suite.cases.length;
    if (column >= 0) rows.sort((one, other) => (rank(one) - rank(other)) * (reverse ? -1 : 1));
    sorters.forEach((cell, index) => (cell.ariaSort = index !== column ? null : reverse ? "descending" : "ascending"));
    table.show(rows, parseInt(page) || 1);
  };
}

function commonEdits(section, suite) {
  const edits = suite.commonEdits.map(([place, cases]) => editBlock(suite.edits[place], `, in ${number(cases)} cases`));
  if (edits.length) section.querySelector(".edits")?.append(h("h3", "What changed in the requests"), ...edits);
}

function itemTracer(section, suite) {
  let all;
  const search = h("input", { type: "search", placeholder: "Trace an item by name", "aria-label": "Trace an item" });
  const table = pagedTable("items", headings(h("th", "Item"), h("th", "Case"), h("th", "Trace")), (trace) =>
    h(
      "tr",
      h("th", { scope: "row" }, trace.name),
      h("td", caseLink(suite, trace.item)),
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
    const dropped = (step) => step.stage === stage && step.reason?.includes(reason ?? "");
    shortcut.addEventListener("click", () => {
      search.value = "";
      show((trace) => trace.steps.some(dropped));
    });
  }
  table.node.hidden = true;
  section.querySelector(".items").append(h("p.controls", search), table.node);
}
