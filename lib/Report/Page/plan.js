// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
// The sections on a plan: where it stands among the alternatives, and its layers.

const errorTitle = (plan) => (plan.error_metric === "kl" ? "KL" : "Output error");

function describePoint(point, plan) {
  const figure = (format, estimated, measured) => `${format(estimated)} estimated`
    + (measured == null ? "" : ` and ${format(measured)} measured`);
  return `${visible(point.name)}: ${bytes(point.bytes)}; `
    + `time ${figure(seconds, point.predicted_seconds, point.measured_seconds)}; `
    + `${errorTitle(plan)} ${figure(briefly, point.predicted_error, point.measured_error?.value)}`;
}

// The plan, the float model, and the uniform schemes numbered from the smallest.
function markedPoints(plan) {
  const bySize = (a, b) => a.bytes - b.bytes || a.predicted_error - b.predicted_error;
  const uniform = [...plan.uniform].sort(bySize).map((point, index) => (
    { name: "(unnamed)", ...point, role: "uniform", number: index + 1, label: `${index + 1}` }));
  return [
    { ...plan.chosen, role: "chosen", name: "The plan", label: "plan" },
    { ...plan.original, role: "original", name: "Float", label: "float" },
    ...uniform,
  ].map((point) => ({ ...point, description: describePoint(point, plan) }));
}

function pointTable(plan, [chosen, original, ...uniform], watch) {
  const error = errorTitle(plan);
  const columns = [
    { title: "Whole model", value: (point) => (point.number ? `${point.number}. ` : "") + point.name },
    { title: "Size", basis: "exact", value: (point) => point.bytes, format: bytes },
    { title: "Smaller", basis: "exact", value: (point) => (point.bytes ? original.bytes / point.bytes : null), format: ratio },
    { title: "Time", basis: "estimated", value: (point) => point.predicted_seconds, format: seconds },
    { title: "Time", basis: "measured", value: (point) => point.measured_seconds, format: seconds },
    { title: error, basis: "estimated", value: (point) => point.predicted_error, format: briefly },
    { title: error, basis: "measured", value: (point) => point.measured_error?.value, format: briefly },
    {
      title: "95% interval", basis: "measured", value: (point) => point.measured_error?.low,
      format: (low, point) => `${briefly(low)} to ${briefly(point.measured_error.high)}`,
    },
  ];
  const rows = [chosen, original, ...uniform];
  const table = sortableTable(columns, rows);
  table.querySelectorAll("tbody tr").forEach((row, index) => watch(row, rows[index]));
  table.querySelector("tbody td").classList.add("good");
  return table;
}

function planSection({ plan }) {
  if (!plan) return null;
  const points = markedPoints(plan);
  const readout = element("p.readout", {}, points[0].description);

  // A point lights up in both plots and in the table, while any of them is pointed at or has the focus.
  function highlight(point) {
    readout.textContent = (point ?? points[0]).description;
    for (const node of readout.parentNode.querySelectorAll("[data-point]")) {
      node.classList.toggle("active", points[node.dataset.point] === point);
    }
  }
  function watch(node, point) {
    node.dataset.point = points.indexOf(point);
    for (const event of ["pointerenter", "focus"]) node.addEventListener(event, () => highlight(point));
    for (const event of ["pointerleave", "blur"]) node.addEventListener(event, () => highlight(null));
  }

  const budget = (name) => plan.budgets.find((each) => each.name === name);
  const charts = [
    frontierChart(`${errorTitle(plan)} against size`, "estimated", {
      points, watch, curve: plan.bytes_frontier, limit: budget("max-bytes"), format: bytes,
      cost: (point) => point.bytes, measuredCost: () => null,
    }),
    frontierChart(`${errorTitle(plan)} against time`, "estimated", {
      points, watch, curve: plan.latency_frontier, limit: budget("max-latency"), format: seconds,
      cost: (point) => point.predicted_seconds, measuredCost: (point) => point.measured_seconds,
    }),
  ];
  return section("plan", "The plan and its alternatives", null,
    note("The line is the least error that any mix of schemes reaches, and each number is one scheme on all layers. ",
      "Dots are estimates and rings are measurements. Both axes are logarithmic. ",
      "Point at a mark, or tab to a plot and use the arrow keys."),
    element("div.pair", {}, charts), readout, pointTable(plan, points, watch));
}

function choiceSection({ plan }) {
  if (!plan?.layers.length) return null;
  const table = sortableTable([
    { title: "Layer", value: (layer) => layer.name },
    { title: "Weights", value: (layer) => layer.weights },
    {
      title: "Input",
      value: (layer) => (layer.activations === "none" ? null : `${layer.activation_mode} ${layer.activations}`),
    },
    { title: "Algorithm", value: (layer) => layer.algorithm },
    { title: "Size", basis: "exact", value: (layer) => layer.bytes, format: bytes },
    { title: "Time", basis: "estimated", value: (layer) => layer.predicted_seconds, format: seconds },
    { title: errorTitle(plan), basis: "estimated", value: (layer) => layer.predicted_error, format: briefly },
    { title: "Reason", value: (layer) => layer.reason, decorate: (cell) => cell.classList.add("reason") },
  ], plan.layers);
  return section("choices", "What the plan chose", nameFilter(table),
    note("In program order. A weight that layers share is charged to the first."), table);
}
