// The network: boxes and lines, placed by dagre. It is used only if all of it fits at a size that can be read.

// Past these, lines can no longer be followed.
const maxBoxes = 24;
const maxLines = 30;
const maxLinesPerBox = 2.5;

// route joins the facing sides of two boxes. It passes through each of dagre's points, so a label lies on its line.
function route(line, { across, boxes, lines }) {
  const [along, side, length, breadth] = across ? ["x", "y", "width", "height"] : ["y", "x", "height", "width"];
  const inner = line.points.slice(1, -1);
  const leave = (box, towards) => ({
    [along]: box[along] + (Math.sign(towards[along] - box[along]) * box[length]) / 2,
    [side]: box[side] + (Math.tanh((towards[side] - box[side]) / 120) * box[breadth]) / 2.6,
  });
  // A line runs straight until it is past the longest box or label of a rank, so as not to cross that one.
  const longest = (things, point) => Math.max(0, ...things.filter((other) => other[along] === point[along]).map((other) => other[length]));
  const level = (point) => longest(lines, point) / 2;
  const direction = Math.sign(line.to[along] - line.from[along]);
  const clear = (box, towards) => leave({ ...box, [length]: longest(boxes, box) }, towards);
  const points = [
    leave(line.from, inner[0]), clear(line.from, inner[0]),
    ...inner.flatMap((p) => [-1, 1].map((end) => ({ ...p, [along]: p[along] + end * direction * level(p) }))),
    clear(line.to, inner.at(-1)), leave(line.to, inner.at(-1)),
  ].filter((p, i, all) => i === 0 || p.x !== all[i - 1].x || p.y !== all[i - 1].y);
  const at = (p, middle = p[along]) => (across ? `${middle} ${p.y}` : `${p.x} ${middle}`);
  return points.map((p, i) => {
    const middle = i && (points[i - 1][along] + p[along]) / 2;
    return i ? `C${at(points[i - 1], middle)} ${at(p, middle)} ${at(p)}` : "M" + at(p);
  }).join("");
}

function overlaps(a, b) {
  return Math.abs(a.x - b.x) < (a.width + b.width) / 2 && Math.abs(a.y - b.y) < (a.height + b.height) / 2;
}

// placeTitle finds a free corner for a cluster's name. dagre keeps no room for one.
function placeTitle(cluster, taken) {
  const { x, y, width, height } = corner(cluster);
  const text = clip(cluster.name, "600 13px", width - 16);
  const size = { text, width: widthOf(text, "600 13px"), height: 16 };
  return [y + 10, y + height - 10]
    .flatMap((y) => [x + 8 + size.width / 2, x + width - 8 - size.width / 2].map((x) => ({ ...size, x, y })))
    .find((title) => !taken.some((other) => overlaps(title, other)));
}

// arrange lays a copy of a sketch out, from left to right or else from top to bottom. detail says how many labels a
// line has, and whether namespaces have frames. It returns nothing if that does not fit, or one thing covers another.
function arrange(drawing, detail, home, across) {
  const layout = new dagre.graphlib.Graph({ compound: detail.framed, multigraph: true });
  layout.setGraph({
    rankdir: across ? "LR" : "TB", nodesep: detail.framed ? 26 : 16, edgesep: 12, ranksep: detail.labels ? 36 : 56, marginx: 12, marginy: 12,
  });
  const frames = detail.framed ? [...new Set(drawing.boxes.map((box) => box.namespace).filter(Boolean))] : [];
  frames.forEach((name, i) => layout.setNode("c" + i, { name }));
  const boxes = new Map(drawing.boxes.map((original, i) => {
    const box = measure({ ...(detail.framed ? original : awayFrom(home, original)), id: "n" + i }, 250);
    layout.setNode(box.id, box);
    if (detail.framed && box.namespace) layout.setParent(box.id, "c" + frames.indexOf(box.namespace));
    return [original, box];
  }));
  const lines = drawing.lines.map((original, i) => {
    const label = labelOf(original, detail.labels, 200, 130);
    const line = { ...original, ...label, from: boxes.get(original.from), to: boxes.get(original.to), labelpos: "c" };
    layout.setEdge(line.from.id, line.to.id, line, "e" + i);
    return line;
  });
  try {
    dagre.layout(layout);
  } catch {
    return undefined; // dagre gives up on some graphs with parallel lines.
  }
  const [size, space] = [layout.graph(), room()];
  if (!(size.width * minScale <= space.width && size.height * minScale <= space.height)) return undefined;
  const taken = [...boxes.values(), ...lines.filter((line) => line.rows.length)];
  if (taken.some((a, i) => taken.slice(i + 1).some((b) => overlaps(a, b)))) return undefined;
  const clusters = frames.map((_, i) => layout.node("c" + i));
  for (const cluster of clusters) {
    cluster.title = placeTitle(cluster, taken);
    if (!cluster.title) return undefined;
    taken.push(cluster.title);
  }
  return { size, across, clusters, lines, boxes: [...boxes.values()] };
}

// awayFrom has a box say its namespace, unless that is the one in view.
function awayFrom(home, box) {
  return box.namespace && box.namespace !== home
    ? { ...box, kind: box.kind + (home ? " away" : ""), captions: [...box.captions, [{ text: "in " + box.namespace }]] }
    : box;
}

// spread moves the boxes of a layout with no frames apart, by some factor at most, to fill the room.
function spread({ size, boxes, lines }, most) {
  const space = room();
  const [x, y] = ["width", "height"].map((side) => Math.max(1, Math.min(most, space[side] / 0.9 / size[side])));
  for (const point of [...boxes, ...lines.flatMap((line) => [line, ...line.points])]) Object.assign(point, { x: point.x * x, y: point.y * y });
  Object.assign(size, { width: size.width * x, height: size.height * y });
}

// squeezeLabels labels each line that has a stretch clear of all boxes, labels and other lines, the urgent ones first.
function squeezeLabels({ size, boxes, lines }) {
  const courses = new Map(lines.map((line) => {
    const path = line.element.querySelector("path");
    const [length, steps] = [path.getTotalLength(), 40];
    const corners = Array.from({ length: steps + 1 }, (_, i) => path.getPointAtLength((length * i) / steps));
    const between = (a, b) => [0, 0.25, 0.5, 0.75].map((t) => ({ x: a.x + (b.x - a.x) * t, y: a.y + (b.y - a.y) * t, width: 2, height: 2 }));
    return [line, corners.slice(1).flatMap((point, i) => between(corners[i], point))];
  }));
  const taken = boxes.map((box) => ({ ...box, width: box.width + 20, height: box.height + 20 }));
  for (const line of urgentFirst(lines.filter((line) => line.labels.length), (line) => urgency(line.edges[0]))) {
    const obstacles = [...taken, ...lines.flatMap((other) => (other === line ? [] : courses.get(other)))];
    const spots = courses.get(line).filter((_, i) => i % 4 === 0);
    const middleFirst = urgentFirst([...spots.keys()], (i) => -Math.abs(i - spots.length / 2)).map((i) => spots[i]);
    const label = [labelOf(line, 1, 260), labelOf(line, 1, 200, 90)]
      .flatMap((shape) => middleFirst.map(({ x, y }) => ({ ...shape, x, y })))
      .find((label) => label.x >= label.width / 2 && label.x + label.width / 2 <= size.width && label.y >= label.height / 2 &&
        label.y + label.height / 2 <= size.height && !obstacles.some((other) => overlaps(label, other)));
    if (!label) continue;
    drawLabel(line, label);
    taken.push(label);
  }
}

// drawNetwork draws a sketch with as much detail as fits, and reports whether any does.
function drawNetwork(drawing, home) {
  const [boxes, lines] = [drawing.boxes.length, drawing.lines.length];
  if (boxes > maxBoxes || lines > Math.min(maxLines, Math.max(12, maxLinesPerBox * boxes))) return false;
  const attempt = (labels, framed = false) => arrange(drawing, { labels, framed }, home, true) ?? arrange(drawing, { labels, framed }, home, false);
  const bare = attempt(0);
  if (!bare) return false;
  const short = attempt(1);
  const placed = short ? (attempt(2, true) ?? attempt(2) ?? short) : bare;
  if (placed.clusters.length === 0) spread(placed, short ? 1.3 : 2);
  startDrawing("network", short ? "Click to look closer. Drag to move, scroll to zoom." : "Point at a line to read it. Click a box to look closer.");
  for (const { title, ...cluster } of placed.clusters) {
    const group = svg(scene, "g", { class: "cluster" });
    svg(group, "rect", { ...corner(cluster), rx: 10 });
    svg(svg(group, "a", { href: linkTo("namespace", cluster.name) }), "text", { x: corner(title).x, y: title.y + 4 }, title.text);
  }
  for (const line of placed.lines) {
    drawLine(line, route(line, placed));
    drawLabel(line, line);
  }
  if (!short) squeezeLabels(placed);
  for (const box of placed.boxes) {
    drawBox(box);
    whilePointing(box, (on) => highlight(box, placed.lines.filter((line) => line.from === box || line.to === box), on));
  }
  fit(placed.size);
  return true;
}
