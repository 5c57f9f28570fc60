// Reads the data that grid.py wrote, and shows one reply in a dialog.

const { budgets, texts, tasks: packedTasks } = JSON.parse(byId("grid-data").textContent);

const OUTCOMES = {
  solved: { sign: "✓", words: "solved" },
  falsePass: { sign: "!", words: "passes only the visible test" },
  cutOff: { sign: "…", words: "cut off and unsolved" },
  unreadable: { sign: "?", words: "no answer could be read" },
  unsolved: { sign: "✗", words: "unsolved" },
};

function unpackReply(packed) {
  const [column, sample, solved, visible, finish, timedOut, unreadable] = packed;
  const [tokens, thinkTokens, asked, flags, calls, answer, failure, extracted] = packed.slice(7);
  const unsolved = visible ? "falsePass" : finish === "cut_off" ? "cutOff" : "unsolved";
  return {
    column, sample, solved, visible, finish, timedOut, tokens, thinkTokens, asked, flags,
    outcome: solved ? "solved" : unreadable ? "unreadable" : unsolved,
    answer: texts[answer],
    failure: texts[failure],
    extracted: texts[extracted],
    // Undefined where the texts were left out for size.
    calls: calls?.map(([prompt, thought, length, ending, answer]) => ({
      prompt: texts[prompt], thought: texts[thought], length, ending, answer: texts[answer],
    })),
  };
}

const tasks = packedTasks.map(([suite, id, tags, packed, probed]) => {
  const replies = packed.map(unpackReply);
  const cells = budgets.map((_, column) => replies.filter((reply) => reply.column === column));
  const prompt = replies.find((reply) => reply.calls?.length)?.calls[0].prompt ?? "";
  return { suite, id, tags, replies, cells, prompt, probed };
});

const budgetName = (column) => (budgets[column] === 0 ? "off" : String(budgets[column]));
const quiet = (text) => element("p", { className: "quiet" }, text);
const block = (className, ...parts) => element("pre", { className, tabIndex: 0 }, ...parts);
const titled = (title, ...parts) => element("section", {}, element("h4", {}, title), ...parts);
const folded = (title, part) => element("details", {}, element("summary", {}, title), part);

function facts(reply) {
  const thinking = reply.thinkTokens === null ? "" : `, ${number(reply.thinkTokens)} of them thinking`;
  return [
    `${number(reply.tokens)} tokens${thinking}`,
    reply.finish === "forced" && "thought closed at the budget",
    reply.finish === "cut_off" && "ended by a length limit",
    reply.visible === false && "fails the visible test",
    reply.timedOut && "its tests timed out",
    reply.asked > 1 && `the sum of ${reply.asked} prompts`,
    ...reply.flags,
  ].filter(Boolean).join(" · ");
}

// The places where other budgets cut this same thought, in order.
function otherCuts(task, reply, call) {
  return task.replies
    .filter((other) => other.sample === reply.sample && other !== reply)
    .flatMap((other) => (other.calls ?? []).map((each) => ({ ...each, column: other.column })))
    .filter((each) => each.prompt === call.prompt && each.thought === call.thought)
    .filter((each) => each.ending === "budget" && each.length > 0)
    .sort((a, b) => a.length - b.length);
}

function withCuts(thought, start, end, cuts) {
  const parts = [];
  for (const cut of cuts.filter((each) => start < each.length && each.length < end)) {
    const mark = element("span", { className: "other-cut" }, `cut at ${budgetName(cut.column)}`);
    parts.push(thought.slice(start, cut.length), mark);
    start = cut.length;
  }
  return [...parts, thought.slice(start, end)];
}

function thoughtParts(task, reply, call) {
  if (!call.length) {
    return [quiet(budgets[reply.column] === 0 ? "Thinking was off." : "No thought was recorded.")];
  }
  const cuts = otherCuts(task, reply, call);
  const ending = {
    budget: `Cut here, at the budget of ${budgetName(reply.column)} tokens`,
    limit: "Cut off here by a length limit",
    itself: "The thought ended by itself",
  }[call.ending];
  const mark = element("span", { className: call.ending === "itself" ? "end" : "cut" }, ending);
  const rest = withCuts(call.thought, call.length, call.thought.length, cuts);
  return [
    block("thought", ...withCuts(call.thought, 0, call.length, cuts), mark),
    call.length < call.thought.length &&
      folded("How it went on at larger budgets", block("rest", ...rest)),
  ];
}

function answerPart(answer) {
  if (answer === undefined) return quiet("The record holds no answer.");
  return answer ? block("answer", answer) : quiet("The model gave no answer.");
}

function textParts(task, reply) {
  if (!reply.calls) {
    return [quiet("These texts are left out to limit the page's size. The run's folder has them.")];
  }
  const verdict = [
    reply.failure && titled("What failed", block("failure", reply.failure)),
    reply.extracted && titled("Read from the answer", block("extracted", reply.extracted)),
  ];
  if (!reply.calls.length) {
    const missing = quiet("The prompt and the thought did not come with this record.");
    return [missing, ...verdict, titled("Answer", answerPart(reply.answer))];
  }
  const graded = reply.calls.findLast((call) => call.answer === reply.answer) ?? reply.calls.at(-1);
  const calls = reply.calls.flatMap((call, index) => [
    titled(
      reply.calls.length > 1 ? `Prompt ${index + 1} of ${reply.calls.length}` : "Prompt",
      block("prompt", call.prompt),
    ),
    element(
      "div",
      { className: "side-by-side" },
      titled("Thought", ...thoughtParts(task, reply, call)),
      element("div", {}, ...(call === graded ? verdict : []), titled("Answer", answerPart(call.answer))),
    ),
  ]);
  const surplus =
    reply.calls.length > reply.asked &&
    quiet(`The test asked ${reply.asked} of these prompts. The others were answered ahead of it.`);
  return [surplus, ...calls];
}

function showReply(task, reply) {
  const replies = task.cells[reply.column];
  const { sign, words } = OUTCOMES[reply.outcome];
  const samples = byId("reply-sample");
  samples.replaceChildren(
    ...replies.map((each) => {
      const text = `${each.sample}: ${OUTCOMES[each.outcome].words}`;
      return new Option(text, each.sample, false, each === reply);
    }),
  );
  samples.parentElement.hidden = task.replies.every((each) => each.sample === 0);
  const verdict = element("strong", { className: `sign ${reply.outcome}` }, `${sign} ${words}`);
  byId("reply-body").replaceChildren(
    element("p", {}, verdict, ` ${facts(reply)}`),
    ...[probesPart(task, reply), ...textParts(task, reply)].filter(Boolean),
  );
  for (const thought of document.querySelectorAll(".thought")) {
    thought.scrollTop = thought.scrollHeight; // to the cut
  }
}

function showBudgets(task, column) {
  const choices = task.cells.map((replies, each) => {
    const input = element("input", { type: "radio", name: "budget", value: budgetName(each) });
    input.autofocus = each === column;
    return replies.length && element("label", {}, input, ` ${budgetName(each)}`);
  });
  byId("reply-title").textContent = `${task.suite}, task ${task.id}`;
  byId("reply-budgets").replaceChildren(...choices.filter(Boolean));
}

// A cell that is not all solved is opened to see why.
function openReply(task, column) {
  const replies = task.cells[column];
  const failed = replies.filter((reply) => !reply.solved);
  const { sample } = failed.find((reply) => reply.outcome === "falsePass") ?? failed[0] ?? replies[0];
  go({ of: task.suite, task: task.id, budget: budgetName(column), sample });
}

const replyDialog = byId("reply");
let openTask;

follow((asked) => {
  const task = tasks.find((each) => each.suite === asked.get("of") && each.id === asked.get("task"));
  const replies = task?.replies.filter((each) => budgetName(each.column) === asked.get("budget")) ?? [];
  const reply = replies.find((each) => String(each.sample) === asked.get("sample")) ?? replies[0];
  if (!reply) return replyDialog.close();
  if (task !== openTask || !replyDialog.open) showBudgets((openTask = task), reply.column);
  for (const input of replyDialog.querySelectorAll("input")) {
    input.checked = input.value === asked.get("budget");
  }
  if (!replyDialog.open) replyDialog.showModal();
  showReply(task, reply);
});

const closeReply = () => go({ of: "", task: "", budget: "", sample: "" }, { replaces: true });
replyDialog.addEventListener("change", ({ target }) => go({ [target.name]: target.value }, { replaces: true }));
replyDialog.addEventListener("cancel", closeReply);
byId("reply-close").addEventListener("click", closeReply);
