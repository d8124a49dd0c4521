// Tiles: any number of boxes in rows, each with the sum of its edges. Only the box that is pointed at has lines.

const maxPointedLines = 60;

// towards is where the straight way to another box leaves a box.
function towards(box, other) {
  const [dx, dy] = [other.x - box.x, other.y - box.y];
  const part = Math.min(box.width / 2 / Math.abs(dx), box.height / 2 / Math.abs(dy));
  return `${box.x + dx * part} ${box.y + dy * part}`;
}

function drawTiles({ boxes, lines }) {
  const [gap, width] = [8, room().width / minScale - 24];
  for (const box of boxes) {
    const notes = tally(box.inward).map((note) => (box.node ? { ...note, text: note.short ?? note.text } : note));
    box.captions = notes.length ? [notes] : box.captions.slice(0, 1);
    if (box.kind === "service") box.title = box.name.slice(0, box.name.indexOf("/") + 1) + box.title;
    box.urgency = box.inward.reduce((most, edge) => Math.max(most, isIdle(edge) ? 3 : urgency(edge)), 0);
    measure(box, 240);
  }
  const columns = Math.floor(width / (gap + boxes.reduce((most, box) => Math.max(most, box.width), 120)));
  const [across, down] = [width / columns, 26 + lineHeight + gap];
  startDrawing("tiles", "Point at a box to see its lines. Click it to look closer.");
  svg(scene, "text", { class: "heading", x: 12, y: 22 }, `${boxes.length} boxes, each with what comes into it. Those that most need a look are first.`);
  const touching = new Map();
  for (const line of lines) for (const box of [line.from, line.to]) append(touching, box, line);
  urgentFirst(boxes, (box) => box.urgency).forEach((box, i) => {
    drawBox(Object.assign(box, {
      x: 12 + ((i % columns) + 0.5) * across, y: 32 + (Math.floor(i / columns) + 0.5) * down, width: across - gap, height: down - gap,
    }));
    whilePointing(box, (on) => {
      const near = touching.get(box) ?? [];
      for (const old of scene.querySelectorAll(".edge")) old.remove();
      for (const line of on ? near.slice(0, maxPointedLines) : []) {
        drawLine(line, `M${towards(line.from, line.to)}L${towards(line.to, line.from)}`);
      }
      highlight(box, near, on);
    });
  });
  fit({ width: width + 24, height: 44 + Math.ceil(boxes.length / columns) * down });
}
