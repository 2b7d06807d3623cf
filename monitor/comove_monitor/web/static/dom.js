// DOM helpers. Server data enters the page only through `createElement`, as text nodes.

export const selectElement = (selector, root = document) => root.querySelector(selector);

/** Create an element. An attribute that is false or null, and any falsy child, is omitted. */
export function createElement(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

const getKey = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function patchNode(node, replacement) {
  if (node.isEqualNode(replacement)) return;
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = replacement.data;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...replacement.getAttributeNames()])) {
    const value = replacement.getAttribute(name);
    // The user decides whether a <details> is open.
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  patchChildren(node, [...replacement.childNodes]);
}

function patchChildren(parent, replacements) {
  const unusedNodes = Map.groupBy(parent.childNodes, getKey);
  const nodes = replacements.map((replacement) => {
    const node = unusedNodes.get(getKey(replacement))?.shift();
    if (node) patchNode(node, replacement);
    return node ?? replacement;
  });
  for (const node of [...unusedNodes.values()].flat()) node.remove();
  let nextNode = parent.firstChild;
  for (const node of nodes) {
    if (node === nextNode) nextNode = node.nextSibling;
    else parent.insertBefore(node, nextNode);
  }
}

/**
 * Update the children of `parent` in place, which preserves focus, selection and scroll position.
 * Nodes are matched by tag and `data-key`, and then by order.
 */
export function setChildren(parent, ...children) {
  const focusedElement = document.activeElement;
  patchChildren(parent, [...createElement("div", {}, children).childNodes]);
  // Reordering a node blurs it.
  if (focusedElement !== document.activeElement) focusedElement?.focus({ preventScroll: true });
}

/** Set the options of `select` from [value, label] pairs. */
export function setOptions(select, options, selectedValue) {
  setChildren(
    select,
    options.map(([value, label]) => createElement("option", { value }, label)),
  );
  if (select.value !== selectedValue) select.value = selectedValue;
}
