// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
// The tables of layers and of the ops outside them.

// A score is a relative error, or a drop in percentage points.
function score(value, metric) {
  return metric === "relative_error" ? percent(value) : `${(100 * value).toFixed(2)} pt`;
}

function scoreTitle({ depth, metric }) {
  const byDepth = { analytic: "Noise", weights: "Weight error", calibration: "Layer error" };
  const byMetric = { accuracy: "Accuracy drop", agreement: "Agreement drop" };
  return byDepth[depth] ?? byMetric[metric] ?? "Output error";
}

// Returns a score whose depth and metric describe all of `layers`: an estimate, if there is one.
function anyScore(layers) {
  const scores = layers.map((layer) => layer.sensitivity).filter(Boolean);
  return scores.find(({ depth }) => depth === "analytic") ?? scores[0];
}

function layerTone(layer) {
  if (layer.verdict?.kept_in_float) return "bad";
  return layer.verdict?.highly_sensitive ? "warning" : "";
}

// Colours a cell, if `tone` is not empty, and explains it on hover.
function flag(cell, tone, reason) {
  if (tone) cell.classList.add(tone);
  if (reason) cell.title = visible(reason);
}

// Returns the word that all of `rows` have under `key`, if there is one.
const common = (rows, key) => (rows.every((row) => row[key] === rows[0][key]) ? rows[0]?.[key] : null);

const costColumns = [
  { title: "Size", basis: "exact", value: (row) => row.size?.bytes, format: bytes },
  { title: "Bits", basis: "exact", value: (row) => row.size?.bits_per_weight, format: (x) => x.toFixed(2) },
  { title: "Smaller", basis: "exact", value: (row) => (row.size?.bytes ? row.size.reduction : null), format: ratio },
  { title: "zstd", basis: "measured", value: (row) => row.size?.zstd_bytes, format: bytes },
  { title: "Time", basis: "estimated", value: (row) => row.speed?.seconds, format: seconds },
  {
    title: "Speed-up", basis: "estimated", value: (row) => row.speed?.speed_up, format: ratio,
    decorate: (cell, { speed }) => flag(cell, speed.slowdown && "bad", speed.slowdown_reason),
  },
  { title: "Bound", basis: "estimated", value: (row) => (row.speed?.seconds ? row.speed.bound : null) },
];

function sensitivityColumns(any) {
  if (!any) return [];
  const metric = (title, key, format) => (
    { title, basis: "measured", value: (row) => row.sensitivity?.metrics?.[key]?.value, format });
  return [
    {
      title: scoreTitle(any), basis: any.basis, value: (row) => row.sensitivity?.score,
      format: (x) => score(x, any.metric), tie: (row) => -(row.sensitivity.rank ?? Number.MAX_SAFE_INTEGER),
      decorate: (cell, row) => flag(cell, layerTone(row)),
    },
    metric("KL", "kl", briefly),
    metric("SQNR", "sqnr", (x) => `${briefly(x)} dB`),
    {
      title: "Plan", value: (row) => row.verdict?.plan_weights,
      decorate(cell, { verdict }) {
        if (!verdict.plan_verified) cell.append(" ", element("span.basis.estimated", {}, "unverified"));
        flag(cell, verdict.plan_too_lossy && "bad", verdict.reason);
      },
    },
  ];
}

function layerSection(report) {
  const { layers, rest, total } = report;
  // With no analysis, this table would only list the layers of the plan again.
  if (!layers.length || (report.plan && !Object.keys(report.analyses).length)) return null;
  // The header of the page has a scheme that all layers share.
  const words = [["Weights", "weights"], ["Activations", "activations"]]
    .filter(([, key]) => !common(layers, key))
    .map(([title, key]) => ({ title, value: (row) => row[key] }));
  const columns = [
    { title: "Layer", value: (row) => row.name },
    ...words,
    ...sensitivityColumns(anyScore(layers)),
    ...costColumns,
    { title: "Parameters", basis: "exact", value: (row) => row.parameters ?? row.size?.parameters, format: count },
    { title: "Kind", value: (row) => row.kind },
  ];
  // Scores add up to a total only if the model ran with all layers quantized.
  const sensitivity = total.sensitivity?.depth === "measured" ? total.sensitivity : null;
  const footer = [{ name: "(the rest)", ...rest }, { name: "Total", ...total, sensitivity }]
    .filter((row) => row.size || row.speed || row.sensitivity);
  const table = sortableTable(columns, layers, footer);
  return section("layers", "Layers", nameFilter(table),
    note("In program order. Click a heading to sort, and hover over a cell for more."), table);
}

function opSection(report) {
  const ops = [...report.ops, ...report.products];
  if (!ops.length) return null;
  const table = sortableTable([
    { title: "Op", value: (op) => op.name },
    { title: "Kind", value: (op) => op.op },
    { title: "Scheme", value: (op) => op.scheme },
    ...costColumns,
    {
      title: "Sensitivity", value: (op) => op.sensitivity?.score,
      format: (x, { sensitivity }) => [`${score(x, sensitivity.metric)} `, basisTag(sensitivity.basis)],
    },
  ], ops);
  return section("ops", "Other ops", nameFilter(table),
    note("The qopt ops outside layers and the matmuls of two activations. ",
      "Their sizes are those of the tensors that they handle, and no part of the total."), table);
}
