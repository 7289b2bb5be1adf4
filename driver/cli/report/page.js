// @ts-check
/** @typedef {{name: string, place: string, text: string, fired: number, built: number, ms: number}} Rule */
/** @typedef {{place: string, text: string, verdict: string, passed: boolean, notes: string[], costs: [string, number][]}} Loop */
/** @typedef {{name: string, stages: [string, number[]][], loops: Loop[]}} Func */
/** @typedef {["same" | "added" | "removed", number]} Change */

/** @type {(id: string) => HTMLSelectElement} */
const $ = id => /** @type {HTMLSelectElement} */ (document.getElementById(id));
/** @type {{input: string, rules: Rule[], lines: [string, number | null][], functions: Func[]}} */
const data = JSON.parse($("data").textContent ?? "");
/** Unchanged lines that stay visible on each side of a change. */
const CONTEXT = 4;

/** Strings become text nodes, never markup.
 * @type {(tag: string, properties: object, ...children: (Node | string)[]) => HTMLElement} */
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** @type {(parent: HTMLElement, children: Node[]) => void} */
function fill(parent, children) {
  parent.replaceChildren();
  children.forEach(child => parent.append(child));
}

/** Values keep their numbers, so most lines are unique: the longest run of lines in the same order is the common part.
 * @type {(from: number[], to: number[]) => Change[]} */
function diff(from, to) {
  /** @type {Map<number, number[]>} */
  const places = new Map(from.map(line => [line, []]));
  for (let at = from.length - 1; at >= 0; at--) places.get(from[at])?.push(at);
  /** @typedef {{old: number, at: number, before?: Pair}} Pair */
  /** @type {Pair[]} */
  const ends = [];
  to.forEach((line, at) => {
    const old = places.get(line)?.pop();
    if (old === undefined) return;
    let [low, high] = [0, ends.length];
    while (low < high) ends[(low + high) >> 1].old < old ? (low = ((low + high) >> 1) + 1) : (high = (low + high) >> 1);
    ends[low] = { old, at, before: ends[low - 1] };
  });
  /** @type {Change[]} */
  const changes = [];
  let [old, at] = [from.length - 1, to.length - 1];
  for (let pair = ends.at(-1); ; pair = pair.before) {
    while (at > (pair?.at ?? -1)) changes.push(["added", to[at--]]);
    while (old > (pair?.old ?? -1)) changes.push(["removed", from[old--]]);
    if (!pair) return changes.reverse();
    changes.push(["same", to[at--]]);
    old--;
  }
}

/** @type {(index: number) => HTMLElement} */
function ruleLink(index) {
  const rule = data.rules[index];
  const onclick = () => {
    [rule.name, rule.place, rule.text].forEach((text, at) => ($("rule").children[at].textContent = text));
    $("rule").hidden = false;
  };
  return make("a", { href: "#rule", onclick }, rule.name);
}

/** @type {(change: Change) => HTMLElement} */
function row([kind, line]) {
  const [text, rule] = data.lines[line];
  const sign = { same: "  ", added: "+ ", removed: "- " }[kind];
  return make("div", { className: kind }, make("span", {}, sign + text), rule === null ? "" : ruleLink(rule));
}

const chosen = () => data.functions[Number($("functions").value)];

function showDiff() {
  const [from, to] = ["from", "to"].map(id => chosen().stages[$(id).selectedIndex][1]);
  const changes = diff(from, to);
  const rows = [];
  for (let start = 0, end = 0; start < changes.length; start = end) {
    while (changes[end]?.[0] === "same") end++;
    const hidden = from === to ? [] : changes.slice(start + CONTEXT, Math.max(end - CONTEXT, 0));
    if (hidden.length > CONTEXT) {
      const button = make("button", {}, `${hidden.length} unchanged lines`);
      button.onclick = () => (hidden.forEach(change => button.before(row(change))), button.remove());
      rows.push(...changes.slice(start, start + CONTEXT).map(row), button);
      start = end - CONTEXT;
    }
    changes.slice(start, ++end).forEach(change => rows.push(row(change)));
  }
  fill($("diff"), rows);
}

/** @type {(loop: Loop) => HTMLElement} */
function loopCard(loop) {
  /** @type {(heading: string, cells: string[]) => HTMLElement} */
  const line = (heading, cells) => make("tr", {}, make("th", {}, heading), ...cells.map(cell => make("td", {}, cell)));
  const costs = [line("Width", loop.costs.map(it => it[0])), line("Cost of one iteration", loop.costs.map(it => it[1].toFixed(1)))];
  return make("div", { className: loop.passed ? "loop passed" : "loop missed" },
    make("p", {}, make("code", {}, `${loop.place}  ${loop.text}`)),
    make("p", {}, make("b", {}, loop.verdict)),
    ...loop.notes.map(note => make("p", {}, note)),
    loop.costs.length ? make("table", {}, ...costs) : "");
}

function showFunction() {
  const { name, stages, loops } = chosen();
  $("name").textContent = "@" + name;
  fill($("loops"), loops.map(loopCard));
  for (const id of ["from", "to"]) fill($(id), stages.map(([stage], at) => new Option(`${at}. ${stage}`)));
  $("to").selectedIndex = stages.length - 1;
  showDiff();
}

function listFunctions() {
  const options = data.functions.map((it, at) => new Option(it.stages.length > 1 ? `${it.name} *` : it.name, String(at)));
  fill($("functions"), options.filter(option => option.text.includes($("filter").value)));
  const first = [...$("functions").options].find(option => option.text.endsWith(" *")) ?? $("functions").options[0];
  if (first) (first.selected = true), showFunction();
}

document.title = `lanefold: ${data.input}`;
$("input").textContent = data.input;
$("filter").oninput = listFunctions;
$("functions").title = "A star marks a function that was changed";
$("functions").onchange = showFunction;
$("from").onchange = $("to").onchange = showDiff;
fill($("rules"), [...data.rules.entries()].sort((a, b) => b[1].fired - a[1].fired).map(([at, rule]) =>
  make("tr", {}, ...[ruleLink(at), `${rule.fired}`, `${rule.built}`, rule.ms.toFixed(2)].map(cell => make("td", {}, cell)))));
listFunctions();
