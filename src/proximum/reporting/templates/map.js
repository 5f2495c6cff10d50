// The map: its drawing, the selected row, the search, and what is kept for the way back.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("points").textContent);
const [canvas, select, search] = ["canvas", "colour", "search"].map(byId);
const INK = "#1b2533";
const FOUND_ZOOM = 4;
const MOST_MATCHES = 8;
let selected = -1;
let order = [];
let saving;

const colouring = () => data.columns[select.value];
const withRole = (role) => data.columns.filter((column) => column.role === role);
const nearestOf = (dot) => data.nearest[dot].map(([other]) => other);

const view = new MapView(canvas, data.x, data.y, {
  move() {
    byId("zoom").textContent = view.zoom > 1 ? `Zoomed ${view.zoom.toFixed(1)}×` : "";
    hover(-1);
    draw();
    // Browsers limit how often the history may be written.
    clearTimeout(saving);
    saving = setTimeout(save, 200);
  },
  pick(dot) {
    if (dot >= 0) choose(dot);
  },
  hover,
});

function circle(dot, radius, fill, ring = 0) {
  const { context } = view;
  context.beginPath();
  context.arc(...view.place(dot), radius, 0, 2 * Math.PI);
  context.fillStyle = fill;
  context.fill();
  if (ring) {
    Object.assign(context, { lineWidth: ring, strokeStyle: INK });
    context.stroke();
  }
}

function draw() {
  const { context, width, height } = view;
  const column = colouring();
  const colour = (dot) => colourOf(column, column.codes[dot]);
  const room = Math.min(width, height) / Math.sqrt(data.ids.length);
  const radius = Math.min(5, Math.max(1.6, room / 3.6) * view.zoom ** 0.35);
  context.clearRect(0, 0, width, height);
  for (const dot of order) circle(dot, radius, colour(dot));
  if (selected < 0) return;

  context.beginPath();
  for (const dot of nearestOf(selected)) {
    context.moveTo(...view.place(selected));
    context.lineTo(...view.place(dot));
  }
  Object.assign(context, { lineWidth: 1, strokeStyle: INK });
  context.stroke();
  for (const dot of nearestOf(selected)) circle(dot, radius + 1.5, colour(dot), 1.25);
  circle(selected, radius + 6, "#fff", 2.5);
  circle(selected, radius + 2, colour(selected));
}

function hover(dot) {
  const tip = byId("tip");
  tip.hidden = dot < 0;
  if (dot < 0) return;
  const [left, top] = view.place(dot);
  tip.replaceChildren(element("b", data.ids[dot]), ` · ${valueOf(colouring(), dot)}`);
  tip.style.left = `${Math.max(0, Math.min(left + 10, view.width - tip.offsetWidth))}px`;
  tip.style.top = `${Math.max(0, top - tip.offsetHeight - 8)}px`;
}

function recolour() {
  order = drawingOrder(colouring());
  byId("coloured").textContent = colouring().name;
  byId("legend").replaceChildren(...legendOf(colouring()));
  draw();
}

function rowButton(dot) {
  const button = Object.assign(element("button.link", data.ids[dot]), { type: "button" });
  button.addEventListener("click", () => {
    find(dot);
    byId("row-title").focus({ preventScroll: true }); // the button itself is gone
  });
  return button;
}

function valueList(columns, dot) {
  const pairs = columns.map((column) =>
    element("div", element("dt", column.name), element("dd", valueOf(column, dot))));
  return element("dl.pairs", ...pairs);
}

function rowFacts(dot) {
  const results = [...withRole("outcome"), ...withRole("prediction"), ...withRole("score")];
  const facts = [valueList(results.filter((column) => column.codes[dot] >= 0), dot)];
  for (const { codes, labels } of withRole("segment")) {
    const code = codes[dot];
    const badge = element("span.badge", element(`i.dot.c${code}`), `Segment ${labels[code]}`);
    facts.push(element("p.rule", badge, " ", data.rules[code]));
  }
  return [...facts, element("h4", "Values"), valueList(withRole(undefined), dot)];
}

function partingItem([name, share], dot, other) {
  const column = data.columns[data.parting_columns[name]];
  const values = column ? ` ${valueOf(column, dot)} → ${valueOf(column, other)} ` : " ";
  return element("li", element("b", data.parting_names[name]), values, element("span.hint", `(${share})`));
}

function nearestRow([other, proximity, partings], dot) {
  const cell = (name, label, ...children) => {
    const made = element(name, ...children);
    made.dataset.label = label;
    return made;
  };
  const items = partings.map((parting) => partingItem(parting, dot, other));
  const nothing = data.parting_names.length ? "No tree separates them." : "n/a";
  const parted = items.length ? element("ul.inline", ...items) : element("span.hint", nothing);
  return element(
    "tr",
    element("th", rowButton(other)),
    cell("td.n", "Proximity", proximity),
    ...withRole("outcome").map((column) => cell("td.value", "Outcome", valueOf(column, other))),
    ...withRole("prediction").map((column) => cell("td.n", "Predicted", valueOf(column, other))),
    cell("td.wide", "What separates them", parted),
  );
}

function choose(dot) {
  selected = dot;
  byId("map").classList.toggle("has-row", dot >= 0);
  byId("matches").replaceChildren();
  if (dot >= 0) {
    byId("row-title").textContent = `Row ${data.ids[dot]}`;
    byId("nearest-title").textContent = `Nearest to row ${data.ids[dot]}`;
    byId("row-facts").replaceChildren(...rowFacts(dot));
    byId("nearest-rows").replaceChildren(...data.nearest[dot].map((near) => nearestRow(near, dot)));
    byId("no-nearest").hidden = data.nearest[dot].length > 0;
  }
  draw();
  save();
}

function find(dot) {
  view.centreOn(dot, Math.max(view.zoom, FOUND_ZOOM));
  choose(dot);
}

function dotsWhere(test) {
  return data.ids.flatMap((id, dot) => (test(id) ? [dot] : []));
}

// A part of an id only offers rows: the row that was meant may not be on the map.
function searchIds(isFinal) {
  const text = search.value.trim();
  if (!text) return byId("matches").replaceChildren();
  const lower = text.toLowerCase();
  let same = dotsWhere((id) => id.trim() === text);
  if (!same.length) same = dotsWhere((id) => id.trim().toLowerCase() === lower);
  if (isFinal && same.length === 1) return find(same[0]);

  const matches = [...new Set([...same, ...dotsWhere((id) => id.toLowerCase().includes(lower))])];
  const parts = [];
  if (!matches.length || (isFinal && !same.length)) {
    parts.push(element("span", `No row on the map has the id “${text}”. ${search.dataset.sample}`));
  }
  if (matches.length) {
    parts.push(element("span", "Ids that contain it:"), ...matches.slice(0, MOST_MATCHES).map(rowButton));
  }
  if (matches.length > MOST_MATCHES) {
    parts.push(element("span", `and ${(matches.length - MOST_MATCHES).toLocaleString("en")} more`));
  }
  byId("matches").replaceChildren(...parts);
}

// The id and the name are kept, since the file may be written anew before it is reloaded.
function save() {
  const { zoom, centre } = view;
  const state = { selected, id: data.ids[selected], colour: select.value, name: colouring().name };
  history.replaceState({ ...state, zoom, centre }, "");
}

function restore(state) {
  select.value = state && data.columns[state.colour]?.name === state.name ? state.colour : 0;
  recolour();
  if (!state || data.ids[state.selected] !== state.id) return;
  view.moveTo(state.zoom, state.centre);
  choose(state.selected);
}

function zoomButton(factor) {
  if (selected >= 0 && factor > 1) view.centreOn(selected);
  view.zoomBy(factor);
}

for (const [label, isResult] of [["Results", true], ["Columns", false]]) {
  const group = Object.assign(element("optgroup"), { label });
  data.columns.forEach((column, at) => {
    if (Boolean(column.role) === isResult) group.append(new Option(column.name, at));
  });
  if (group.children.length) select.append(group);
}
select.addEventListener("change", () => {
  recolour();
  save();
});
// Not a form: a notebook's sandbox would not submit one.
search.addEventListener("input", () => searchIds(false));
search.addEventListener("keydown", (event) => event.key === "Enter" && searchIds(true));
byId("find").addEventListener("click", () => searchIds(true));
byId("zoom-in").addEventListener("click", () => zoomButton(ZOOM_STEP));
byId("zoom-out").addEventListener("click", () => zoomButton(1 / ZOOM_STEP));
byId("reset").addEventListener("click", () => view.reset());
byId("clear").addEventListener("click", () => {
  choose(-1);
  canvas.focus({ preventScroll: true });
});
canvas.addEventListener("keydown", (event) => event.key === "Escape" && choose(-1));
for (const link of document.querySelectorAll("[data-position]")) {
  link.addEventListener("click", () => find(data.positions.indexOf(Number(link.dataset.position))));
}
// A step within the page, forward or back, changes nothing on the map.
addEventListener("popstate", save);
// Going back, a browser may restore the selector without a "change". The page asks it not to
// (autocomplete="off"), and follows the selector where it does all the same.
addEventListener("pageshow", recolour);
restore(history.state);
