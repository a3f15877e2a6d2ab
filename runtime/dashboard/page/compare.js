// Lays out the runs that comparison_page.cpp describes.

const palette = ["#3b76d9", "#e0762b", "#2a9d62", "#cf3f4f", "#9364cf", "#1aa3b5", "#b5931a", "#d45fae", "#7a8699", "#8c5a3c"];
const runs = data.runs.map((run, index) => ({ ...run, colour: palette[index % palette.length], shown: true }));
const swatch = (colour) => html("span", { class: "swatch", style: `background: ${colour}` });

// ---- Curves

// The seconds that a run had trained at a step, from its [step, seconds] so far.
function secondsAt({ clock }, step) {
  if (clock.length === 0) return 0;
  const next = clock.findIndex(([at]) => at >= step);
  const after = next < 0 ? clock.length - 1 : next;
  const [[fromStep, from], [toStep, to]] = [clock[after - 1] ?? [0, 0], clock[after]];
  return from + ((to - from) * (step - fromStep)) / (toStep - fromStep || 1);
}

function timeAxis(seconds) {
  const end = Math.max(seconds, 1e-3);
  const [size, unit] = end > 7200 ? [3600, "h"] : end > 120 ? [60, "min"] : [1, "s"];
  return { end, ticks: ticks(0, end / size).map((tick) => tick * size), label: (at) => `${brief(at / size)} ${unit}` };
}

function drawCurves(byTime, scale) {
  const shown = runs.filter((run) => run.shown);
  const xOf = (run) => (step) => (byTime ? secondsAt(run, step) : step);
  const lastStep = (run) => Math.max(run.step, ...run.curves.map((curve) => curve.points.at(-1)[0]));
  const axis = (byTime ? timeAxis : stepAxis)(Math.max(...shown.map((run) => xOf(run)(lastStep(run)))));
  function seriesOf(tag, run) {
    const curve = run.curves.find((one) => one.tag === tag);
    const best = run.best?.metric === tag ? { x: xOf(run)(run.best.step), value: run.best.value } : null;
    return curve ? [{ name: run.name, colour: run.colour, points: pointsOf(curve, xOf(run)), best }] : [];
  }
  const tags = [...new Set(shown.flatMap((run) => run.curves.map((curve) => curve.tag)))];
  if (tags.length === 0) return note("These runs have logged nothing.");
  return curveGroups(tags.map((tag) => ({ tag }))).map(([parent, curves]) => {
    const cards = curves.map(({ tag }) =>
      curveCard(leaf(tag), shown.flatMap((run) => seriesOf(tag, run)), { scale, axis }),
    );
    return folded(parent, !parent.includes("/"), html("div", { class: "grid roomy" }, cards));
  });
}

// ---- The same clip from each run

// One take for a clip that all runs share, such as the original, and otherwise one for each run.
function takesOf(tags) {
  const found = tags.map((tag) =>
    runs.flatMap((run) => run.clips.filter((clip) => run.shown && clip.tag === tag).map((clip) => ({ run, clip }))),
  );
  const isShared = (takes) =>
    tags.length > 1 && takes.length > 1 && takes.every(({ clip }) => clip.file !== null && clip.file === takes[0].clip.file);
  const varying = found.filter((takes) => !isShared(takes)).length;
  return found.flatMap((takes) =>
    isShared(takes)
      ? [{ clip: takes[0].clip, label: leaf(takes[0].clip.tag) }]
      : takes.map(({ run, clip }) => ({ run, clip, label: run.name + (varying > 1 ? `: ${leaf(clip.tag)}` : "") })),
  );
}

function clipCard(parent, takes) {
  const figures = takes.map(({ run, clip }) =>
    html(
      "figure",
      {},
      clip.spectrogram ? image(clip.spectrogram, "spectrogram") : null,
      fill(player(clip), { loop: "" }, []),
      note([leaf(clip.tag), run && `step ${whole(clip.step)}`, clip.source].filter(Boolean).join(" · ")),
    ),
  );
  const buttons = takes.map(({ run, label }, index) =>
    html("button", { onclick: () => choose(index) }, run ? swatch(run.colour) : null, label),
  );
  let chosen = 0;
  function choose(index) {
    const [from, to] = [chosen, index].map((at) => figures[at].querySelector("audio"));
    if (from && to && from !== to) {
      to.currentTime = from.currentTime;
      if (!from.paused) to.play().catch(() => {}); // The next switch may come before it has begun.
    }
    if (from !== to) from?.pause();
    chosen = index;
    figures.forEach((figure, at) => (figure.hidden = at !== index));
    buttons.forEach((button, at) => button.setAttribute("aria-pressed", at === index));
  }
  choose(0);
  const head = html("div", { class: "row" }, html("h3", {}, parent), sourceOf(takes.map(({ clip }) => clip)));
  return html("div", { class: "card takes" }, head, html("div", { class: "row" }, buttons), figures);
}

function drawClips() {
  const tags = [...new Set(runs.flatMap((run) => (run.shown ? run.clips.map((clip) => clip.tag) : [])))];
  const cards = byParent(tags.map((tag) => ({ tag }))).map(([parent, clips]) =>
    clipCard(parent, takesOf(clips.map(({ tag }) => tag))),
  );
  return [
    note("Play a clip, then press another run: it goes on from the same moment."),
    html("div", { class: "grid wide" }, cards),
  ];
}

// ---- The same picture from each run

function drawPictures() {
  const found = runs.flatMap((run) => (run.shown ? run.pictures.map((picture) => ({ run, picture })) : []));
  return [...new Set(found.map(({ picture }) => picture.tag))].flatMap((tag) => {
    const cards = found
      .filter(({ picture }) => picture.tag === tag)
      .map(({ run, picture }) => pictureCard(picture, [swatch(run.colour), run.name], `step ${whole(picture.step)}`));
    return [html("h3", {}, tag), html("div", { class: "grid" }, cards)];
  });
}

// ---- The page

const curves = section("Curves", drawCurves, (redraw) => [
  choice("axis", ["by step", "by time"], redraw),
  choice("scale", scales, redraw),
]);
const clips = runs.some((run) => run.clips.length > 0) ? section("Listen", drawClips) : null;
const pictures = runs.some((run) => run.pictures.length > 0) ? section("Pictures", drawPictures) : null;

function drawRuns() {
  const [heads, ...rows] = data.table;
  function switchOf(run) {
    function onchange(event) {
      run.shown = event.target.checked;
      for (const part of [curves, clips, pictures]) part?.redraw();
    }
    return html("label", {}, html("input", { type: "checkbox", checked: "", onchange }), swatch(run.colour), run.name);
  }
  return table("runs", heads, rows.map(([, ...cells], index) => [switchOf(runs[index]), ...cells]));
}

const title = `${runs.length} run${runs.length === 1 ? "" : "s"}`;
showPage(title, html("header", {}, html("h1", {}, title)), [section("Runs", drawRuns), curves, clips, pictures]);
