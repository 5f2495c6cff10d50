// The colours of the dots and their legend, both from `colourOf`.
// Users' text reaches the page only as text nodes, never as markup.
const PALETTE = Array.from({ length: 10 }, (_, at) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--c${at}`));
const VIRIDIS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [240, 215, 30]];
const RAMPS = {
  rank: VIRIDIS,
  even: [[186, 208, 229], [240, 200, 90], [238, 132, 48], [200, 45, 50], [95, 10, 60]],
  diverging: [[20, 75, 150], [110, 165, 215], [222, 218, 210], [238, 145, 100], [170, 25, 40]],
};
const OTHER = "#8f99a6";
const MISSING = "#d3d8df";

// `name` is a tag, with its classes after dots.
function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children);
  return made;
}

function painted(made, background) {
  made.style.background = background;
  return made;
}

function rampColour(column, percent) {
  const stops = RAMPS[column.spacing];
  const place = (percent / 100) * (stops.length - 1);
  const low = Math.min(Math.floor(place), stops.length - 2);
  const mixed = stops[low].map((from, at) => from + (stops[low + 1][at] - from) * (place - low));
  return `rgb(${mixed.map(Math.round)})`;
}

function colourOf(column, code) {
  if (code < 0) return MISSING;
  return column.ramp ? rampColour(column, column.ramp[code]) : PALETTE[code] ?? OTHER;
}

function absence(column) {
  return column.role === "score" || column.role === "prediction" ? "not computed" : "missing";
}

function valueOf(column, dot) {
  return column.labels[column.codes[dot]] ?? absence(column);
}

// The dots that a reader looks for are drawn last: high scores, large changes, rare classes.
function drawingOrder(column) {
  const { codes, ramp, spacing } = column;
  const counts = column.labels.map(() => 0);
  for (const code of codes) if (code >= 0) counts[code] += 1;
  const interest = (code) => {
    if (code < 0) return -Infinity;
    if (spacing === "even") return ramp[code];
    if (spacing === "diverging") return Math.abs(ramp[code] - 50);
    if (spacing === "rank") return 0;
    return code < PALETTE.length ? -counts[code] : -codes.length;
  };
  return codes.map((_, dot) => dot).sort((a, b) => interest(codes[a]) - interest(codes[b]) || a - b);
}

function colourBar(column) {
  const stops = [0, 25, 50, 75, 100].map((percent) => rampColour(column, percent));
  const bar = element("span.ramp", painted(element("i"), `linear-gradient(90deg, ${stops})`));
  // Long labels, such as dates, take turns on two lines.
  bar.classList.toggle("staggered", column.ticks.some(([, label]) => label.length > 7));
  for (const [place, label] of column.ticks) {
    const tick = element("span.tick", element("span", label));
    tick.style.left = `${place}%`;
    bar.append(tick);
  }
  return bar;
}

function legendOf(column) {
  const key = (colour, label) => element("span.key", painted(element("i.dot"), colour), label);
  const keys = [];
  if (column.ramp) {
    keys.push(colourBar(column));
    if (column.spacing === "rank") keys.push(element("span.hint", "colours follow the ranks"));
  } else {
    const named = column.labels.slice(0, PALETTE.length);
    const nOthers = column.labels.length - named.length;
    keys.push(...named.map((label, code) => key(colourOf(column, code), label)));
    if (nOthers) keys.push(key(OTHER, `${nOthers.toLocaleString("en")} more`));
  }
  if (column.codes.includes(-1)) keys.push(key(MISSING, absence(column)));
  return keys;
}
