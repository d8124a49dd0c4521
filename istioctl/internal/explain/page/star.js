// The star: one node, with its callers on the left and its destinations on the right. Each line has a row to itself.

const rowHeight = 48;

// neighbours groups one side's edges by the box at their far end, the most urgent first. What is open only to a crowd
// is folded into namespaces, if there are not rows enough.
function neighbours(side, far, rows) {
  const byNode = groupBy(side, (edge) => edge[far]);
  const crowded = (node) => byNode.size > rows && byNode.get(node).every((edge) => urgency(edge) === 0);
  const keys = new Map([...byNode.keys()].map((node) => [node, crowded(node) ? byNamespace(node) : node]));
  const found = [...groupBy(side, (edge) => keys.get(edge[far]))].map(([key, between]) => {
    const box = key.name ? nodeBox(key) : namespaceBox(key);
    if (box.namespace) box.captions = [[{ text: key.caption + " in " + key.namespace }]];
    if (!key.name) box.captions = [[{ text: `${new Set(between.map((edge) => edge[far])).size} in this namespace` }]];
    return { box, between };
  });
  return urgentFirst(found, ({ between }) => between.reduce((most, edge) => Math.max(most, urgency(edge)), 0));
}

// column fills the rows of one side. Those that do not fit share a box, which links to the next page of them.
function column(centre, side, far, place) {
  const rows = Math.floor((room().height / minScale - 24) / rowHeight);
  const linesOf = (box, between) => (far === "from" ? linesBetween(box, centre, between) : linesBetween(centre, box, between));
  const all = neighbours(side, far, rows);
  const asked = Number(place.get(far));
  const start = Number.isInteger(asked) && asked > 0 && asked < all.length ? asked : 0;
  const taken = [];
  for (let used = 0, i = start; i < all.length; i++) {
    const lines = linesOf(all[i].box, all[i].between);
    const spare = start === 0 && i === all.length - 1 ? 0 : 3;
    if (taken.length && (used += lines.length) + taken[0].lines.length + spare > rows) break;
    taken.push({ box: all[i].box, lines });
  }
  const rest = [...all.slice(0, start), ...all.slice(start + taken.length)];
  if (rest.length === 0) return taken;
  const next = new URLSearchParams(place);
  next.set(far, (start + taken.length) % all.length);
  const between = rest.flatMap((other) => other.between);
  const box = {
    name: "", title: `${new Set(between.map((edge) => edge[far])).size} more`, kind: "more", link: "#" + next,
    captions: [[{ text: "click for the next ones" }]],
  };
  return [...taken, { box, lines: linesOf(box, between) }];
}

function drawStar(node, inward, outward, place) {
  const centre = measure({ ...nodeBox(node), kind: node.kind + " chosen" }, 200);
  const sides = [column(centre, inward, "from", place), column(centre, outward, "to", place)];
  if (node.backends) {
    const backends = node.backends.map((name) => nodeBox(nodeNamed(name)));
    sides[1].push(...backends.map((box) => ({ box, lines: [{ from: centre, to: box, kind: "serves", labels: [], edges: [] }] })));
  }
  const [bend, width] = [60, room().width / minScale - 24];
  const reach = (width - centre.width) / Math.max(1, sides.filter((side) => side.length).length) - bend;
  const height = rowHeight * Math.max(1, ...sides.map((side) => sum(side, ({ lines }) => lines.length)));
  const spans = sides.map((side) => {
    const lines = side.flatMap((item) => item.lines);
    const box = Math.max(0, ...side.map((item) => measure(item.box, Math.min(300, reach * 0.48)).width));
    const needed = Math.max(40, ...lines.map((line) => labelOf(line, 2, Infinity).width));
    const label = Math.min(reach - box - 28, needed);
    return { box, label, rows: lines.length, whole: side.length ? box + label + 28 + bend : 0 };
  });
  const busiest = Math.max(...spans.map((span) => span.rows));
  Object.assign(centre, { x: 12 + spans[0].whole + centre.width / 2, y: 12 + height / 2 });
  const frame = { ...centre, height: Math.max(centre.height, busiest * 12) };

  startDrawing("star", "Callers are on the left. Click a box to go there.");
  sides.forEach((side, s) => {
    const { box: boxWidth, label, rows } = spans[s];
    const at = (distance) => centre.x + (s ? 1 : -1) * (centre.width / 2 + distance);
    let row = 0;
    for (const { box, lines } of side) {
      for (const line of lines) {
        const offset = row++ - (rows - 1) / 2;
        const [y, near] = [centre.y + offset * rowHeight, centre.y + offset * 12];
        line.y = y;
        const path = s
          ? `M${at(0)} ${near}C${at(bend / 2)} ${near} ${at(bend / 2)} ${y} ${at(bend)} ${y}H${at(bend + label + 28)}`
          : `M${at(bend + label + 28)} ${y}H${at(bend)}C${at(bend / 2)} ${y} ${at(bend / 2)} ${near} ${at(8)} ${near}H${at(0)}`;
        drawLine(line, path);
        drawLabel(line, { ...labelOf(line, 2, label - 4), x: at(bend + 14 + label / 2), y });
      }
      Object.assign(box, { x: at(bend + label + 28 + boxWidth / 2), y: (lines[0].y + lines.at(-1).y) / 2, width: boxWidth });
      drawBox(box);
      stretch(box, box.height + rowHeight * (lines.length - 1));
      whilePointing(box, (on) => highlight(box, lines, on));
    }
  });
  drawBox(centre);
  stretch(centre, frame.height);
  fit({ width: 24 + spans[0].whole + centre.width + spans[1].whole, height: height + 24 });
}

// stretch makes a box tall enough for all its lines. Its words stay in the middle.
function stretch(box, height) {
  const rect = box.element.querySelector("rect");
  rect.setAttribute("y", box.y - height / 2);
  rect.setAttribute("height", height);
}
