// The panel: the lists beside the drawing, which have each edge in full.
const panel = document.getElementById("panel");

// A list grows by this many items at a time.
const maxListed = 100;

function html(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function link(parent, text, href) {
  html(parent, "a", text).href = href;
}

function when(time) {
  return new Date(time).toISOString().slice(0, 19).replace("T", " ") + " UTC";
}

// list calls fill(element, item) for the items that are shown.
function list(heading, items, fill, step = maxListed) {
  html(panel, "h3", `${heading} (${items.length})`);
  const [element, more] = [html(panel, "ul"), html(panel, "button")];
  const grow = () => {
    for (const item of items.slice(element.children.length, element.children.length + step)) fill(html(element, "li"), item);
    const left = items.length - element.children.length;
    Object.assign(more, { hidden: left === 0, textContent: `Show more (${left} left)` });
    step = maxListed;
  };
  more.addEventListener("click", grow);
  grow();
}

function describeCalls(item, calls) {
  const ports = calls.ports && (calls.ports.length > 1 ? "to ports " : "to port ") + calls.ports.join(", ");
  const facts = html(item, "p", [count(calls.count, "call"), ports, calls.via && "through " + calls.via].filter(Boolean).join(" "));
  if (calls.plaintext) facts.append(", ", html(facts, "b", "plaintext", "plaintext"));
  if (calls.serverErrors) facts.append(`, ${amount(calls.serverErrors)} answered with 5xx`);
  if (calls.last) html(item, "p", "last at " + when(calls.last));
  if (calls.reason) html(item, "p", calls.reason);
  if (calls.addresses) html(item, "p", "such as " + calls.addresses.join(", "));
  for (const request of calls.requests ?? []) html(item, "p", request);
}

function describePermission(item, edge) {
  const { flow } = edge;
  const way = [portsOf(flow), edge.target.pods && "of " + some(edge.target.pods, 3), flow.via && "through " + flow.via];
  const facts = html(item, "p", way.filter(Boolean).join(" ") + ", ");
  html(facts, flow.plaintext ? "b" : "span", flow.plaintext ? "plaintext" : "mTLS", flow.plaintext ? "plaintext" : "");
  if (flow.from.except && edge.from.kind === "crowd") html(item, "p", "except " + some(flow.from.except.map(spell), 8));
  if (flow.cases && (flow.unless || flow.cases.length > 1)) {
    html(item, "p", (flow.unless ? "unless" : "if") + " one of these is true:");
    for (const one of flow.cases) html(item, "p", "- " + one);
  } else if (flow.when) html(item, "p", "if " + flow.when);
  html(item, "p", flow.reason);
  if (edge.uses.length) {
    const users = edge.uses.map((use) => `${spell(use.caller)} (${amount(use.count)})`);
    html(item, "p", "used by " + some(users, 8));
  } else if (observed && !edge.unused && flow.change !== "opened" && (edge.as ?? edge.from) === edge.from) {
    html(item, "p", "may be in use: the records do not tell");
  }
}

// listEdges names both ends of each edge, or only the one that ends says.
function listEdges(heading, shown, ends) {
  list(heading, urgentFirst(shown), (item, edge) => {
    item.className = edge.kind + (isIdle(edge) ? " unused" : "");
    const marks = [edge.calls?.verdict ?? edge.flow.change, edge.unused && "unused", isCutOff(edge) && "in use"]
      .filter((mark) => mark && mark !== "kept" && mark !== "allowed");
    if (marks.length) html(item, "b", marks.join(", ") + " ");
    if (ends !== "to") link(item, spell(edge.name), linkTo("node", edge.from.name));
    if (ends === "both") item.append(" → ");
    if (ends !== "from") link(item, spell(edge.to.name), linkTo("node", edge.to.name));
    if (edge.calls) describeCalls(item, edge.calls);
    else describePermission(item, edge);
  }, observed ? 10 : maxListed);
}

// listBoth lists the real calls, if there are any, and then the permissions.
function listBoth(callsHeading, flowsHeading, shown, ends) {
  const calls = shown.filter((edge) => edge.calls);
  if (calls.length) listEdges(callsHeading, calls, ends);
  if (calls.length < shown.length || calls.length === 0) listEdges(flowsHeading, shown.filter((edge) => edge.flow), ends);
}

function listLinks(heading, items, step) {
  list(heading, items, (item, { text, href, notes = [] }) => {
    item.className = notes.find((note) => note.kind)?.kind ?? "";
    link(item, text, href);
    if (notes.length) html(item, "p", captionText(notes));
  }, step);
}

// listUnusedRules has those that decide some of the edges, each with a link to where it does.
function listUnusedRules(shown) {
  const nameOf = (rule) => `${rule.namespace}/${rule.name}` + (rule.rule === undefined ? "" : ` rules[${rule.rule}]`);
  const places = new Map(shown.flatMap((edge) => (edge.unused ? (edge.flow.decidedBy ?? []) : []).map((rule) => [nameOf(rule), edge.to])));
  const names = (observed?.unusedRules ?? []).map(nameOf).filter((name) => places.has(name));
  if (names.length === 0) return;
  listLinks("Rules that no call used", names.map((text) => ({ text, href: linkTo("node", places.get(text).name) })), 8);
}

function listGaps() {
  if (observed?.gaps) list("Not seen, so “unused” may be wrong", observed.gaps, (item, gap) => html(item, "p", gap), 3);
}
