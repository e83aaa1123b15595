// A case's calls, turn by turn, each beside the baseline's.
const editBlock = ([label, ...sides], more = "") =>
  h("div.edit", sideBySide(sides, [[h("b", label), " before"], [h("b", label), ` after${more}`]]));

// A suite's history holds pieces, each `[label, text]`, and runs of their names, each `[names]`.
const isRun = ([first]) => Array.isArray(first);

function unfold(suite, names) {
  return names.flatMap((name) => {
    const found = suite.pieces[name];
    return isRun(found) ? unfold(suite, found[0]) : [found];
  });
}

// A piece with no label continues the one before.
function requestOf(suite, call) {
  const parts = [];
  for (const [label, text] of unfold(suite, call.request)) {
    if (label) parts.push([label, text]);
    else parts.at(-1)[1] += text;
  }
  return parts;
}

function requestFold(suite, call, title) {
  const draw = () => [
    call.request
      ? requestOf(suite, call).map(([label, text]) => block(label, text || "(empty)"))
      : [block("Last message", call.prompt), h("p.aside", "For the whole request, run `harness report` without --receipt.")],
    h("p.aside", `Recording ${call.key}`),
  ];
  return fold("details.request", title, draw);
}

function tokenMeter(call, most) {
  const bar = (kind, tokens) => {
    const node = h(`span.${kind}`);
    node.style.width = `${(100 * (tokens ?? 0)) / most}%`;
    return node;
  };
  const said = (tokens) => (tokens === undefined ? "unknown" : number(tokens));
  return (
    (call.input || call.output) &&
    h(
      "span.tokens",
      h("span.meter", bar("in", call.input), bar("out", call.output)),
      h("small", `${said(call.input)} tokens in, ${said(call.output)} out`),
    )
  );
}

function turnBody(suite, item, turn, notes) {
  const [old, now] = [item.earlier?.[turn.old], item.calls?.[turn.new]];
  const results = (call, when) =>
    (call?.tools ?? []).map(([name, , result, failed]) => block(`${failed ? "Error from" : "Result of"} ${name}${when}`, result));
  const isParted = old && now && JSON.stringify(old.tools) !== JSON.stringify(now.tools);
  return [
    notes.map(([name, text]) => h("p.callout.unknown", h("b", name), " ", text)),
    turn.edits?.map((place) => editBlock(suite.edits[place])),
    h(
      "div.reply",
      turn.replies
        ? sideBySide(turn.replies, ["Reply before", "Reply after"])
        : block(!now ? "Reply before" : old ? "Reply, as before" : "Reply", (now ?? old).reply),
    ),
    isParted ? h("div.sides", h("div", results(old, ", before")), h("div", results(now, ", after"))) : results(now ?? old, ""),
    now && requestFold(suite, now, "Whole request"),
    old && old.key !== now?.key && requestFold(suite, old, "Whole request before"),
    now?.raw && fold("details", "Raw reply", () => textBox(now.raw), now.failure || turn.failed),
  ];
}

// Only a conversation has turns. Other calls go by their place.
function nameOf(item, turn) {
  const call = item.calls?.[turn.new] ?? item.earlier[turn.old];
  item.hasTurns ??= [item.calls, item.earlier].some((calls) => calls?.some((each) => each.turn > 1));
  return item.hasTurns && call.turn && !call.judge ? `turn ${call.turn}` : `call ${(turn.new ?? turn.old) + 1}`;
}

function turnRow(suite, item, turn, { most = 1, isOpen } = {}) {
  const call = item.calls?.[turn.new] ?? item.earlier[turn.old];
  const notes = (item.notes ?? []).filter(([, , place]) => place === turn.new);
  const marks = [
    turn.diverges && item.turns.length > 1 && "first divergence",
    ...new Set(notes.map(([name]) => name)),
    call.failure,
  ].filter(Boolean);
  const comparison = [
    turn.edits && (call.judge ? "the judge's request changed" : "request changed"),
    turn.replies && "reply changed",
    turn.new === undefined && "only in the baseline",
    item.earlier && !item.callsNote && turn.old === undefined && "not in the baseline",
  ];
  const summary = [
    h(
      "span",
      h("b", `${nameOf(item, turn).replace(/./, (first) => first.toUpperCase())} · ${call.title}`),
      call.judge && ` by ${call.judge}`,
      call.tools && ` calls ${call.tools.map(([name]) => name).join(", ")}`,
      marks.map((mark) => h("span.mark", mark)),
      h("small", [item.samples && `sample ${(call.sample ?? 0) + 1}`, ...comparison, call.facts].filter(Boolean).join(" · ")),
    ),
    tokenMeter(call, Math.max(most, (call.input ?? 0) + (call.output ?? 0))),
  ];
  const spec = marks.length ? "details.call.marked" : "details.call";
  return fold(spec, summary, () => turnBody(suite, item, turn, notes), isOpen || marks.length || turn.diverges || turn.failed);
}

function callsPart(suite, item) {
  const { turns, calls = [] } = item;
  const most = calls.reduce((top, call) => Math.max(top, (call.input ?? 0) + (call.output ?? 0)), 1);
  const isJudges = (turn) => (calls[turn.new] ?? item.earlier[turn.old]).judge;
  const own = turns.filter((turn) => !isJudges(turn));
  const opening = own.length === 1 ? own[0] : (own.find((turn) => turn.edits) ?? turns.find((turn) => turn.edits));
  const rows = new Map(turns.map((turn) => [turn, turnRow(suite, item, turn, { most, isOpen: turn === opening })]));
  // A turn that only the baseline has stays with the conversation that it went on from.
  const continued = new Map();
  const threadOf = (turn) => {
    const [then, now] = [item.earlier?.[turn.old]?.conversation, calls[turn.new]?.conversation];
    if (then && now) continued.set(then, now);
    return turn.new === undefined ? continued.get(then) : now;
  };
  const ownCalls = calls.filter((call) => !call.judge);
  const several = ownCalls.some((call) => call.turn > 1) && new Set(ownCalls.map((call) => call.conversation).filter(Boolean)).size > 1;
  let counted = 0;
  const threads = [...Map.groupBy(own, (turn) => (several ? threadOf(turn) : undefined))].map(([conversation, some]) => [
    several && h("p.aside", conversation ? `Conversation ${++counted}` : "Other calls"),
    some.map((turn) => rows.get(turn)),
  ]);
  if (own.length < turns.length) threads.push([h("p.aside", "The judge's calls"), turns.filter(isJudges).map((turn) => rows.get(turn))]);

  function jump(turn, words) {
    const node = button(`${words} ${nameOf(item, turn)}`, () => {
      rows.get(turn).open = true;
      rows.get(turn).scrollIntoView();
    });
    node.className = "link";
    return node;
  }

  const parting = turns.length > 1 && turns.find((turn) => turn.diverges);
  return {
    node: part("Calls", item.callsNote && h("p.aside", item.callsNote), parting && h("p", jump(parting, "The replies first differ at")), threads),
    linkTo: (place) => place !== null && jump(turns.find((turn) => turn.new === place), "at"),
  };
}
