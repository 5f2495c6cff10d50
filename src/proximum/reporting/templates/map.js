// The map. Users' text reaches the page only as text nodes, never as markup.
"use strict";
const data = JSON.parse(document.getElementById("points").textContent);
const [canvas, select, legend, panel] = ["canvas", "colour", "legend", "row"].map((id) =>
  document.getElementById(id));
const context = canvas.getContext("2d");
const style = getComputedStyle(document.documentElement);
const PALETTE = Array.from({ length: 10 }, (_, at) => style.getPropertyValue(`--c${at}`));
const VIRIDIS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [240, 215, 30]];
const [OTHER, MISSING] = ["#8f99a6", "#d3d8df"];
const [MARGIN, REACH] = [16, 24]; // pixels
let places = [];
let chosen = -1;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function swatch(className, background) {
  const made = Object.assign(element("i"), { className });
  made.style.background = background;
  return made;
}

function rampColour(percentile) {
  const place = (percentile / 100) * (VIRIDIS.length - 1);
  const low = Math.min(Math.floor(place), VIRIDIS.length - 2);
  const mixed = VIRIDIS[low].map((from, at) => from + (VIRIDIS[low + 1][at] - from) * (place - low));
  return `rgb(${mixed.map(Math.round)})`;
}

function colourOf(column, code) {
  if (code < 0) return MISSING;
  return column.ramp ? rampColour(column.ramp[code]) : PALETTE[code] ?? OTHER;
}

function absence(column) {
  return column.derived ? "not sampled" : "missing";
}

function drawLegend() {
  const column = data.columns[select.value];
  const { labels, codes, ramp } = column;
  const key = (colour, label) => element("span", swatch("dot", colour), label);
  const keys = [];
  if (!ramp || labels.length < 2) {
    const named = labels.slice(0, PALETTE.length);
    keys.push(...named.map((label, code) => key(colourOf(column, code), label)));
    if (labels.length > PALETTE.length) keys.push(key(OTHER, "other"));
  } else {
    const bar = swatch("ramp", `linear-gradient(90deg, ${[0, 25, 50, 75, 100].map(rampColour)})`);
    keys.push(element("span", labels[0], bar, `${labels.at(-1)} (by rank)`));
  }
  if (codes.includes(-1)) keys.push(key(MISSING, absence(column)));
  legend.replaceChildren(...keys);
}

function layOut() {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  context.scale(devicePixelRatio, devicePixelRatio);
  const [x, y] = [data.x, data.y].map((values) => {
    const [low, high] = [Math.min(...values), Math.max(...values)];
    return { middle: (low + high) / 2, span: high - low || 1e-9 };
  });
  // One scale for both axes, so that distances on the page are distances in the data.
  const scale = Math.min((width - 2 * MARGIN) / x.span, (height - 2 * MARGIN) / y.span);
  places = data.x.map((_, at) => [
    width / 2 + (data.x[at] - x.middle) * scale,
    height / 2 - (data.y[at] - y.middle) * scale,
  ]);
  draw();
}

function circle(at, radius) {
  context.beginPath();
  context.arc(...places[at], radius, 0, 2 * Math.PI);
}

function draw() {
  const column = data.columns[select.value];
  const radius = places.length > 1500 ? 2.2 : canvas.clientWidth < 500 ? 3 : 4;
  context.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  column.codes.forEach((code, at) => {
    context.fillStyle = colourOf(column, code);
    circle(at, radius);
    context.fill();
  });
  if (chosen >= 0) {
    Object.assign(context, { lineWidth: 2, strokeStyle: "#000" });
    circle(chosen, radius + 4);
    context.stroke();
  }
}

function recolour() {
  drawLegend();
  draw();
}

function choose(at) {
  if (at < 0 || at === chosen) return;
  chosen = at;
  const table = element("table");
  for (const column of data.columns) {
    const value = column.labels[column.codes[at]] ?? absence(column);
    table.append(element("tr", element("th", column.name), element("td", value)));
  }
  panel.replaceChildren(element("h3", `Row ${data.ids[at]}`), table);
  draw();
}

function chooseNearest({ offsetX, offsetY }) {
  const distances = places.map(([x, y]) => Math.hypot(x - offsetX, y - offsetY));
  const least = Math.min(...distances);
  if (least <= REACH) choose(distances.lastIndexOf(least)); // the dot on top
}

for (const [label, derived] of [["Found by the report", true], ["Columns", undefined]]) {
  const group = Object.assign(element("optgroup"), { label });
  data.columns.forEach((column, at) => {
    if (column.derived === derived) group.append(new Option(column.name, at));
  });
  select.append(group);
}
select.value = data.start;
select.addEventListener("change", recolour);
// Going back, a browser may restore the selector without a "change". The page asks it not to
// (autocomplete="off"), and follows the selector where it does all the same.
addEventListener("pageshow", recolour);
canvas.addEventListener("pointermove", chooseNearest);
canvas.addEventListener("pointerdown", chooseNearest);
for (const link of document.querySelectorAll("[data-position]")) {
  link.addEventListener("click", () => choose(data.positions.indexOf(Number(link.dataset.position))));
}
addEventListener("resize", layOut);
drawLegend();
layOut();
