// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
// Number formats and the parts that all sections share. Text enters the page
// through text nodes and attributes only, so a name cannot become markup.

const count = (n) => n.toLocaleString("en-US");
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const ratio = (x) => `${x.toFixed(2)}×`;
const percent = (x) => `${briefly(100 * x)}%`;
const bytes = (n) => inUnits(n, ["B", "kB", "MB", "GB"]);
const seconds = (s) => inUnits(s * 1e9, ["ns", "µs", "ms", "s"]);
const largest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (numbers) => numbers.reduce((a, b) => Math.min(a, b), Infinity);

// Three significant digits, or all the integer digits.
function briefly(x) {
  const size = Math.abs(x);
  if (x === 0) return "0";
  if (size < 1e-3 || size >= 1e6) return x.toExponential(1);
  return size >= 999.5 ? count(Math.round(x)) : x.toPrecision(3);
}

function inUnits(x, units) {
  let unit = 0;
  for (; Math.abs(x) >= 999.5 && unit + 1 < units.length; x /= 1000) unit++;
  return `${unit ? briefly(x) : Math.round(x)} ${units[unit]}`;
}

// Spells out control and formatting characters, which would hide or reorder text.
function visible(text) {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    (c) => `\\u{${c.codePointAt(0).toString(16).toUpperCase()}}`);
}

// Makes an element from "tag.class.class". Children may be nested arrays, and
// those that are false, null or undefined are left out.
function element(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = ["svg", "g", "path", "rect", "line", "circle", "text"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  const { style = {}, ...others } = attributes;
  for (const [key, value] of Object.entries(style)) node.style.setProperty(key, value);
  for (const [key, value] of Object.entries(others)) {
    if (value != null) node.setAttribute(key, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) node.append(child);
  }
  return node;
}

const note = (...children) => element("p.note", {}, children);
const nameOf = (text, tag = "span") => element(`${tag}.name`, { title: visible(text) }, visible(text));

// Says whether a figure is exact, estimated or measured.
const basisTag = (basis) => basis && element(`span.basis.${basis}`, {}, basis);

// `extras` go on the line of the title.
function section(id, title, extras, ...children) {
  const heading = element("div.heading", {}, element("h2", {}, title), extras);
  return element("section", { id }, heading, children);
}

// Shows the first `limit` of `nodes` in `container`, and a button for the rest.
function abridged(container, nodes, limit) {
  const show = (all) => container.replaceChildren(...(all ? nodes : nodes.slice(0, limit)));
  show(false);
  if (nodes.length <= limit) return container;
  const label = `Show all ${count(nodes.length)}`;
  const button = element("button.more", {}, label);
  button.addEventListener("click", () => {
    const all = container.childElementCount === limit;
    show(all);
    button.textContent = all ? "Show fewer" : label;
  });
  return [container, button];
}

// A table that sorts by the column whose heading is clicked: once, in reverse,
// and back to the given order. A column has a `title` and a `value(row)`, and
// may have a `basis`, a `format(value, row)` that makes it numeric, a
// `tie(row)` to rank equal values by, and a `decorate(cell, row)`. Columns with
// no value in any row are left out. `footer` rows stay at the bottom.
function sortableTable(allColumns, rows, footer = []) {
  const columns = allColumns.filter((column) => rows.some((row) => column.value(row) != null));
  const makeRow = (row) => element("tr", {}, columns.map((column, index) => {
    const value = column.value(row);
    if (value == null) return element("td", {});
    if (index === 0) return nameOf(value, "td");
    const cell = column.format
      ? element("td.number", { title: value }, column.format(value, row))
      : element("td", {}, visible(value));
    column.decorate?.(cell, row);
    return cell;
  }));
  const entries = rows.map((row) => ({ row, node: makeRow(row) }));
  const body = element("tbody", {}, entries.map((entry) => entry.node));

  const collator = new Intl.Collator("en", { numeric: true });
  function sort(column, order) {
    const sign = order === "ascending" ? 1 : -1;
    const compare = ({ row: a }, { row: b }) => {
      const [x, y] = [column.value(a), column.value(b)];
      if (x == null || y == null) return (x == null) - (y == null);
      if (!column.format) return sign * collator.compare(x, y);
      return sign * (x - y || (column.tie?.(a) ?? 0) - (column.tie?.(b) ?? 0));
    };
    for (const { node } of order ? [...entries].sort(compare) : entries) body.append(node);
  }

  const headings = columns.map((column) => {
    const button = element("button", {}, visible(column.title));
    const heading = element(column.format ? "th.number" : "th", { scope: "col" },
      button, column.basis && element("div", {}, basisTag(column.basis)));
    const orders = column.format ? ["descending", "ascending"] : ["ascending", "descending"];
    button.addEventListener("click", () => {
      const order = orders[orders.indexOf(heading.getAttribute("aria-sort")) + 1];
      for (const other of headings) other.removeAttribute("aria-sort");
      if (order) heading.setAttribute("aria-sort", order);
      sort(column, order);
    });
    return heading;
  });
  return element("div.scroll", { tabindex: 0 }, element("table", {},
    element("thead", {}, element("tr", {}, headings)), body,
    element("tfoot", {}, footer.map(makeRow))));
}

// A search box that hides the rows of `table` whose name lacks its text.
function nameFilter(table) {
  const label = "Filter by name";
  const input = element("input", { type: "search", placeholder: label, "aria-label": label });
  input.addEventListener("input", () => {
    for (const row of table.querySelectorAll("tbody tr")) {
      row.hidden = !row.cells[0].textContent.toLowerCase().includes(input.value.toLowerCase());
    }
  });
  return input;
}
