// The evaluation page. `Sweep` and `outcome_counts` in annot.evaluation.sweep explain the stops.

const KIND = Object.fromEntries(data.kinds.map(({ key }, index) => [key, index]));
const NONE = data.model.classes.length;
const FIRST_SHOWN = 24;
const FIRST_CHANGES = 4;
// With more classes, the confusion matrix is a list of the cells that are not empty.
const MAX_MATRIX_CLASSES = 100;
const MAX_CURVES = 12;

const state = { stop: data.start, class: null, kind: null, cell: null, shown: FIRST_SHOWN };
const className = (index) => data.model.classes[index] ?? "(nothing)";
const mistakesText = (count) => `${number(count)} ${count === 1 ? "mistake" : "mistakes"}`;
const score = (value) => (Number.isFinite(value) ? value.toFixed(3) : "-");

// An outcome is one box, or `count` boxes that fare alike at every threshold.
const outcomes = data.outcomes.map(([kind, trueClass, predictedClass, from, until, count]) => (
  { kind, trueClass, predictedClass, from, until, count }
));

const counts = ({ kind, from, until }, stop) => (kind === KIND.missed ? stop >= from : stop < until);
const isMistake = ({ kind }) => kind !== KIND.correct && kind !== KIND.ignored;

function classesOf({ kind, trueClass, predictedClass }) {
  if (kind === KIND.missed) return [trueClass];
  return kind === KIND.wrong_class ? [trueClass, predictedClass] : [predictedClass];
}

const cellKey = (row, column) => row * (NONE + 1) + column;
const cellAt = (key) => [Math.floor(key / (NONE + 1)), key % (NONE + 1)];

/** A badly placed box is in two cells: it found nothing, and its object was not found. */
function cellsOf({ kind, trueClass, predictedClass, from }, stop) {
  if (stop < from) return [cellKey(NONE, predictedClass)];
  if (kind === KIND.badly_placed) return [cellKey(NONE, predictedClass), cellKey(trueClass, NONE)];
  return [cellKey(trueClass, predictedClass)];
}

function isChosen(outcome) {
  if (!isMistake(outcome) || !counts(outcome, state.stop)) return false;
  if (state.cell !== null) return cellsOf(outcome, state.stop).includes(state.cell);
  if (state.kind !== null && outcome.kind !== state.kind) return false;
  return state.class === null || classesOf(outcome).includes(state.class);
}

/** A model's boxes, each an outcome with its place. A true box has the outcome of being missed. */
function readBoxes({ classes, partial, true: trueRows, predicted: predictedRows }) {
  const truths = new Map();
  for (const [row, image, xyxy, window, trueClass, from, crowd] of trueRows) {
    const name = classes[trueClass] + (crowd ? " (crowd)" : "");
    truths.set(row, { kind: KIND.missed, trueClass, predictedClass: NONE, from, image, xyxy, window, name, crowd });
  }
  const predictions = predictedRows.map(
    ([image, xyxy, window, predictedClass, confidence, kind, partnerRow, iou, from, until]) => {
      const partner = truths.get(partnerRow);
      const name = `${classes[predictedClass]} ${confidence.toFixed(2)}`;
      const trueClass = partner?.trueClass ?? NONE;
      return { kind, trueClass, predictedClass, from, until, image, xyxy, window, name, confidence, partner, iou };
    },
  );
  const all = [...truths.values(), ...predictions];
  return { all, partial: new Set(partial), byImage: Map.groupBy(all, (box) => box.image) };
}

const model = readBoxes(data.model);
const area = ({ xyxy: [x1, y1, x2, y2] }) => (x2 - x1) * (y2 - y1);

/** The surest wrong predictions and the largest misses, with the two spread evenly among each other. */
function worstFirst(boxes) {
  const misses = boxes.filter((box) => box.kind === KIND.missed).sort((a, b) => area(b) - area(a));
  const wrong = boxes.filter((box) => box.kind !== KIND.missed).sort((a, b) => b.confidence - a.confidence);
  const ranked = [wrong, misses].flatMap((list) => list.map((box, rank) => [rank / list.length, box]));
  return ranked.sort((a, b) => a[0] - b[0]).map(([, box]) => box);
}

function shapeOf(box, stop) {
  const { xyxy, kind, name } = box;
  if (kind === KIND.missed) {
    if (counts(box, stop)) return { xyxy, style: "missed", caption: `missed: ${name}` };
    return { xyxy, style: box.crowd ? "ignored" : "true", caption: `true: ${name}` };
  }
  const style = isMistake(box) ? "wrong" : kind === KIND.correct ? "right" : "ignored";
  const what = kind === KIND.wrong_class || !isMistake(box) ? "predicted" : data.kinds[kind].caption;
  return { xyxy, style, caption: `${what}: ${name}`, below: true, dashed: !isMistake(box) };
}

/** All that counts in an image. The boxes that stand out are thick, and on top. */
function shapesIn(boxes, image, stop, standsOut) {
  const shown = (boxes.byImage.get(image) ?? []).filter((box) => box.kind === KIND.missed || counts(box, stop));
  return shown.map((box) => ({ ...shapeOf(box, stop), thin: !standsOut(box) })).sort((a, b) => b.thin - a.thin);
}

function key(boxes, image) {
  const entries = [["true", "true"], ["missed", "missed"], ["wrong", "wrong prediction"], ["right", "right prediction"]];
  const partial = boxes.partial.has(image) ? " This image has too many boxes for all to be drawn." : "";
  return [...entries.flatMap(([style, name]) => [" ", element("span", { class: `key ${style}` }, `■\u00a0${name}`)]), partial];
}

function inWords(box) {
  if (box.kind === KIND.missed) return [element("b", { class: "missed" }, `missed: ${box.name}`)];
  const words = [element("b", { class: "wrong" }, `${data.kinds[box.kind].name}: ${box.name}`)];
  if (box.partner)
    words.push(" on ", element("b", { class: "true" }, `true ${box.partner.name}`), `, IoU ${box.iou.toFixed(2)}`);
  return words;
}

function describeMistake(box) {
  const image = data.images[box.image];
  const shapes = shapesIn(model, box.image, state.stop, (each) => each === box || each === box.partner);
  const text = [...inWords(box), element("br"), ...key(model, box.image)];
  return { title: image.path, text, panels: [{ image, shapes, window: box.window }] };
}

function drawGallery() {
  const chosen = worstFirst(model.all.filter(isChosen));
  const total = outcomes.reduce((sum, outcome) => sum + (isChosen(outcome) ? outcome.count : 0), 0);
  const figures = chosen.slice(0, state.shown).map((box, index) => {
    const image = data.images[box.image];
    const shapes = [box.partner, box].filter(Boolean).map((each) => shapeOf(each, state.stop));
    if (box.partner) shapes[0].style = "true";
    const picture = pictureButton(() => [scene(image, shapes, box.window)], () => viewer.open(chosen, index, describeMistake));
    return element("figure", {}, picture, element("figcaption", {}, ...inWords(box), element("br"), image.path));
  });
  byId("gallery").replaceChildren(...figures);
  const lacking = total > chosen.length ? `; ${number(total - chosen.length)} of them are not in this file` : "";
  byId("shown").textContent = mistakesText(total) + lacking;
  byId("more").hidden = byId("all").hidden = state.shown >= chosen.length;
  byId("all").textContent = `Show all ${number(chosen.length)}`;
  byId("class").value = state.class ?? "";
  byId("kind").value = state.kind ?? "";
  byId("cell").hidden = state.cell === null;
  if (state.cell !== null) byId("cell").textContent = `${cellAt(state.cell).map(className).join(" taken for ")} ✕`;
}

// For each class, and last for all of them: its true boxes, and at each stop its predictions and hits.
const rankings = Array.from({ length: NONE + 1 }, () => (
  { objects: 0, kept: new Float64Array(data.stops.length), hits: new Float64Array(data.stops.length) }
));
for (const { kind, trueClass, predictedClass, until, count } of outcomes) {
  for (const ranking of [rankings[kind === KIND.missed ? trueClass : predictedClass], rankings[NONE]]) {
    if (kind === KIND.missed) {
      ranking.objects += count;
      continue;
    }
    ranking.kept[until - 1] += count;
    if (kind === KIND.correct) ranking.hits[until - 1] += count;
  }
}
for (const { kept, hits } of rankings) {
  for (let stop = kept.length - 2; stop >= 0; stop--) {
    kept[stop] += kept[stop + 1];
    hits[stop] += hits[stop + 1];
  }
}

function rates({ objects, kept, hits }, stop) {
  const F1 = (2 * hits[stop]) / Math.max(kept[stop] + objects, 1);
  return { precision: hits[stop] / kept[stop], recall: hits[stop] / objects, F1 };
}

// A class with no true box and no prediction has nothing to show.
const usedClasses = [...data.model.classes.keys()]
  .filter((index) => rankings[index].objects || rankings[index].kept[0])
  .sort((a, b) => className(a).localeCompare(className(b), undefined, { numeric: true }));

function drawFigures() {
  const byKind = data.kinds.map(() => 0);
  const byClass = rankings.map(() => 0);
  const cells = new Map();
  for (const outcome of outcomes.filter((each) => counts(each, state.stop))) {
    for (const cell of cellsOf(outcome, state.stop)) cells.set(cell, (cells.get(cell) ?? 0) + outcome.count);
    if (!isMistake(outcome)) continue;
    byKind[outcome.kind] += outcome.count;
    for (const index of [...classesOf(outcome), NONE]) byClass[index] += outcome.count;
  }
  const figure = (index, name) => (name === "mistakes" ? number(byClass[index]) : score(rates(rankings[index], state.stop)[name]));
  for (const name of ["precision", "recall", "F1", "mistakes"]) byId(`total-${name}`).textContent = figure(NONE, name);
  for (const row of byId("kinds").tBodies[0].rows) row.querySelector("[data-count]").textContent = number(byKind[row.dataset.kind]);
  for (const cell of byId("classes").querySelectorAll("[data-figure]"))
    cell.textContent = figure(cell.parentElement.dataset.class, cell.dataset.figure);
  (usedClasses.length > MAX_MATRIX_CLASSES ? drawCells : drawMatrix)(cells);
  for (const id of ["kinds", "classes", "cells"]) sortRows(byId(id));
  byId("threshold-value").textContent = byId("slider").ariaValueText = data.stops[state.stop].toFixed(2);
  byId("slider").value = data.stops[state.stop];
}

function cellContent(cell, count) {
  const [row, column] = cellAt(cell);
  if (row === column) return number(count);
  const title = `${className(row)} taken for ${className(column)}`;
  return element("button", { class: "link", title, click: () => choose({ cell }, true) }, number(count));
}

function drawMatrix(cells) {
  const shown = [...usedClasses, NONE];
  const heading = (index) => element("th", { title: className(index) }, element("span", {}, className(index)));
  const rows = shown.map((row) => {
    const values = shown.map((column) => cells.get(cellKey(row, column)) ?? 0);
    const total = values.reduce((a, b) => a + b);
    const drawn = shown.map((column, at) => {
      if (!values[at]) return element("td");
      const style = `background: rgb(${row === column ? "0 160 64" : "240 0 60"} / ${0.08 + (0.42 * values[at]) / total})`;
      return element("td", { style }, cellContent(cellKey(row, column), values[at]));
    });
    return element("tr", {}, element("th", {}, className(row)), ...drawn);
  });
  const head = element("thead", {}, element("tr", {}, element("th"), ...shown.map(heading)));
  byId("matrix").replaceChildren(head, element("tbody", {}, ...rows));
}

function drawCells(cells) {
  const body = element("tbody");
  for (const [cell, count] of cells) {
    const contents = [...cellAt(cell).map(className), cellContent(cell, count)];
    body.append(element("tr", {}, ...contents.map((each) => element("td", {}, each))));
  }
  byId("cells").tBodies[0].replaceWith(body);
  byId("cells").hidden = false;
}

function drawCurves() {
  const x = (recall) => 45 + 345 * recall;
  const y = (precision) => 260 - 250 * precision;
  const text = (content, left, top, more) => element("svg:text", { x: left, y: top, fill: "#5b626b", "text-anchor": "middle", ...more }, content);
  const parts = [text("recall", x(0.5), 296), text("precision", -y(0.5), 11, { transform: "rotate(-90)" })];
  for (const tick of [0, 0.2, 0.4, 0.6, 0.8, 1]) {
    const d = `M${x(0)} ${y(tick)}H${x(1)}M${x(tick)} ${y(0)}V${y(1)}`;
    parts.push(element("svg:path", { d, stroke: "#eef0f3" }), text(tick, x(tick), 277), text(tick, 29, y(tick) + 4));
  }
  const point = (index, stop) => {
    const { precision, recall } = rates(rankings[index], stop);
    return Number.isFinite(precision + recall) ? [x(recall), y(precision)] : [];
  };
  const chosen = state.class ?? NONE;
  const name = (index) => (index === NONE ? "all classes" : className(index));
  const curve = (index) => [...data.stops.keys()].map((stop) => point(index, stop)).filter((each) => each.length);
  const commonest = usedClasses.toSorted((a, b) => rankings[b].objects - rankings[a].objects);
  for (const index of commonest.slice(0, MAX_CURVES)) {
    let best = y(0);
    const points = curve(index).map(([left, top]) => [left, (best = Math.min(best, top))]);
    parts.push(element("svg:polyline", { points: points.join(" ") }, element("svg:title", {}, name(index))));
  }
  parts.push(element("svg:polyline", { points: curve(chosen).join(" "), class: "chosen" }));
  const [cx, cy] = point(chosen, state.stop);
  if (cx) parts.push(element("svg:circle", { cx, cy, r: 5, fill: "var(--link)" }));
  byId("curves").replaceChildren(...parts);
  byId("curve-name").textContent = `of ${name(chosen)}`;
}

function choose(choice, scroll = false) {
  const cleared = scroll ? { class: null, kind: null } : {};
  Object.assign(state, cleared, { cell: null, shown: FIRST_SHOWN }, choice);
  drawGallery();
  drawCurves();
  if (scroll) byId("mistakes").scrollIntoView();
}

function setStop(stop) {
  state.stop = stop;
  drawFigures();
  choose({ cell: state.cell });
}

function setUpControls() {
  byId("class").append(...usedClasses.map((index) => element("option", { value: index }, className(index))));
  const used = new Set(usedClasses);
  for (const row of [...byId("classes").tBodies[0].rows]) {
    row.querySelector("button").onclick = () => choose({ class: Number(row.dataset.class) }, true);
    if (!used.has(Number(row.dataset.class))) row.remove();
  }
  for (const row of byId("kinds").tBodies[0].rows) {
    const kind = Number(row.dataset.kind);
    byId("kind").append(element("option", { value: kind }, data.kinds[kind].name));
    row.querySelector("button").onclick = () => choose({ kind }, true);
  }
  for (const id of ["class", "kind"])
    byId(id).onchange = ({ target }) => choose({ [id]: target.value === "" ? null : Number(target.value) });
  byId("cell").onclick = () => choose({});
  byId("more").onclick = () => choose({ cell: state.cell, shown: state.shown + 2 * FIRST_SHOWN });
  byId("all").onclick = () => choose({ cell: state.cell, shown: Infinity });

  byId("slider").oninput = ({ target }) => {
    const distances = data.stops.map((stop) => Math.abs(stop - target.value));
    setStop(distances.indexOf(Math.min(...distances)));
  };
  // The pointer's triangle stays under its value, and its word goes to the side that has room.
  const at = data.stops[data.recommended];
  const offset = (share) => `calc(${share} * (100% - 16px) + 3px)`;
  byId("recommended").textContent = at < 0.5 ? "▲ recommended" : "recommended ▲";
  byId("recommended").style[at < 0.5 ? "left" : "right"] = offset(at < 0.5 ? at : 1 - at);
  byId("recommended").onclick = () => setStop(data.recommended);
}

function drawChanges(limit) {
  const other = readBoxes(data.other);
  const describe = ([image, [own, others]]) => {
    const panel = (boxes, stop, name, count) => {
      const shapes = shapesIn(boxes, image, stop, (box) => isMistake(box) && counts(box, stop));
      return { image: data.images[image], shapes, heading: `${name}: ${mistakesText(count)}` };
    };
    const panels = [panel(model, data.start, byId("comparison").dataset.model, own), panel(other, 0, data.other.name, others)];
    return { title: data.images[image].path, text: key(other, image), panels };
  };
  const figures = data.changes.slice(0, limit).map((change, index) => {
    const [image, [own, others]] = change;
    const draw = () => describe(change).panels.map((panel) => scene(panel.image, panel.shapes));
    const verdict = element("b", { class: own < others ? "true" : "wrong" }, own < others ? "better" : "worse");
    const words = `: ${mistakesText(own)}, and ${others} by the other model beside it, in ${data.images[image].path}`;
    const picture = pictureButton(draw, () => viewer.open(data.changes, index, describe));
    return element("figure", { class: "double" }, picture, element("figcaption", {}, verdict, words));
  });
  byId("changes").replaceChildren(...figures);
  byId("more-changes").hidden = limit >= data.changes.length;
  byId("more-changes").onclick = () => drawChanges(Infinity);
}

setUpControls();
setStop(data.start);
if (data.other) drawChanges(FIRST_CHANGES);
