// Drawing: boxes and lines that have their places become SVG, and the camera moves over them.
const canvas = document.getElementById("canvas");
const scene = document.getElementById("scene");

// The smallest font has 12 pixels, so at this scale it still has 10.
const minScale = 0.85;
const lineHeight = 15;
const [titleFont, smallFont, boldFont] = ["600 14px", "12px", "600 12px"];

function svg(parent, tag, attributes = {}, text = "") {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

for (const kind of ["kept", "plaintext", "opened", "closed", "serves", "allowed", "refused", "failed", "unused"]) {
  const marker = svg(document.getElementById("markers"), "marker", {
    id: "to-" + kind, class: kind, viewBox: "0 0 10 10", refX: 9, refY: 5, markerWidth: 11, markerHeight: 11,
    markerUnits: "userSpaceOnUse", orient: "auto",
  });
  // A call that does not get through ends at a bar.
  svg(marker, "path", { d: kind === "refused" || kind === "failed" ? "M5 0H9V10H5z" : "M0 0L10 5L0 10z" });
}

const ruler = document.createElement("canvas").getContext("2d");

function widthOf(text, font) {
  if (ruler.last !== font) Object.assign(ruler, { font: font + " system-ui, sans-serif", last: font });
  return ruler.measureText(text).width;
}

// clip takes the middle out of a text that is too wide, since names often differ only at their ends.
function clip(text, font, width) {
  const letters = [...text];
  let clipped = text;
  for (let n = letters.length, needed; n > 0 && (needed = widthOf(clipped, font)) > width + 0.5;) {
    n = Math.min(n - 1, Math.floor((n * width) / needed));
    const tail = Math.floor(n / 3);
    clipped = letters.slice(0, n - tail).join("") + "…" + letters.slice(letters.length - tail).join("");
  }
  return clipped;
}

// room is the size to lay out for. A small window gets the same drawing as a laptop, and shows a part of it.
function room() {
  const { width, height } = canvas.getBoundingClientRect();
  return { width: Math.max(width, 1000), height: Math.max(height, 680) };
}

const captionText = (caption) => caption.map((note) => note.text).join(", ");

// measure gives a box the size that its words need, up to some width.
function measure(box, most) {
  const needed = Math.max(widthOf(box.title, titleFont), ...box.captions.map((caption) => widthOf(captionText(caption), smallFont)));
  return Object.assign(box, { width: Math.min(most, 18 + needed), height: 26 + lineHeight * box.captions.length });
}

function corner({ x, y, width, height }) {
  return { x: x - width / 2, y: y - height / 2, width, height };
}

function drawBox(box) {
  const [top, width] = [corner(box).y, box.width - 16];
  box.element = svg(scene, "a", { class: "node " + box.kind, href: box.link, "data-name": box.name });
  svg(box.element, "title", {}, [box.name, ...box.captions.map(captionText)].join("\n"));
  svg(box.element, "rect", { ...corner(box), rx: box.kind.startsWith("crowd") ? 13 : 6 });
  svg(box.element, "text", { x: box.x, y: top + 18 }, clip(box.title, titleFont, width));
  box.captions.forEach((caption, i) => {
    const text = svg(box.element, "text", { x: box.x, y: top + 34 + lineHeight * i });
    const fitting = caption.filter((_, n) => n === 0 || widthOf(captionText(caption.slice(0, n + 1)), smallFont) <= width);
    fitting.forEach((note, n) => {
      if (n > 0) text.append(", ");
      svg(text, "tspan", note.kind ? { class: note.kind } : {}, clip(note.text, smallFont, width));
    });
  });
}

function drawLine(line, path) {
  const thickness = line.calls ? Math.min(4.5, 2 + Math.log10(line.calls) / 2) : /opened|closed/.test(line.kind) ? 2.2 : 1.3;
  line.element = svg(scene, "g", { class: "edge " + line.kind });
  svg(line.element, "title", {}, line.kind === "serves" ? `${line.from.name} leads to ${line.to.name}` : tipOf(line));
  svg(line.element, "path", { d: path, "stroke-width": thickness, "marker-end": `url(#to-${line.kind.split(" ").at(-1)})` });
}

// labelOf sets the first few labels of a line in rows. With wrap, the first label may take several.
function labelOf(line, most, width, wrap) {
  const rows = line.labels.slice(0, most).flatMap((text, i) => {
    const font = i === 0 && line.kind !== "kept" ? boldFont : smallFont;
    const parts = [];
    const phrases = () => text.split(/(?<=[,:]) /).flatMap((phrase) => (widthOf(phrase, font) > wrap ? phrase.split(" ") : [phrase]));
    for (const word of wrap && i === 0 ? phrases() : [text]) {
      const joins = parts.length >= 3 || (parts.length && widthOf(parts.at(-1) + " " + word, font) <= wrap);
      parts.push(joins ? parts.pop() + " " + word : word);
    }
    return parts.map((part) => ({ text: clip(part, font, width), font, first: i === 0 }));
  });
  return { rows, width: Math.max(0, ...rows.map((row) => widthOf(row.text, row.font) + 4)), height: lineHeight * rows.length };
}

function drawLabel(line, label) {
  if (label.rows.length) svg(line.element, "rect", { ...corner(label), rx: 4 });
  label.rows.forEach(({ text, first }, i) => {
    svg(line.element, "text", { x: label.x, y: corner(label).y + lineHeight * i + 11.5, class: first ? "first" : "" }, text);
  });
}

// whilePointing calls point(true) when the pointer or the focus comes to a box, and point(false) when it leaves.
function whilePointing(box, point) {
  for (const [event, on] of [["pointerenter", true], ["pointerleave", false], ["focus", true], ["blur", false]]) {
    box.element.addEventListener(event, () => point(on));
  }
}

function highlight(box, near, on) {
  scene.classList.toggle("pointing", on);
  for (const item of [box, ...near.flatMap((line) => [line, line.from, line.to])]) item.element?.classList.toggle("near", on);
}

function startDrawing(kind, hint) {
  scene.replaceChildren();
  scene.setAttribute("class", kind);
  document.getElementById("hint").textContent = hint;
}

// camera.overflow is how far a drawing that is taller than the canvas can scroll.
const camera = { x: 0, y: 0, scale: 1, overflow: 0 };

function aim(x, y, scale) {
  Object.assign(camera, { x, y, scale });
  scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
}

// fit shows it all, unless that would make it too small to read.
function fit(size) {
  const { width, height } = canvas.getBoundingClientRect();
  const scale = Math.max(minScale, Math.min(1.2, width / size.width, height / size.height));
  camera.overflow = Math.max(0, Math.floor(size.height * scale - height));
  if (camera.overflow) document.getElementById("hint").append(" Scroll for more.");
  aim(Math.max(0, width - size.width * scale) / 2, Math.max(0, height - size.height * scale) / 2, scale);
}

canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  if (camera.overflow && !event.ctrlKey) {
    const lowest = Math.min(0, canvas.getBoundingClientRect().height - scene.getBoundingClientRect().height - 32);
    aim(camera.x - event.deltaX, Math.max(lowest, Math.min(0, camera.y - event.deltaY)), camera.scale);
    return;
  }
  const { left, top } = canvas.getBoundingClientRect();
  const [x, y, factor] = [event.clientX - left, event.clientY - top, Math.exp(-event.deltaY / 500)];
  aim(x - (x - camera.x) * factor, y - (y - camera.y) * factor, camera.scale * factor);
}, { passive: false });

canvas.addEventListener("pointermove", (event) => {
  if (event.buttons === 1) aim(camera.x + event.movementX, camera.y + event.movementY, camera.scale);
});
