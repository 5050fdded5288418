// What both pages share: pictures with boxes, the viewer that enlarges them, and tables that sort.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");

/** Text among the children stays text. */
function element(tag, attributes = {}, ...children) {
  const [name, inSvg] = tag.split(":").reverse();
  const made = inSvg
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(key, value);
    else made.setAttribute(key, value);
  }
  made.append(...children);
  return made;
}

const rectangle = ([x1, y1, x2, y2]) => ({ x: x1, y: y1, width: x2 - x1, height: y2 - y1 });

// A box that takes less than this share of the picture's width is ringed, so that it can be found.
const TINY = 0.025;

/**
 * A window onto an image, with shapes. A shape has `xyxy`, and a `style` or a `color`. It may have
 * `rings` to draw in the box's place, a `caption` that goes above it or `below`, and be `thin`.
 */
function scene(image, shapes, window = [0, 0, ...image.size]) {
  const view = rectangle(window);
  const svg = element("svg:svg", { viewBox: Object.values(view).join(" ") });
  svg.append(element("svg:rect", { class: "frame", ...rectangle([0, 0, ...image.size]) }));
  for (const [href, xyxy] of image.layers) {
    if (xyxy[0] < window[2] && xyxy[2] > window[0] && xyxy[1] < window[3] && xyxy[3] > window[1])
      svg.append(element("svg:image", { href, preserveAspectRatio: "none", ...rectangle(xyxy) }));
  }
  const made = element("div", { class: "scene", style: `aspect-ratio: ${view.width / view.height}` }, svg);
  if (!image.layers.length) made.append(element("span", { class: "ignored" }, "image not available"));
  for (const shape of shapes) {
    const [x1, y1, x2, y2] = shape.xyxy;
    const paint = { class: shape.style ?? "", style: shape.color ? `--color: ${shape.color}` : "" };
    const group = element("svg:g", paint, element("svg:title", {}, shape.caption ?? ""));
    const line = `${shape.thin ? "thin" : ""} ${shape.dashed ? "dashed" : ""}`;
    for (const ring of shape.rings ?? [[x1, y1, x2, y1, x2, y2, x1, y2]]) {
      if (!shape.thin) group.append(element("svg:polygon", { class: "rim", points: ring.join(" ") }));
      group.append(element("svg:polygon", { class: line, points: ring.join(" ") }));
    }
    const radius = !shape.thin && Math.max(x2 - x1, y2 - y1) < TINY * view.width ? TINY * view.width : 0;
    if (radius)
      group.append(element("svg:circle", { class: "dot", cx: (x1 + x2) / 2, cy: (y1 + y2) / 2, r: radius }));
    svg.append(group);
    if (shape.captioned && x1 < window[2] && x2 >= window[0] && y1 < window[3] && y2 >= window[1])
      made.append(caption(shape, view, paint, radius));
  }
  return made;
}

/** True captions go above their boxes and predicted ones below, so that neither covers the other. */
function caption({ xyxy: [x1, y1, x2, y2], below, caption: text }, view, paint, gap) {
  const across = (x) => (100 * (x - view.x)) / view.width;
  const down = (y) => (100 * (y - view.y)) / view.height;
  const side = across(x1) < 60 ? `left: max(0%, ${across(x1)}%)` : `right: max(0%, ${100 - across(x2)}%)`;
  const top = below ? `${down(y2 + gap)}%` : `${down(y1 - gap)}% - 17px`;
  const style = `${paint.style}; ${side}; top: clamp(0px, ${top}, 100% - 17px)`;
  return element("span", { class: paint.class, style }, text);
}

/**
 * The viewer steps through entries. `describe` gives an entry's `title`, its `text` and its `panels`,
 * each with an `image`, `shapes`, and perhaps a `heading` and the `window` to zoom to.
 */
const viewer = {
  open(entries, index, describe) {
    Object.assign(this, { entries, index, describe });
    this.zoomed = false;
    this.draw();
    byId("viewer").showModal();
  },
  step(by) {
    if (this.entries[this.index + by] === undefined) return;
    this.index += by;
    this.draw();
  },
  draw() {
    const { title, text, panels } = this.describe(this.entries[this.index]);
    const all = byId("viewer-captions").checked;
    const drawn = panels.map(({ image, shapes, window, heading }) => {
      const shown = shapes.map((shape) => ({ ...shape, captioned: all || !shape.thin }));
      const close = this.zoomed ? window : undefined;
      const style = `--aspect: ${close ? 1 : image.size[0] / image.size[1]}`;
      const look = this.zoomed && !close ? "enlarged" : "";
      return element("div", { style, class: look }, heading ?? "", scene(image, shown, close));
    });
    byId("viewer-title").textContent = `${title} (${number(this.index + 1)} of ${number(this.entries.length)})`;
    byId("viewer-scenes").replaceChildren(...drawn);
    byId("viewer-text").replaceChildren(...text);
    byId("viewer-captions").parentElement.hidden = !panels.some((each) => each.shapes.some((shape) => shape.thin));
    byId("viewer-zoom").ariaPressed = this.zoomed;
    byId("viewer-previous").disabled = this.index === 0;
    byId("viewer-next").disabled = this.index === this.entries.length - 1;
  },
};
byId("viewer-previous").onclick = () => viewer.step(-1);
byId("viewer-next").onclick = () => viewer.step(1);
byId("viewer-captions").onchange = () => viewer.draw();
byId("viewer-close").onclick = () => byId("viewer").close();
byId("viewer-zoom").onclick = () => {
  viewer.zoomed = !viewer.zoomed;
  viewer.draw();
};
byId("viewer").onclick = ({ target, clientX, clientY }) => {
  const { left, right, top, bottom } = byId("viewer").getBoundingClientRect();
  const outside = clientX < left || clientX > right || clientY < top || clientY > bottom;
  if (target === byId("viewer") && outside) byId("viewer").close();
};
document.addEventListener("keydown", ({ key }) => {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (by && byId("viewer").open) viewer.step(by);
});

// A picture is drawn when it comes near the screen, so that a page of thousands opens at once.
const undrawn = new WeakMap();
const nearScreen = new IntersectionObserver(
  (seen) => {
    for (const { target } of seen.filter((each) => each.isIntersecting)) {
      nearScreen.unobserve(target);
      target.append(...undrawn.get(target)());
    }
  },
  { rootMargin: "800px" },
);

function pictureButton(draw, open) {
  const button = element("button", { "aria-label": "Enlarge", click: open });
  undrawn.set(button, draw);
  nearScreen.observe(button);
  return button;
}

/** By the column whose heading has `aria-sort`. Cells without a value come last. */
function sortRows(table) {
  const heading = table.querySelector("th[aria-sort]");
  if (!heading) return;
  const sign = heading.ariaSort === "ascending" ? 1 : -1;
  const column = heading.cellIndex;
  const text = (row) => row.cells[column].textContent.trim();
  const value = (row) => parseFloat(text(row).replaceAll(",", ""));
  const compare = "text" in heading.dataset
    ? (a, b) => sign * text(a).localeCompare(text(b), undefined, { numeric: true })
    : (a, b) => isNaN(value(a)) - isNaN(value(b)) || sign * (value(a) - value(b)) || 0;
  const body = table.tBodies[0];
  for (const row of [...body.rows].sort(compare)) body.append(row);
}

for (const table of document.querySelectorAll("table.sortable")) {
  const headings = [...table.tHead.rows[0].cells];
  for (const heading of headings) {
    const click = () => {
      const [first, second] = "text" in heading.dataset ? ["ascending", "descending"] : ["descending", "ascending"];
      const order = heading.ariaSort === first ? second : first;
      for (const each of headings) each.ariaSort = each === heading ? order : null;
      sortRows(table);
    };
    heading.replaceChildren(element("button", { click }, heading.textContent));
  }
}
