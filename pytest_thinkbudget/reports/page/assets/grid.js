// The task-by-budget grid. It draws one page of rows at a time, so that its size does not matter.

const PAGE_ROWS = 25;
const grid = byId("grid");

const solvedShare = (replies) => replies.filter((reply) => reply.solved).length / replies.length;
const shares = (task) => task.cells.filter((cell) => cell.length).map(solvedShare);
// Without a thinking-off record this is NaN, and every comparison with it is false.
const offShare = (task) => solvedShare(task.cells[budgets.indexOf(0)] ?? []);
const anyReply = (test) => (task) => task.replies.some(test);

const KINDS = {
  "every task": () => true,
  "budgets disagree": (task) => new Set(shares(task)).size > 1,
  "thinking helped": (task) => shares(task).some((share) => share > offShare(task)),
  "thinking hurt": (task) => shares(task).some((share) => share < offShare(task)),
  "never solved": (task) => !task.replies.some((reply) => reply.solved),
  "passes only the visible test": anyReply((reply) => reply.outcome === "falsePass"),
  "unreadable": anyReply((reply) => reply.outcome === "unreadable"),
  "cut off": anyReply((reply) => reply.finish === "cut_off"),
  "timed out": anyReply((reply) => reply.timedOut),
};

const hasPrompts = tasks.some((task) => task.prompt);
const hasSamples = tasks.some((task) => task.cells.some((cell) => cell.length > 1));
const tags = [...new Set(tasks.flatMap((task) => task.tags))].sort();
const filters = ["suite", "tag", "kind", "text"].map((name) => byId(`filter-${name}`));
let pageNumber, shownRows;

// The whole lines that all of a suite's prompts begin with say nothing about any one task.
const openings = new Map();
for (const { suite, prompt } of tasks.filter((task) => task.prompt)) {
  const lines = prompt.split("\n", 20).slice(0, -1);
  const shared = openings.get(suite)?.lines ?? lines;
  const differs = shared.findIndex((line, index) => line !== lines[index]);
  const count = differs < 0 ? shared.length : differs;
  openings.set(suite, { lines: shared.slice(0, count), count: openings.has(suite) ? count : 0 });
}

function gist(task) {
  const lines = task.prompt.split("\n", 40).slice(openings.get(task.suite)?.count);
  return lines.join(" ").slice(0, 200);
}

function cell(task, column) {
  const replies = task.cells[column];
  if (!replies.length) return element("td", { className: "quiet" }, "no record");
  const solved = replies.filter((reply) => reply.solved).length;
  const tokens = number(replies.reduce((sum, reply) => sum + reply.tokens, 0) / replies.length);
  const share = solved === replies.length ? "solved" : solved ? "mixed" : "unsolved";
  const fooled = replies.filter((reply) => reply.outcome === "falsePass").length;
  const outcome = !hasSamples ? replies[0].outcome : fooled ? "falsePass" : share;
  const counted = {
    sign: `${solved}/${replies.length}${fooled ? ` !${fooled}` : ""}`,
    words: `${solved} of ${replies.length} solved${fooled ? `, ${fooled} only the visible test` : ""}`,
  };
  const { sign, words } = hasSamples ? counted : OUTCOMES[outcome];
  const button = element(
    "button",
    { className: outcome, tabIndex: -1, onclick: () => openReply(task, column) },
    element("b", {}, sign),
    tokens,
  );
  button.ariaLabel = `${task.id}, budget ${budgetName(column)}: ${words}, ${tokens} tokens`;
  return element("td", {}, button);
}

function row(task) {
  return element(
    "tr",
    {},
    element("th", { scope: "row" }, element("span", { className: "quiet" }, task.suite), ` ${task.id}`),
    hasPrompts && element("td", { className: "gist" }, gist(task)),
    ...budgets.map((_, column) => cell(task, column)),
  );
}

function showRows(matching, asked) {
  pageNumber = Math.max(1, Math.min(asked || 1, Math.ceil(matching.length / PAGE_ROWS)));
  const first = (pageNumber - 1) * PAGE_ROWS;
  const shown = matching.slice(first, first + PAGE_ROWS);
  grid.tBodies[0].replaceChildren(...shown.map(row));
  grid.querySelector("button")?.setAttribute("tabindex", 0);
  const all = matching.length < tasks.length ? ` that match, out of ${number(tasks.length)}` : "";
  byId("grid-count").textContent = shown.length
    ? `Tasks ${number(first + 1)} to ${number(first + shown.length)} of ${number(matching.length)}${all}`
    : "No task matches.";
  byId("page-back").disabled = first === 0;
  byId("page-on").disabled = first + PAGE_ROWS >= matching.length;
}

function matchingTasks() {
  const [suite, tag, kind, text] = filters.map((filter) => filter.value);
  const plain = (each) => each.toLowerCase().replace(/\s+/g, " ");
  const words = plain(text.trim());
  const isInGroup = (task) => (!suite || task.suite === suite) && (!tag || task.tags.includes(tag));
  const hasWords = (task) => !words || plain(`${task.suite} ${task.id} ${task.prompt}`).includes(words);
  return tasks.filter((task) => isInGroup(task) && KINDS[kind](task) && hasWords(task));
}

// The grid is one stop for the Tab key, and the arrow keys move within it.
function moveFocus(event) {
  const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  const from = event.target.closest("td");
  if (!step || !from || event.altKey || event.metaKey) return;
  event.preventDefault();
  let [down, across] = [from.parentElement.rowIndex, from.cellIndex];
  let next;
  do {
    next = grid.rows[(down += step[0])]?.cells[(across += step[1])];
  } while (next && !next.querySelector("button"));
  next?.querySelector("button").focus();
}

grid.addEventListener("keydown", moveFocus);
grid.addEventListener("focusin", (event) => {
  for (const button of grid.querySelectorAll("button")) {
    button.tabIndex = button === event.target ? 0 : -1;
  }
});

const heading = (text, className = "") => element("th", { scope: "col", className }, text);
grid.tHead.append(
  element(
    "tr",
    {},
    heading("task"),
    hasPrompts && heading("prompt", "gist"),
    ...budgets.map((_, column) => heading(budgetName(column), "budget")),
  ),
);
const signs = Object.entries(OUTCOMES).flatMap(([outcome, { sign, words }]) => [
  element("b", { className: `sign ${outcome}` }, sign),
  ` ${words}. `,
]);
byId("grid-legend").append(
  ...(hasSamples
    ? ["A cell shows how many samples were solved, after ! how many pass only the visible test, and their mean tokens."]
    : [...signs, "The number is the reply's tokens."]),
);
for (const suite of new Set(tasks.map((task) => task.suite))) {
  byId("filter-suite").add(new Option(suite, suite));
}
for (const tag of tags) byId("filter-tag").add(new Option(tag, tag));
byId("filter-tag").parentElement.hidden = !tags.length;
byId("filter-kind").append(...Object.keys(KINDS).map((kind) => new Option(kind)));
for (const filter of filters) {
  const replaces = filter.type === "search";
  filter.addEventListener("input", () => go({ [filter.name]: filter.value, page: "" }, { replaces }));
}
byId("page-back").addEventListener("click", () => go({ page: pageNumber - 1 }));
byId("page-on").addEventListener("click", () => go({ page: pageNumber + 1 }));
follow((asked) => {
  for (const filter of filters) {
    filter.value = asked.get(filter.name) ?? "";
    if (filter.selectedIndex < 0) filter.selectedIndex = 0;
  }
  // Drawing the same rows again would lose the cell that has the focus.
  const rows = JSON.stringify([...filters.map((filter) => filter.value), asked.get("page")]);
  if (rows !== shownRows) showRows(matchingTasks(), parseInt(asked.get("page")));
  shownRows = rows;
});
