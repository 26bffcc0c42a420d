#!/usr/bin/env node
const title = process.argv.slice(2).join(" ");
if (!title || title === "--help") {
  console.log("Usage: sluggard TITLE");
  process.exit(title ? 0 : 2);
}
console.log((title.toLowerCase().match(/[a-z0-9]+/g) ?? []).join("-"));
