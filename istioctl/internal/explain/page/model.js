// What the page knows. Names reach the document only as text nodes and attribute values, never as markup.
const graph = JSON.parse(document.getElementById("graph").textContent);

const crowdWords = new Map([
  ["everyone", "everyone"], ["mesh", "everyone in the mesh"], ["outside", "everyone outside the mesh"], ["addresses", "other addresses"],
  ["internet", "the internet"],
]);

// nodes has the workloads and services by name and by pod, and gains a crowd for each name that stands for many callers.
const nodes = new Map();
const namespaces = new Map();
for (const node of graph.nodes) {
  const bare = node.name.endsWith("." + node.namespace) ? node.name.slice(0, -node.namespace.length - 1) : node.name;
  const slash = bare.indexOf("/");
  node.title = bare.slice(slash + 1);
  node.kind = node.service ? "service" : node.enrolled ? "workload" : "outside";
  node.caption = slash < 0 ? "ServiceEntry" : bare.slice(0, slash) + { service: node.exposed ? ", behind a gateway" : ", behind a waypoint", workload: "", outside: ", outside the mesh" }[node.kind];
  for (const name of [node.name, ...(node.pods ?? [])]) nodes.set(name, node);
  if (!namespaces.has(node.namespace)) namespaces.set(node.namespace, []);
  namespaces.get(node.namespace).push(node);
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

function count(n, noun) {
  return `${n} ${noun}${n === 1 ? "" : "s"}`;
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

// An edge is a flow from one of its sources.
const edges = graph.targets.flatMap((target) =>
  target.flows.flatMap((flow) => flow.from.names.map((name) => ({ name, from: nodeNamed(name), to: nodeNamed(target.name), target, flow }))));

// standsFor reports whether a name takes in a workload: all of it, or with partly set at least some of its pods.
function standsFor(name, node, partly) {
  if (node.kind === "service" || node.kind === "crowd") return name === node.name;
  return [node.name, "everyone", "ns/" + node.namespace, node.enrolled ? "mesh" : "outside"].includes(name) || (partly && nodes.get(name) === node);
}

// callsOf lists where a node may connect, in its own name or as one of a crowd.
function callsOf(node, among) {
  return among
    .filter((edge) => edge.to !== node && standsFor(edge.name, node, true) && !(edge.flow.from.except ?? []).some((name) => standsFor(name, node, false)))
    .map((edge) => ({ ...edge, from: node, as: edge.from }));
}
