// The table: a row for each caller and a column for each destination. It has no lines to cross, so it can show many.

const minCell = 16;
const maxHeading = 170;
const collator = new Intl.Collator("en", { numeric: true });

// drawCell has a stripe for each line between two boxes.
function drawCell(lines, { x, y, width, height }) {
  const cell = svg(scene, "a", { class: "cell", href: lines[0].to.link });
  svg(cell, "title", {}, lines.map(tipOf).join("\n"));
  // Unused permissions get a stripe even if traffic between the same boxes is drawn over them.
  const covered = lines.flatMap((line) => (line.kind.endsWith("unused") ? [] : line.edges.filter(isIdle)));
  const stripes = covered.length ? [...lines, { kind: "kept unused", edges: covered }] : lines;
  const stacked = width >= 100 && height >= 3 + 17 * stripes.length;
  const size = stacked ? { width: width - 4, height: (height - 4) / stripes.length } : { width: (width - 4) / stripes.length, height: height - 4 };
  stripes.toSorted((a, b) => a.kind.localeCompare(b.kind)).forEach((line, i) => {
    const group = svg(cell, "g", { class: line.kind });
    const at = { x: x + 2 + (stacked ? 0 : i * size.width), y: y + 2 + (stacked ? i * size.height : 0) };
    svg(group, "rect", { ...at, ...size });
    const [n, word] = [line.edges.length, line.kind.split(" ").at(-1)];
    const words = line.calls ? callsText(line.kind.split(" ")[0], line.calls) : word === "kept" ? count(n, "flow") : `${amount(n)} ${word}`;
    const text = [words, amount(line.calls || n)].find((text) => widthOf(text, smallFont) + 4 <= size.width);
    if (text && size.height >= 16) svg(group, "text", { x: at.x + size.width / 2, y: at.y + size.height / 2 + 4 }, text);
  });
}

// drawTable reports whether the columns fit. The rows may need scrolling.
function drawTable({ boxes, allLines }, home) {
  const lines = allLines.filter((line) => line.kind !== "serves");
  const [callers, called] = [groupBy(lines, (line) => line.from), new Set(lines.map((line) => line.to))];
  const rank = (box) => (box.kind === "crowd" ? 0 : box.namespace ? 1 : 2);
  const ordered = boxes.toSorted((a, b) => rank(a) - rank(b) || collator.compare(a.title, b.title));
  const rows = ordered.filter((box) => callers.has(box));
  const columns = ordered.filter((box) => called.has(box) || !callers.has(box));
  const space = room();
  const [width, height] = [space.width / minScale - 24, space.height / minScale - 24];
  if (lines.length === 0 || columns.length * minCell > width - maxHeading || rows.length * minCell > 1.5 * height) return false;

  const nameOf = (box) => {
    if (!box.namespace) return box.kind === "namespace" && home && box.name ? "ns/" + box.title : box.title;
    const isService = box.name?.startsWith("svc/") || (box.kind === "service" && box.name.includes("/"));
    return (isService ? box.name.split("/")[0] + "/" : "") + box.title + (box.namespace === home ? "" : "." + box.namespace);
  };
  const widest = (list) => Math.min(maxHeading, Math.max(...list.map((box) => widthOf(nameOf(box), smallFont))));
  const left = 12 + widest(rows) + 8;
  const roomy = (space.width - 24 - left) / columns.length; // At full size, if that leaves room for numbers.
  const cellWidth = Math.max(minCell, Math.min(190, roomy >= 100 ? roomy : (width - left) / columns.length));
  const upright = widest(columns) + 8 <= cellWidth;
  const top = 36 + (upright ? lineHeight : widest(columns)) + 6;
  const cellHeight = Math.max(minCell, Math.min(observed ? 76 : 44, cellWidth, (height - top) / rows.length));
  const [right, bottom] = [left + columns.length * cellWidth, top + rows.length * cellHeight];

  startDrawing("table", "Point at a cell to read it. Click a name to look closer.");
  svg(scene, "text", { class: "heading", x: 12, y: 22 }, "Callers are in rows, and destinations in columns.");
  const heading = (box, attributes) => {
    const link = svg(scene, "a", { class: "axis", href: box.link, "data-name": box.name });
    svg(link, "title", {}, [box.name, ...box.captions.map(captionText)].join("\n"));
    svg(link, "text", attributes, clip(nameOf(box), smallFont, maxHeading));
  };
  const lefts = new Map(columns.map((box, i) => [box, left + i * cellWidth]));
  for (const [box, x] of lefts) {
    const middle = x + cellWidth / 2;
    heading(box, upright ? { x: middle, y: top - 8, "text-anchor": "middle" } : { transform: `translate(${middle + 4} ${top - 6}) rotate(-90)` });
    svg(scene, "path", { class: "rule", d: `M${x} ${top}V${bottom}` });
  }
  svg(scene, "path", { class: "rule", d: `M${left} ${bottom}H${right}V${top}` });
  rows.forEach((box, i) => {
    const y = top + i * cellHeight;
    heading(box, { x: left - 8, y: y + cellHeight / 2 + 4, "text-anchor": "end" });
    svg(scene, "path", { class: "rule", d: `M${left} ${y}H${right}` });
    for (const [to, between] of groupBy(callers.get(box), (line) => line.to)) {
      drawCell(between, { x: lefts.get(to), y, width: cellWidth, height: cellHeight });
    }
  });
  fit({ width: right + 12, height: bottom + 12 });
  return true;
}
