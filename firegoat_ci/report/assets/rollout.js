// One rollout: its checklist beside its trace, network log, diff and screenshots.

async function unpack(id) {
  const text = atob(document.getElementById(`data-${id}`).textContent);
  const bytes = Uint8Array.from(text, (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

function rolloutPage(lane, rollout, data) {
  const index = lane.rollouts.indexOf(rollout);
  const step = (other, label) => other && el("a", { href: address(other.id) }, label);
  const cite = (turns, check) => el("p", turns.map((turn) =>
    el("a.cite", { href: address(rollout.id, `turn/${turn}${check === undefined ? "" : `/${check}`}`) }, `Turn ${turn}`)));
  const notes = (title, items) => items.length && el("section.card.stack.tight", el("h2", title),
    el("ul.bare.divided", items.map(([head, text, turns]) =>
      el("li", head && el("b", sentence(head)), el("p", sentence(text)), cite(turns)))));
  const checkItem = (check, number) => el("li.signed", sign(check.result), el("div",
    el("b", check.slug), !check.required && el("span.muted.small", " advice"),
    el("p.muted.small", check.criterion), el("p.lines", sentence(check.reason)),
    check.reviewer && el("p.muted.small", `Decided by ${check.reviewer}`), cite(check.turns, number)));
  return el("div.stack",
    el("nav.row.apart", { "aria-label": "Rollouts" }, el("a", { href: "#" }, "← All lanes"),
      el("span.row", step(lane.rollouts[index - 1], "Previous"), step(lane.rollouts[index + 1], "Next"))),
    el("div.hero", sign(rollout.result), el("div",
      el("h1", { tabindex: -1 }, `${lane.title}, rollout ${rollout.label}`),
      el("p.muted", sentence(data.cause || "Every required check passed."), " ",
        data.retriedAs && el("a", { href: address(data.retriedAs) }, "See the retry →")))),
    data.warnings.map((text) => el("p.notice.insufficient", text)),
    figures(data.figures),
    el("div.split",
      el("div.stack",
        el("section.card.stack.tight", el("h2", "Checklist"),
          data.checks.length ? el("ul.bare.divided", data.checks.map(checkItem)) : el("p.muted", "Nothing was checked.")),
        notes("Recommendations", data.recommendations), notes("Friction", data.friction)),
      el("section.card.flush", { id: "evidence" })));
}

/** The text, with each place that holds `needle` marked. */
function marked(text, needle) {
  if (!needle?.trim()) return text;
  const pattern = needle.trim().replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replace(/\s+/g, "\\s+");
  return text.split(new RegExp(`(${pattern})`, "i")).map((part, index) => (index % 2 ? el("mark", part) : part));
}

function screenshot(data, path) {
  return data.images[path] && el("img", { src: `data:image/png;base64,${data.images[path]}`, alt: `Screenshot ${path}` });
}

function turnItem(turn, data, needle) {
  const call = (item) => el(`div.call${item.error ? ".fail" : ""}`,
    el("pre.input", el("b", marked(item.name, needle)), item.error && el("b.toned", " failed"),
      item.arguments.map(([name, value]) => item.arguments.length === 1
        ? ["  ", marked(value, needle)]
        : ["\n", el("span.muted", `${name}: `), marked(value, needle)])),
    item.output && el("pre", marked(item.output, needle)),
    item.images.map((path) => screenshot(data, path)));
  return el("article.turn.stack.tight", { id: `turn-${turn.number}`, tabindex: -1 },
    el("h3.muted.small", `Turn ${turn.number} · ${turn.who}`),
    turn.reasoning && el("p.lines.muted", el("i", marked(turn.reasoning, needle))),
    turn.text && el("p.lines", marked(turn.text, needle)),
    turn.calls.map(call));
}

function exchangeItem(item, needle) {
  const tone = item.error || item.status >= 400 ? "fail" : item.status ? "pass" : "noise";
  const facts = [item.phase !== "agent" && item.phase, item.route, item.time].filter(Boolean).join(" · ");
  const part = (title, text) => text && [el("h3.small", title), el("pre.quote", marked(text, needle))];
  return el("details.exchange",
    el("summary", el(`b.mono.toned.${tone}`, String(item.status ?? (item.error ? "✕" : "–"))),
      el("span.mono", marked(`${item.method ?? "CONNECT"} ${item.url}`, needle),
        item.error && el("div.toned.fail", marked(item.error, needle))),
      el("span.muted.small", facts)),
    part("Request", item.request), part("Response", item.response),
    !item.method && el("p.muted", "This connection was not read."));
}

function diffBlock(diff, needle) {
  const tone = (line) => /^diff /.test(line) ? ".file" : /^(@@|--- |\+\+\+ |index )/.test(line) ? ".noise"
    : { "+": ".pass", "-": ".fail" }[line[0]] ?? "";
  return el("pre.diff", diff.trimEnd().split("\n").map((line) => el(`span${tone(line)}`, marked(line || " ", needle))));
}

/** By tab: its label, what it calls its items, and how to draw them with a needle marked. */
function tabs(data) {
  const images = Object.keys(data.images);
  const unshown = data.exchanges - data.network.length;
  return {
    trace: ["Trace", "turns", (needle) => data.turns.map((turn) => turnItem(turn, data, needle))],
    network: [`Network (${data.exchanges})`, "exchanges", (needle) => [
      ...data.network.map((item) => exchangeItem(item, needle)),
      ...(unshown ? [el("p.empty.muted", `network.jsonl has ${unshown} more.`)] : [])]],
    diff: ["Diff", "files", (needle) => data.diff.split(/^(?=diff )/m).filter(Boolean).map((file) => diffBlock(file, needle))],
    ...(images.length && { screenshots: [`Screenshots (${images.length})`, null,
      () => images.map((path) => el("div.turn", el("div.call", screenshot(data, path))))] }),
  };
}

function showEvidence(id, data, chosen, quote) {
  const all = tabs(data);
  const tab = Object.hasOwn(all, chosen) ? chosen : "trace";
  const [, noun, draw] = all[tab];
  const body = el("div");
  const status = el("span.muted.small", { role: "status" });
  const search = el("input", { type: "search", placeholder: "Search", "aria-label": `Search the ${tab}` });
  const refresh = (needle, filtering) => {
    const items = draw(needle);
    const shown = filtering ? items.filter((item) => item.querySelector("mark")) : items;
    status.textContent = filtering ? `${shown.length} of ${items.length} ${noun}` : "";
    body.replaceChildren(shown.length ? el("div", shown) : el("p.empty.muted", filtering ? "No match." : `No ${noun}.`));
  };
  search.addEventListener("input", () => refresh(search.value, Boolean(search.value.trim())));
  refresh(quote, false);
  const links = Object.entries(all).map(([name, [label]]) =>
    el("a", { href: address(id, name), "aria-current": name === tab && "page" }, label));
  document.getElementById("evidence").replaceChildren(
    el("div.toolbar.row.apart", el("nav.row", { "aria-label": "Evidence" }, links), noun && el("span.row", status, search)),
    body);
}
