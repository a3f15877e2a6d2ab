// Lays out the run that report_page.cpp describes.

const run = data;

// ---- Curves

function curvesSection() {
  if (run.curves.length === 0) {
    return section("Curves", () => note("Nothing is logged yet. A log or eval node adds curves."));
  }
  const axis = stepAxis(Math.max(run.step, ...run.curves.map((curve) => curve.points.at(-1)[0])));
  const marks = ["parent", "best"].filter((kind) => run[kind]).map((kind) => ({ kind, at: run[kind].step }));
  function card(curve, colour, scale) {
    const best = curve.tag === run.best?.metric ? { x: run.best.step, value: run.best.value } : null;
    const series = [{ points: pointsOf(curve), colour, best }];
    return curveCard(leaf(curve.tag), series, { scale, axis, marks, resting: brief(curve.last) });
  }
  const draw = (scale) =>
    curveGroups(run.curves).map(([parent, curves], index) => {
      const cards = curves.map((curve) => card(curve, index % 2 ? "var(--second)" : "var(--accent)", scale));
      return folded(parent, true, html("div", { class: "grid" }, cards));
    });
  return section("Curves", draw, (redraw) => [choice("scale", scales, redraw)]);
}

// ---- Clips, pictures and histograms, at the step that the reader chooses

const versions = new Map();
for (const exhibit of run.exhibits) {
  if (!versions.has(exhibit.tag)) versions.set(exhibit.tag, []);
  versions.get(exhibit.tag).push(exhibit);
}
const version = (tag, step = Infinity) =>
  versions.get(tag)?.findLast((one) => one.step <= step) ?? versions.get(tag)?.[0];
const isSpectrogram = (tag) =>
  tag.endsWith("/spectrogram") && version(tag.slice(0, tag.lastIndexOf("/")))?.kind === "clip";

// A slider over `steps`. Its `index` is the step, and it follows the run while it is at the newest.
function stepChoice(key, steps, changed) {
  const slider = html("input", { type: "range", min: 0, max: steps.length - 1, "aria-label": "step" });
  const places = { first: steps[0], best: run.best?.step, newest: steps.at(-1) };
  const names = Object.keys(places).filter((name) => steps.includes(places[name]));
  const buttons = names.map((name) => html("button", { onclick: () => choose(places[name]) }, name));
  const control = { element: html("span", { class: "row choice" }, slider, html("span", {}, buttons)) };
  function show(step) {
    slider.value = steps.indexOf((control.index = steps.includes(step) ? step : steps.at(-1)));
    buttons.forEach((button, at) => button.setAttribute("aria-pressed", places[names[at]] === control.index));
  }
  function choose(step) {
    remember(key, step === steps.at(-1) ? null : step);
    show(step);
    changed();
  }
  slider.addEventListener("input", () => choose(steps[slider.value]));
  show(recall(key, null));
  return control;
}

function exhibitSection(title, kind, draw) {
  const tags = [...versions.keys()].filter((tag) => version(tag).kind === kind && !isSpectrogram(tag));
  if (tags.length === 0) return null;
  const steps = [...new Set(tags.flatMap((tag) => versions.get(tag).map((one) => one.step)))].sort((a, b) => a - b);
  return section(
    title,
    (step) => draw(byParent(tags.map((tag) => version(tag, step)))),
    (redraw) => (steps.length > 1 ? [stepChoice(title, steps, redraw)] : []),
  );
}

const titled = (parent, [{ step }]) => `${parent} · step ${whole(step)}${step === run.best?.step ? " (best)" : ""}`;

function clipFigure(clip) {
  const spectrogram = version(`${clip.tag}/spectrogram`, clip.step);
  return html(
    "figure",
    {},
    caption(leaf(clip.tag), html("span", { class: "note" }, `mel, 0 to ${brief(clip.rate / 2000)} kHz`)),
    spectrogram ? image(spectrogram, "spectrogram") : null,
    player(clip),
  );
}

function drawClips(groups) {
  const cards = groups.map(([parent, clips]) =>
    html(
      "div",
      { class: "card" },
      html("div", { class: "row" }, html("h3", {}, titled(parent, clips)), sourceOf(clips)),
      html("div", { class: "pair" }, clips.map(clipFigure)),
    ),
  );
  return html("div", { class: "grid wide" }, cards);
}

function drawPictures(groups) {
  const card = (picture) => pictureCard(picture, leaf(picture.tag), `${picture.width} × ${picture.height}`);
  return groups.flatMap(([parent, pictures]) => [
    html("h3", {}, titled(parent, pictures)),
    html("div", { class: "grid" }, pictures.map(card)),
  ]);
}

const countsWholeNumbers = ({ from, to, counts, min }) =>
  to - from === counts.length && Number.isInteger(min) && min - from === 0.5;

function describeSpread(histogram) {
  const total = histogram.counts.reduce((sum, count) => sum + count, 0);
  if (total === 0) return "no finite values";
  if (countsWholeNumbers(histogram)) {
    const shares = histogram.counts.filter((count) => count > 0).map((count) => count / total);
    const entropy = -shares.reduce((sum, share) => sum + share * Math.log(share), 0);
    return `${whole(shares.length)} used, perplexity ${brief(Math.exp(entropy), 3)}`;
  }
  const mean = histogram.sum / total;
  const deviation = Math.sqrt(Math.max(histogram.squares / total - mean * mean, 0));
  return `${brief(mean, 2)} ± ${brief(deviation, 2)}`;
}

// `axis` holds the histograms that share its axis.
function histogramCard(histogram, axis) {
  const extreme = (pick, field) => pick(...axis.map((other) => other[field]));
  const [from, to] = [extreme(Math.min, "from"), extreme(Math.max, "to")];
  const { counts } = histogram;
  const tallest = Math.max(1, ...counts);
  const x = (edge) => {
    const value = histogram.from + ((histogram.to - histogram.from) * edge) / counts.length;
    return ((220 * (value - from)) / (to - from || 1)).toFixed(2);
  };
  const outline = counts.map((count, bin) => `V${(52 - (50 * count) / tallest).toFixed(1)}H${x(bin + 1)}`);
  const chart = svg(
    "svg",
    { viewBox: "0 0 220 66" },
    svg("line", { class: "rule", x1: 0, x2: 220, y1: 52, y2: 52 }),
    svg("path", { class: "bins", d: `M${x(0)},52${outline.join("")}V52Z` }),
    svg("text", { x: 0, y: 64 }, brief(extreme(Math.min, "min"))),
    svg("text", { x: 220, y: 64, "text-anchor": "end" }, brief(extreme(Math.max, "max"))),
  );
  const spread = html("span", { class: "note" }, describeSpread(histogram));
  return html("figure", { class: "card histogram" }, caption(leaf(histogram.tag), spread), chart);
}

function drawHistograms(groups) {
  return groups.map(([parent, histograms]) => {
    const shareAxis = histograms.every(countsWholeNumbers);
    const cards = histograms.map((one) => histogramCard(one, shareAxis ? histograms : [one]));
    const details = folded(parent, cards.length <= 32, html("div", { class: "grid small" }, cards));
    details.firstChild.textContent = titled(parent, histograms);
    return details;
  });
}

// ---- Time, skipped files and the configuration

function drawing() {
  if (run.drawing === null) {
    return note(run.whyNoDrawing ? `The graph is not drawn: ${run.whyNoDrawing}.` : "The graph is drawn a little later.");
  }
  const alt = "The graph, coloured by time";
  const picture = html("img", { alt, src: dataUrl("image/svg+xml", run.drawing) });
  const onclick = (event) => remember("zoomed", event.currentTarget.classList.toggle("zoomed"));
  return html("div", { class: `card drawing ${recall("zoomed", false) ? "zoomed" : ""}`, onclick }, picture);
}

function drawTimes() {
  if (run.timings === null) return note("No step has been timed yet.");
  const { flow, steps, seconds, nodes, data_wait_s: waited, engine_s: engine } = run.timings;
  const perStep = (time) => ((1000 * time) / steps).toFixed(2);
  const percent = (time) => `${((100 * time) / seconds).toFixed(1)}%`;
  const rows = [...nodes, { flow, node: "(engine)", lane: "step", working_s: engine }]
    .sort((a, b) => b.working_s - a.working_s)
    .map((node) => [
      `${node.flow}.${node.node}`,
      node.lane,
      perStep(node.working_s),
      percent(node.working_s),
      bar(node.working_s / seconds),
    ]);
  const heads = ["Node", "Lane", "ms a step", "Share", ""];
  const costliest = 10;
  return [
    note(
      `${whole(steps)} steps of ${perStep(seconds)} ms in the latest start, ` +
        `waiting for data ${percent(waited)} of the time.`,
    ),
    drawing(),
    table("times", heads, rows.slice(0, costliest)),
    rows.length > costliest
      ? folded("The other nodes", false, table("times", heads, rows.slice(costliest)))
      : null,
  ];
}

function drawSkipped() {
  const { count, rows } = run.skipped;
  if (count === 0) return note("None: every file so far was usable.");
  return [
    count > rows.length ? note(`The first ${rows.length} of ${whole(count)}; skipped.csv has all.`) : null,
    table("skipped", ["File", "Reason"], rows),
  ];
}

const drawConfig = () => folded("graph.toml", false, html("pre", { class: "card" }, run.config));

// ---- The page

function header() {
  const progress = `step ${whole(run.step)}` + (run.steps === null ? "" : ` of ${whole(run.steps)}`);
  const { best, parent } = run;
  const bestText = best && `best checkpoint: step ${whole(best.step)}, ${best.metric} ${brief(best.value)}`;
  const written = new Date(1000 * run.written).toLocaleString();
  return html(
    "header",
    {},
    html(
      "div",
      { class: "row" },
      html("h1", {}, run.name),
      run.preset ? html("span", { class: "chip" }, run.preset) : null,
      html("span", { id: "state", class: `chip ${run.state}` }, run.state),
      best ? html("span", { id: "best", class: "chip best" }, bestText) : null,
      html("b", { id: "progress", class: "right" }, progress),
    ),
    bar(run.steps ? run.step / run.steps : Number(run.state === "finished")),
    html(
      "div",
      { class: "row note" },
      html("span", {}, run.folder),
      parent ? html("span", { id: "parent" }, `branched from ${parent.name} at step ${whole(parent.step)}`) : null,
      html("span", { class: "right" }, `as of ${written}`),
    ),
  );
}

// Waits while a clip plays, and for a moment after that or after the reader did something.
function keepReloading() {
  let quietSeconds = 0;
  for (const type of ["pointerdown", "keydown", "wheel", "seeking"]) {
    addEventListener(type, () => (quietSeconds = 0), { capture: true, passive: true });
  }
  const timer = setInterval(() => {
    const playing = [...document.querySelectorAll("audio")].some((player) => !player.paused);
    quietSeconds = playing ? 0 : quietSeconds + 1;
    if (quietSeconds < 10) return;
    clearInterval(timer);
    location.reload();
  }, 1000);
}

showPage(`${run.name} · ${run.state}`, header(), [
  curvesSection(),
  exhibitSection("Listen", "clip", drawClips),
  exhibitSection("Pictures", "picture", drawPictures),
  exhibitSection("Histograms", "histogram", drawHistograms),
  section("Time", drawTimes),
  section("Skipped files", drawSkipped),
  section("Configuration", drawConfig),
]);
if (run.state === "running") keepReloading();
