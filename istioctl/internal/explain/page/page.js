// The views: the whole mesh, a namespace and a node. Each picks the first drawing that can be read.
const [search, onlyChanges, onlyPlaintext, only] = ["search", "changes", "plaintext", "only"].map((id) => document.getElementById(id));

const filters = {
  "": () => true,
  traffic: (edge) => edge.calls,
  errors: (edge) => edge.calls && (edge.calls.verdict !== "allowed" || edge.calls.serverErrors),
  unused: (edge) => edge.unused,
};

// show draws with as little folded as will fit. Each of folds folds more than the one before.
function show(always, shown, home, folds) {
  const drawings = [];
  for (const fold of folds) {
    const drawing = sketch(always, shown, fold, !home);
    if (drawing.boxes.length === 0) return startDrawing("", "Nothing to show.");
    if (drawing.boxes.length === drawings.at(-1)?.boxes.length) continue;
    if (drawNetwork(drawing, home)) return;
    drawings.push(drawing);
  }
  // A namespace's neighbours are shown as namespaces, and so is the whole of a large mesh.
  const folded = drawings.slice(Math.min(1, drawings.length - 1));
  if (!folded.some((drawing) => drawTable(drawing, home))) drawTiles(folded[0]);
}

function wholeView(shown, filtered) {
  const home = namespaces.size === 1 ? [...namespaces.keys()][0] : undefined;
  show(filtered ? [] : graph.nodes, shown, home, home ? [unfolded] : [unfolded, byNamespace]);
  const spread = new Set(graph.nodes.map((node) => node.namespace)).size;
  html(panel, "h2", `${count(graph.nodes.filter(isWorkload).length, "workload")} in ${count(spread, "namespace")}`);
  if (observed?.first && observed.last) html(panel, "p", `Traffic from ${when(observed.first)} to ${when(observed.last)}`);
  listGaps();
  listUnusedRules(shown);
  if (graph.nodes.length > maxBoxes) {
    const inward = groupBy(shown, (edge) => edge.to.namespace);
    listLinks("Namespaces", [...namespaces.keys()].map((name) => ({
      text: name, href: linkTo("namespace", name), notes: namespaceBox(name, tally(inward.get(name) ?? [])).captions.flat(),
    })), observed ? 10 : maxListed);
  }
  listBoth("Traffic", "Flows", shown, "both");
}

function namespaceView(name, shown, filtered) {
  const inward = shown.filter((edge) => edge.to.namespace === name);
  const outward = shown.filter((edge) => edge.from.namespace === name && edge.to.namespace !== name);
  const outside = (fold) => (node) => (node.namespace === name ? node : fold(node));
  const together = (node) => (namespaces.has(node.namespace) ? elsewhere : node);
  show(filtered ? [] : namespaces.get(name), [...inward, ...outward], name, [unfolded, outside(byNamespace), outside(together)]);
  html(panel, "h2", "Namespace " + name);
  listUnusedRules(inward);
  listBoth("Traffic into it", "Flows into it", inward, "both");
  listBoth("Traffic out of it", "Flows out of it, by name", outward, "both");
}

function nodeView(node, shown, place) {
  const [inward, outward] = [shown.filter((edge) => edge.to === node), edgesFrom(node, shown)];
  drawStar(node, inward, outward, place);
  html(panel, "h2", spell(node.name));
  if (node.kind !== "crowd") html(panel, "p", node.identity ?? node.caption);
  listUnusedRules(inward);
  if (node.kind !== "crowd" || inward.length) listBoth("Called by", "May be reached by", inward, "from");
  if (node.kind !== "service") listBoth("Calls", "May reach", outward, "to");
}

function searchView(words, shown) {
  const has = (text) => text.toLowerCase().includes(words);
  const found = [...graph.nodes, ...others].filter((node) => has(node.name) || has(node.identity ?? "") || node.pods?.some(has));
  const names = new Set(found.flatMap((node) => [node.name, "ns/" + node.namespace]));
  for (const box of scene.querySelectorAll("[data-name]")) box.classList.toggle("found", names.has(box.dataset.name));
  panel.replaceChildren();
  listLinks("Workloads and services", found.map((node) => ({ text: node.name, href: linkTo("node", node.name) })));
  listEdges("Flows decided by such a policy", shown.filter((edge) => edge.flow && policiesOf(edge.flow).some(has)), "both");
}

function render() {
  const place = new URLSearchParams(location.hash.slice(1));
  const node = nodes.get(place.get("node"));
  const namespace = [node?.namespace, place.get("namespace")].find((name) => namespaces.has(name));
  const shown = edges.filter((edge) => filters[only.value](edge) && (!onlyPlaintext.checked || edge.plaintext) &&
    (!onlyChanges.checked || (edge.flow && edge.flow.change !== "kept")));
  const trail = document.getElementById("trail");
  trail.replaceChildren();
  link(trail, "The whole mesh", "#");
  if (namespace) link(trail, namespace, linkTo("namespace", namespace));
  if (node) link(trail, node.title, linkTo("node", node.name));

  panel.replaceChildren();
  panel.scrollTop = 0;
  if (node) nodeView(node, shown, place);
  else if (namespace) namespaceView(namespace, shown, shown.length < edges.length);
  else wholeView(shown, shown.length < edges.length);
  if (search.value.trim()) searchView(search.value.trim().toLowerCase(), shown);
}

for (const element of document.querySelectorAll("#changes-option, #legend .opened, #legend .closed")) element.hidden = !graph.difference;
for (const element of document.querySelectorAll(".observed")) element.hidden = !observed;
const gaps = observed?.gaps ?? [];
Object.assign(document.getElementById("notice"), {
  hidden: gaps.length === 0, title: gaps.join("\n"),
  textContent: `“Unused” may be wrong, since the traffic has ${count(gaps.length, "gap")}: ${gaps.join("; ")}`,
});
onlyChanges.checked = graph.difference && graph.nodes.length > maxBoxes;
only.addEventListener("input", () => {
  if (only.value) onlyChanges.checked = false; // Traffic is no change, so the two together would show nothing.
});
for (const input of [search, onlyChanges, onlyPlaintext, only]) input.addEventListener("input", render);
search.addEventListener("keydown", (event) => event.key === "Enter" && panel.querySelector("a")?.click());
// A link to where one is already changes no hash, and has to end the search all the same.
document.addEventListener("click", (event) => {
  if (event.target.closest("a") && search.value) {
    search.value = "";
    render();
  }
});
addEventListener("hashchange", render);
addEventListener("resize", render);
render();
