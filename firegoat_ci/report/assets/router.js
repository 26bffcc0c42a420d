// Addresses: #rollout/ID, #rollout/ID/TAB and #rollout/ID/turn/NUMBER/CHECK. Any other shows the overview.

const run = JSON.parse(document.getElementById("run").textContent);
const overviewPane = document.getElementById("overview");
const rolloutPane = document.getElementById("rollout");
const parsed = new Promise((resolve) => document.addEventListener("DOMContentLoaded", resolve));
let opened = null;
let overviewScroll = 0;

async function route() {
  const hash = location.hash;
  const [page, name, tab, turn, check] = hash.slice(1).split("/");
  const isNamed = (rollout) => encodeURIComponent(rollout.id) === name;
  const lane = page === "rollout" && run.lanes.find((each) => each.rollouts.some(isNamed));
  if (!lane) return showOverview();
  const rollout = lane.rollouts.find(isNamed);
  const fresh = opened?.id !== rollout.id;
  if (fresh) {
    await parsed;
    const data = await unpack(rollout.id);
    if (hash !== location.hash) return;
    if (!opened) overviewScroll = scrollY;
    opened = { id: rollout.id, data };
    rolloutPane.replaceChildren(rolloutPage(lane, rollout, data));
    [overviewPane.hidden, rolloutPane.hidden] = [true, false];
    scrollTo(0, 0);
  }
  const citing = check ? [opened.data.checks[check]] : opened.data.checks.filter((each) => each.result === "fail");
  showEvidence(rollout.id, opened.data, tab, citing.map((each) => each?.quotes[turn]).find(Boolean));
  if (tab === "turn") showTurn(turn);
  else rolloutPane.querySelector(fresh ? "h1" : "[aria-current]").focus({ preventScroll: true });
}

function showTurn(number) {
  const turn = document.getElementById(`turn-${number}`);
  if (!turn) return;
  turn.classList.add("cited");
  turn.focus({ preventScroll: true });
  turn.scrollIntoView({ block: "nearest" });
  turn.querySelector("mark")?.scrollIntoView({ block: "nearest" });
}

function showOverview() {
  if (!opened) return;
  [overviewPane.hidden, rolloutPane.hidden] = [false, true];
  overviewPane.querySelector(`.cell[href="${address(opened.id)}"]`).focus({ preventScroll: true });
  scrollTo(0, overviewScroll);
  opened = null;
}

overviewPane.append(overview(run));
addEventListener("hashchange", route);
route();
