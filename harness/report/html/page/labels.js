// Taking labels with no server. They wait in the browser, and leave as a file for `harness label --from`.
const labelling = new Map(JSON.parse(document.getElementById("labelling").dataset.suites).map((data, index) => [suites[index], data]));

// One label's place: a metric, and an output of a case. Variants with the same output share it.
const labelSlots = new Map();
for (const data of labelling.values()) {
  for (const metric of data.metrics) {
    const kept = new Map(metric.kept.map(([id, score, giver]) => [id, { score, giver }]));
    metric.slots = new Map();
    for (const { id, shown, seen } of data.cases) {
      const key = `harness label ${JSON.stringify([data.suite, id, metric.name, seen])}`;
      if (!labelSlots.has(key)) labelSlots.set(key, { key, suite: data.suite, id, shown, seen, metric, kept: kept.get(id) });
      metric.slots.set(shown, labelSlots.get(key));
    }
  }
}

// A score waits only while the project's label is the one that it was given over. So one that has been taken
// in is not offered again, and cannot undo a later label.
function recallScore(slot) {
  try {
    const { score, over } = JSON.parse(localStorage.getItem(slot.key)) ?? {};
    if (Number.isFinite(score) && over === JSON.stringify(slot.kept)) slot.score = score;
  } catch {
    // Without storage, scores last until the page is closed.
  }
}

function setScore(slot, score) {
  slot.score = score;
  try {
    if (score === undefined) localStorage.removeItem(slot.key);
    else localStorage.setItem(slot.key, JSON.stringify({ score, over: JSON.stringify(slot.kept) }));
  } catch {
    // As above.
  }
  document.querySelectorAll(".take-away").forEach(fillTakeAway);
}

const scoredSlots = () => [...labelSlots.values()].filter((slot) => slot.score !== undefined);

// Other labels get another name. A browser would call a second file "(1)", and the command would take the first.
function labelsFile() {
  const bySuite = Object.create(null);
  for (const { suite, id, metric, score, seen } of scoredSlots()) {
    (bySuite[suite] ??= []).push({ case: id, metric: metric.name, score, seen });
  }
  const text = JSON.stringify({ harness_labels: 1, suites: bySuite }, null, 1);
  const hash = [...text].reduce((sum, letter) => (Math.imul(sum, 31) + letter.codePointAt(0)) >>> 0, 0);
  return { text, name: `harness-labels-${hash.toString(36)}.json` };
}

function downloadLabels() {
  const { text, name } = labelsFile();
  h("a", { href: URL.createObjectURL(new Blob([text], { type: "application/json" })), download: name }).click();
}

function fillTakeAway(node) {
  const size = scoredSlots().length;
  node.hidden = size === 0;
  node.querySelector("span").textContent = `${number(size)} label${size === 1 ? " is" : "s are"} not in this report's figures. `;
  node.querySelector("code").textContent = `harness label --from ${labelsFile().name}`;
  return node;
}

// Its button is never drawn anew, or the click that leaves a field would be lost.
function takeAway() {
  const first = h("p", h("span"), button("Download labels", downloadLabels));
  const then = h("p.take-command", "Then run, in the project, with the path of that file: ", h("code"));
  return fillTakeAway(h("div.take-away", first, then));
}

// The controls for one label. `onScored` hears of each score that is given.
function scorer(slot, onScored) {
  const { metric, kept } = slot;
  const range = metric.isFraction ? { min: 0, max: 1, placeholder: "0 to 1" } : { placeholder: "Score" };
  const field = h("input", { type: "number", step: "any", required: "", "aria-label": `Your score for ${metric.shown}` }, range);
  const choices = metric.isFraction ? [["Fail", 1 - metric.pass], ["Pass", metric.pass]] : [];
  const buttons = choices.map(([name, score]) => button(`${name} (${score})`, () => giveAndGoOn(score)));
  const clear = button("Clear", () => give(undefined));

  function show() {
    field.value = slot.score ?? "";
    buttons.forEach((node, index) => node.setAttribute("aria-pressed", slot.score === choices[index][1]));
    clear.ariaDisabled = slot.score === undefined;
  }

  function give(score) {
    setScore(slot, score);
    show();
  }

  function giveAndGoOn(score) {
    give(score);
    onScored?.();
  }

  // A typed score counts once the field is left, too. Only Enter moves on, or a click on Next would go two.
  field.addEventListener("change", () => field.reportValidity() && give(field.valueAsNumber));
  field.addEventListener("keydown", (event) => event.key === "Enter" && field.reportValidity() && giveAndGoOn(field.valueAsNumber));
  show();
  const note = kept && h("small", `The project's label is ${kept.score}, by ${kept.giver}.`);
  return h("div.scorer", { role: "group", "aria-label": `Label for ${metric.shown}` }, h("b", metric.shown), buttons, field, clear, note);
}

const samplesNote = (item) => item.samples && h("p.aside", `Give the mean score of the ${item.samples} samples.`);

// For a case's own story, where the judge's score is in sight.
function labelPart(suite, item) {
  const slots = labelling.get(suite).metrics.map((metric) => metric.slots.get(item.id)).filter(Boolean);
  if (!slots.length) return null;
  return part("Your label", samplesNote(item), slots.map((slot) => scorer(slot)), takeAway());
}

// Goes through the unlabelled cases with nothing of the judge's in sight, so that it cannot sway the reader.
function openLabeller(suite, metric, slots) {
  const view = h("dialog.labeller", { "aria-labelledby": "labeller-title" });

  function turnTo(place) {
    const slot = slots[place];
    const title = h("h2", { id: "labeller-title", tabindex: -1 }, slot ? slot.shown : "That was the last case");
    const back = button("Previous", () => place > 0 && turnTo(place - 1));
    const forward = slot && button("Next", () => turnTo(place + 1));
    back.ariaDisabled = place === 0;
    const count = h("span", slot && `${number(place + 1)} of ${number(slots.length)}`);
    const top = h("p.masthead", h("b", `${suite.name}: labelling for ${metric.shown}`), button("Close", () => view.close()));
    const body = slot && blindCase(suite.byId.get(slot.shown), scorer(slot, () => turnTo(place + 1)));
    view.replaceChildren(h("article", top, title, body, h("p.pager", count, back, forward), takeAway()));
    title.focus();
    view.scrollTop = 0;
  }

  view.addEventListener("close", () => view.remove());
  document.body.append(view);
  view.showModal();
  turnTo(Math.max(0, slots.findIndex((slot) => slot.score === undefined)));
}

function blindCase(item, controls) {
  return [
    h("div.sides", block("Input", item.input), block("Expected", item.expected)),
    part(item.samples ? `Outputs of ${item.samples} samples` : "Output", textBox(outputOf(item) ?? "")),
    part("Your label", samplesNote(item), controls),
  ];
}

// The suggested cases are taken by id. In their own order, the judge's passes and fails would alternate.
function labellingOrder(metric) {
  const unlabelled = [...metric.slots.values()].filter((slot) => !slot.kept);
  const isNext = (slot) => metric.next.includes(slot.id);
  return [...unlabelled.filter(isNext), ...unlabelled.filter((slot) => !isNext(slot))];
}

labelSlots.forEach(recallScore);
document.querySelectorAll(".suite").forEach((section, index) => {
  const suite = suites[index];
  const nodes = [...section.querySelectorAll(".labelling")];
  nodes.forEach((node, place) => {
    const metric = labelling.get(suite).metrics[place];
    const slots = labellingOrder(metric);
    if (slots.length) {
      node.append(button("Label cases", () => openLabeller(suite, metric, slots)), h("small", "The judge's scores stay hidden."));
    } else if (metric.next.length) {
      node.append(h("small", "To label cases here, run `harness report` without --receipt."));
    }
  });
  nodes.at(-1)?.parentNode.after(takeAway());
});
