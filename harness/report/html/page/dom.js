// Strings become text nodes here, and nothing anywhere is parsed as markup.
function h(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node || typeof child === "string") node.append(child);
    else if (child) for (const [name, value] of Object.entries(child)) node.setAttribute(name, value);
  }
  return node;
}

function button(label, action) {
  const node = h("button", { type: "button" }, label);
  node.addEventListener("click", action);
  return node;
}

const number = (value) => (value ?? 0).toLocaleString("en-US");
const headings = (...names) => h("thead", h("tr", names));
const scrolling = (label, table) => h("div.scroll", { tabindex: 0, role: "group", "aria-label": label }, table);

// A fold whose content is drawn when it is first opened.
function fold(spec, summary, draw, isOpen) {
  const node = h(spec, h("summary", summary));
  const fill = () => node.children.length === 1 && node.append(h("div", draw()));
  node.addEventListener("toggle", fill);
  if (isOpen) {
    node.open = true;
    fill();
  }
  return node;
}

// A table that holds one page of its rows at a time. `onTurn` hears of the reader's turns, from page 1.
function pagedTable(noun, head, drawRow, onTurn) {
  const size = 25;
  let rows = [];
  let start = 0;
  const body = h("tbody");
  const place = h("span", { role: "status" });
  const back = button("Previous", () => step(-size));
  const forward = button("Next", () => step(size));

  function step(by) {
    if (start + by < 0 || start + by >= rows.length) return;
    if (onTurn) onTurn((start + by) / size + 1);
    else turn(start + by);
  }

  function turn(to) {
    start = to;
    const end = Math.min(start + size, rows.length);
    body.replaceChildren(...rows.slice(start, end).map(drawRow));
    place.textContent = end ? `${number(start + 1)} to ${number(end)} of ${number(rows.length)}` : `No ${noun} match.`;
    back.hidden = forward.hidden = rows.length <= size;
    // Not `disabled`, which would take the keyboard's focus away.
    back.ariaDisabled = start === 0;
    forward.ariaDisabled = end === rows.length;
  }

  return {
    node: h("div", scrolling(noun, h("table", head, body)), h("p.pager", place, back, forward)),
    show(chosen, page = 1) {
      rows = chosen;
      turn(size * Math.max(0, Math.min(page, Math.ceil(rows.length / size)) - 1));
    },
  };
}
