// One case's story, drawn when its link is opened.
const caseLink = (suite, item, state, label) =>
  h("a", { href: address({ suite: suite.name, ...state, case: item.id }) }, label ?? item.id);
const part = (title, ...content) => h("section", h("h3", title), content);
const textOf = (pieces) => pieces?.map(([text]) => text).join("");
const outputOf = (item) => item.output ?? textOf(item.difference?.[1]);
const stateOf = (item) => h(item.status === "scored" ? "span" : "span.warn", item.state);

function scoreOf(item, index) {
  const now = item.scores?.[index] ?? "-";
  const then = item.before?.scores[index] ?? now;
  return then === now ? now : [h("span.muted", `${then} → `), h("b", now)];
}

// Each item with what every stage did to it.
function traces(item) {
  const found = new Map();
  const add = (name, step) => (found.get(name) ?? found.set(name, []).get(name)).push(step);
  for (const [stage, , dropped, kept] of item.stages ?? []) {
    for (const name of kept) add(name, { stage });
    for (const [name, reason] of dropped) add(name, { stage, reason });
  }
  return [...found].map(([name, steps]) => ({ name, steps, item }));
}

function traceSteps({ steps }) {
  return steps.map(({ stage, reason }, index) => [
    index ? h("span.muted", " → ") : null,
    reason === undefined ? stage : h("span.warn", `dropped at ${stage}: ${reason}`),
  ]);
}

function stagesPart(item) {
  const table = pagedTable("items", headings(h("th", "Item"), h("th", "Trace")), (trace) =>
    h("tr", h("th", { scope: "row" }, trace.name), h("td", traceSteps(trace))),
  );
  table.show(traces(item));
  const summary = item.stages.map(([stage, kept]) => `${stage} kept ${kept}`).join(" → ");
  return part("Stages", h("p", summary), table.node);
}

function dropsPart(drops) {
  const head = headings(["Stage", "Item", "Before", "After"].map((name) => h("th", name)));
  const table = pagedTable("items", head, (cells) => h("tr", cells.map((cell) => h("td", cell))));
  table.show(drops);
  return h("section.drops", h("h3", "What the stages now drop differently"), table.node);
}

// The case in each variant of its suite, this one included.
const inVariants = (suite, item) =>
  suites.filter((other) => other.family === suite.family && other.byId.has(item.id)).map((other) => [other, other.byId.get(item.id)]);

function variantsPart(suite, item) {
  const found = inVariants(suite, item).sort(([one], [other]) => one.name.localeCompare(other.name));
  const column = ([other, each]) =>
    h(
      "div.block",
      other === suite ? h("b", other.name) : caseLink(other, each, {}, other.name),
      h("small", stateOf(each), each.findings && `, ${each.findings.join(", ")}`),
      other.metrics.map((name, index) => h("small", `${name} `, h("b", each.scores?.[index] ?? "-"))),
      outputOf(each) && textBox(outputOf(each)),
    );
  return found.length > 1 && part("In each variant", h("div.each-variant", found.map(column)));
}

function casePart(item) {
  return part(
    "Case",
    item.place && h("p.aside", "Written at ", h("code", item.place)),
    h("div.sides.brief", block("Input", item.input), !item.labels && block("Expected", item.expected)),
    item.labels && h("div.labels", sideBySide(item.labels, ["Expected before", "Expected now"])),
  );
}

function wrongLabelAdvice(suite, item) {
  const [check, accept] = suite.afterRelabelling.map((command) => h("code", command));
  return h(
    "p.next.wrong-label",
    ["If the answer is right and the expected value wrong, correct it at ", h("code", item.place)],
    [". Then run ", check, " to see what that does, and ", accept, " to keep it."],
  );
}

function caseStory(suite, item) {
  const { before } = item;
  const calls = item.turns && callsPart(suite, item);
  const fact = (name, then, now) =>
    (then || now) &&
    h("div", h("dt", name), h("dd", before && then !== now && h("span.muted", `${then || "none"} → `), now || "none"));
  return [
    h("h2", { id: "case-title" }, item.id),
    item.change && h("p.lede", item.change),
    h(
      "dl.facts",
      fact("status", before?.state, item.state),
      suite.metrics.map((name, index) => h("div", h("dt", name), h("dd", scoreOf(item, index)))),
      fact("findings", before?.findings.join(", "), (item.findings ?? []).join(", ")),
      item.tags && h("div", h("dt", "tags"), h("dd", item.tags.join(", "))),
      fact("usage", before?.usage, item.usage),
    ),
    (item.reason || item.failedText) &&
      part("Why it is unscored", block("Reason", item.reason), block("The text that could not be used", item.failedText)),
    item.notes && part("Findings", item.notes.map(([name, text, call]) => block([name, " ", calls?.linkTo(call)], text))),
    item.reasons && part("The metrics' reasons", item.reasons.map(([name, text]) => block(name, text))),
    (item.input || item.expected || item.labels) && casePart(item),
    (item.difference || item.output) &&
      h(
        "section.output",
        h("h3", item.samples ? `Outputs of ${item.samples} samples` : "Output"),
        item.outputNote && h("p.aside", item.outputNote),
        item.difference ? sideBySide(item.difference) : textBox(item.output),
      ),
    item.place && item.mayBeMislabelled && wrongLabelAdvice(suite, item),
    labelPart(suite, item),
    item.drops && dropsPart(item.drops),
    calls?.node,
    variantsPart(suite, item),
    item.stages && stagesPart(item),
    item.replaced && part("Failed replies that were recorded again", item.replaced.map((call) => turnRow(suite, { calls: [call] }, { new: 0 }))),
    item.traceback && part("Traceback", h("pre", item.traceback)),
  ];
}
