// Curves of one metric, for one run or several.

const scales = ["linear", "log", "with outliers"];

const pointsOf = (curve, toX = (step) => step) =>
  curve.points.map(([step, mean, min, max]) => ({ step, x: toX(step), mean, min, max }));

// The lowest and highest value, without a few at either end that would flatten all the others.
function usualRange(points, warp) {
  const lows = points.map((point) => warp(point.min)).sort((a, b) => a - b);
  const highs = points.map((point) => warp(point.max)).sort((a, b) => b - a);
  const full = highs[0] - lows[0];
  // Step 0 scores the untrained model, so it is left out sooner than any other point.
  if (points[0].step === 0 && points.length > 2) {
    const [low, high] = usualRange(points.slice(1), warp);
    if (high > low && high - low < full / 2) return [low, high];
  }
  const most = Math.min(Math.ceil(points.length / 50), Math.floor((points.length - 1) / 2));
  for (let dropped = 1; dropped <= 2 * most && 2 * dropped < points.length; dropped++) {
    for (let below = Math.max(0, dropped - most); below <= Math.min(dropped, most); below++) {
      const [low, high] = [lows[below], highs[dropped - below]];
      if (high > low && high - low < full / 4) return [low, high];
    }
  }
  return [lows[0], highs[0]];
}

function valueRange(series, warp, withOutliers) {
  const ends = (values) => [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
  const full = ends(series.flatMap(({ points }) => points.flatMap((point) => [warp(point.min), warp(point.max)])));
  const usual = ends(series.flatMap(({ points }) => usualRange(points, warp)));
  // One run's outlier flattens nothing if the runs lie as far apart anyway.
  const [low, high] = withOutliers || usual[1] - usual[0] >= (full[1] - full[0]) / 2 ? full : usual;
  const margin = 0.05 * (high - low || Math.abs(high) || 1);
  return [low - margin, high + margin];
}

let charts = 0;

// Each of `series` has `points`, a `colour`, and perhaps a `name` and a `best` point to mark.
// `axis` has the `end` of x, its `ticks` and the `label` of one; `marks` are lines at some x.
function curveCard(title, series, { scale, axis, marks = [], resting = "" }) {
  const [left, right, top, bottom] = [44, 292, 6, 132];
  const inLog = scale === 1 && series.every(({ points }) => points.every((point) => point.min > 0));
  const warp = inLog ? Math.log10 : (value) => value;
  const [low, high] = valueRange(series, warp, scale === 2);
  const x = (at) => left + ((right - left) * at) / axis.end;
  const height = (warped) => bottom - ((bottom - top) * (warped - low)) / (high - low);
  const y = (value) => Math.max(-1e4, Math.min(height(warp(value)), 1e4));
  const inside = (value) => Math.max(top, Math.min(y(value), bottom));
  const trace = (points, field) => points.map((point) => `${x(point.x)},${y(point[field])}`);

  // A point beyond the range stands at the edge, as an arrow that tells its value.
  function outliers({ points, colour }) {
    return points.flatMap((point) =>
      [point.min, point.max].flatMap((value, end) => {
        if (end === 0 ? y(value) <= bottom : y(value) >= top) return [];
        const d = `M${x(point.x)},${inside(value)}m-4,${end ? 6 : -6}h8l-4,${end ? -6 : 6}z`;
        const tip = svg("title", {}, `${brief(value)} at step ${whole(point.step)}`);
        return [svg("path", { class: "outlier", fill: colour, d }, tip)];
      }),
    );
  }

  const readout = html("span", { class: "readout" }, resting);
  const marker = svg("circle", { r: 3, visibility: "hidden" });
  function onpointermove(event) {
    const box = event.currentTarget.getBoundingClientRect();
    const [atX, atY] = [event.clientX - box.left, event.clientY - box.top].map((at) => (300 * at) / box.width);
    const weight = series.length > 1 ? 1 : 0;
    const distance = ([point]) => Math.hypot(x(point.x) - atX, weight * (inside(point.mean) - atY));
    const [point, { name, colour }] = series
      .flatMap((one) => one.points.map((each) => [each, one]))
      .reduce((nearest, each) => (distance(each) < distance(nearest) ? each : nearest));
    fill(marker, { cx: x(point.x), cy: inside(point.mean), fill: colour, visibility: "visible" }, []);
    readout.textContent = `${brief(point.mean)} at ${whole(point.step)}${name ? `, ${name}` : ""}`;
  }
  function onpointerleave() {
    marker.setAttribute("visibility", "hidden");
    readout.textContent = resting;
  }

  const frame = `frame${charts++}`;
  const lines = series.flatMap(({ points, colour }) => [
    svg("polygon", {
      class: "band",
      fill: colour,
      points: [...trace(points, "min"), ...trace(points, "max").reverse()].join(" "),
    }),
    svg("polyline", { class: "line", stroke: colour, points: trace(points, "mean").join(" ") }),
    svg("circle", { r: 2, fill: colour, cx: x(points.at(-1).x), cy: y(points.at(-1).mean) }),
  ]);
  const chart = svg(
    "svg",
    { viewBox: "0 0 300 150", onpointermove, onpointerleave },
    svg("clipPath", { id: frame }, svg("rect", { x: 0, y: top, width: 300, height: bottom - top })),
    ticks(low, high, inLog && high - low > 2 ? 1 : 0).flatMap((tick) => [
      svg("line", { class: "rule", x1: left, x2: right, y1: height(tick), y2: height(tick) }),
      svg(
        "text",
        { class: "value", x: left - 6, y: height(tick) + 3, "text-anchor": "end" },
        inLog ? brief(10 ** tick, 3) : brief(tick, 6),
      ),
    ]),
    axis.ticks.map((tick) => svg("text", { x: x(tick), y: 147, "text-anchor": "middle" }, axis.label(tick))),
    marks.map(({ at, kind }) => svg("line", { class: `mark ${kind}`, x1: x(at), x2: x(at), y1: top, y2: bottom })),
    svg("g", { "clip-path": `url(#${frame})` }, lines),
    series.flatMap(outliers),
    series.map(({ best, colour }) =>
      best ? svg("circle", { class: "ring", r: 4.5, stroke: colour, cx: x(best.x), cy: inside(best.value) }) : null,
    ),
    marker,
  );
  return html("figure", { class: "card curve" }, caption(title, readout), chart);
}

const stepAxis = (end) => ({ end: Math.max(end, 1), ticks: ticks(0, Math.max(end, 1), 1), label: briefStep });

// [[a heading, curves]], with those that the engine logs by itself last.
function curveGroups(curves) {
  const isEngine = ([parent]) => ["time", "data", "device"].includes(parent);
  return byParent(curves).sort((a, b) => isEngine(a) - isEngine(b));
}

