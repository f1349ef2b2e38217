// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
// The verdict, and the page as a whole.

const tile = (title, basis, figure, ...details) => element("div.tile", {},
  element("div", {}, title, basisTag(basis)), element("strong", {}, figure),
  details.filter(Boolean).map((detail) => element("p", {}, detail)));

function metricTile(metric, { low, high }, formatDrop) {
  const name = visible(metric.name);
  const share = (x) => (metric.lower_is_better ? briefly(x) : `${(100 * x).toFixed(2)}%`);
  return tile(name.charAt(0).toUpperCase() + name.slice(1), metric.basis, share(metric.after),
    `${share(metric.before)} in float`,
    low != null && `95% interval of the drop: ${formatDrop(low)} to ${formatDrop(high)}`);
}

function qualityTile({ verdict: { comparison }, total: { sensitivity = {} }, plan, layers }) {
  if (comparison) return metricTile(comparison, sensitivity, (x) => score(x, sensitivity.metric));
  // The other tiles are of the model as analysed, which may not be the plan's.
  if (!plan?.metric || !plan.applied || layers.some((layer) => layer.assumed)) return null;
  return metricTile(plan.metric, plan.metric.drop, plan.metric.lower_is_better ? briefly : score);
}

function sizeTile({ total: { size } }) {
  if (!size) return null;
  const bits = size.bits_per_weight;
  return tile("Size", size.basis, bytes(size.bytes), `${bytes(size.float_bytes)} in float`,
    size.baseline_bytes != null && `${bytes(size.baseline_bytes)} in the baseline`,
    `${size.saved_percent.toFixed(1)}% saved`,
    bits != null && `${bits.toFixed(2)} bits per weight`,
    size.target_extra_bytes != null && `${bytes(size.target_extra_bytes)} more for the target`);
}

function diskTile({ total: { size } }) {
  return size?.zstd_bytes != null && tile("Under zstd", size.zstd_basis, bytes(size.zstd_bytes),
    `${size.zstd_saved_percent.toFixed(1)}% of the float size saved`);
}

function memoryTile({ total: { size } }) {
  return size?.footprint_bytes != null && tile("Footprint", size.footprint_basis,
    bytes(size.footprint_bytes), `${bytes(size.float_footprint_bytes)} in float`,
    `activations peak at ${bytes(size.activation_bytes)}`);
}

function timeTile({ total: { speed } }) {
  return speed && tile("Time", speed.basis, seconds(speed.seconds),
    speed.float_seconds != null && `${seconds(speed.float_seconds)} in float`,
    speed.speed_up != null && `${ratio(speed.speed_up)} the speed`,
    speed.quantize_seconds != null && `${seconds(speed.quantize_seconds)} quantizes inputs`);
}

function efficiencyTile({ verdict }) {
  return verdict.efficiency != null && tile("Efficiency score", verdict.efficiency_basis,
    verdict.efficiency.toFixed(3), "quality, size and speed together");
}

function statement({ text, tone, layers }) {
  const names = layers.map((name, index) => [index ? ", " : ": ", nameOf(name)]);
  const item = element(`li.${tone}`, {}, visible(text), names.slice(0, 3));
  if (names.length > 3) {
    const more = element("button.link", {}, `and ${count(names.length - 3)} more`);
    more.addEventListener("click", () => more.replaceWith(element("span", {}, names.slice(3))));
    item.append(more);
  }
  return item;
}

function verdictSection(report) {
  const { headline, tone, statements } = report.verdict;
  const tiles = [qualityTile, sizeTile, diskTile, memoryTile, timeTile, efficiencyTile]
    .map((make) => make(report)).filter(Boolean);
  const node = section("verdict", visible(headline), null,
    tiles.length > 0 && element("div.tiles", {}, tiles), element("ul", {}, statements.map(statement)));
  node.classList.add(tone);
  return node;
}

// The deciding metric and the others, for the model as analysed and as planned.
function metricSection({ verdict: { comparison, plan_comparison: plan } }) {
  if (!comparison?.further.length) return null;
  const planned = (name) => plan && [plan, ...plan.further].find((metric) => metric.name === name)?.after;
  const figure = (title, value) => ({ title, value, format: (x) => x.toPrecision(4) });
  return section("metrics", "Quality", null, sortableTable([
    { title: "Metric", value: (metric) => metric.name },
    figure("Float", (metric) => metric.before),
    figure("Quantized", (metric) => metric.after),
    figure("With the plan", (metric) => planned(metric.name)),
    {
      title: "Basis", value: (metric) => metric.basis,
      decorate: (cell, metric) => cell.replaceChildren(basisTag(metric.basis)),
    },
  ], [comparison, ...comparison.further]));
}

function noteSection(report) {
  const meanings = {
    exact: "counted or computed from the IR",
    estimated: "predicted; the model did not run for it",
    measured: "observed by running the model, or the compressor",
  };
  if (report.verdict.comparison?.further.some(({ basis }) => basis === "supplied")) {
    meanings.supplied = "given in extra-metrics=, and not checked";
  }
  return section("method", "How the figures were obtained", null,
    element("ul", {}, report.notes.map((text) => element("li", {}, visible(text)))),
    element("dl", {}, Object.entries(meanings).map(([basis, meaning]) => (
      [element("dt", {}, basisTag(basis)), element("dd", {}, meaning)]))));
}

function subtitle({ layers }) {
  const [weights, activations] = [common(layers, "weights"), common(layers, "activations")];
  return [
    plural(layers.length, "layer"),
    weights && `${weights} weights`,
    activations && `${activations === "none" ? "float" : activations} activations`,
  ].filter(Boolean).join(" · ");
}

function showReport(report) {
  const sections = [
    verdictSection, planSection, choiceSection, layerSection, sensitivitySection, heatMapSection,
    costSection, histogramSection, metricSection, opSection, noteSection,
  ].map((make) => make(report)).filter(Boolean);
  const label = (id) => (id === "heatmap" ? "Heat map" : id.charAt(0).toUpperCase() + id.slice(1));
  const links = sections.slice(1).map(({ id }) => element("a", { href: `#${id}` }, label(id)));
  document.body.append(
    element("header", {}, element("h1", {}, document.title), element("span.note", {}, subtitle(report)),
      element("nav", {}, links)),
    element("main", {}, sections));
}

showReport(JSON.parse(document.getElementById("report").textContent));
