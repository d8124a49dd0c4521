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

// smooth rounds the corners of a line through some points.
function smooth(points) {
  let d = `M${points[0].x} ${points[0].y}`;
  for (let i = 1; i < points.length - 1; i++) {
    const [p, next] = [points[i], points[i + 1]];
    d += i < points.length - 2 ? `Q${p.x} ${p.y} ${(p.x + next.x) / 2} ${(p.y + next.y) / 2}` : `Q${p.x} ${p.y} ${next.x} ${next.y}`;
  }
  return d;
}

function arrange(boxes, lines) {
  const layout = new dagre.graphlib.Graph({ compound: true, multigraph: true });
  layout.setGraph({ rankdir: "LR", nodesep: 18, edgesep: 12, ranksep: 44, marginx: 16, marginy: 24 });
  const clusters = [...new Set(boxes.map((box) => box.cluster).filter(Boolean))];
  clusters.forEach((name, i) => layout.setNode("c" + i, { name }));
  boxes.forEach((box, i) => {
    box.id = "n" + i;
    box.width = 26 + Math.max(widthOf(clip(box.title), "600 14px"), ...box.captions.map(({ text }) => widthOf(text, "600 11px")), widthOf(box.cluster ?? "", "600 13px") - 20);
    box.height = 28 + 14 * box.captions.length;
    layout.setNode(box.id, box);
    if (box.cluster) layout.setParent(box.id, "c" + clusters.indexOf(box.cluster));
  });
  lines.forEach((line, i) => {
    Object.assign(line, { width: Math.max(0, ...line.labels.map((text) => widthOf(clip(text), "600 11px"))), height: 13 * line.labels.length, labelpos: "c" });
    layout.setEdge(line.from.id, line.to.id, line, "e" + i);
  });
  dagre.layout(layout);
  return { size: layout.graph(), clusters: clusters.map((_, i) => layout.node("c" + i)) };
}

// draw takes boxes {title, captions, kind, cluster, link} and lines {from, to, labels, kind, tip}.
function draw(boxes, lines) {
  scene.replaceChildren();
  scene.classList.remove("pointing");
  if (boxes.length === 0) return;
  const { size, clusters } = arrange(boxes, lines);
  const corner = (box) => ({ x: box.x - box.width / 2, y: box.y - box.height / 2, width: box.width, height: box.height });
  for (const cluster of clusters) {
    const group = svg(scene, "g", { class: "cluster" });
    const { x, y } = corner(cluster);
    svg(group, "rect", { ...corner(cluster), rx: 10 });
    svg(svg(group, "a", { href: linkTo("namespace", cluster.name) }), "text", { x: x + 4, y: y - 4 }, cluster.name);
  }
  for (const line of lines) {
    line.element = svg(scene, "g", { class: "edge " + line.kind });
    svg(line.element, "title", {}, line.tip);
    svg(line.element, "path", { d: smooth(line.points), "marker-end": `url(#to-${line.kind.split(" ").at(-1)})` });
    line.labels.forEach((text, i) => svg(line.element, "text", { x: line.x, y: line.y - line.height / 2 + 13 * i + 10 }, clip(text)));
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
  fit(size, boxes.find((box) => box.kind.endsWith("chosen")));
}

const camera = { x: 0, y: 0, scale: 1 };

function aim(x, y, scale) {
  Object.assign(camera, { x, y, scale });
  scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
}

// fit shows it all, unless that would make it too small to read.
function fit(size, centre) {
  const room = canvas.getBoundingClientRect();
  const scale = Math.max(0.55, Math.min(1.25, room.width / size.width, room.height / size.height));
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
