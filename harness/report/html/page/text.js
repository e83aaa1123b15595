// Text from users and models: in reading order, and with its changes in view.
const RIGHT_TO_LEFT = "\\p{sc=Arabic}\\p{sc=Hebrew}\\p{sc=Syriac}\\p{sc=Thaana}\\p{sc=Nko}";
const RTL_LETTER = new RegExp(`[${RIGHT_TO_LEFT}]`, "gu");
const RTL_LINE = new RegExp(`^\\P{L}*[${RIGHT_TO_LEFT}]`, "u");
const RTL_PHRASE = new RegExp(`[${RIGHT_TO_LEFT}](?:(?:[^"\\\\]|\\\\.)*[${RIGHT_TO_LEFT}])?`, "gu");
const CONTEXT = { characters: 120, lines: 3 };

// A line takes its direction from its first letter, which in JSON or after a label is the wrong one.
// Returns the starts and ends, in turn, of the phrases on such lines that read right to left.
function phraseEdges(text) {
  if (text.search(RTL_LETTER) < 0) return [];
  return [...text.matchAll(/.+/g)].flatMap((line) =>
    [...(RTL_LINE.test(line[0]) && !/^\s*[[{"]/.test(line[0]) ? [] : line[0].matchAll(RTL_PHRASE))]
      .filter(([phrase]) => 2 * phrase.match(RTL_LETTER).length > (phrase.match(/\p{L}/gu)?.length ?? 0))
      .flatMap((phrase) => [line.index + phrase.index, line.index + phrase.index + phrase[0].length]),
  );
}

// Each run is a text, and the function that makes its node.
function inOrder(runs) {
  const edges = phraseEdges(runs.map(([text]) => text).join("")).reverse();
  const top = h("span");
  let parent = top;
  let at = 0;
  for (let [text, draw = String] of runs) {
    while (text) {
      if (edges.at(-1) === at) {
        edges.pop();
        parent = parent === top ? top.appendChild(h("bdi", { dir: "rtl" })) : top;
      }
      const length = Math.min(text.length, (edges.at(-1) ?? Infinity) - at);
      parent.append(draw(text.slice(0, length)));
      [text, at] = [text.slice(length), at + length];
    }
  }
  return [...top.childNodes];
}

const textBox = (text) => h("pre", inOrder([[text]]));
const block = (label, text) => text && h("div.block", h("small", label), textBox(text));

// A change that would leave no mark on the page is spelled out.
function spelled(text) {
  const code = (character) => ({ " ": "·", "\t": "⇥", "\n": "\n" })[character] ?? `\\u{${character.codePointAt(0).toString(16)}}`;
  return (/^[\s\p{Cf}]+$/u.test(text) ? text.replace(/[^]/gu, code) : text).replaceAll("\n", "↵\n");
}

// The first few lines of some letters, up to the end of a word where there is one.
function contextIn(letters) {
  const lines = letters.slice(0, CONTEXT.characters).join("").split("\n");
  return [...lines.slice(0, CONTEXT.lines).join("\n").replace(lines.length > CONTEXT.lines ? "" : /\s\S{0,20}$/u, "")];
}

// One side of a difference. Long stretches that both sides share are folded, until one is asked for.
function changedBox(pieces, tag) {
  const box = h("pre");
  const draw = (isFolded) => {
    const runs = pieces.flatMap(([text, changed], index) => {
      if (changed) return [[spelled(text), (part) => h(tag, part)]];
      const head = index ? contextIn([...text]).join("") : "";
      const tail = !index || index < pieces.length - 1 ? contextIn([...text].reverse()).reverse().join("") : "";
      const hidden = text.length - head.length - tail.length;
      if (!isFolded || hidden < CONTEXT.characters) return [[text]];
      return [[head], ["…", () => button(`${number(hidden)} characters`, () => draw(false))], [tail]];
    });
    box.replaceChildren(h("span", inOrder(runs)));
  };
  draw(true);
  return box;
}

function sideBySide([before, after], [then, now] = ["Before", "After"]) {
  const side = (label, pieces, tag) => h("div.block", h("small", label), pieces.length ? changedBox(pieces, tag) : h("pre.muted", "(none)"));
  return h("div.sides", side(then, before, "del"), side(now, after, "ins"));
}
