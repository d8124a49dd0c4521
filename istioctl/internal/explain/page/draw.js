// Drawing: dagre places the boxes and lines, and this file turns them into SVG.
const canvas = document.getElementById("canvas");
const scene = document.getElementById("scene");

function svg(parent, tag, attributes = {}, text = "") {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

for (const kind of ["kept", "plaintext", "opened", "closed", "serves"]) {
  const marker = svg(document.getElementById("markers"), "marker", {
    id: "to-" + kind, class: kind, viewBox: "0 0 10 10", refX: 9, refY: 5, markerWidth: 9, markerHeight: 9, markerUnits: "userSpaceOnUse", orient: "auto",
  });
  svg(marker, "path", { d: "M0 0L10 5L0 10z" });
}

const ruler = document.createElement("canvas").getContext("2d");

function widthOf(text, font) {
  ruler.font = font + " system-ui, sans-serif";
  return ruler.measureText(text).width;
}

function clip(text) {
  return text.length > 40 ? text.slice(0, 39) + "…" : text;
}

// route joins the facing sides of two boxes. It passes through each of dagre's points, so a label lies on its line.
function route(line, across) {
  const [along, side, length, breadth] = across ? ["x", "y", "width", "height"] : ["y", "x", "height", "width"];
  const inner = line.points.slice(1, -1);
  const leave = (box, towards) => ({
    [along]: box[along] + (Math.sign(towards[along] - box[along]) * box[length]) / 2,
    [side]: box[side] + (Math.tanh((towards[side] - box[side]) / 120) * box[breadth]) / 2.6,
  });
  const level = (point) => (line.labels.length && point.x === line.x && point.y === line.y ? line[length] / 2 : 0);
  const direction = Math.sign(line.to[along] - line.from[along]);
  const points = [leave(line.from, inner[0]), ...inner.flatMap((p) => [-1, 1].map((end) => ({ ...p, [along]: p[along] + end * direction * level(p) }))), leave(line.to, inner.at(-1))];
  const at = (p, middle = p[along]) => (across ? `${middle} ${p.y}` : `${p.x} ${middle}`);
  return points.map((p, i) => {
    const middle = i && (points[i - 1][along] + p[along]) / 2;
    return i ? `C${at(points[i - 1], middle)} ${at(p, middle)} ${at(p)}` : "M" + at(p);
  }).join("");
}

// arrange lays the drawing out from left to right, or else from top to bottom, and writes the places into it.
function arrange(boxes, lines, across) {
  const layout = new dagre.graphlib.Graph({ compound: true, multigraph: true });
  layout.setGraph({ rankdir: across ? "LR" : "TB", nodesep: 26, edgesep: 14, ranksep: across ? 64 : 44, marginx: 16, marginy: 16 });
  const clusters = [...new Set(boxes.map((box) => box.cluster).filter(Boolean))];
  clusters.forEach((name, i) => layout.setNode("c" + i, { name }));
  boxes.forEach((box, i) => {
    box.id = "n" + i;
    box.width = 26 + Math.max(widthOf(clip(box.title), "600 14px"), ...box.captions.map(({ text }) => widthOf(text, "600 11px")), widthOf(box.cluster || "", "600 13px") - 20);
    box.height = 28 + 14 * box.captions.length;
    layout.setNode(box.id, box);
    if (box.cluster) layout.setParent(box.id, "c" + clusters.indexOf(box.cluster));
  });
  lines.forEach((line, i) => {
    Object.assign(line, { width: Math.max(0, ...line.labels.map((text) => widthOf(clip(text), line.kind === "kept" ? "12px" : "600 12px"))), height: 14 * line.labels.length, labelpos: "c" });
    layout.setEdge(line.from.id, line.to.id, line, "e" + i);
  });
  dagre.layout(layout);
  const [size, room] = [layout.graph(), canvas.getBoundingClientRect()];
  return { size, across, scale: Math.min(room.width / size.width, room.height / size.height), clusters: clusters.map((_, i) => layout.node("c" + i)) };
}

// draw takes boxes {title, captions, kind, cluster, link} and lines {from, to, labels, kind, tip}.
function draw(boxes, lines) {
  scene.replaceChildren();
  scene.classList.remove("pointing");
  if (boxes.length === 0) return;
  let placed = arrange(boxes, lines, true);
  if (placed.scale < 0.9) {
    const down = arrange(boxes, lines, false);
    placed = down.scale > placed.scale * 1.1 ? down : arrange(boxes, lines, true);
  }
  const { clusters, across } = placed;
  const corner = (box) => ({ x: box.x - box.width / 2, y: box.y - box.height / 2, width: box.width, height: box.height });
  for (const cluster of clusters) {
    const group = svg(scene, "g", { class: "cluster" });
    const { x, y } = corner(cluster);
    svg(group, "rect", { ...corner(cluster), rx: 10 });
    svg(svg(group, "a", { href: linkTo("namespace", cluster.name) }), "text", { x: x + 8, y: y + 15 }, cluster.name);
  }
  for (const line of lines) {
    line.element = svg(scene, "g", { class: "edge " + line.kind });
    svg(line.element, "title", {}, line.tip);
    svg(line.element, "path", { d: route(line, across), "marker-end": `url(#to-${line.kind.split(" ").at(-1)})` });
    line.labels.forEach((text, i) => svg(line.element, "text", { x: line.x, y: line.y - line.height / 2 + 14 * i + 11 }, clip(text)));
  }
  for (const box of boxes) {
    box.element = svg(scene, "a", { class: "node " + box.kind, href: box.link, "data-name": box.name });
    svg(box.element, "title", {}, box.name);
    svg(box.element, "rect", { ...corner(box), rx: box.kind.startsWith("crowd") ? 14 : 6 });
    const top = corner(box).y;
    svg(box.element, "text", { x: box.x, y: top + 19 }, clip(box.title));
    box.captions.forEach(({ text, kind }, i) => svg(box.element, "text", { x: box.x, y: top + 34 + 14 * i, class: kind ?? "" }, text));
    const point = (on) => {
      scene.classList.toggle("pointing", on);
      const near = lines.filter((line) => line.from === box || line.to === box);
      for (const item of [box, ...near.flatMap((line) => [line, line.from, line.to])]) item.element.classList.toggle("near", on);
    };
    box.element.addEventListener("pointerenter", () => point(true));
    box.element.addEventListener("pointerleave", () => point(false));
  }
  fit(placed, boxes.find((box) => box.kind.endsWith("chosen")));
}

const camera = { x: 0, y: 0, scale: 1 };

function aim(x, y, scale) {
  Object.assign(camera, { x, y, scale });
  scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
}

// fit shows it all, unless that would make it too small to read.
function fit({ size, scale: whole }, centre) {
  const room = canvas.getBoundingClientRect();
  const scale = Math.max(0.55, Math.min(1.25, whole));
  const place = (available, needed, middle) => (needed * scale <= available + 1 ? (available - needed * scale) / 2 : middle ? available / 2 - middle * scale : 0);
  aim(place(room.width, size.width, centre?.x), place(room.height, size.height, centre?.y), scale);
}

canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  const room = canvas.getBoundingClientRect();
  const [x, y, factor] = [event.clientX - room.left, event.clientY - room.top, Math.exp(-event.deltaY / 500)];
  aim(x - (x - camera.x) * factor, y - (y - camera.y) * factor, camera.scale * factor);
}, { passive: false });

canvas.addEventListener("pointermove", (event) => {
  if (event.buttons === 1) aim(camera.x + event.movementX, camera.y + event.movementY, camera.scale);
});
