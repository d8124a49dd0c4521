// Sketching: edges become boxes and lines with their words, but with no places yet.
// A box is {name, title, captions, kind, namespace, link}, and each of its captions is a list of {text, kind}.
// A line is {from, to, kind, edges, labels, calls}.

function deciderOf(flows) {
  const policies = [...new Set(flows.flatMap(policiesOf))];
  if (policies.length > 1) return policies.length + " policies";
  return policies[0] ?? (flows[0].change === "closed" ? flows[0].reason : "no policy");
}

function permissionLabels(group) {
  const { flow } = group[0];
  const flows = [...new Set(group.map((edge) => edge.flow))];
  const single = new Set(flows.map(portsOf)).size === 1 && new Set(group.map((edge) => edge.to)).size === 1;
  const what = !single ? count(group.length, "flow") : flow.entrance ? flow.entrance.hostname : portsOf(flow);
  const partly = group.some((edge) => edge.flow.when || edge.target.pods || (edge.flow.from.except && !edge.as));
  const idle = group.filter(isIdle).length;
  let mark = flow.change === "kept" ? "" : flow.change + (group.some(isCutOff) ? ", in use: " : ": ");
  if (idle === group.length) mark = "unused: ";
  const rest = idle > 0 && idle < group.length ? `, ${idle} unused` : partly ? ", conditional" : "";
  return [mark + what + rest, deciderOf(flows)];
}

function trafficLabels(group, total) {
  const [calls, permitted] = [group.filter((edge) => edge.calls), group.filter((edge) => edge.flow)];
  const errors = sum(calls, (edge) => edge.calls.serverErrors ?? 0);
  const idle = permitted.filter(isIdle).length;
  const first = [callsText(calls[0].calls.verdict, total), errors && `${amount(errors)} got 5xx`, idle && count(idle, "unused flow")]
    .filter(Boolean).join(", ");
  if (permitted.length) return [first, deciderOf(permitted.map((edge) => edge.flow))];
  const ports = [...new Set(calls.flatMap((edge) => edge.calls.ports ?? []))];
  return ports.length ? [first, (ports.length > 1 ? "ports " : "port ") + some(ports, 2)] : [first];
}

// linesBetween has a line for each kind of edge. Real traffic is drawn over the permissions that stay.
function linesBetween(from, to, between) {
  const over = between.find((edge) => edge.calls?.verdict === "allowed");
  return [...groupBy(between, (edge) => (over && edge.flow?.change === "kept" ? over : edge).kind)].map(([kind, group]) => {
    const calls = sum(group, (edge) => edge.calls?.count ?? 0);
    return {
      from, to, calls, edges: group, kind: group.every(isIdle) ? kind + " unused" : kind,
      labels: group.some((edge) => edge.calls) ? trafficLabels(group, calls) : permissionLabels(group),
    };
  });
}

function tipOf(line) {
  const describe = ({ name, to, flow, calls }) => `${spell(name)} → ${spell(to.name)}, ` +
    (flow ? `${portsOf(flow)}: ${flow.reason}` : [callsText(calls.verdict, calls.count), calls.reason].filter(Boolean).join(": "));
  return [line.labels.join(", "), ...line.edges.slice(0, 12).map(describe)].join("\n");
}

// tally sums up the edges into some nodes, the most urgent first.
function tally(inward) {
  const reached = (test) => new Set(inward.filter((edge) => edge.flow && test(edge)).map((edge) => edge.to)).size;
  const calls = (verdict) => {
    const n = sum(inward, (edge) => (edge.calls?.verdict === verdict ? edge.calls.count : 0));
    return { n, text: callsText(verdict, n), kind: verdict };
  };
  const counted = (n, words, kind, short = words) => ({ n, text: `${n} ${words}`, short, kind });
  const idle = inward.filter(isIdle).length;
  return [
    counted(reached(isCutOff), "with traffic cut off", "closed", "traffic cut off"),
    calls("refused"), calls("failed"), calls("allowed"), { n: idle, text: idle + " unused", kind: "unused" },
    counted(reached((edge) => edge.flow.change === "closed"), "with flows closed", "closed", "flows closed"),
    counted(reached((edge) => edge.flow.change === "opened"), "with flows opened", "opened", "flows opened"),
    counted(reached((edge) => edge.plaintext && edge.flow.change !== "closed"), "open to plaintext", "plaintext"),
  ].filter(({ n }) => n > 0);
}

function nodeBox(node) {
  const [, namespace, account] = node.name.match(/\/ns\/([^/]+)\/sa\/([^/]+)$/) ?? [];
  return {
    name: node.name, title: account ? `sa/${account}.${namespace}` : node.title, kind: node.kind, link: linkTo("node", node.name), node,
    namespace: node.kind === "crowd" ? undefined : node.namespace, captions: node.caption ? [[{ text: node.caption }]] : [],
  };
}

function namespaceBox(name, notes = []) {
  const size = { text: count(namespaces.get(name).filter(isWorkload).length, "workload") };
  return {
    name: "ns/" + name, title: name, kind: "namespace", link: linkTo("namespace", name),
    captions: [size, ...notes].map((note) => [note]),
  };
}

// The ways to fold. Each returns the node itself, the name of its namespace, or elsewhere.
const elsewhere = Symbol();
const unfolded = (node) => node;
const byNamespace = (node) => (namespaces.has(node.namespace) ? node.namespace : node);

// sketch has the nodes in always, and the ends of the edges in shown. With tallied, namespaces sum up their edges.
function sketch(always, shown, fold, tallied) {
  const boxes = new Map();
  const inward = groupBy(shown, (edge) => fold(edge.to));
  const boxOf = (node) => {
    const key = fold(node);
    if (boxes.has(key)) return boxes.get(key);
    let box = { name: "", title: "other namespaces", kind: "namespace", link: "#", captions: [] };
    if (key === node) box = nodeBox(node);
    else if (key !== elsewhere) box = namespaceBox(key, tallied ? tally(inward.get(key) ?? []) : []);
    boxes.set(key, Object.assign(box, { inward: inward.get(key) ?? [] }));
    return box;
  };
  always.forEach(boxOf);
  const lines = [...groupBy(shown, (edge) => boxOf(edge.from))].flatMap(([from, outward]) =>
    [...groupBy(outward, (edge) => boxOf(edge.to))].flatMap(([to, between]) => linesBetween(from, to, between)));
  for (const node of [...boxes.keys()].filter((key) => key.backends)) {
    for (const backend of node.backends.map(nodeNamed).filter((backend) => fold(backend) === backend)) {
      lines.push({ from: boxOf(node), to: boxOf(backend), kind: "serves", labels: [], edges: [] });
    }
  }
  // Lines within a box have a place only in a table.
  return { boxes: [...boxes.values()], lines: lines.filter((line) => line.from !== line.to), allLines: lines };
}
