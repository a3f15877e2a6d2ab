// What both pages are made of. The text in their data only ever enters as text nodes.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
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

// A row of buttons of which one is pressed. `changed` gets its index.
function choice(key, labels, changed) {
  const buttons = labels.map((label, index) => html("button", { onclick: () => choose(index) }, label));
  const control = { element: html("span", { class: "choice" }, buttons), index: recall(key, 0) };
  const press = () => buttons.forEach((button, at) => button.setAttribute("aria-pressed", at === control.index));
  function choose(index) {
    remember(key, (control.index = index));
    press();
    changed(index);
  }
  press();
  return control;
}

// `draw` makes the content, and `redraw` calls it again. `makeControls` gets that function.
function section(title, draw, makeControls = () => []) {
  const content = html("div");
  function redraw() {
    content.replaceChildren();
    fill(content, {}, [draw(...controls.map((control) => control.index))]);
  }
  const controls = makeControls(redraw);
  redraw();
  const right = html("div", { class: "row right" }, controls.map((control) => control.element));
  const head = html("div", { class: "row" }, html("h2", {}, title), right);
  const element = html("section", { id: title.toLowerCase().replace(" ", "-") }, head, content);
  return Object.assign(element, { redraw });
}

function showPage(title, header, sections) {
  const shown = sections.filter((part) => part !== null);
  const links = shown.map((part) => html("a", { href: `#${part.id}` }, part.querySelector("h2").textContent));
  document.title = `${title} · flowrun`;
  document.body.append(header, html("nav", {}, links), html("main", {}, shown));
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

// ---- Clips and pictures

const noRoom = () => note("No room in this page; TensorBoard has it.");

function image(picture, kind) {
  if (picture.file === null) return noRoom();
  return html("img", { class: kind, alt: picture.tag, src: dataUrl("image/png", picture.file) });
}

const sourceOf = (clips) =>
  html("span", { class: "source right" }, [...new Set(clips.map((clip) => clip.source).filter(Boolean))].join(" / "));

function player(clip) {
  if (clip.file === null) return noRoom();
  const onplay = (event) => {
    for (const other of document.querySelectorAll("audio")) if (other !== event.target) other.pause();
  };
  return html("audio", { controls: "", src: dataUrl("audio/wav", clip.file), onplay });
}


const pictureCard = (picture, title, detail) =>
  html(
    "figure",
    { class: "card" },
    caption(title, html("span", { class: "note" }, detail)),
    image(picture, picture.width < 256 ? "picture blocky" : "picture"),
  );
