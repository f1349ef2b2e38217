// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
// The plot of a plan's error against a cost, on logarithmic axes.

const clamp = (x, low, high) => Math.min(Math.max(x, low), high);

// An axis maps a value to `fraction`, from 0 to 1, and has labelled `ticks`.
function logAxis(low, high, ticks) {
  return { ticks, fraction: (x) => Math.log(clamp(x, low, high) / low) / Math.log(high / low) };
}

function costAxis(values, format) {
  const positive = values.filter((x) => x > 0);
  const [least, most] = positive.length ? [smallest(positive), largest(positive)] : [1, 1];
  const margin = Math.max(most / least, 1.5) ** 0.06;
  const [low, high] = [least / margin, most * margin];
  // Over a narrow range, evenly spaced values are evenly placed too.
  const rough = (high - low) / 5;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const ticks = [];
  if (high / low < 5) {
    for (let n = Math.ceil(low / step); n * step <= high; n++) ticks.push(n * step);
  } else {
    for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power++) {
      ticks.push(...(high / low < 100 ? [1, 2, 5] : [1]).map((factor) => factor * 10 ** power));
    }
  }
  return logAxis(low, high, ticks.filter((x) => x >= low && x <= high).map((x) => [x, format(x)]));
}

// Whole decades, and only those near `centre`, so that an error of 0 or of a
// ruined model does not flatten the rest. What lies beyond goes on the edge.
function errorAxis(values, centre) {
  const powers = values.filter((x) => x > 0).map(Math.log10);
  if (!powers.length) powers.push(0);
  const middle = clamp(centre > 0 ? Math.log10(centre) : smallest(powers) + 3, -30, 30);
  const bottom = Math.floor(clamp(smallest(powers), middle - 3, middle));
  const top = Math.max(Math.ceil(Math.min(largest(powers), middle + 5)), bottom + 1);
  const ticks = [];
  for (let power = bottom; power <= top; power++) {
    const sign = (power === bottom && smallest(values) < 10 ** bottom && "≤ ")
      || (power === top && largest(values) > 10 ** top && "≥ ") || "";
    ticks.push([10 ** power, sign + (Math.abs(power) > 3 ? `1e${power}` : Number(`1e${power}`))]);
  }
  return logAxis(10 ** bottom, 10 ** top, ticks);
}

// Returns the centre of a label for the mark at `x`, `y`: the nearest place in
// `frame` that is clear of the boxes in `taken`, which it joins.
function placeLabel(text, x, y, taken, frame) {
  const [w, h] = [4 * text.length + 2, 8];
  const isClear = (box) => taken.every((other) => (
    Math.abs(box.x - other.x) >= w + other.w || Math.abs(box.y - other.y) >= h + other.h));
  const isInside = (box) => box.x - w >= frame.left && box.x + w <= frame.right
    && box.y - h >= 0 && box.y + h <= frame.bottom;
  // Above and to the right first, where the frontier is not.
  const angles = [-45, 0, -90, 135, 180, 90, 45, -135, -20, -70, 160, 110].map((a) => (a * Math.PI) / 180);
  const places = [10, 20, 32, 46, 62, 80].flatMap((distance) => angles.map((angle) => (
    { x: x + (distance + w) * Math.cos(angle), y: y + (distance + h) * Math.sin(angle), w, h }))).filter(isInside);
  const place = places.find(isClear) ?? places[0] ?? { x, y, w, h };
  taken.push(place);
  return place;
}

// Returns small boxes along `path`, for labels to keep clear of.
function coverPath(path) {
  return path.slice(1).flatMap((to, index) => {
    const from = path[index];
    const steps = Math.ceil(Math.hypot(to.x - from.x, to.y - from.y) / 8);
    return Array.from({ length: steps }, (_, step) => (
      { x: from.x + ((to.x - from.x) * step) / steps, y: from.y + ((to.y - from.y) * step) / steps, w: 0, h: 0 }));
  });
}

// Draws a point's estimate as a dot, and what was measured as a ring.
function drawPoint(point, { x, y, measured }, label) {
  const distance = Math.hypot(label.x - x, label.y - y);
  // The leader stops at the edge of the label.
  const reach = 1 - Math.min(label.w / Math.abs(label.x - x), label.h / Math.abs(label.y - y), 1);
  return element(`g.point.${point.role}`, { role: "img", "aria-label": point.description, tabindex: -1 },
    distance > 0 && element("line", { x1: x, y1: y, x2: x + reach * (label.x - x), y2: y + reach * (label.y - y) }),
    measured && [
      element("line", { x1: x, y1: y, x2: measured.x, y2: measured.y, "stroke-dasharray": "2 2" }),
      element("circle.ring", { cx: measured.x, cy: measured.y, r: 6 }),
    ],
    element("circle.halo", { cx: x, cy: y, r: 9 }),
    element("circle.dot", { cx: x, cy: y, r: point.role === "chosen" ? 6 : 4 }),
    element("text", { x: label.x, y: label.y }, point.label));
}

// Makes `nodes` one stop for the tab key, within which the arrow keys move.
function addArrowKeys(nodes, first) {
  first.tabIndex = 0;
  for (const [index, node] of nodes.entries()) {
    node.addEventListener("keydown", (event) => {
      const next = {
        ArrowLeft: index - 1, ArrowUp: index - 1, ArrowRight: index + 1, ArrowDown: index + 1,
        Home: 0, End: nodes.length - 1,
      }[event.key];
      if (next == null) return;
      event.preventDefault();
      nodes[next]?.focus();
    });
    node.addEventListener("focus", () => {
      for (const other of nodes) other.tabIndex = other === node ? 0 : -1;
    });
  }
}

// Returns what the plot shows at a size in pixels. `chart` has the `points` to
// mark, the chosen one first; the `curve`; a `limit` on the cost, if any; the
// functions `cost`, `measuredCost` and `format`; and `watch(node, point)`.
function drawFrontier(chart, width, height) {
  const { points, curve, limit, cost, measuredCost, format } = chart;
  const all = [...points, ...curve];
  const costs = all.flatMap((point) => [cost(point), measuredCost(point) ?? 0]);
  // A limit far beyond every model is no limit, and would squeeze the plot.
  const showsLimit = limit && limit.limit <= 2 * largest(costs);
  const across = costAxis([...costs, showsLimit ? limit.limit : 0], format);
  const up = errorAxis(all.flatMap((point) => [point.predicted_error, point.measured_error?.value ?? []].flat()),
    points[0].predicted_error);
  const frame = { left: 58, right: width - 4, top: 26, bottom: height - 30 };
  const toX = (value) => frame.left + across.fraction(value) * (frame.right - frame.left);
  const toY = (value) => frame.bottom - up.fraction(value) * (frame.bottom - frame.top);

  const places = points.map((point) => {
    const [time, error] = [measuredCost(point), point.measured_error?.value];
    const measured = (time != null || error > 0)
      && { x: toX(time ?? cost(point)), y: toY(error ?? point.predicted_error) };
    return { x: toX(cost(point)), y: toY(point.predicted_error), measured };
  });
  const taken = places.flatMap((place) => [place, place.measured || []].flat())
    .map(({ x, y }) => ({ x, y, w: 5, h: 5 }));
  const path = curve.map((point) => ({ x: toX(cost(point)), y: toY(point.predicted_error) }));
  taken.push(...coverPath(path));
  const limitX = showsLimit && toX(limit.limit);
  const limitLabel = showsLimit && { x: clamp(limitX, frame.left + 40, frame.right - 40), y: 8, w: 40, h: 8 };
  if (showsLimit) taken.push(limitLabel);

  const nodes = points.map((point, index) => {
    const { x, y } = places[index];
    const node = drawPoint(point, places[index], placeLabel(point.label, x, y, taken, frame));
    chart.watch(node, point);
    return node;
  });
  const order = [...points.keys()].sort((a, b) => cost(points[a]) - cost(points[b]));
  addArrowKeys(order.map((index) => nodes[index]), nodes[0]);

  // On a narrow screen, leave out the ticks that would overlap.
  let clear = 0;
  const ticks = across.ticks.filter(([value]) => {
    const fits = toX(value) >= clear && toX(value) <= width - 26;
    if (fits) clear = toX(value) + 58;
    return fits;
  });
  const scales = element("g", { "aria-hidden": true },
    up.ticks.map(([value, text]) => [
      element("line.grid", { x1: frame.left, x2: frame.right, y1: toY(value), y2: toY(value) }),
      element("text.end", { x: frame.left - 6, y: toY(value) }, text),
    ]),
    ticks.map(([value, text]) => [
      element("line.grid", { x1: toX(value), x2: toX(value), y1: frame.top, y2: frame.bottom }),
      element("text", { x: toX(value), y: frame.bottom + 18 }, text),
    ]));
  return [
    scales,
    showsLimit && element("g.limit", {},
      element("rect", { x: limitX, y: frame.top, width: frame.right - limitX, height: frame.bottom - frame.top }),
      element("line", { x1: limitX, x2: limitX, y1: frame.top - 8, y2: frame.bottom }),
      element("text", { x: limitLabel.x, y: limitLabel.y }, limit.name)),
    path.length > 0 && element("path.curve", { d: `M${path.map(({ x, y }) => `${x} ${y}`).join("L")}` }),
    // The chosen point is drawn last, on top.
    ...nodes.reverse(),
  ].filter(Boolean);
}

// The plot is drawn again whenever its width changes, so that its text keeps its size.
function frontierChart(title, basis, chart) {
  const svg = element("svg", { role: "group", "aria-label": title });
  let drawn;
  function draw({ width, height }) {
    if (!width || width === drawn) return;
    drawn = width;
    svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    svg.replaceChildren(...drawFrontier(chart, width, height));
  }
  draw({ width: 560, height: 352 });
  const node = element("div.frontier", {}, element("h3", {}, `${title} `, basisTag(basis)), svg);
  new ResizeObserver(() => draw(svg.getBoundingClientRect())).observe(node);
  return node;
}
