// One case's story, drawn when its link is opened.
const caseLink = (suite, item) => "#" + new URLSearchParams({ suite: suite.name, case: item.id });
const part = (title, ...content) => h("section", h("h3", title), content);
const block = (label, text) => text && h("div.block", h("small", label), h("pre", text));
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
    for (const [reason, names] of dropped) for (const name of names) add(name, { stage, reason });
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
  const summary = item.stages.map(([stage, kept]) => `${stage} kept ${number(kept)}`).join(" → ");
  return part("Stages", h("p", summary), table.node);
}

function differencePart([before, after]) {
  const side = (label, tag, pieces) =>
    h("div.block", h("small", label), h("pre", pieces.map(([text, changed]) => (changed ? h(tag, text) : text))));
  return part("Output", h("div.sides", side("Before", "del", before), side("After", "ins", after)));
}

function callRow(call, most) {
  const bar = (kind, tokens) => {
    const node = h(`span.${kind}`);
    node.style.width = `${(100 * (tokens ?? 0)) / most}%`;
    return node;
  };
  const tools = call.tools ?? [];
  return h(
    "details.call",
    call.failure && { open: "" },
    h(
      "summary",
      h(
        "span",
        h("b", call.turn ? `Turn ${call.turn} · ${call.title}` : call.title),
        tools.length ? ` calls ${tools.map(([name]) => name).join(", ")}` : null,
        call.failure && h("span.warn", ` ${call.failure}`),
        h("small", call.facts),
      ),
      (call.input || call.output) &&
        h(
          "span.tokens",
          h("span.meter", bar("in", call.input), bar("out", call.output)),
          h("small", `${number(call.input)} tokens in, ${number(call.output)} out`),
        ),
    ),
    block("Last message", call.prompt),
    block("Error", call.error),
    block("Reply", call.text),
    tools.map(([name, given, result, failed]) =>
      h("div.sides", block(`Arguments of ${name}`, given), block(failed ? "Result, an error" : "Result", result)),
    ),
    block("Request", call.request),
    block("Raw reply", call.raw),
  );
}

function callsPart(title, calls) {
  const most = calls.reduce((top, call) => Math.max(top, (call.input ?? 0) + (call.output ?? 0)), 1);
  const several = new Set(calls.map((call) => call.conversation).filter(Boolean)).size > 1;
  const threads = Map.groupBy(calls, (call) => (several ? call.conversation : undefined));
  let counted = 0;
  return part(
    title,
    [...threads].map(([conversation, turns]) => [
      several && h("p.aside", conversation ? `Conversation ${++counted}` : "Other calls"),
      turns.map((call) => callRow(call, most)),
    ]),
  );
}

function caseStory(suite, item) {
  const { before } = item;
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
    item.notes && part("Findings and notes", item.notes.map(([name, text]) => block(name, text))),
    (item.input || item.expected) && part("Case", h("div.sides", block("Input", item.input), block("Expected", item.expected))),
    item.difference ? differencePart(item.difference) : item.output && part("Output", h("pre", item.output)),
    item.stages && stagesPart(item),
    item.calls && callsPart("Calls", item.calls),
    item.replaced && callsPart("Failed takes that were recorded again", item.replaced),
    item.traceback && part("Traceback", h("pre", item.traceback)),
  ];
}
