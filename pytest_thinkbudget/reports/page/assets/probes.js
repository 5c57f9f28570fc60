// Draws a thought's probes along it. A probe's place is in tokens, so it needs none of the text.

function placed(node, at, length) {
  node.style.left = `${(100 * at) / length}%`;
  return node;
}

// A label runs towards the middle, so that it stays on the track.
function flag(className, text, at, length) {
  const side = 2 * at > length ? "late" : "early";
  return placed(element("span", { className: `flag ${className} ${side}` }, text), at, length);
}

function probeTable(probes) {
  const line = (tag, cells) => element("tr", {}, ...cells.map((text) => element(tag, {}, text)));
  const cells = (probe) => [number(probe.at), probe.answer, probe.chance, probe.verdict];
  return element(
    "table",
    { className: "probe-list" },
    element("thead", {}, line("th", ["thinking tokens", "answer", "mean probability", "verdict"])),
    element("tbody", {}, ...probes.map((probe) => line("td", cells(probe)))),
  );
}

function probesPart(task, reply) {
  if (!task.probed[reply.sample] || budgets[reply.column] === 0) return null;
  const [column, packed, stop] = task.probed[reply.sample];
  const title = `Probes along the thought at budget ${budgetName(column)}`;
  if (!packed.length) return titled(title, quiet("The thought ended before its first probe."));
  const probes = packed.map(([at, right, chance, answer]) => ({
    at,
    right,
    chance: chance?.toFixed(4) ?? "unknown",
    answer: texts[answer] ?? "no answer",
    verdict: right ? "right" : "not right",
  }));
  const whole = task.cells[column].find((each) => each.sample === reply.sample);
  const length = Math.max(whole.thinkTokens ?? whole.tokens, 1);
  const marks = probes.map((probe) => {
    const outcome = probe.right ? "solved" : "unsolved";
    const title = `At ${number(probe.at)}: ${probe.answer} (${probe.verdict}, probability ${probe.chance})`;
    const mark = element("b", { className: `probe ${outcome}`, title }, OUTCOMES[outcome].sign);
    return placed(mark, probe.at, length);
  });
  const first = probes.find((probe) => probe.right);
  const [policy, stopAt] = stop ?? [];
  const stopsEarly = Number.isInteger(stopAt);
  const track = element(
    "div",
    { className: "track" },
    first && flag("first-right", `first right at ${number(first.at)}`, first.at, length),
    stopsEarly && flag("stop", `${policy} stops at ${number(stopAt)}`, stopAt, length),
    ...marks,
  );
  const caption = [
    `The line is ${number(length)} ${whole.thinkTokens === null ? "tokens" : "thinking tokens"} long.`,
    !first && "No probe was right.",
    policy && (stopsEarly ? "The stop is replayed." : `Replayed, ${policy} stops at no probe.`),
  ];
  return titled(
    title,
    track,
    quiet(caption.filter(Boolean).join(" ")),
    folded("Each probe's answer", probeTable(probes)),
  );
}
