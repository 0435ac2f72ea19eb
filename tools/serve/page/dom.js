"use strict";

const byId = id => document.getElementById(id);
const count = value => Math.round(value).toLocaleString("en-US");

// Strings become text nodes. No markup is ever parsed, so what a model writes stays text.
function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[name] = value;
    else if (value !== false) node.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

const element = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

const shape = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS(byId("tree").namespaceURI, tag), attributes, children);

