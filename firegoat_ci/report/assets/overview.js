// The run: its verdict, its lanes, and a grid of checks by rollouts for each.

const MEASURES = ["Time", "Cost", "Errors", "Interruptions"];

function overview(run) {
  return el("div.stack",
    el("div.hero", sign(run.verdict),
      el("div", el("h1", run.headline), el("p.muted", run.totals.join(" · ")))),
    run.warnings.map((text) => el("p.notice.insufficient", text)),
    run.notes.map((text) => el("p.notice", sentence(text))),
    run.lanes.length && laneTable(run.lanes),
    run.reach.length && el("ul.bare.stack.tight", run.reach.map(reach)),
    run.lanes.map(laneCard),
    list("Recommendations", run.recommendations),
    list("Skipped", run.skipped),
    figures(run.facts, ".slight"));
}

function reach(item) {
  const state = !item.reached ? "insufficient" : item.target ? "pass" : "ungated";
  return el("li.signed", sign(state), el("span", el("code", item.name),
    item.target && [" → ", el("code", item.target)], el("span.muted", ` ${item.text}`)));
}

function list(title, pairs) {
  const line = ([text, aside]) => el("li.row.apart", el("span", sentence(text)), el("span.muted", aside));
  return pairs.length && el("section.card.stack.tight", el("h2", title), el("ul.bare.divided", pairs.map(line)));
}

function change(item) {
  if (!item) return null;
  const noise = item.tone === "noise";
  const title = `${noise ? "Within noise of" : "More than noise, against"} the baseline`;
  return el(`small.toned.${item.tone}`, { title }, noise ? item.text : el("b", item.text));
}

function range(lane) {
  if (!lane.bounds) return null;
  const at = (rate) => `${rate * 100}%`;
  const [low, high] = lane.bounds;
  return svg("svg", { class: `range ${lane.verdict}`, "aria-hidden": true },
    svg("rect", { class: "track", y: 7, width: "100%", height: 2 }),
    svg("rect", { class: "band", x: at(low), y: 3, width: at(high - low), height: 10, rx: 5 }),
    lane.threshold && svg("line", { class: "gate", x1: at(lane.threshold), x2: at(lane.threshold), y2: 16 }),
    svg("circle", { class: "estimate", cx: at(lane.rate), cy: 8, r: 4.5 }));
}

function laneTable(lanes) {
  const row = (lane, index) => el("tr",
    el("th", { scope: "row" }, el("div.signed", sign(lane.verdict), el("div",
      el("a.quiet", { href: `#lane-${index}` }, lane.title), lane.caveats && el("small", lane.caveats)))),
    el("td.number", el("b", lane.passes), change(lane.change)),
    el("td", range(lane)),
    el("td.nowrap.muted", lane.interval),
    el("td.nowrap", lane.gate),
    lane.metrics.map(([value, moved]) => el("td.number", value, change(moved))));
  return el("div.card.flush.scroll", { tabindex: 0, role: "region", "aria-label": "Lanes" }, el("table",
    el("thead", el("tr", el("th", "Lane"), el("th.number", "Passed"),
      el("th", { colspan: 2 }, "Pass rate and 95% interval"), el("th", "Gate"),
      MEASURES.map((name) => el("th.number", name)))),
    el("tbody", lanes.map(row))));
}

function laneCard(lane, index) {
  return el("section.card.lane.stack", { id: `lane-${index}` },
    el("div",
      el("div.row.apart",
        el("div.row", el("h2", lane.title), el(`span.pill.${lane.verdict}`, SIGNS[lane.verdict][1])),
        el("span.muted.mono", `${lane.id} · ${lane.agent}`)),
      lane.verdict === "insufficient" && el("p", sentence(lane.reason)),
      lane.baseline && el("p.muted", lane.baseline)),
    lane.causes.map(cause),
    lane.rollouts.length && grid(lane),
    el("details", el("summary.muted", "The task"), el("p.lines", lane.task)));
}

function cause(item) {
  const href = address(item.rollout, item.turn ? `turn/${item.turn}` : "");
  const who = `${item.size} ${item.size === 1 ? "rollout" : "rollouts"} ${item.graded ? "failed" : "ungraded"}`;
  return el(`div.cause.stack.tight.${item.graded ? "fail" : "ungraded"}`,
    el("p", el("b", `${who}: `), sentence(item.text), " ",
      el("a.nowrap", { href }, item.turn ? `See turn ${item.turn} →` : "See the trace →")),
    item.quote && el("pre.quote", item.quote));
}

function grid(lane) {
  // Only the first row takes the keyboard's focus: the cells below lead to the same rollouts.
  const row = (name, label, resultOf, tabindex) => el("tr", el("th", { scope: "row" }, label),
    lane.rollouts.map((rollout) => {
      const result = resultOf(rollout);
      if (!result) return el("td");
      const title = `${name} ${rollout.label}: ${SIGNS[result][1]}`;
      const attributes = { href: address(rollout.id), title, "aria-label": title, tabindex };
      return el("td", el(`a.cell.${result}`, attributes, SIGNS[result][0]));
    }));
  return el("div.scroll", el("table.grid",
    el("thead", el("tr", el("th", "Rollout"), lane.rollouts.map((rollout) => el("th", rollout.label)))),
    el("tbody", row("Rollout", "Outcome", (rollout) => rollout.result, null),
      lane.checks.map(([slug, required]) => row(`${slug} in rollout`,
        [slug, !required && el("span.muted.small", " advice")],
        (rollout) => Object.hasOwn(rollout.checks, slug) && rollout.checks[slug], -1)))));
}
