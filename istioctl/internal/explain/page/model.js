// What the page knows. Names reach the document only as text nodes and attribute values, never as markup.
const graph = JSON.parse(document.getElementById("graph").textContent);
const observed = graph.observed;

const crowdWords = new Map([
  ["everyone", "everyone"], ["mesh", "everyone in the mesh"], ["outside", "everyone outside the mesh"],
  ["addresses", "other addresses"], ["internet", "the internet"], ["called-addresses", "addresses outside the mesh"],
]);

// nodes has the workloads and services by name and by pod, and gains a crowd for each name of many callers.
const nodes = new Map();
const namespaces = new Map();

function addNode(node, kind, remark) {
  const bare = node.name.endsWith("." + node.namespace) ? node.name.slice(0, -node.namespace.length - 1) : node.name;
  const slash = bare.indexOf("/");
  Object.assign(node, { kind, title: bare.slice(slash + 1) });
  node.caption = slash >= 0 ? bare.slice(0, slash) + remark : kind === "other" ? "host" : "ServiceEntry";
  for (const name of [node.name, ...(node.pods ?? [])]) nodes.set(name, node);
  append(namespaces, node.namespace, node);
}

function append(lists, key, item) {
  if (!lists.has(key)) lists.set(key, []);
  lists.get(key).push(item);
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) append(groups, keyOf(item), item);
  return groups;
}

function sum(items, valueOf) {
  return items.reduce((total, item) => total + valueOf(item), 0);
}

for (const node of graph.nodes) {
  if (node.service) addNode(node, "service", node.exposed ? ", behind a gateway" : ", behind a waypoint");
  else if (node.enrolled) addNode(node, "workload", "");
  else addNode(node, "outside", ", outside the mesh");
}
const others = (observed?.others ?? []).filter((other) => other.namespace);
for (const other of others) addNode(other, "other", other.role ? ", " + other.role : ", only in traffic");

function isWorkload(node) {
  return node.kind === "workload" || node.kind === "outside";
}

function nodeNamed(name) {
  if (!nodes.has(name)) {
    const namespace = name.startsWith("ns/") ? name.slice(3) : undefined;
    nodes.set(name, { name, namespace, kind: "crowd", title: namespace ? "all of " + namespace : (crowdWords.get(name) ?? name) });
  }
  return nodes.get(name);
}

function spell(name) {
  const node = nodeNamed(name);
  return node.kind === "crowd" ? node.title : name;
}

const compact = new Intl.NumberFormat("en", { notation: "compact" });

function amount(n) {
  return n < 1000 ? String(n) : compact.format(n);
}

function count(n, noun) {
  return `${amount(n)} ${noun}${n === 1 ? "" : "s"}`;
}

function some(names, most) {
  return names.length > most ? `${names.slice(0, most).join(", ")} and ${names.length - most} more` : names.join(", ");
}

function linkTo(what, name) {
  return "#" + new URLSearchParams({ [what]: name });
}

function portsOf(flow) {
  const at = flow.entrance;
  if (at) return `${at.scheme}://${at.hostname}:${at.port} at gateway ${at.gateway}, to port ${flow.ports[0]}`;
  if (flow.allBut) return flow.ports.length ? "all ports except " + flow.ports.join(", ") : "all ports";
  return (flow.ports.length > 1 ? "ports " : "port ") + flow.ports.join(", ");
}

function policiesOf(flow) {
  return [...new Set((flow.decidedBy ?? []).map((rule) => rule.namespace + "/" + rule.name))];
}

function callsText(verdict, n) {
  return verdict === "allowed" ? count(n, "call") : `${amount(n)} ${verdict}`;
}

// An edge is a permission, which is a flow from one of its sources, or else it is some real calls. Its kind is a list
// of CSS classes, of which the last gives the colour.
const permissions = graph.targets.flatMap((target) => target.flows.flatMap((flow) => {
  const [unused, uses] = [new Set(flow.unused), groupBy(flow.usedBy ?? [], (use) => use.as)];
  const plain = flow.plaintext ? ["plaintext"] : [];
  return flow.from.names.map((name) => ({
    name, from: nodeNamed(name), to: nodeNamed(target.name), target, flow, plaintext: flow.plaintext,
    unused: unused.has(name), uses: uses.get(name) ?? [],
    kind: (flow.change === "kept" ? ["kept", ...plain] : [...plain, flow.change]).join(" "),
  }));
}));
const traffic = (observed?.calls ?? []).map((calls) => ({
  name: calls.from, from: nodeNamed(calls.from), to: nodeNamed(calls.to), calls, plaintext: calls.plaintext,
  kind: calls.verdict + (calls.plaintext && calls.verdict === "allowed" ? " plaintext" : ""),
}));
const edges = [...traffic, ...permissions];

function isIdle(edge) {
  return edge.unused && edge.flow.change === "kept";
}

// isCutOff reports whether a change closes a permission that is in use.
function isCutOff(edge) {
  return edge.flow?.change === "closed" && edge.uses.length > 0;
}

// urgency orders edges by how much they need a look, and then by their traffic.
function urgency(edge) {
  if (edge.calls) return (edge.calls.verdict === "allowed" ? 2 : 5) + 1 - 1 / (2 + edge.calls.count);
  if (edge.flow.change !== "kept") return isCutOff(edge) ? 6 : edge.flow.change === "closed" ? 4 : 3;
  if (edge.as && edge.as !== edge.from) return 0; // What is open to a whole crowd says least about one caller.
  return edge.unused ? 1.5 : 1;
}

function urgentFirst(items, urgencyOf = urgency) {
  return items.map((item) => [urgencyOf(item), item]).sort((a, b) => b[0] - a[0]).map(([, item]) => item);
}

// standsFor reports whether a name takes in a workload: all of it, or with partly set at least some of its pods.
function standsFor(name, node, partly) {
  if (!isWorkload(node)) return name === node.name;
  return [node.name, "everyone", "ns/" + node.namespace, node.enrolled ? "mesh" : "outside"].includes(name) || (partly && nodes.get(name) === node);
}

// edgesFrom lists a node's calls, and where it may connect in its own name or as one of a crowd.
function edgesFrom(node, among) {
  const excepts = (flow) => (flow.from.except ?? []).some((name) => standsFor(name, node, false));
  const own = (edge) => edge.uses.filter((use) => edge.from === node || use.caller === node.name);
  return among
    .filter((edge) => edge.to !== node && standsFor(edge.name, node, true) && !(edge.flow && excepts(edge.flow)))
    .map((edge) => (edge.calls ? edge : { ...edge, from: node, as: edge.from, uses: own(edge) }));
}
