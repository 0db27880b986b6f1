// Building and updating the document.

const $ = (id) => document.getElementById(id);
const tones = {
  healthy: "good", current: "good", observed: "good", equal: "good", "safe to stop": "good", repaired: "good",
  behind: "warn", timeout: "warn", expired: "warn", unready: "warn", absent: "warn", "scrub failing": "warn", "out of date": "warn",
  "not compared": "warn", degraded: "warn", warning: "warn",
  locked: "idle", "had diverged": "idle", pending: "idle", duplicate: "idle", stopping: "idle", waiting: "idle", unknown: "idle",
};

// Everything from the service or the form goes through append, so it stays text.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}
const el = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const tone = (word) => tones[word] ?? "bad";
const badge = (word) => el("span", { class: `badge ${tone(word)}` }, word);
const quiet = (text, tag = "span") => text && el(tag, { class: "quiet" }, text);
const heading = (...children) => el("div", { class: "heading" }, ...children);
const manual = "https://github.com/rvobserver/rvobserver/blob/main/docs/";
const whatToDo = (section) => el("a", { class: "advice", href: `${manual}runbook.md#${section}` }, "What to do");
const warnings = (list = []) => list.map((text) => el("p", { class: "warning" }, `Warning: ${plain(text)}`));

// show changes only what differs, so that a selection in the rest can still be copied.
function show(node, ...children) {
  patch(node, fill(node.cloneNode(false), {}, children));
}

function patch(node, next) {
  if (node.isEqualNode(next)) return;
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = next.data;
    return;
  }
  for (const name of node.getAttributeNames()) if (!next.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of next.attributes) node.setAttribute(name, value);

  const unused = [...node.childNodes];
  const children = [...next.childNodes].map((child) => {
    const i = unused.findIndex((old) => old.nodeName === child.nodeName && old.dataset?.key === child.dataset?.key);
    if (i < 0) return child;
    const [old] = unused.splice(i, 1);
    patch(old, child);
    return old;
  });
  for (const old of unused) old.remove();
  children.forEach((child, i) => {
    if (node.childNodes[i] !== child) node.insertBefore(child, node.childNodes[i] ?? null);
  });
}
