// A dataset's measures against the share unlabelled, with a diamond for each bias's single-positive runs.

function drawSweep(svg, name, { lines, runs }) {
  drawing(svg, (mark, width, height) => {
    const rows = [...lines.flatMap((line) => line.rows), ...runs];
    const rate = name === "mean_risk" ? rows[0].true_rate : null;
    const yTicks = ticksUpTo([rate, ...rows.map((row) => row[`${name}_high`] ?? row[name])]);
    const [x, y] = axes(mark, width, height, { xTicks: [0, 0.5, 1], yTicks, xText: percent, xTitle: "positives unlabelled" });
    function point(key, tag, attributes, title, row) {
      const tip = document.createElementNS(svg.namespaceURI, "title");
      tip.textContent = `${title}: ${fixed(row[name])} at ${percent(row.missing)}`;
      mark(key, tag, attributes).replaceChildren(tip);
    }
    if (rate) mark("rate", "path", { class: "line guide", d: path([0, 1], [rate, rate], x, y) });
    lines.forEach((line, i) => {
      const [column, kind] = [(key) => line.rows.map((row) => row[key]), i ? "other" : ""];
      mark(`band${i}`, "path", { class: "band", d: band(column("missing"), column(`${name}_low`), column(`${name}_high`), x, y) });
      mark(`line${i}`, "path", { class: `line ${kind}`, d: path(column("missing"), column(name), x, y) });
      for (const row of line.rows.filter((row) => row[name] != null)) {
        point(`${i}-${row.missing}`, "circle", { class: `point ${kind}`, cx: x(row.missing), cy: y(row[name]), r: 3 }, line.title, row);
      }
    });
    for (const run of runs.filter((run) => run[name] != null)) {
      const d = `M${x(run.missing)},${y(run[name]) - 7}l7,7l-7,7l-7,-7Z`;
      point(`run-${run.bias}`, "path", { class: "run", d, fill: run.colour }, run.bias, run);
    }
  });
}

export default function ({ data: bytes, parentElement: root }) {
  const data = JSON.parse(new TextDecoder().decode(bytes));
  const cards = measureCards(root, data.measures);
  legend(root.querySelector(".legend"), [
    ...data.lines.map((line, i) => [i ? "other" : "solid", line.title]),
    ...data.runs.map((run) => ["diamond", `one label: ${run.bias}`, run.colour]),
    ["guide", "true rate"],
  ]);
  root.stop?.();
  root.stop = whenSized(root, () => cards.forEach((card) => drawSweep(card.querySelector("svg"), card.id, data)));
  return root.stop;
}
