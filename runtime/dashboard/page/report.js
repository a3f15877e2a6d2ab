// Lays out the run that report_page.cpp describes. Its text only ever enters as text nodes.
"use strict";

const run = JSON.parse(document.getElementById("run").textContent);
const attachments = document.getElementById("attachments").textContent.split("\n");

// ---- Elements

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child !== null));
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const note = (text) => html("p", { class: "note" }, text);
const caption = (name, detail) => html("figcaption", {}, html("b", {}, name), detail);
const bar = (share) =>
  html("div", { class: "bar" }, html("div", { style: `width: ${100 * Math.min(share, 1)}%` }));
const dataUrl = (type, file) => `data:${type};base64,${attachments[file]}`;

function table(kind, heads, rows) {
  const row = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  const lines = [row("th", heads), ...rows.map((cells) => row("td", cells))];
  return html("div", { class: "card block" }, html("table", { class: kind }, lines));
}

// ---- The reader's choices, which outlive a reload

function recall(key, fallback) {
  try {
    return JSON.parse(sessionStorage.getItem(location.pathname + key)) ?? fallback;
  } catch {
    return fallback;
  }
}

function remember(key, value) {
  try {
    sessionStorage.setItem(location.pathname + key, JSON.stringify(value));
  } catch {
    // Without storage, a reload merely forgets the choice.
  }
}

function folded(title, openAtFirst, ...children) {
  const ontoggle = (event) => remember(title, event.target.open);
  const open = recall(title, openAtFirst);
  return html("details", { open, ontoggle }, html("summary", {}, title), ...children);
}

// `draw` makes the section's content for the index of the chosen one among `choices`.
function section(title, draw, choices = []) {
  const content = html("div");
  const buttons = choices.map((label, index) =>
    html("button", { onclick: () => choose(index) }, label),
  );
  function choose(index) {
    if (choices.length > 0) remember(title, index);
    buttons.forEach((button, place) => button.setAttribute("aria-pressed", place === index));
    content.replaceChildren();
    fill(content, {}, [draw(index)]);
  }
  choose(choices.length > 0 ? recall(title, 0) : 0);
  const head = html("div", { class: "row" }, html("h2", {}, title));
  head.append(html("div", { class: "right" }, buttons));
  return html("section", { id: title.toLowerCase().replace(" ", "-") }, head, content);
}

// ---- Numbers and tags

const whole = (value) => Math.round(value).toLocaleString("en");

function brief(value, digits = 4) {
  const rounded = Number(value.toPrecision(digits));
  const size = Math.abs(rounded);
  return size !== 0 && (size < 1e-3 || size >= 1e6) ? rounded.toExponential() : String(rounded);
}

const briefStep = (step) =>
  step >= 1e6 ? `${brief(step / 1e6)}M` : step >= 1e4 ? `${brief(step / 1e3)}k` : brief(step);

// Round numbers from `low` to `high`, at least `least` apart.
function ticks(low, high, least = 0) {
  const rough = Math.max((high - low) / 5, least);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const pitch = decade * [1, 2, 5, 10, 20].find((factor) => decade * factor >= rough);
  const first = Math.ceil(low / pitch);
  return [0, 1, 2, 3, 4, 5].map((index) => (first + index) * pitch).filter((tick) => tick <= high);
}

const leaf = (tag) => tag.slice(tag.lastIndexOf("/") + 1);

// [[what the tags have before their last slash, entries]]
function byParent(entries) {
  const groups = new Map();
  for (const entry of entries) {
    const parent = entry.tag.slice(0, Math.max(entry.tag.lastIndexOf("/"), 0));
    if (!groups.has(parent)) groups.set(parent, []);
    groups.get(parent).push(entry);
  }
  return [...groups];
}

// ---- Curves

function curveCard(curve, logarithmic, colour) {
  const [left, right, top, bottom] = [44, 292, 6, 132];
  const points = curve.points.map(([step, mean, min, max]) => ({ step, mean, min, max }));
  const inLog = logarithmic && points.every((point) => point.min > 0);
  const warp = inLog ? Math.log10 : (value) => value;
  let low = warp(Math.min(...points.map((point) => point.min)));
  let high = warp(Math.max(...points.map((point) => point.max)));
  const margin = 0.05 * (high - low || Math.abs(high) || 1);
  [low, high] = [low - margin, high + margin];
  const lastStep = Math.max(run.step, points.at(-1).step, 1);
  const x = (step) => left + ((right - left) * step) / lastStep;
  const height = (warped) => bottom - ((bottom - top) * (warped - low)) / (high - low);
  const y = (value) => height(warp(value));
  const trace = (field) => points.map((point) => `${x(point.step)},${y(point[field])}`);

  const readout = html("span");
  const marker = svg("circle", { r: 3 });
  function pointAt(point) {
    const { step, mean } = point ?? points.at(-1);
    fill(marker, { cx: x(step), cy: y(mean) }, []);
    readout.textContent = point ? `${brief(mean)} at ${whole(step)}` : brief(curve.last);
  }
  function onpointermove(event) {
    const box = event.currentTarget.getBoundingClientRect();
    const distance = (point) =>
      Math.abs(x(point.step) - (300 * (event.clientX - box.left)) / box.width);
    pointAt(points.reduce((best, point) => (distance(point) < distance(best) ? point : best)));
  }
  pointAt(null);

  const chart = svg(
    "svg",
    { viewBox: "0 0 300 150", class: colour, onpointermove, onpointerleave: () => pointAt(null) },
    ticks(low, high, inLog && high - low > 2 ? 1 : 0).flatMap((tick) => [
      svg("line", { class: "rule", x1: left, x2: right, y1: height(tick), y2: height(tick) }),
      svg(
        "text",
        { x: left - 6, y: height(tick) + 3, "text-anchor": "end" },
        inLog ? brief(10 ** tick, 3) : brief(tick, 6),
      ),
    ]),
    ticks(0, lastStep, 1).map((tick) =>
      svg("text", { x: x(tick), y: 147, "text-anchor": "middle" }, briefStep(tick)),
    ),
    svg("polygon", { class: "band", points: [...trace("min"), ...trace("max").reverse()].join(" ") }),
    svg("polyline", { class: "line", points: trace("mean").join(" ") }),
    marker,
  );
  return html("figure", { class: "card curve" }, caption(leaf(curve.tag), readout), chart);
}

function curvesSection() {
  if (run.curves.length === 0) {
    return section("Curves", () => note("Nothing is logged yet. A log or eval node adds curves."));
  }
  const isEngine = ([parent]) => parent === "time" || parent === "data";
  const groups = byParent(run.curves).sort((a, b) => isEngine(a) - isEngine(b));
  const draw = (choice) =>
    groups.map(([parent, curves], index) => {
      const cards = curves.map((curve) => curveCard(curve, choice === 1, index % 2 ? "second" : ""));
      return folded(parent, true, html("div", { class: "grid" }, cards));
    });
  return section("Curves", draw, ["linear", "log"]);
}

// ---- Clips, pictures and histograms: of each tag, the newest and the first

const versions = new Map();
for (const exhibit of run.exhibits) {
  versions.set(exhibit.tag, [...(versions.get(exhibit.tag) ?? []), exhibit]);
}
const version = (tag, first) => versions.get(tag)?.at(first ? -1 : 0);
const isSpectrogram = (tag) =>
  tag.endsWith("/spectrogram") && version(tag.slice(0, tag.lastIndexOf("/")))?.kind === "clip";

function exhibitSection(title, kind, draw) {
  const tags = [...versions.keys()].filter((tag) => version(tag).kind === kind && !isSpectrogram(tag));
  if (tags.length === 0) return null;
  const choices = tags.some((tag) => versions.get(tag).length > 1) ? ["newest", "first"] : [];
  return section(title, (first) => draw(byParent(tags.map((tag) => version(tag, first))), first), choices);
}

const titled = (parent, exhibits) => `${parent} · step ${whole(exhibits[0].step)}`;
const noRoom = () => note("No room in this page; TensorBoard has it.");

function image(picture, kind) {
  if (picture.file === null) return noRoom();
  return html("img", { class: kind, alt: picture.tag, src: dataUrl("image/png", picture.file) });
}

function clipFigure(clip, first) {
  const spectrogram = version(`${clip.tag}/spectrogram`, first);
  const onplay = (event) => {
    for (const other of document.querySelectorAll("audio")) if (other !== event.target) other.pause();
  };
  return html(
    "figure",
    {},
    caption(leaf(clip.tag), html("span", { class: "note" }, `mel, 0 to ${brief(clip.rate / 2000)} kHz`)),
    spectrogram ? image(spectrogram, "spectrogram") : null,
    clip.file === null
      ? noRoom()
      : html("audio", { controls: "", src: dataUrl("audio/wav", clip.file), onplay }),
  );
}

function drawClips(groups, first) {
  const cards = groups.map(([parent, clips]) =>
    html(
      "div",
      { class: "card" },
      html("h3", {}, titled(parent, clips)),
      html("div", { class: "pair" }, clips.map((clip) => clipFigure(clip, first))),
    ),
  );
  return html("div", { class: "grid wide" }, cards);
}

function drawPictures(groups) {
  const card = (picture) =>
    html(
      "figure",
      { class: "card" },
      caption(leaf(picture.tag), html("span", { class: "note" }, `${picture.width} × ${picture.height}`)),
      image(picture, picture.width < 256 ? "picture blocky" : "picture"),
    );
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
      html("b", { id: "progress", class: "right" }, progress),
    ),
    bar(run.steps ? run.step / run.steps : Number(run.state === "finished")),
    html(
      "div",
      { class: "row note" },
      html("span", {}, run.folder),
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

const sections = [
  curvesSection(),
  exhibitSection("Listen", "clip", drawClips),
  exhibitSection("Pictures", "picture", drawPictures),
  exhibitSection("Histograms", "histogram", drawHistograms),
  section("Time", drawTimes),
  section("Skipped files", drawSkipped),
  section("Configuration", drawConfig),
].filter((part) => part !== null);
const links = sections.map((part) =>
  html("a", { href: `#${part.id}` }, part.querySelector("h2").textContent),
);

document.title = `${run.name} · ${run.state} · flowrun`;
document.body.append(header(), html("nav", {}, links), html("main", {}, sections));
if (run.state === "running") keepReloading();
