// The views. The whole mesh, a namespace and a workload are the same drawing, of fewer edges and with fewer boxes folded.
const [panel, search, onlyChanges, onlyPlaintext] = ["panel", "search", "changes", "plaintext"].map((id) => document.getElementById(id));

// Past these, a view folds workloads into their namespaces, and a list is cut short.
const maxBoxes = 24;
const maxLines = 40;
const maxListed = 200;

function html(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function linkTo(what, name) {
  return "#" + new URLSearchParams({ [what]: name });
}

function link(parent, text, href) {
  html(parent, "a", text).href = href;
}

function kindOf(flow) {
  return [flow.change === "kept" && "kept", flow.plaintext && "plaintext", flow.change !== "kept" && flow.change].filter(Boolean).join(" ");
}

function some(names, most) {
  return names.length > most ? `${names.slice(0, most).join(", ")} and ${names.length - most} more` : names.join(", ");
}

function labelsOf(group) {
  const { flow } = group[0];
  const flows = [...new Set(group.map((edge) => edge.flow))];
  const change = flow.change === "kept" ? "" : flow.change + ": ";
  const policies = [...new Set(flows.flatMap(policiesOf))];
  const what = new Set(flows.map(portsOf)).size === 1 && new Set(group.map((edge) => edge.to)).size === 1 ? portsOf(flow) : count(group.length, "flow");
  const partly = group.some((edge) => edge.flow.when || edge.target.pods || (edge.flow.from.except && !edge.as)) ? ", conditional" : "";
  const decider = policies.length > 1 ? policies.length + " policies" : (policies[0] ?? (flow.change === "closed" ? flow.reason : "no policy"));
  return [change + what + partly, decider];
}

// tally sums up the flows into a namespace.
function tally(members, shown) {
  const reached = (test) => new Set(shown.filter((edge) => members.includes(edge.to) && test(edge.flow)).map((edge) => edge.to)).size;
  return [
    { n: reached((flow) => flow.plaintext && flow.change !== "closed"), text: "reached in plaintext", kind: "plaintext" },
    { n: reached((flow) => flow.change === "opened"), text: "with flows opened", kind: "opened" },
    { n: reached((flow) => flow.change === "closed"), text: "with flows closed", kind: "closed" },
  ].filter(({ n }) => n > 0).map(({ n, text, kind }) => ({ text: `${n} ${text}`, kind }));
}

// sketch gives each node a box, or that of its namespace if folded says so.
function sketch(always, shown, folded, chosen) {
  const boxes = new Map();
  const boxOf = (node) => {
    const key = node.namespace && folded(node) ? node.namespace : node;
    if (!boxes.has(key)) {
      const members = namespaces.get(key) ?? [];
      boxes.set(key, key === node ? {
        name: node.name, title: node.title, captions: node.caption ? [{ text: node.caption }] : [], cluster: node.kind !== "crowd" && node.namespace,
        kind: node.kind + (node === chosen ? " chosen" : ""), link: linkTo("node", node.name),
      } : {
        name: "ns/" + key, title: key, kind: "namespace", link: linkTo("namespace", key),
        captions: [{ text: count(members.filter((member) => !member.service).length, "workload") }, ...tally(members, shown)],
      });
    }
    return boxes.get(key);
  };
  always.forEach(boxOf);
  const groups = new Map();
  for (const edge of shown) {
    const [from, to] = [boxOf(edge.from), boxOf(edge.to)];
    const key = JSON.stringify([from.name, to.name, kindOf(edge.flow)]);
    if (from === to) continue;
    if (!groups.has(key)) groups.set(key, { from, to, kind: kindOf(edge.flow), group: [] });
    groups.get(key).group.push(edge);
  }
  const lines = [...groups.values()].map((line) => ({
    ...line, labels: labelsOf(line.group), tip: line.group.slice(0, 12).map((edge) => `${spell(edge.name)} → ${edge.to.name}, ${portsOf(edge.flow)}: ${edge.flow.reason}`).join("\n"),
  }));
  for (const node of [...boxes.keys()].filter((key) => key.backends)) {
    for (const backend of node.backends.map(nodeNamed).filter((backend) => !folded(backend))) {
      lines.push({ from: boxOf(node), to: boxOf(backend), kind: "serves", labels: [], tip: `${node.name} leads to ${backend.name}` });
    }
  }
  return { boxes: [...boxes.values()], lines };
}

// show draws with as little folded as will fit. Each of foldings folds more than the one before.
function show(always, shown, chosen, ...foldings) {
  let drawing;
  for (const folded of [() => false, ...foldings]) {
    drawing = sketch(always, shown, folded, chosen);
    if (drawing.boxes.length <= maxBoxes && drawing.lines.length <= maxLines) break;
  }
  // The lines of a folded namespace are many flows. If there are many such lines, their labels would only crowd them.
  if (drawing.lines.length > maxLines / 3) {
    for (const line of drawing.lines.filter((line) => line.to.kind === "namespace" && !chosen)) line.labels = [];
  }
  draw(drawing.boxes, drawing.lines);
}

function listFlows(heading, shown, ends) {
  html(panel, "h3", `${heading} (${shown.length})`);
  const list = html(panel, "ul");
  const order = (edge) => ["closed", "opened", "kept"].indexOf(edge.flow.change);
  for (const edge of shown.toSorted((a, b) => order(a) - order(b)).slice(0, maxListed)) {
    const { flow } = edge;
    const item = html(list, "li", "", kindOf(flow));
    if (flow.change !== "kept") html(item, "b", flow.change + " ");
    if (ends !== "to") link(item, spell(edge.name), linkTo("node", edge.from.name));
    if (ends === "both") item.append(" → ");
    if (ends !== "from") link(item, edge.to.name, linkTo("node", edge.to.name));
    const facts = html(item, "p", [portsOf(flow), edge.target.pods && "of " + some(edge.target.pods, 3), flow.via && "through " + flow.via].filter(Boolean).join(" ") + ", ");
    html(facts, flow.plaintext ? "b" : "span", flow.plaintext ? "plaintext" : "mTLS");
    if (flow.from.except && edge.from.kind === "crowd") html(item, "p", "except " + some(flow.from.except.map(spell), 8));
    if (flow.cases && (flow.unless || flow.cases.length > 1)) {
      html(item, "p", (flow.unless ? "unless" : "if") + " one of these is true:");
      for (const one of flow.cases) html(item, "p", "- " + one);
    } else if (flow.when) html(item, "p", "if " + flow.when);
    html(item, "p", flow.reason);
  }
  if (shown.length > maxListed) html(panel, "p", `and ${shown.length - maxListed} more: choose a workload, or search`);
}

function listLinks(heading, items) {
  html(panel, "h3", `${heading} (${items.length})`);
  const list = html(panel, "ul");
  for (const { text, href, notes = [] } of items.slice(0, maxListed)) {
    const item = html(list, "li", "", notes.at(-1)?.kind);
    link(item, text, href);
    if (notes.length) html(item, "p", notes.map((note) => note.text).join(", "));
  }
}

function wholeView(shown, filtered) {
  show(filtered ? [] : graph.nodes, shown, null, () => true);
  html(panel, "h2", `${count(graph.nodes.filter((node) => !node.service).length, "workload")} in ${count(namespaces.size, "namespace")}`);
  if (graph.nodes.length > maxBoxes) {
    listLinks("Namespaces", [...namespaces].map(([name, members]) => ({
      text: name, href: linkTo("namespace", name), notes: [{ text: count(members.filter((member) => !member.service).length, "workload") }, ...tally(members, shown)],
    })));
  }
  listFlows("Flows", shown, "both");
}

function namespaceView(name, shown, filtered) {
  const members = namespaces.get(name);
  const inward = shown.filter((edge) => edge.to.namespace === name);
  const outward = shown.filter((edge) => edge.from.namespace === name && edge.to.namespace !== name);
  show(filtered ? [] : members, [...inward, ...outward], null, (node) => node.namespace !== name);
  html(panel, "h2", "Namespace " + name);
  listFlows("Flows into it", inward, "both");
  listFlows("Flows out of it, by name", outward, "both");
}

function nodeView(node, shown) {
  const [inward, outward] = [shown.filter((edge) => edge.to === node), callsOf(node, shown)];
  // What is open to a whole crowd is folded first: it says least about this node.
  const named = new Set([node, ...inward.map((edge) => edge.from), ...outward.filter((edge) => edge.as === node).map((edge) => edge.to)]);
  show([node], [...inward, ...outward], node, (other) => !named.has(other), (other) => other !== node);
  html(panel, "h2", spell(node.name));
  if (node.kind !== "crowd") html(panel, "p", node.identity ?? node.caption);
  if (node.kind !== "crowd") listFlows("May be reached by", inward, "from");
  if (node.kind !== "service") listFlows("May reach", outward.toSorted((a, b) => (b.as === node) - (a.as === node)), "to");
}

function searchView(words, shown) {
  const has = (text) => text.toLowerCase().includes(words);
  const found = graph.nodes.filter((node) => has(node.name) || has(node.identity ?? "") || node.pods?.some(has));
  const names = new Set(found.flatMap((node) => [node.name, "ns/" + node.namespace]));
  for (const box of scene.querySelectorAll(".node")) box.classList.toggle("found", names.has(box.dataset.name));
  panel.replaceChildren();
  listLinks("Workloads and services", found.map((node) => ({ text: node.name, href: linkTo("node", node.name) })));
  listFlows("Flows decided by such a policy", shown.filter((edge) => policiesOf(edge.flow).some(has)), "both");
}

function render() {
  const place = new URLSearchParams(location.hash.slice(1));
  const node = nodes.get(place.get("node"));
  const namespace = node?.namespace ?? (namespaces.has(place.get("namespace")) ? place.get("namespace") : undefined);
  const shown = edges.filter(({ flow }) => (!onlyChanges.checked || flow.change !== "kept") && (!onlyPlaintext.checked || flow.plaintext));
  const trail = document.getElementById("trail");
  trail.replaceChildren();
  link(trail, "The whole mesh", "#");
  if (namespace) link(trail, namespace, linkTo("namespace", namespace));
  if (node) link(trail, node.title, linkTo("node", node.name));

  panel.replaceChildren();
  panel.scrollTop = 0;
  if (node) nodeView(node, shown);
  else if (namespace) namespaceView(namespace, shown, shown.length < edges.length);
  else wholeView(shown, shown.length < edges.length);
  if (search.value.trim()) searchView(search.value.trim().toLowerCase(), shown);
}

for (const element of document.querySelectorAll("#changes-option, #legend .opened, #legend .closed")) element.hidden = !graph.difference;
onlyChanges.checked = graph.difference && graph.nodes.length > maxBoxes;
for (const input of [search, onlyChanges, onlyPlaintext]) input.addEventListener("input", render);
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
