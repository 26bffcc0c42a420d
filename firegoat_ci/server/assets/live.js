// A form with `data-call="METHOD path"` is sent to the API as JSON. A part with `data-live` keeps itself fresh.
"use strict";

const GROUPS = "form, [data-object], [data-list], [data-map], [data-row], [data-check]";
const within = (group, selector) =>
  [...group.querySelectorAll(selector)].filter((each) => each.parentElement.closest(GROUPS) === group);
const initial = (input) => input.defaultValue ?? input.querySelector("[selected]")?.value;
const check = ({ kind, value }) => (!kind || kind === "judge" ? value : { [kind]: value });

// Empty fields are left out. With `data-changes`, those that are as they were are left out instead.
function read(group) {
  const body = {};
  for (const input of within(group, "input[name], textarea[name], select[name]")) {
    const unseen = input.type !== "hidden" && !input.offsetParent;
    if (input.disabled || unseen || input.value === ("changes" in group.dataset ? initial(input) : "")) continue;
    body[input.name] = { checkbox: input.checked, number: input.valueAsNumber }[input.type] ?? input.value;
  }
  for (const part of within(group, GROUPS)) {
    const { object, list, map, check: checked } = part.dataset;
    const rows = within(part, "[data-row]").map(read);
    if (checked) body[checked] = check(read(part));
    if (object && Object.keys(read(part)).length) body[object] = read(part);
    if (list && rows.length) body[list] = rows;
    for (const row of map ? rows : []) {
      if (Object.hasOwn((body[map] ??= {}), row.key)) throw new Error(`“${row.key}” is given twice.`);
      body[map][row.key] = check(row);
    }
  }
  return body;
}

async function send(form, button) {
  const [method, path] = form.dataset.call.split(" ");
  const body = { ...read(form), ...(button.name && { [button.name]: button.value }) };
  const headers = { "X-CSRF-Token": document.querySelector("meta[name=csrf]").content };
  const response = await fetch(path, { method, headers, body: JSON.stringify(body) });
  const answer = await response.json();
  if (response.status === 401) throw new Error("You are signed out. Sign in again in another tab.");
  if (!response.ok) throw new Error(answer.error);
  const then = form.dataset.then;
  if (then === "refresh") await refresh();
  else if (then) location.assign(then.endsWith("=") ? then + encodeURIComponent(answer.id) : then);
  else location.reload();
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  event.preventDefault();
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  form.querySelector("[role=alert]")?.remove();
  button.disabled = true;
  try {
    await send(form, button);
  } catch (error) {
    const notice = Object.assign(document.createElement("p"), { className: "notice failed", role: "alert" });
    notice.textContent = error.message;
    (button.closest(".pair, .entry") ?? button).before(notice);
    button.disabled = false;
  }
});

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-remove]")) target.closest("[data-row]").remove();
  if (!target.matches("[data-add]")) return;
  const row = target.closest(GROUPS).querySelector("template").content.firstElementChild.cloneNode(true);
  target.parentElement.before(row);
  row.querySelector("input").focus();
});

// A field for each {{variable}}, as it is typed.
document.addEventListener("input", ({ target: { form, name } }) => {
  const box = form?.querySelector("#variables");
  if (!box || !["text", "setupCommand"].includes(name)) return;
  const typed = [...form.querySelectorAll("textarea[name=text], textarea[name=setupCommand]")].map((x) => x.value);
  const found = typed.join("\n").matchAll(/(?<![\\$])\{\{[ \t]*([A-Za-z_][\w-]*)[ \t]*\}\}/g);
  const missing = new Set([...found].map((match) => match[1]));
  box.hidden = !missing.size;
  for (const input of box.querySelectorAll("input")) if (!missing.delete(input.name)) input.parentElement.remove();
  for (const variable of missing) {
    const field = box.querySelector("template").content.firstElementChild.cloneNode(true);
    field.querySelector("span").textContent = field.querySelector("input").name = variable;
    box.append(field);
  }
});

function showLocalTimes() {
  for (const time of document.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  }
}

// Replaced only when it has changed, so that focus and selections last.
let shown = document.querySelector("[data-live]")?.outerHTML;

async function refresh() {
  const part = document.querySelector("[data-live]");
  if (!part) return;
  const response = await fetch(location.href);
  if (response.redirected) return location.reload();
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById(part.id);
  if (!fresh || fresh.outerHTML === shown) return;
  shown = fresh.outerHTML;
  document.getElementById(part.id).replaceWith(fresh);
  showLocalTimes();
}

async function follow() {
  if (!document.hidden) await refresh().catch(() => {}); // the server may be restarting
  setTimeout(follow, 1000);
}

showLocalTimes();
setTimeout(follow, 500);
