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

// A table that holds one page of its rows at a time.
function pagedTable(noun, head, drawRow) {
  const size = 25;
  let rows = [];
  let start = 0;
  const body = h("tbody");
  const place = h("span", { role: "status" });
  const back = button("Previous", () => turn(start - size));
  const forward = button("Next", () => turn(start + size));

  function turn(to) {
    if (to < 0 || (to > 0 && to >= rows.length)) return;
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
    show(chosen) {
      rows = chosen;
      turn(0);
    },
  };
}
