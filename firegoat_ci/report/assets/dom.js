"use strict";
// Everything reaches the page as a text node or an attribute's value, never as markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null && value !== false) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

/** el("p.muted", {title: "optional"}, ...children). Children that are empty, 0 or null are left out. */
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  return fill(node, attributes, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const SIGNS = {
  passed: ["✓", "Passed"], failed: ["✕", "Failed"], insufficient: ["?", "No verdict"],
  ungated: ["–", "Not gated"], pass: ["✓", "Passed"], fail: ["✕", "Failed"],
  pending: ["…", "Waiting for review"], error: ["!", "Could not be judged"],
  ungraded: ["?", "Ungraded"], not_applicable: ["–", "Not applicable"],
};

function sign(state) {
  return el(`span.sign.${state}`, { role: "img", "aria-label": SIGNS[state][1] }, SIGNS[state][0]);
}

/** A sentence, with its `code` set as code. */
function sentence(text) {
  return text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? el("code", part) : part));
}

function figures(pairs, style = "") {
  return el(`dl.figures${style}`, pairs.map(([name, value]) => el("div", el("dt", name), el("dd", value))));
}

function address(rollout, place = "") {
  return `#rollout/${encodeURIComponent(rollout)}${place && `/${place}`}`;
}
